"""Welch's statistic, corrected for skewness: the guard of a t test. docs/staged.md has the method.

Where values have a long tail, a sample that lacks the tail has both a flattering mean and a small SD.
"""

import math
from collections.abc import Sequence
from operator import add
from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Floats
from psitrial.engine.families.estimates import Effect, Estimates
from psitrial.engine.families.sums import central_sums

# That sample understates its skewness too, which is therefore raised by so many standard errors.
_RAISED_BY = 3.0
# Of an estimate. Beyond it the expansion means nothing, and no effect would be large enough to be shown.
_MOST_SKEWNESS = 1.5


class Moments(NamedTuple):
    """One arm's central moments about the stage's mean, summed over one stage or several."""

    n: int = 0
    squares: float = 0.0
    cubes: float = 0.0
    # What each sum is divided by, to have no bias.
    freedom: float = 0.0
    freedom_of_cubes: float = 0.0

    @staticmethod
    def of(values: Floats) -> "Moments":
        if (n := len(values)) < 2:
            return Moments()
        _, squares, cubes = central_sums(values)
        return Moments(n, squares, cubes, n - 1, (n - 1) * (n - 2) / n)

    def adding(self, other: "Moments") -> "Moments":
        return Moments._make(map(add, self, other)) if self.n else other

    @property
    def variance(self) -> float:
        return self.squares / self.freedom if self.freedom else 0.0


def pooled_skewness(arms: Sequence[Moments]) -> float:
    """The skewness, pooled over arms that may differ in SD. For one arm in one stage it is the usual G₁."""
    cubes = scale = 0.0
    for arm in arms:
        cubes += arm.cubes
        scale += arm.freedom_of_cubes * arm.variance**1.5
    return cubes / scale if scale else 0.0


class _SkewedEffect(Effect):
    side: float  # of the claims that it guards
    skewness: float  # of the estimate, away from that side; at least 0

    def statistic(self, target: float) -> float:
        """Hall's (1992) correction is t − g t² / 3 − g / 6, made to rise with t.

        A logarithm does that here. His cubic would in the end favour a large t, which is just what a sample
        without its tail has.
        """
        t, bend = self.side * (self.estimate - target) / self.error, 2 * self.skewness / 3
        bent = math.log1p(bend * t) / bend if bend * t > 0 else t - bend * t * t / 2
        return self.side * (bent - self.skewness / 6)


def welch_for_skewness(
    effect: Effect,
    stage: Sequence[Moments],
    so_far: Sequence[Moments],
    all_arms: Sequence[Moments],
    contrast: Sequence[float] = (1.0, -1.0),
    fit: Estimates | None = None,
) -> tuple[Effect, Effect]:
    """The guards of a t test's `effect`: for a claim that it is above a target, and then for one below.

    `stage` has the residuals of its arms, and `so_far` adds those of their earlier stages. `contrast` has
    each arm's coefficient in the effect. The `fit` of those arms may have a Welch's test of its own.
    """
    contrast = contrast[: len(stage)]
    welch = (fit and fit.welch(np.array(contrast))) or _welch(effect, stage, contrast)
    pooled, in_all = pooled_skewness(all_arms), sum([arm.n for arm in all_arms])
    pooled_left, pooled_right = _raised(-pooled, in_all), _raised(pooled, in_all)
    variance = above = below = 0.0
    for coefficient, now, arm in zip(contrast, stage, so_far, strict=True):
        # An arm's own skewness is noisy, so it counts only where it is clearly worse than the pooled.
        own, noise = pooled_skewness((arm,)), math.sqrt(6 / arm.n)
        left = max(pooled_left, _raised(-own, arm.n) - noise)
        right = max(pooled_right, _raised(own, arm.n) - noise)
        # A unit of skewness in the arm's values adds `weight` to the estimate's third moment.
        part = coefficient**2 * arm.variance / now.n
        weight = part**1.5 / math.sqrt(now.n)
        variance += part
        above += weight * (left if coefficient > 0 else right)
        below += weight * (right if coefficient > 0 else left)
    return skewed_guard(welch, 1.0, above / variance**1.5), skewed_guard(welch, -1.0, below / variance**1.5)


def skewed_guard(effect: Effect, side: float, skewness: float) -> Effect:
    """For claims on that side, where the estimate has this skewness away from it."""
    guard = _SkewedEffect(*effect)
    guard.side, guard.skewness = side, min(max(skewness, 0.0), _MOST_SKEWNESS)
    return guard


def _welch(effect: Effect, arms: Sequence[Moments], contrast: Sequence[float]) -> Effect:
    """Welch's test. Covariates reduce its degrees of freedom in the same proportion as the main test's."""
    variances, squares, freedom, reciprocals = [], 0.0, 0.0, 0.0
    for coefficient, arm in zip(contrast, arms, strict=True):
        variances.append(coefficient**2 * arm.variance / arm.n)
        squares, freedom = squares + arm.squares, freedom + arm.freedom
        reciprocals += coefficient**2 / arm.n
    variance = sum(variances)
    welch = 1 / sum([(own / variance) ** 2 / arm.freedom for own, arm in zip(variances, arms, strict=True)])
    error = effect.error * math.sqrt(variance / (squares / freedom * reciprocals))
    return Effect(effect.estimate, error, welch * effect.freedom / freedom)


def _raised(skewness: float, n: int) -> float:
    """Raise a positive skewness in proportion to the excess of its gamma over its Gaussian standard error."""
    if skewness <= 0:
        return skewness
    excess = math.sqrt(1 + 1.5 * skewness**2 + 5 / 16 * skewness**4) - 1
    return skewness + _RAISED_BY * excess * math.sqrt(6 / n)
