"""What the engine needs to know of a family of endpoints. Everything here is on the engine's scale."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

from numpy.random import Generator
from scipy.special import stdtr, stdtrit

from psitrial.engine.compiled import Floats


class Description(NamedTuple):
    """One arm on one measure, with an ordinary 95% interval that ignores the design."""

    n: int
    mean: float
    low: float
    high: float


class Sample(NamedTuple):
    """One arm's values on one measure. A rule that keeps only running sums has no `values`."""

    n: int
    total: float
    squares: float  # about their mean
    values: Floats | None = None

    @classmethod
    def of(cls, values: Floats) -> Self:
        if not len(values):
            return cls(0, 0.0, 0.0, values)
        # From the first value, so that equal values have exactly no scatter.
        moved = values - values[0]
        shift = float(moved.sum())
        squares = max(float(moved @ moved) - shift * shift / len(values), 0.0)
        return cls(len(values), float(values.sum()), squares, values)


class Effect(NamedTuple):
    """A mean, or one arm's less another's, for a t test."""

    estimate: float
    error: float
    freedom: float  # infinite for a large-sample z

    def statistic(self, target: float) -> float:
        return (self.estimate - target) / self.error

    def contrast(self) -> "Contrast":
        reach = float(stdtrit(self.freedom, 0.975)) * self.error
        p_value = 2 * float(stdtr(self.freedom, -abs(self.estimate) / self.error))
        return Contrast(self.estimate, self.estimate - reach, self.estimate + reach, p_value)


class Contrast(NamedTuple):
    """The ordinary analysis of two arms, which ignores the design: a 95% interval and a two-sided p."""

    estimate: float
    low: float
    high: float
    p_value: float


def welch_freedom(mine: float, first: Sample, theirs: float, second: Sample) -> float:
    """Of a difference, from the variances of its two estimates."""
    return (mine + theirs) ** 2 / (mine**2 / (first.n - 1) + theirs**2 / (second.n - 1))


class Family(ABC):
    is_rate = False  # its values are 0 and 1, so that claims about it can be exact
    gaussian = False
    span = (-math.inf, math.inf)  # of a mean
    middle = 0.0  # a mean at which values vary most

    @abstractmethod
    def describe(self, n: int, total: float, sd: float) -> Description:
        """From at least one value."""

    @abstractmethod
    def posterior(self, rng: Generator, n: Floats, total: Floats, sd: Floats, draws: int) -> Floats:
        """[draw, arm]: means under a flat prior."""

    @abstractmethod
    def draw(self, noise: Floats, means: Floats, sd: Floats) -> Floats:
        """Simulated values, from noise of unit variance."""

    def effect(self, first: Sample, second: Sample | None = None) -> Effect | None:
        """Student's, with one SD for both arms. None if the values are too few, or all alike."""
        samples = (first,) if second is None else (first, second)
        freedom, squares = sum(s.n - 1 for s in samples), sum(s.squares for s in samples)
        if not all(s.n for s in samples) or freedom < 1 or squares <= 0:
            return None
        estimate = first.total / first.n - (0.0 if second is None else second.total / second.n)
        return Effect(estimate, math.sqrt(squares / freedom * sum(1 / s.n for s in samples)), freedom)

    def uneven_effect(self, first: Sample, second: Sample) -> Effect | None:
        """For unequal ratios: Welch's, if its error is the larger. Student's goes by the large arm."""
        pooled = self.effect(first, second)
        if pooled is None or min(first.n, second.n) < 2:
            return pooled
        mine, theirs = (sample.squares / (sample.n * (sample.n - 1)) for sample in (first, second))
        if mine + theirs <= pooled.error**2:
            return pooled
        return Effect(pooled.estimate, math.sqrt(mine + theirs), welch_freedom(mine, first, theirs, second))

    def contrast(self, first: Sample, second: Sample) -> Contrast | None:
        effect = self.effect(first, second)
        return effect.contrast() if effect else None

    def describe_sample(self, sample: Sample) -> Description:
        """With no SD but the values' own. The interval is NaN if they cannot give one."""
        if effect := self.effect(sample):
            return Description(sample.n, *effect.contrast()[:3])
        return Description(sample.n, sample.total / sample.n, math.nan, math.nan)
