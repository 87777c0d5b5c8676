"""What the engine needs to know of a family of endpoints. Everything here is on the engine's scale."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Floats
from psitrial.engine.families.estimates import Contrast as Contrast
from psitrial.engine.families.estimates import Effect, Estimates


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


def welch_freedom(mine: float, first: Sample, theirs: float, second: Sample) -> float:
    """The Welch–Satterthwaite degrees of freedom of a difference, from its two estimates' variances."""
    return (mine + theirs) ** 2 / (mine**2 / (first.n - 1) + theirs**2 / (second.n - 1))


class Family(ABC):
    is_rate = False  # its values are 0 and 1, so that claims about it can be exact
    gaussian = False
    span = (-math.inf, math.inf)  # of a mean
    middle = 0.0  # a mean at which values vary most
    # An arm's estimate is itself a comparison with the control, whose own is `middle`.
    is_relative = False

    @property
    def widest_difference(self) -> float:
        return self.span[1] - (self.middle if self.is_relative else self.span[0])

    @abstractmethod
    def describe(self, n: int, total: float, sd: float) -> Description:
        """From at least one value."""

    @abstractmethod
    def posterior(self, rng: Generator, n: Floats, total: Floats, sd: Floats, draws: int) -> Floats:
        """[draw, arm]: means under a flat prior."""

    @abstractmethod
    def draw(self, noise: Floats, means: Floats, sd: Floats) -> Floats:
        """Simulated values, from noise of unit variance."""

    def fit(self, samples: Sequence[Sample]) -> Estimates | None:
        """Every arm's estimate, from each arm's values in one stage. None if they are too few, or all alike.

        By default this is one-way analysis of variance: each arm's mean, with one SD pooled over the arms.
        """
        freedom, squares = sum(s.n - 1 for s in samples), sum(s.squares for s in samples)
        if not all(s.n for s in samples) or freedom < 1 or squares <= 0:
            return None
        covariance = np.zeros((len(samples), len(samples)))
        for arm, sample in enumerate(samples):
            covariance[arm, arm] = squares / freedom / sample.n
        return Estimates(np.array([s.total / s.n for s in samples]), covariance, freedom)

    def effect(self, *samples: Sample) -> Effect | None:
        """From a fit of one arm alone, or of two alone. By default it gives Student's t test."""
        estimates = self.fit(samples)
        return estimates.effect(*range(len(samples))) if estimates else None

    def contrast(self, first: Sample, second: Sample) -> Contrast | None:
        effect = self.effect(first, second)
        return effect.contrast() if effect else None

    def describe_sample(self, sample: Sample) -> Description:
        """With no SD but the values' own. The interval is NaN if they cannot give one."""
        if effect := self.effect(sample):
            return Description(sample.n, *effect.contrast()[:3])
        return Description(sample.n, sample.total / sample.n, math.nan, math.nan)
