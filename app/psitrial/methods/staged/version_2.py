"""The stage tests of rules version 2, which have no guard. They serve only the trials locked under it."""

import math

from psitrial.engine.families.base import Family, Sample, welch_freedom
from psitrial.engine.families.estimated import values_of
from psitrial.engine.families.estimates import Effect
from psitrial.engine.families.ordinal import Ordinal, placements
from psitrial.engine.families.scored import fit_rates
from psitrial.engine.families.time_to_event import TimeToEvent
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.inverse_normal import StageEffect, stage_effects
from psitrial.methods.staged.kinds import KindOfTest

# Between two normal variables, the error of a chance p goes nearly as this power of p (1 − p).
_POWER = 0.75


def unguarded_effects(
    data: StageData, arm: int, other: int, measure: int, method: KindOfTest
) -> list[StageEffect]:
    """Adjusted for baseline values where that is planned, in every stage that has such a fit."""
    arms, covariates = (arm,) if other == NOBODY else (arm, other), data.design.covariates
    family, ratios = data.design.problem.families[measure], data.plan.ratios
    is_adjusted = covariates and covariates.adjustment(measure, other)
    is_uneven = method == "large-sample" and not family.is_rate and ratios[arm] != ratios[arms[-1]]

    def effect_in(span: Span) -> Effect | None:
        if is_adjusted and (effect := data.adjusted_effect(arm, other, measure, span)):
            return effect
        samples = data.samples(arms, measure, span)
        if isinstance(family, Ordinal):
            return _rank_effect(family, samples, is_uneven)
        if is_uneven and not isinstance(family, TimeToEvent):
            return _uneven_effect(family, *samples)
        estimates = fit_rates(samples) if family.is_rate and not is_adjusted else family.fit(samples)
        return estimates.effect(*range(len(arms))) if estimates else None

    return stage_effects(data, arms, effect_in)


def _uneven_effect(family: Family, first: Sample, second: Sample) -> Effect | None:
    """For unequal ratios: Welch's test if its standard error is larger than Student's."""
    pooled = family.effect(first, second)
    if pooled is None or min(first.n, second.n) < 2:
        return pooled
    mine, theirs = (sample.squares / (sample.n * (sample.n - 1)) for sample in (first, second))
    if mine + theirs <= pooled.error**2:
        return pooled
    return Effect(pooled.estimate, math.sqrt(mine + theirs), welch_freedom(mine, first, theirs, second))


class _RankEffect(Effect):
    """Brunner and Munzel's statistic, with its error moved from the estimate to the target along `_POWER`."""

    def statistic(self, target: float) -> float:
        gap, chance = self.estimate - target, min(max(0.5 + target, 1e-6), 1 - 1e-6)
        slope = _POWER * (2 * chance - 1) / (chance * (1 - chance))
        return gap / self.error * math.exp(min(-gap * slope, 50))


def _rank_effect(family: Ordinal, samples: list[Sample], is_uneven: bool) -> Effect | None:
    """For unequal ratios it takes one variance for both arms, if that is larger."""
    effect = family.effect(*samples)
    # Arms that do not overlap have the rank-sum test, which is a z.
    if effect is None or effect.freedom == math.inf:
        return effect
    if is_uneven:
        first, second = samples
        ours, theirs = (family.counts(values_of(sample)).tolist() for sample in samples)
        _, (own,), ((shared,),) = placements([ours], theirs)
        pooled = own * first.n / second.n + shared * second.n / first.n
        effect = effect._replace(error=max(effect.error, math.sqrt(pooled)))
    return _RankEffect(*effect)
