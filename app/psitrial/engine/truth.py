"""Judging a design's statuses and selections against true means. For simulations and tests."""

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.geometry.relations import Relations
from psitrial.engine.parts import Design
from psitrial.engine.statuses import Status


class Truth(Relations):
    def __init__(
        self,
        design: Design,
        means: Floats,
        own_means: Floats | None = None,
        rates: Floats | None = None,
        of_events: Floats | None = None,
    ) -> None:
        """`rates` are what safety rules watch, where that is not the mean."""
        super().__init__(design.problem, means, own_means, of_events)
        self.means, self._goal = means, design.goal
        self.harmful: Bools = np.zeros(design.arms, np.bool_)  # above a safety rule's limit
        for rule in design.safety:
            rate = (means if rates is None else rates)[:, rule.endpoint]
            self.harmful |= (1 - rate if rule.counts_non_events else rate) > rule.at_most + 1e-9
        # An arm that is exactly on a limit with no tolerance may not be selected, and so is not good.
        is_control = np.arange(design.arms) == design.problem.control
        self.good: Bools = self.feasible & (self.clearly_acceptable | is_control)
        self._framing = {Status.WITHDRAWN.value, design.goal.selects.value}
        self._answers: dict[bytes, bool] = {}
        self._judged: dict[bytes, bool] = {}
        self._known: dict[tuple[int, ...], set[tuple[int, int]]] = {}

    def false_statuses(self, status: Ints) -> Bools:
        return self._goal.false_statuses(self, status)

    def has_false_status(self, status: Ints) -> bool:
        if (found := self._judged.get(key := status.tobytes())) is None:
            found = self._judged[key] = self._judge(status)
        return found

    def _judge(self, status: Ints) -> bool:
        """An arm's status is true or false given only which arms are withdrawn and which selected. So few
        looks say anything that has not been judged already."""
        codes, framing = status.tolist(), self._framing
        known = self._known.setdefault(tuple([code if code in framing else -1 for code in codes]), set())
        if known.issuperset(enumerate(codes)):
            return False
        if np.count_nonzero(self.false_statuses(status)):
            return True
        known.update(enumerate(codes))
        return False

    def answers_goal(self, selected: Bools, candidate: Bools) -> bool:
        key = selected.tobytes() + candidate.tobytes()
        if key not in self._answers:
            self._answers[key] = self._goal.is_answered(self, selected, candidate)
        return self._answers[key]
