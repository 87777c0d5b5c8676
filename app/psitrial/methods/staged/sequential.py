"""One claim's group-sequential test, with error spending (Lan and DeMets 1983)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from psitrial.engine.each import Each, arithmetic_for
from psitrial.methods.staged.schedule import Stages

# A test's own one-sided level, and then those to which it could be raised. It rejects only where it would at
# all of them, so that a larger share of δ shows all that a smaller one would.
Levels = tuple[float, ...]
# The side and the target of each of several claims about the same arms and measure.
Targets = tuple[tuple[float, float], ...]

_JUST_ABOVE_ONE = math.nextafter(1.0, 2.0)


class LookStatistic(NamedTuple):
    look: int
    statistic: float  # a z, positive where the data favour the claim
    boundary: float  # infinite where nothing can be shown
    crossed: bool


@dataclass(eq=False)
class SequentialTest(ABC):
    """The statistics of one claim, which can be compared with the boundaries for any level."""

    plan: Stages
    looks: tuple[int, ...]  # those that brought enough new values
    ended_within: int | None  # a stage that was cut short, if it spends all the error that is left
    _strengths: dict[Levels, Each] = field(default_factory=dict, init=False)
    _bounds: dict[Levels, float | None] = field(default_factory=dict, init=False)

    @abstractmethod
    def steps(self, levels: Levels) -> list[LookStatistic]:
        """The statistic and the boundary at each of its looks."""

    @abstractmethod
    def statistics(self) -> Sequence[float]:
        """The steps' statistics, which need no boundary."""

    @abstractmethod
    def find_bound(self, levels: Levels) -> float | None:
        """The one-sided confidence bound that goes with the test, if it gives one now."""

    @property
    def own(self) -> "SequentialTest":
        """The claim's test by itself, before any adjustment for the other arms."""
        return self

    def excess(self, levels: Levels) -> float:
        """For a normal statistic: at least 0 just when the claim is shown, and continuous in the level."""
        return max(step.statistic - step.boundary for step in self.steps(levels))

    def bound(self, levels: Levels) -> float | None:
        if levels not in self._bounds:
            self._bounds[levels] = self.find_bound(levels)
        return self._bounds[levels]

    @property
    def spending_looks(self) -> tuple[int, ...]:
        """The planned look whose error each step may spend. An `ended_within` stage spends all the rest."""
        if self.ended_within not in self.looks:
            return self.looks
        return (*self.looks[:-1], len(self.plan.looks))

    def deciding_step(self, levels: Levels) -> LookStatistic | None:
        """The first step that crossed its boundary, or else the latest."""
        if not (steps := self.steps(levels)):
            return None
        deciding = steps[-1]
        for step in steps[-2::-1]:
            deciding = arithmetic_for(step.crossed).pick(step.crossed, step, deciding)
        return deciding

    def strength(self, levels: Levels) -> Each:
        """The deciding step's statistic over its boundary. It is above 1 exactly when the claim is shown."""
        if (strength := self._strengths.get(levels)) is None:
            if not (step := self.deciding_step(levels)):
                return 0.0
            do = arithmetic_for(ratio := step.statistic / step.boundary)
            strength = do.where(step.crossed, do.greater(ratio, _JUST_ABOVE_ONE), do.lesser(ratio, 1.0))
            self._strengths[levels] = strength
        return strength


def error_spent(plan: Stages, looks: tuple[int, ...], level: float) -> tuple[float, ...]:
    """How much of `level` may be spent by each of these looks."""
    spent = plan.spent(level)
    return tuple(spent[look - 1] for look in looks)
