"""What the engine needs to know of a family of endpoints. Everything here is on the engine's scale."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Floats
from psitrial.engine.each import arithmetic_for
from psitrial.engine.families.estimates import Contrast as Contrast
from psitrial.engine.families.estimates import Effect, Estimates
from psitrial.engine.families.sums import central_sums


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
        total, squares, _ = central_sums(values)
        return cls(len(values), total, squares, values)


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
        freedom, squares, do = 0, 0.0, arithmetic_for(samples[0].total)
        for sample in samples:
            if not do.every(sample.n):
                return None
            freedom, squares = freedom + sample.n - 1, squares + sample.squares
        if not do.every((freedom >= 1) & (squares > 0)):
            return None
        shape = (len(samples), *getattr(squares, "shape", ()))
        means, covariance = np.empty(shape), np.zeros((len(samples), *shape))
        for arm, sample in enumerate(samples):
            means[arm], covariance[arm, arm] = sample.total / sample.n, squares / freedom / sample.n
        return Estimates(means, covariance, freedom)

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
