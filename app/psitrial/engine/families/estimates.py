"""What a fit gives: every arm's estimate, with their covariance. Every test and procedure reads this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from psitrial.engine.compiled import Floats
from psitrial.engine.each import MANY, ONE, arithmetic_for

# A z beyond this has a tail too small for a float.
_LARGEST_Z = 37.0


class Contrast(NamedTuple):
    """A 95% confidence interval and a two-sided p-value, not adjusted for multiplicity or interim looks."""

    estimate: float
    low: float
    high: float
    p_value: float


class Effect(NamedTuple):
    """One arm's estimate, or one arm's less another's, with its standard error. See `each` for many runs."""

    estimate: float
    error: float
    freedom: float  # infinite for a large-sample z

    def statistic(self, target: float) -> float:
        """Wald's t statistic for the hypothesis that the true effect is `target`."""
        return (self.estimate - target) / self.error

    def z_score(self, target: float) -> float:
        """The standard normal deviate that has the same one-sided p-value as that statistic."""
        do = arithmetic_for(self.estimate)
        t, freedom = do.number(self.statistic(target)), do.number(self.freedom)
        z = abs(t) if do.every(freedom == math.inf) else -do.ndtri(do.stdtr(freedom, -abs(t)))
        return cast("float", do.copysign(do.lesser(z, _LARGEST_Z), t))

    def contrast(self) -> Contrast:
        do = arithmetic_for(self.estimate)
        reach = do.stdtrit(freedom := do.number(self.freedom), 0.975) * self.error
        p_value = 2 * do.stdtr(freedom, -abs(do.number(self.estimate) / self.error))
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

    means: Floats  # by arm. A fit of many runs at once has one more axis in each field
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
        do, means, covariance = MANY if self.means.ndim > 1 else ONE, self.means, self.covariance
        estimate, variance = do.item(means, arm), do.item(covariance, arm, arm)
        if other is not None:
            estimate = estimate - do.item(means, other)
            variance = variance + (do.item(covariance, other, other) - 2 * do.item(covariance, arm, other))
        return Effect(estimate, do.sqrt(variance), self.freedom)
