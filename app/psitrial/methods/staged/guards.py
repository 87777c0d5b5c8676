"""A claim's test in each stage: a main test of its one or two arms, and a robust second test, its guard.

The stage's z is the lesser of the two. A lesser z adds no crossing, so a fit that is exact under its model
keeps its proof. The guard is a large-sample test that holds the level where the fit would not.

No third arm is in the fit. Beside a guard, an SD pooled over more arms could only cost power, and it would
not be exact once a third arm had closed on its own data (docs/staged.md).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from psitrial.engine.compiled import Floats
from psitrial.engine.each import arithmetic_for
from psitrial.engine.families.estimated import Estimated
from psitrial.engine.families.estimates import Effect
from psitrial.engine.families.scored import adjusted_score, fit_rates
from psitrial.engine.families.skewness import moments_of, welch_for_skewness
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.inverse_normal import Guards, StageEffect, stage_effects
from psitrial.methods.staged.visits import mixed_effects


def guarded_effects(
    data: StageData, arm: int, other: int, measure: int, known: Sequence[StageEffect] = ()
) -> list[StageEffect]:
    """Of every stage. An earlier look may have worked out the first few, which are then `known`."""
    data = data.among(arm, other)
    if measure in data.design.visits:
        return mixed_effects(data, arm, other, measure)
    arms, family = (arm,) if other == NOBODY else (arm, other), data.design.problem.families[measure]

    def effect_in(span: Span) -> Effect | None:
        samples = data.samples(arms, measure, span)
        # A guard needs each arm's own variance.
        if not arithmetic_for(samples[0].n).every((samples[0].n > 1) & (samples[-1].n > 1)):
            return None
        if adjusted := data.adjusted_effect(arm, other, measure, span):
            return adjusted
        estimates = fit_rates(samples) if family.is_rate else family.fit(samples)
        return estimates.effect(*range(len(arms))) if estimates else None

    effects = stage_effects(data, arms, effect_in, known)
    if family.is_rate or isinstance(family, Estimated):
        guards = list(map(partial(_bounded_guards, data, arms, measure), effects))
    else:
        guards = _guards_of_means(data, arms, measure, [*known, *effects]) if effects else []
    return [*known, *(StageEffect(*stage[:-1], own) for stage, own in zip(effects, guards, strict=True))]


def _bounded_guards(data: StageData, arms: tuple[int, ...], measure: int, stage: StageEffect) -> Guards:
    """A score test guards a Wald test, and conversely, because skewness biases them in opposite ways."""
    family = data.design.problem.families[measure]
    samples = data.samples(arms, measure, stage.span)
    if isinstance(family, Estimated):
        return Guards(*family.guards(stage.effect, samples))
    if len(arms) == 2 and data.adjusted_effect(arms[0], arms[1], measure, stage.span):
        guard = adjusted_score(stage.effect, *samples)
    else:
        guard = Effect(*stage.effect)
    return Guards(guard, guard)


def _guards_of_means(
    data: StageData, arms: tuple[int, ...], measure: int, effects: list[StageEffect]
) -> list[Guards]:
    """Welch's test for each stage with no guard yet. Its skewness uses no later stage, so no z changes."""
    guards, so_far, rows = [], None, np.array(arms)
    for span, effect, _, has_guards in effects:
        now = _moments(data, arms, measure, span)
        so_far, own = now if so_far is None else so_far + now, now.take(rows, -2)
        own_so_far = own if so_far is now else so_far.take(rows, -2)
        if not has_guards:
            guards.append(Guards(*welch_for_skewness(effect, own, own_so_far, so_far)))
    return guards


def _moments(data: StageData, arms: tuple[int, ...], measure: int, span: Span) -> Floats:
    """The moments of every arm's residuals. In an adjusted comparison, only its two arms have any."""
    pair = min(arms), max(arms)
    if len(arms) == 2 and (fit := data.adjusted_fit(pair, measure, span)):
        return moments_of(pair, fit.residuals, data.design.arms)
    return data.moments(measure, span)
