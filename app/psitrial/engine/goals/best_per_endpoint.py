"""Goal `best-per-endpoint`: a winner for each endpoint, less than its margin below any feasible arm."""

from collections.abc import Callable, Iterator

import numpy as np

from psitrial.engine.claims.evidence import Evidence, Finding
from psitrial.engine.claims.standing import LEADS_ON
from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.geometry.relations import Relations
from psitrial.engine.goals.pareto import Pareto, all_settled, candidates, open_text
from psitrial.engine.parts import Words
from psitrial.engine.problem import NOBODY, Comparison
from psitrial.engine.statuses import Status


class BestPerEndpoint(Pareto):
    name = "best-per-endpoint"
    title = "The best arm on each endpoint"
    comparison = Comparison(by_endpoint=True)

    def decide(self, evidence: Evidence, last: bool) -> tuple[Ints, bool]:
        first = winners(evidence)
        others = Status.UNDECIDED if NOBODY in first else Status.NOT_SELECTED
        status = np.array(
            [
                Status.OPTIMAL
                if arm in first
                else others
                if was in (Status.UNDECIDED, Status.OPTIMAL)
                else was
                for arm, was in enumerate(evidence.status.tolist())
            ],
            np.int64,
        )
        return status, all_settled(status)

    def unbeaten(self, evidence: Evidence, arm: int) -> Iterator[Finding]:
        won = _wins(evidence, arm)
        for rival in evidence.rivals(arm):
            for c in won:
                yield evidence.lead(arm, rival, c, evidence.problem.margin[c])

    def guess(self, evidence: Evidence, status: Ints, plausible: Bools) -> Bools:
        guess = np.equal(status, Status.OPTIMAL.value)
        for winner, measure in zip(winners(evidence), evidence.problem.compared, strict=True):
            if winner == NOBODY and plausible.any():
                guess[np.where(plausible, evidence.means[:, measure], -np.inf).argmax()] = True
        return guess

    def false_statuses(self, truth: Relations, status: Ints) -> Bools:
        beaten = np.asarray(truth.outclasses_on[candidates(status) & truth.feasible].any(axis=0)).all(axis=1)
        return np.asarray(
            ((status == Status.INFEASIBLE.value) & truth.feasible)
            | ((status == Status.OPTIMAL.value) & (beaten | ~truth.clearly_acceptable))
        )

    def has_false_grounds(self, truth: Relations, status: Ints, evidence: Callable[[], Evidence]) -> bool:
        """A winner must lead on the endpoint that it is said to win."""
        if Status.OPTIMAL not in status.tolist():
            return False
        beaten = np.asarray(truth.outclasses_on[candidates(status) & truth.feasible].any(axis=0))
        return any(arm != NOBODY and beaten[arm, c] for c, arm in enumerate(winners(evidence())))

    def is_answered(self, truth: Relations, selected: Bools, candidate: Bools) -> bool:
        rivals = candidate & truth.feasible
        if (selected & ~truth.clearly_acceptable).any():
            return False
        wins = np.asarray(~truth.outclasses_on[rivals][:, selected].any(axis=0))
        # Where selected arms tie on an endpoint, neither need be named its winner.
        holds = np.asarray(~truth.outclasses_on[rivals & ~selected][:, selected].any(axis=0))
        return bool(wins.any(axis=1).all() and (holds.any(axis=0).all() or not rivals.any()))

    def promise(self, words: Words) -> str:
        behind = f"is ahead of that endpoint's winner{words.by_margin}"
        return f"on each endpoint no {words.feasible}candidate {behind}"

    def why(self, evidence: Evidence, arm: int, status: Status, words: Words) -> str:
        if status == Status.NOT_SELECTED:
            return "Other arms win the endpoints. Nothing is claimed about it."
        won = [words.measures[evidence.problem.compared[c]] for c in _wins(evidence, arm)]
        return f"No open arm is ahead of it{words.by_margin} on {words.listed(won, 10, 'and')}."

    def still_open(self, evidence: Evidence, arm: int, doubts: list[str], words: Words) -> str:
        return open_text([*doubts, "whether it leads on an endpoint"])


def winners(evidence: Evidence) -> list[int]:
    """By compared endpoint: the first arm that is shown to lead on it, or NOBODY."""
    return [row.index(True) if True in row else NOBODY for row in (evidence.standing[LEADS_ON:] > 1).tolist()]


def _wins(evidence: Evidence, arm: int) -> list[int]:
    return [c for c, winner in enumerate(winners(evidence)) if winner == arm]
