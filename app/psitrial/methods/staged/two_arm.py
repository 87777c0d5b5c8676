"""The stage fits of rules version 2, which take only the one or two arms that a claim is about.

Student's t test is exact for Gaussian values with one SD. Where the SD moves with the mean it can be far
above its level, however large the stage, so large-sample tests take its place.
"""

from psitrial.engine.families.estimates import Effect
from psitrial.engine.families.scored import fit_rates
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.inverse_normal import StageEffect, stage_effects
from psitrial.methods.staged.plan import KindOfTest


def two_arm_effects(
    data: StageData, arm: int, other: int, measure: int, method: KindOfTest
) -> list[StageEffect]:
    """Adjusted for baseline values where that is planned, in every stage that has such a fit."""
    arms, covariates = (arm,) if other == NOBODY else (arm, other), data.design.covariates
    family, ratios = data.design.problem.families[measure], data.plan.ratios
    is_adjusted = covariates and covariates.adjustment(measure, other)
    is_uneven = method == "large-sample" and not family.is_rate and ratios[arm] != ratios[arms[-1]]

    def effect_in(span: Span) -> Effect | None:
        if is_adjusted and (effect := adjusted_effect(data, arm, other, measure, span)):
            return effect
        samples = [data.sample(each, measure, span) for each in arms]
        if is_uneven:
            return family.uneven_effect(*samples)
        estimates = fit_rates(samples) if family.is_rate and not is_adjusted else family.fit(samples)
        return estimates.effect(*range(len(arms))) if estimates else None

    return stage_effects(data, arms, effect_in)


def adjusted_effect(
    data: StageData, arm: int, other: int, measure: int, span: Span | None = None
) -> Effect | None:
    """None if the comparison is not adjusted, or has no fit."""
    if other == NOBODY:
        return None
    # One fit serves both directions.
    arms = min(arm, other), max(arm, other)
    estimates = data.adjusted_fit(arms, measure, span)
    return estimates.effect(arms.index(arm), arms.index(other)) if estimates else None
