"""A stage's own test, where it is not adjusted.

Student's is exact for Gaussian values with one SD. Where the SD moves with the mean it can be far above its
level, however large the stage, so large-sample tests take its place.
"""

import math
from collections.abc import Callable

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.families.base import Effect, Sample
from psitrial.engine.families.scored import Scored
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.plan import method_for, stages_of


def stage_test(design: Design, claim: Claim) -> Callable[..., Effect | None]:
    """It takes one arm's sample, or two."""
    arm, other, measure = claim[:3]
    family, ratios = design.problem.families[measure], stages_of(design).ratios
    if family.is_rate:
        is_fallback = design.covariates and design.covariates.adjustment(measure, other)
        return family.effect if is_fallback else _of_rates
    is_uneven = other != NOBODY and ratios[arm] != ratios[other]
    if is_uneven and method_for(design, arm, other, measure) == "large-sample":
        return family.uneven_effect
    return family.effect


def _of_rates(*samples: Sample) -> Effect | None:
    """The score test, which also has something to say of a stage with no events."""
    if min(sample.n for sample in samples) < 2:
        return None
    arms = [(sample.total / sample.n, float(sample.n)) for sample in samples]
    variance = sum(max(rate * (1 - rate), 1 / n) / n for rate, n in arms)
    effect = Scored(arms[0][0] - sum(rate for rate, _ in arms[1:]), math.sqrt(variance), math.inf)
    effect.span, effect.sign, effect.arms = 1.0, 1.0, arms
    return effect
