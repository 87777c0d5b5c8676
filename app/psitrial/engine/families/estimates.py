"""What a fit gives: every arm's estimate, with their covariance. Every test and procedure reads this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# For single numbers these are several times as fast as the functions for arrays.
from scipy.special.cython_special import ndtri, stdtr, stdtrit

from psitrial.engine.compiled import Floats

# A z beyond this has a tail too small for a float.
_LARGEST_Z = 37.0


class Contrast(NamedTuple):
    """A 95% confidence interval and a two-sided p-value, not adjusted for multiplicity or interim looks."""

    estimate: float
    low: float
    high: float
    p_value: float


class Effect(NamedTuple):
    """One arm's estimate, or one arm's less another's, with its standard error."""

    estimate: float
    error: float
    freedom: float  # infinite for a large-sample z

    def statistic(self, target: float) -> float:
        """Wald's t statistic for the hypothesis that the true effect is `target`."""
        return (self.estimate - target) / self.error

    def z_score(self, target: float) -> float:
        """The standard normal deviate that has the same one-sided p-value as that statistic."""
        t = float(self.statistic(target))
        z = abs(t) if self.freedom == math.inf else -ndtri(stdtr(float(self.freedom), -abs(t)))
        return math.copysign(min(z, _LARGEST_Z), t)

    def contrast(self) -> Contrast:
        reach = stdtrit(float(self.freedom), 0.975) * self.error
        p_value = 2 * stdtr(float(self.freedom), -abs(float(self.estimate) / self.error))
        return Contrast(self.estimate, self.estimate - reach, self.estimate + reach, p_value)


@dataclass(frozen=True, eq=False)
class Estimates:
    """One fit of some arms, which are numbered in the order in which the fit was given them.

    A fit that estimates only differences, as ANCOVA and the ordinal fit do, measures every arm from the last.
    That arm's row of the covariance is then 0.

    >>> import numpy as np
    >>> Estimates(np.array([3.0, 1.0]), np.diag([0.09, 0.16]), 18).effect(0, 1)
    Effect(estimate=2.0, error=0.5, freedom=18)
    """

    means: Floats  # by arm
    covariance: Floats  # [arm, arm]
    freedom: float  # infinite for a large-sample fit
    residuals: Sequence[Floats] = field(default=(), kw_only=True)  # by arm, of a linear model with covariates

    def welch(self, contrast: Floats) -> Effect | None:
        """A contrast's effect with a variance for each arm, if the residuals alone do not give it."""
        return None

    def guard(self, contrast: Floats) -> Effect | None:
        """The guard of a claim that a contrast is above 0, if the fit has one of its own."""
        return None

    def effect(self, arm: int, other: int | None = None) -> Effect:
        """One arm's estimate, less the `other`'s if one is given."""
        estimate, variance = self.means.item(arm), self.covariance.item(arm, arm)
        if other is not None:
            estimate -= self.means.item(other)
            variance += self.covariance.item(other, other) - 2 * self.covariance.item(arm, other)
        return Effect(estimate, math.sqrt(variance), self.freedom)
