"""Welch's statistic, corrected for skewness: the guard of a t test. docs/staged.md has the method.

Where values have a long tail, a sample that lacks the tail has both a flattering mean and a small SD.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from psitrial.engine.compiled import Floats, inner, kernel, most
from psitrial.engine.each import Each, arithmetic_for
from psitrial.engine.families.estimates import Effect, Estimates
from psitrial.engine.families.sums import central_sums

# That sample understates its skewness too, which is therefore raised by so many standard errors.
_RAISED_BY = 3.0
# Of an estimate. Beyond it the expansion means nothing, and no effect would be large enough to be shown.
_MOST_SKEWNESS = 1.5

# Of moments[arm, column]: the values, and their central sums about the stage's mean. Each sum is divided by
# its freedom, to have no bias. Those of several stages are added.
COUNT, SQUARES, CUBES, FREEDOM, FREEDOM_OF_CUBES = COLUMNS = range(5)
_TINY = 1e-300  # keeps a branch that is not taken from dividing by 0
_ONE_LESS_ANOTHER = np.array([1.0, -1.0])


def moments_of(arms: Iterable[int], values: Sequence[Floats], in_all: int) -> Floats:
    """From these arms' values in one stage. Any other arm has none, and nor has one with a single value."""
    moments = np.zeros((in_all, len(COLUMNS)))
    for arm, own in zip(arms, values, strict=True):
        set_moments(moments, arm, len(own), *central_sums(own)[1:])
    return moments


@kernel
def set_moments(moments: Floats, arm: int, n: int, squares: float, cubes: float) -> None:
    if n > 1:
        moments[arm, COUNT], moments[arm, SQUARES], moments[arm, CUBES] = n, squares, cubes
        moments[arm, FREEDOM], moments[arm, FREEDOM_OF_CUBES] = n - 1, (n - 1) * (n - 2) / n


@inner
def _variance(moments: Floats, arm: int) -> float:
    return float(moments[arm, SQUARES] / moments[arm, FREEDOM]) if moments[arm, FREEDOM] else 0.0


@kernel
def pooled_skewness(moments: Floats) -> float:
    """The skewness, pooled over arms that may differ in SD. For one arm in one stage it is the usual G₁."""
    cubes = scale = 0.0
    for arm in range(len(moments)):
        cubes += moments[arm, CUBES]
        scale += moments[arm, FREEDOM_OF_CUBES] * _variance(moments, arm) ** 1.5
    return cubes / scale if scale else 0.0


class _SkewedEffect(Effect):
    side: float  # of the claims that it guards
    skewness: Each  # of the estimate, away from that side; at least 0

    def statistic(self, target: float) -> Each:
        """Hall's (1992) correction is t − g t² / 3 − g / 6, made to rise with t.

        A logarithm does that here. His cubic would in the end favour a large t, which is just what a sample
        without its tail has.
        """
        t, bend = self.side * (self.estimate - target) / self.error, 2 * self.skewness / 3
        do, turn = arithmetic_for(t), bend * t
        bent = do.where(turn > 0, do.log1p(abs(turn)) / do.greater(bend, _TINY), t - turn * t / 2)
        return self.side * (bent - self.skewness / 6)


def welch_for_skewness(
    effect: Effect,
    stage: Floats,
    so_far: Floats,
    all_arms: Floats,
    contrast: Floats = _ONE_LESS_ANOTHER,
    fit: Estimates | None = None,
) -> tuple[Effect, Effect]:
    """The guards of a t test's `effect`: for a claim that it is above a target, and then for one below.

    `stage` has the moments of its arms' residuals, and `so_far` adds those of their earlier stages.
    `contrast` has each arm's coefficient in the effect. The `fit` may have a Welch's test of its own.
    For many runs at once, the moments are [run, arm, column].
    """
    if is_one := stage.ndim == 2:
        by_run = stage[None], so_far[None], all_arms[None]
    else:
        by_run = stage, so_far, all_arms
    _guard_terms(*by_run, contrast, terms := np.empty((4, len(by_run[0]))))
    found: list[Each] = terms.ravel().tolist() if is_one else list(terms)
    error, freedom, above, below = found
    if not (welch := fit and fit.welch(contrast[: len(stage)])):
        welch = Effect(effect.estimate, effect.error * error, effect.freedom * freedom)
    return skewed_guard(welch, 1.0, above), skewed_guard(welch, -1.0, below)


def skewed_guard(effect: Effect, side: float, skewness: Each) -> Effect:
    """For claims on that side, where the estimate has this skewness away from it."""
    guard, do = _SkewedEffect(*effect), arithmetic_for(skewness)
    guard.side, guard.skewness = side, do.lesser(do.greater(skewness, 0.0), _MOST_SKEWNESS)
    return guard


@kernel
def _guard_terms(stage: Floats, so_far: Floats, all_arms: Floats, contrast: Floats, terms: Floats) -> None:
    for run in range(len(stage)):
        terms[0, run], terms[1, run] = _welch(stage[run], contrast)
        terms[2, run], terms[3, run] = _skewness_of_estimate(stage[run], so_far[run], all_arms[run], contrast)


@inner
def _welch(stage: Floats, contrast: Floats) -> tuple[float, float]:
    """Welch's error and degrees of freedom, each as a multiple of Student's. Covariates reduce both alike."""
    variance = squares = freedom = reciprocals = spread = 0.0
    for arm in range(len(stage)):
        variance += _part(stage, arm, stage, contrast)
        squares, freedom = squares + stage[arm, SQUARES], freedom + stage[arm, FREEDOM]
        reciprocals += contrast[arm] ** 2 / stage[arm, COUNT]
    for arm in range(len(stage)):
        spread += (_part(stage, arm, stage, contrast) / variance) ** 2 / stage[arm, FREEDOM]
    return math.sqrt(variance / (squares / freedom * reciprocals)), 1 / (spread * freedom)


@inner
def _skewness_of_estimate(
    stage: Floats, so_far: Floats, all_arms: Floats, contrast: Floats
) -> tuple[float, float]:
    """Away from a claim that it is above a target, and away from one that it is below."""
    pooled, in_all, variance, above, below = pooled_skewness(all_arms), 0.0, 0.0, 0.0, 0.0
    for arm in range(len(all_arms)):
        in_all += all_arms[arm, COUNT]
    for arm in range(len(stage)):
        variance += _part(so_far, arm, stage, contrast)
    for arm in range(len(stage)):
        # An arm's own skewness is noisy, so it counts only where it is clearly worse than the pooled.
        own, n = pooled_skewness(so_far[arm : arm + 1]), so_far[arm, COUNT]
        left = most(_raised(-pooled, in_all), _raised(-own, n) - math.sqrt(6 / n))
        right = most(_raised(pooled, in_all), _raised(own, n) - math.sqrt(6 / n))
        # What a unit of skewness in the arm's values gives the estimate.
        weight = (_part(so_far, arm, stage, contrast) / variance) ** 1.5 / math.sqrt(stage[arm, COUNT])
        above += weight * (left if contrast[arm] > 0 else right)
        below += weight * (right if contrast[arm] > 0 else left)
    return above, below


@inner
def _part(moments: Floats, arm: int, stage: Floats, contrast: Floats) -> float:
    """What an arm adds to the variance of a stage's estimate, if its values vary as in `moments`."""
    return float(contrast[arm] ** 2 * _variance(moments, arm) / stage[arm, COUNT])


@inner
def _raised(skewness: float, n: float) -> float:
    """Raise a positive skewness in proportion to the excess of its gamma over its Gaussian standard error."""
    if skewness <= 0:
        return skewness
    excess = math.sqrt(1 + 1.5 * skewness**2 + 5 / 16 * skewness**4) - 1
    return skewness + _RAISED_BY * excess * math.sqrt(6 / n)
