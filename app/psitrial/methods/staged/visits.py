"""A claim's test in each stage, for an endpoint with visits: the mixed model's, and its guard."""

from psitrial.engine.compiled import Floats
from psitrial.engine.families.estimates import Effect, Estimates
from psitrial.engine.families.skewness import moments_of, welch_for_skewness
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.inverse_normal import Guards, StageEffect, stage_effects


def mixed_effects(data: StageData, arm: int, other: int, measure: int) -> list[StageEffect]:
    """As elsewhere, only a comparison of two arms is adjusted for covariates."""
    arms = (arm,) if other == NOBODY else (arm, other)
    fits: dict[Span, tuple[Estimates, Floats]] = {}

    def effect_in(span: Span) -> Effect | None:
        fit = data.mixed_fit(measure, span, adjusted=other != NOBODY)
        if not (fit and (own := fit.among(arms))):
            return None
        fits[span] = own, moments_of(fit.arms, fit.estimates.residuals, data.design.arms)
        return own.effect(*range(len(arms)))

    guarded, so_far = [], moments_of((), (), data.design.arms)
    for stage in stage_effects(data, arms, effect_in):
        own, now = fits[stage.span]
        so_far = so_far + now
        moments = now.take(arms, 0), so_far.take(arms, 0), so_far
        guarded.append(stage._replace(guards=Guards(*welch_for_skewness(stage.effect, *moments, fit=own))))
    return guarded
