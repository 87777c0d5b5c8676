"""The test for a dose response: each stage's multiple contrast test, combined by the inverse normal method.

As for any claim, a stage has a main test and a guard, and a shape must pass both (docs/dose-response.md).
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from psitrial.engine.compiled import Floats
from psitrial.engine.dose_response.contrasts import ContrastTest, contrast_test, unit_rows, varies, whitener
from psitrial.engine.dose_response.multivariate_t import LargestT
from psitrial.engine.dose_response.shapes import DoseResponse
from psitrial.engine.families.base import Sample
from psitrial.engine.families.estimated import Estimated, values_of
from psitrial.engine.families.estimates import Effect, Estimates
from psitrial.engine.families.scored import fit_rates
from psitrial.engine.families.skewness import COLUMNS, COUNT, FREEDOM, SQUARES, moments_of, welch_for_skewness
from psitrial.engine.parts import Design
from psitrial.engine.slow import kept_for_caller
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.inverse_normal import InverseNormalTest, StageEffect, inverse_normal_test
from psitrial.methods.staged.plan import trend_claim
from psitrial.methods.staged.schedule import stages_of

# A stage's p-value is kept within these, so that its normal score is finite and the same on every machine.
_LEAST_P, _MOST_P = 1e-200, 1 - 1e-8
# An arm needs so many values in a stage for a variance of its own.
_FEWEST = 2


class StageTrend(NamedTuple):
    """A stage's test. Its arrays are by shape."""

    span: Span
    arms: tuple[int, ...]
    information: float  # the sum of the squared weights so far
    fit: ContrastTest  # of the shapes that vary over these arms
    statistics: Floats  # the fit's t statistics; 0 for a shape that does not vary
    p_values: Floats  # adjusted for the number of shapes, and guarded


@dataclass(frozen=True)
class Trend:
    data: StageData
    stages: list[StageTrend]

    def test(self, shape: int | None = None) -> InverseNormalTest:
        """That the response depends on the dose, by the best shape of each stage or else by just one."""
        effects = []
        for stage in self.stages:
            p_value = stage.p_values.min() if shape is None else stage.p_values[shape]
            z = -float(ndtri(min(max(p_value, _LEAST_P), _MOST_P)))
            effects.append(StageEffect(stage.span, Effect(z, 1.0, math.inf), stage.information))
        return inverse_normal_test(self.data, trend_claim(self.data.design)._replace(side=1.0), effects)

    @property
    def statistics(self) -> Floats:
        """By shape: its t statistic, or the weighted sum of the stages'. There must be a stage."""
        squared = np.diff([stage.information for stage in self.stages], prepend=0)
        return np.asarray(np.sqrt(squared / squared.sum()) @ [stage.statistics for stage in self.stages])


def plan_of(design: Design) -> DoseResponse:
    assert design.dose_response is not None, "only the goal `dose-response` tests a trend"
    return design.dose_response


def trend_of(data: StageData) -> Trend:
    return kept_for_caller(lambda: (data, "trend"), lambda: Trend(data, _stages(data)))


def arms_with_values(data: StageData, span: Span) -> tuple[int, ...]:
    """Those with enough values of the endpoint, open or not. The control comes last."""
    control, measure = data.design.problem.control, plan_of(data.design).measure
    arms = sorted(range(data.design.arms), key=lambda arm: arm == control)
    return tuple(arm for arm in arms if data.sample(arm, measure, span).n >= _FEWEST)


def planned_test(design: Design) -> ContrastTest:
    """That of the first stage, if no value is missing and the arms have one SD."""
    stages = stages_of(design)
    sizes = stages.looks[0] * stages.ratios
    freedom = max(int(sizes.sum()) - design.arms, 1)
    is_t = design.problem.families[plan_of(design).measure].gaussian
    estimates = Estimates(np.zeros(design.arms), np.diag(1 / sizes), freedom if is_t else math.inf)
    return contrast_test(plan_of(design).means, estimates)


def has_closure_within_a_stage(trend: Trend) -> bool:
    """Such an arm may have closed on that stage's own values, which the proof does not allow for."""
    data, measure = trend.data, plan_of(trend.data.design).measure
    return any(
        data.tested[arm] < stage.span.last and data.sample(arm, measure, stage.span).n
        for stage in trend.stages
        for arm in range(data.design.arms)
    )


def unadjusted_stages(trend: Trend) -> list[int]:
    """Those whose test was to be adjusted for baseline values, and had no such fit."""
    data, measure = trend.data, plan_of(trend.data.design).measure
    if not (data.design.covariates and measure in data.design.covariates.adjustments):
        return []
    return [
        stage.span.last for stage in trend.stages if not data.adjusted_fit(stage.arms, measure, stage.span)
    ]


def _stages(data: StageData) -> list[StageTrend]:
    """A stage that gives no test is merged with the next."""
    stages, first, information = [], 1, 0.0
    so_far = moments_of((), (), data.design.arms)
    for last in range(1, data.stages + 1):
        if len(still_open := [arm for arm, tested in enumerate(data.tested) if tested >= last]) < 2:
            break
        information += data.information(last, still_open)
        everyone = arms_with_values(data, span := Span(first, last))
        arms = tuple(arm for arm in everyone if arm in still_open)
        if not (found := _guarded(data, span, arms, information, so_far)):
            continue
        stage, moments = found
        # To leave out an arm that closed on its own bad values would flatter the rest.
        if everyone != arms and (whole := _guarded(data, span, everyone, information, so_far)):
            stage = stage._replace(p_values=np.maximum(stage.p_values, whole[0].p_values))
        stages.append(stage)
        first, so_far = last + 1, moments
    return stages


def _guarded(
    data: StageData, span: Span, arms: tuple[int, ...], information: float, before: Floats
) -> tuple[StageTrend, Floats] | None:
    """With every arm's moments so far, of which `before` are those of the earlier stages."""
    plan = plan_of(data.design)
    shapes, family = plan.means[:, arms], data.design.problem.families[plan.measure]
    if len(arms) < 2 or not (used := varies(shapes)).any():
        return None
    if (estimates := data.estimates(arms, plan.measure, span)) is None:
        return None
    fit, so_far = contrast_test(shapes[used], estimates), before
    if own := list(filter(None, map(estimates.guard, fit.contrasts))):
        guard = fit.largest.tail(np.array([effect.z_score(0.0) for effect in own]))
    elif family.is_rate or isinstance(family, Estimated):
        if (flat := _if_flat(data, span, arms, estimates)) is None:
            return None
        guard = contrast_test(shapes[used], flat).p_values
    else:
        values = estimates.residuals or [values_of(data.sample(arm, plan.measure, span)) for arm in arms]
        so_far = before + (now := moments_of(arms, values, data.design.arms))
        mixed = estimates if plan.measure in data.design.visits else None
        guard = _welch(fit, estimates.freedom, mixed, arms, now.tobytes() + so_far.tobytes())
    statistics, p_values = np.zeros(len(shapes)), np.ones(len(shapes))
    statistics[used], p_values[used] = fit.statistics, np.maximum(fit.p_values, guard)
    return StageTrend(span, arms, information, fit, statistics, p_values), so_far


@lru_cache(maxsize=128)
def _welch(
    fit: ContrastTest,
    freedom: float,
    mixed: Estimates | None,
    arms: tuple[int, ...],
    moments: bytes,
) -> Floats:
    """The p-values of the same contrasts with each arm's own variance, corrected for skewness.

    `moments` are every arm's in the stage, and then so far.
    """
    now, all_arms = np.frombuffer(moments).reshape(2, -1, len(COLUMNS)).copy()
    stage, so_far = now.take(arms, 0), all_arms.take(arms, 0)
    # An arm whose values are all alike keeps a trace of variance, so that every contrast has some.
    least = 1e-8 * stage[:, SQUARES].sum()
    for sums in (stage, so_far):
        sums[sums[:, SQUARES] == 0, SQUARES] = least
    scores = [
        welch_for_skewness(Effect(t, 1.0, freedom), stage, so_far, all_arms, contrast, mixed)[0].z_score(0.0)
        for t, contrast in zip(fit.statistics.tolist(), np.ascontiguousarray(fit.contrasts), strict=True)
    ]
    covariance = np.diag(stage[:, SQUARES] / stage[:, FREEDOM] / stage[:, COUNT])
    directions = unit_rows(fit.contrasts @ covariance @ whitener(covariance).T)
    return LargestT(directions, math.inf).tail(np.array(scores))


def _if_flat(data: StageData, span: Span, arms: tuple[int, ...], estimates: Estimates) -> Estimates | None:
    """The estimates with their covariance if the arms are alike, as in a score test. None if it is 0."""
    measure = plan_of(data.design).measure
    family, samples = data.design.problem.families[measure], [data.sample(arm, measure, span) for arm in arms]
    pooled = Sample.of(np.concatenate([values_of(sample) for sample in samples]))
    if (alike := (fit_rates if family.is_rate else family.fit)([pooled, pooled])) is None:
        return None
    covariance = np.diag([alike.effect(0, 1).error ** 2 * pooled.n / (2 * sample.n) for sample in samples])
    # Adjustment for baseline values gains as much precision here as it does in the main test.
    if data.adjusted_fit(arms, measure, span) and (plain := data.unadjusted(arms, measure, span)):
        covariance *= min(_spread(estimates) / _spread(plain), 1.0)
    return Estimates(estimates.means, covariance, math.inf)


def _spread(estimates: Estimates) -> float:
    last = len(estimates.means) - 1
    return sum(estimates.effect(arm, last).error ** 2 for arm in range(last))
