"""Goal `screen`: the arms that are shown to meet every constraint. Arms are not compared.

An arm that should not pass breaks some constraint, and to pass it needs that one test to err. So each
arm's tests may all run at its own share of δ.
"""

import numpy as np

from psitrial.engine.claims.bounds import MIXTURE, ONE_SIDED
from psitrial.engine.claims.evidence import Evidence, Finding
from psitrial.engine.claims.standing import BREAKS
from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.geometry.relations import Relations
from psitrial.engine.goals.pareto import open_text
from psitrial.engine.goals.shortlist import too_long_a_list
from psitrial.engine.parts import Design, Goal, Words
from psitrial.engine.problem import Comparison
from psitrial.engine.statuses import Status
from psitrial.errors import Message

_AS_SCREENED: dict[int, int] = {Status.OPTIMAL: Status.ACCEPTABLE, Status.INFEASIBLE: Status.NOT_SELECTED}


class Screen(Goal):
    name = "screen"
    title = "The arms that meet every constraint"
    since = 2
    comparison = Comparison(alone=True)
    selects = Status.ACCEPTABLE
    retires = (Status.OPTIMAL,)
    simultaneous = guesses = False
    takes: tuple[str, ...] = ("shortlist_size", "error_share", "keep")
    easier = "A screen compares no arms, so it may need far fewer."

    def objection(self, design: Design) -> tuple[str, str] | None:
        if not len(design.problem.constrained):
            return (
                "constraints",
                Message("goal {'screen'} selects the arms that meet the {constraints}; give at least one"),
            )
        shares_out = design.rule.bounds(design, 1).shape in (MIXTURE, ONE_SIDED)
        if design.problem.surcharge.any() and not shares_out:
            return (
                "stopping",
                Message(
                    "the published bounds share δ out equally; remove {`error_share`}, or use {'concurrent'}"
                ),
            )
        return too_long_a_list(design)

    def ways_to_err(self, design: Design) -> float:
        """The Bonferroni divisor: the number of candidates, which `Problem.error_shares` weights."""
        return design.most_candidates

    def decide(self, evidence: Evidence, last: bool) -> tuple[Ints, bool]:
        status = [_AS_SCREENED.get(code, code) for code in evidence.status.tolist()]
        passed, enough = status.count(Status.ACCEPTABLE), evidence.problem.shortlist_size
        over = last or not (Status.UNDECIDED in status or evidence.expects_arms) or 0 < enough <= passed
        if over:
            status = [Status.NOT_SELECTED if code == Status.UNDECIDED else code for code in status]
        return np.array(status, np.int64), over and passed > 0

    def grounds(self, evidence: Evidence, arm: int, status: Status) -> list[Finding]:
        if status == Status.ACCEPTABLE:
            return evidence.limits_met(arm)
        in_breach = status == Status.NOT_SELECTED and (evidence.limits[BREAKS, arm] > 1).any()
        return [evidence.breach(arm)] if in_breach else []

    def false_statuses(self, truth: Relations, status: Ints) -> Bools:
        return np.asarray((status == Status.ACCEPTABLE.value) & ~truth.clearly_acceptable)

    def is_answered(self, truth: Relations, selected: Bools, candidate: Bools) -> bool:
        """No arm passes that should not, and one does if any is feasible."""
        if selected.any():
            return bool(truth.clearly_acceptable[selected].all())
        return not (candidate & truth.clearly_feasible).any()

    def promise(self, words: Words) -> str:
        return (
            "every selected arm meets every constraint. The arms are not ranked, and others may meet them too"
        )

    def why(self, evidence: Evidence, arm: int, status: Status, words: Words) -> str:
        if status == Status.ACCEPTABLE:
            return "It is not compared with the other arms."
        return "It was not shown to meet every constraint. Nothing is claimed about it."

    def still_open(self, evidence: Evidence, arm: int, doubts: list[str], words: Words) -> str:
        return open_text(doubts)
