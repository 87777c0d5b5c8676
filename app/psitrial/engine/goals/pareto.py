"""Goal `pareto`: every feasible arm that no other beats on every endpoint. The other goals build on it."""

from collections.abc import Iterator

import numpy as np

from psitrial.engine.claims.evidence import Evidence, Finding
from psitrial.engine.claims.standing import ACCEPTABLE, BEATS, SPARES, UNBEATEN
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.geometry.pareto import pareto_set
from psitrial.engine.geometry.relations import Relations
from psitrial.engine.parts import Design, Goal, Words
from psitrial.engine.statuses import Status

_IS_CANDIDATE = np.array([status not in (Status.CONTROL, Status.WITHDRAWN) for status in Status])


class Pareto(Goal):
    name = "pareto"
    title = "Every arm that no other beats"

    def ways_to_err(self, design: Design) -> float:
        """The Bonferroni divisor: each pair of arms on each endpoint, and each arm on each constraint."""
        arms, problem = design.most_arms, design.problem
        return len(problem.compared) * arms * (arms - 1) / 2 + arms * len(problem.constrained)

    def decide(self, evidence: Evidence, last: bool) -> tuple[Ints, bool]:
        return evidence.status, all_settled(evidence.status)

    def grounds(self, evidence: Evidence, arm: int, status: Status) -> list[Finding]:
        if status == Status.INFEASIBLE:
            return [evidence.breach(arm)]
        if status == Status.DOMINATED:
            # Name an arm that is itself optimal where there is one.
            shown = np.minimum(evidence.standing[ACCEPTABLE], evidence.pairs[BEATS, :, arm])
            better = preferred(shown, evidence.standing[UNBEATEN])
            leads = [evidence.lead(better, arm, c, 0.0) for c in range(len(evidence.problem.compared))]
            return leads + evidence.limits_met(better)
        if status == Status.OPTIMAL:
            return evidence.limits_met(arm) + list(self.unbeaten(evidence, arm))
        return []

    def unbeaten(self, evidence: Evidence, arm: int) -> Iterator[Finding]:
        """Against each rival, the endpoint on which the arm stands best."""
        for rival in evidence.rivals(arm):
            c = evidence.strongest_endpoint(arm, rival)
            yield evidence.lead(arm, rival, c, evidence.problem.margin[c])

    def guess(self, evidence: Evidence, status: Ints, plausible: Bools) -> Bools:
        return np.asarray((status == Status.OPTIMAL.value) | self.likely(evidence, status, plausible))

    def likely(self, evidence: Evidence, status: Ints, plausible: Bools) -> Bools:
        """The undecided arms that the observed means make optimal."""
        compared = evidence.means.take(evidence.problem.compared, axis=1)
        return np.asarray(pareto_set(compared, plausible) & (status == Status.UNDECIDED.value))

    def false_statuses(self, truth: Relations, status: Ints) -> Bools:
        candidate = candidates(status)
        rivals = candidate & truth.feasible
        beaten = truth.outclasses_on[rivals].all(axis=2).any(axis=0)
        has_better = truth.beats[candidate & truth.clearly_acceptable].any(axis=0)
        return np.asarray(
            ((status == Status.INFEASIBLE.value) & truth.feasible)
            | ((status == Status.DOMINATED.value) & ~has_better)
            | ((status == Status.OPTIMAL.value) & (beaten | ~truth.clearly_acceptable))
            | ((status == Status.NOT_SELECTED.value) & pareto_set(truth.compared, rivals))
        )

    def is_answered(self, truth: Relations, selected: Bools, candidate: Bools) -> bool:
        rivals = candidate & truth.feasible
        if (selected & ~truth.clearly_acceptable).any():
            return False
        if truth.outclasses_on[rivals][:, selected].all(axis=2).any():
            return False
        return bool((selected | self.accounted_for(truth, selected))[rivals].all())

    def accounted_for(self, truth: Relations, selected: Bools) -> Bools:
        """The arms that a selection may leave out."""
        return np.asarray(truth.beats[selected].any(axis=0))

    def promise(self, words: Words) -> str:
        others = f"each unselected {words.feasible}candidate"
        return f"{unbeaten_text(words)}, and {others} is beaten on every endpoint by a selected one"

    def why(self, evidence: Evidence, arm: int, status: Status, words: Words) -> str:
        if evidence.rivals(arm):
            return f"No open arm beats it{words.by_margin} on every endpoint."
        return "Every other arm is dominated, infeasible or out of the comparison."

    def still_open(self, evidence: Evidence, arm: int, doubts: list[str], words: Words) -> str:
        if threats := threats_to(evidence, arm):
            rivals = words.listed([words.arms[rival] for rival in threats], 4, "or")
            doubts = [*doubts, f"whether it is beaten on every endpoint by {rivals}"]
        return open_text(doubts)


def all_settled(status: Ints) -> bool:
    """An empty selection is an answer only if some arm is infeasible."""
    present = set(status.tolist())
    return Status.UNDECIDED not in present and (Status.OPTIMAL in present or Status.INFEASIBLE in present)


def candidates(status: Ints) -> Bools:
    return _IS_CANDIDATE.take(status)


def threats_to(evidence: Evidence, arm: int) -> list[int]:
    """The rivals that may yet beat an arm, the likeliest first."""
    threats = [rival for rival in evidence.rivals(arm) if evidence.pairs[SPARES, rival, arm] <= 1]
    return sorted(threats, key=lambda rival: -evidence.pairs[BEATS, rival, arm])


def preferred(shown: Floats, merit: Floats) -> int:
    both = np.flatnonzero((shown > 1) & (merit > 1))
    return int(both[shown[both].argmax()] if len(both) else shown.argmax())


def unbeaten_text(words: Words) -> str:
    return f"no {words.feasible}candidate beats a selected arm{words.by_margin} on every endpoint"


def open_text(questions: list[str]) -> str:
    return f"Still open: {', and '.join(questions)}."
