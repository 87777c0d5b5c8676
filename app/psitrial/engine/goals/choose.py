"""Goal `choose`: one arm that meets the constraints, and is within a margin of the best that does.

Only the best feasible arm need be kept, so each other arm can do harm through one test (docs/goals.md).
"""

from collections.abc import Collection

import numpy as np

from psitrial.engine.claims.evidence import Evidence, Finding, leads, meets_strictly
from psitrial.engine.claims.standing import ACCEPTABLE, BEATS, BREAKS, MEETS_STRICTLY
from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.geometry.relations import Relations
from psitrial.engine.goals.pareto import open_text, threats_to
from psitrial.engine.parts import Design, Goal, Words
from psitrial.engine.problem import Comparison
from psitrial.engine.statuses import Status
from psitrial.errors import Message

_DROPPED = (Status.INFEASIBLE, Status.DOMINATED)


class Choose(Goal):
    name = "choose"
    title = "One arm, within a margin of the best"
    since = 2
    comparison = Comparison(strict=True)
    retires = (Status.DOMINATED,)
    simultaneous = False
    needs = ("choose_by",)
    easier = "Choosing one arm within a margin asks less than the Pareto set, so it may need far fewer."

    def wanted(self, candidates: int) -> str:
        return Message("an {`endpoint`} that has a margin, or {`weights`} and a {`margin`}")

    def ways_to_err(self, design: Design) -> float:
        """The Bonferroni divisor: each candidate but the best, and each of the best arm's constraints.

        Each arm that may be added may become the best, and so brings as many again.
        """
        ways = max(design.most_candidates - 1 + len(design.problem.constrained), 1)
        return ways * (1 + design.most_arms - design.first_arms)

    def decide(self, evidence: Evidence, last: bool) -> tuple[Ints, bool]:
        table = evidence.status.tolist()
        if Status.OPTIMAL not in table:
            return np.array(
                [Status.NOT_SELECTED if code in _DROPPED else code for code in table], np.int64
            ), False
        status = np.array(
            [code if code in (Status.CONTROL, Status.WITHDRAWN) else Status.NOT_SELECTED for code in table],
            np.int64,
        )
        among = [arm for arm, code in enumerate(table) if code == Status.OPTIMAL]
        status[among[0] if evidence.problem.prefers_first else _best(evidence, among)] = Status.OPTIMAL
        return status, True

    def grounds(self, evidence: Evidence, arm: int, status: Status) -> list[Finding]:
        problem = evidence.problem
        if status == Status.OPTIMAL:
            near = [evidence.lead(arm, rival, 0, problem.margin[0]) for rival in evidence.rivals(arm)]
            return evidence.limits_met(arm) + near
        if status != Status.NOT_SELECTED or evidence.status[arm] not in _DROPPED:
            return []
        if (evidence.limits[BREAKS, arm] > 1).any():
            return [evidence.breach(arm)]
        # The arm that it fell below may have been dropped or closed since.
        strictly = evidence.limits[MEETS_STRICTLY].min(axis=1, initial=np.inf)
        above = int(np.minimum(strictly, evidence.pairs[BEATS, :, arm]).argmax())
        limits = range(len(problem.constrained))
        met = [evidence.finding("meets", meets_strictly(problem, above, k), k) for k in limits]
        return [evidence.lead(above, arm, 0, 0.0), *met]

    def guess(self, evidence: Evidence, status: Ints, plausible: Bools) -> Bools:
        """The best estimate among the acceptable arms; else among those that seem feasible; else none."""
        undecided, guess = plausible & (status == Status.UNDECIDED.value), np.zeros(len(status), np.bool_)
        for among in (undecided & (evidence.standing[ACCEPTABLE] > 1), undecided):
            if among.any():
                guess[_best(evidence, np.flatnonzero(among).tolist())] = True
                break
        return guess

    def needs_data_on(self, evidence: Evidence, arm: int, others: Collection[int]) -> bool:
        """A futile arm must enrol until each arm that stays open is shown to be within its margin."""
        return any(arm in threats_to(evidence, other) for other in others)

    def proven_margin(self, evidence: Evidence, guess: Bools) -> float | None:
        problem, arm = evidence.problem, int(guess.argmax())
        if not (guess.any() and evidence.standing[ACCEPTABLE, arm] > 1):
            return None
        claims = (leads(problem, arm, rival, 0, problem.margin[0]) for rival in threats_to(evidence, arm))
        bounds = [evidence.proven_bound(claim) for claim in claims]
        known = [-bound for bound in bounds if bound is not None]
        return max(float(problem.margin[0]), *known) if known and len(known) == len(bounds) else None

    def false_statuses(self, truth: Relations, status: Ints) -> Bools:
        feasible, merit = truth.clearly_feasible & (status != Status.CONTROL.value), truth.compared[:, 0]
        best = feasible & (merit == merit.max(where=feasible, initial=-np.inf))
        # Nothing is promised of the second best, if the best was withdrawn.
        is_promised = not (status[best] == Status.WITHDRAWN.value).any()
        far_below = truth.outclasses_on[best, :, 0].any(axis=0) & is_promised
        return np.asarray((status == Status.OPTIMAL.value) & (far_below | ~truth.clearly_acceptable))

    def is_answered(self, truth: Relations, selected: Bools, candidate: Bools) -> bool:
        rivals = candidate & truth.clearly_feasible
        if not selected.any():
            return not rivals.any()
        return bool(
            truth.clearly_acceptable[selected].all() and not truth.outclasses_on[rivals][:, selected].any()
        )

    def promise(self, words: Words) -> str:
        meets = "meets every constraint, and " if words.feasible else ""
        best = f"the best {words.feasible}candidate"
        return f"the selected arm {meets}is less than the margin below {best}, unless that one was withdrawn"

    def why(self, evidence: Evidence, arm: int, status: Status, words: Words) -> str:
        if status == Status.NOT_SELECTED:
            return "Another arm was chosen. Nothing is claimed about it."
        if not evidence.rivals(arm):
            return "Every other candidate was dropped or closed."
        merit = words.measures[evidence.problem.compared[0]]
        return f"No open candidate is ahead of it by the margin on {merit}."

    def still_open(self, evidence: Evidence, arm: int, doubts: list[str], words: Words) -> str:
        if threats := threats_to(evidence, arm):
            rivals = words.listed([words.arms[rival] for rival in threats], 4, "and")
            doubts = [*doubts, f"whether it is within the margin of {rivals}"]
        return open_text(doubts)


def _best(evidence: Evidence, among: list[int]) -> int:
    merit = evidence.means[:, evidence.problem.compared[0]].tolist()
    return max(among, key=merit.__getitem__)
