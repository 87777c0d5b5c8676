"""Judging a design's statuses and selections against true means. For simulations and tests."""

from app.engine.compiled import Bools, Floats, Ints
from app.engine.geometry.relations import Relations
from app.engine.parts import Design


class Truth(Relations):
    def __init__(self, design: Design, means: Floats) -> None:
        super().__init__(design.problem, means)
        self._goal = design.goal

    def false_statuses(self, status: Ints) -> Bools:
        return self._goal.false_statuses(self, status)

    def answers_goal(self, selected: Bools, candidate: Bools) -> bool:
        return self._goal.is_answered(self, selected, candidate)
