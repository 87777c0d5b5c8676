"""A limit on one arm where arms are barred: each stage is standardised by itself (docs/eligibility.md)."""

from functools import lru_cache

import numpy as np

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.estimates import Effect
from psitrial.engine.families.scored import fit_rates
from psitrial.engine.families.skewness import moments_of, welch_for_skewness
from psitrial.engine.standardising import SetSums, Standardised
from psitrial.engine.tally import Tally
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.inverse_normal import Guards, StageEffect, stage_effects


def standardised_effects(
    data: StageData, arm: int, measure: int, plain: list[StageEffect]
) -> list[StageEffect]:
    """In place of the `plain` ones. Those stand where all who could have had the arm are of one set."""
    family, unmixed = data.design.problem.families[measure], {stage.span: stage for stage in plain}

    def effect_in(span: Span) -> Effect | None:
        found = standardised(data, span)
        if not found.applies[arm, measure] and span in unmixed:
            return unmixed[span].effect
        unmixed.pop(span, None)
        sample = found.sample(arm, measure)
        estimates = fit_rates([sample]) if family.is_rate else family.fit([sample])
        return estimates.effect(0) if estimates else None

    guarded, so_far = [], moments_of((), (), data.design.arms)
    for stage in stage_effects(data, (arm,), effect_in):
        if family.is_rate:
            guards = Guards(Effect(*stage.effect), Effect(*stage.effect))
        else:
            now = _moments(data, measure, stage.span)
            so_far = so_far + now
            guards = Guards(*welch_for_skewness(stage.effect, now[[arm]], so_far[[arm]], so_far))
        guarded.append(unmixed.get(stage.span) or stage._replace(guards=guards))
    return guarded


def standardised_counts(data: StageData, arm: int, measure: int) -> tuple[int, ...]:
    """As `StageData.counts`, for an exact test. A stage that is worth no value is merged with the next."""
    counts, first, n, events = list[int](), 1, 0, 0
    for stage in range(1, data.tested[arm] + 1):
        sample = standardised(data, Span(first, stage)).sample(arm, measure)
        if sample.n:
            first, n, events = stage + 1, n + sample.n, events + round(sample.total)
        counts += n, events
    return tuple(counts)


def standardised(data: StageData, span: Span | None = None) -> Standardised:
    """Of data in which someone had a barred arm."""
    return _standardised(data, span)[0]


@lru_cache(maxsize=32)
def _standardised(data: StageData, span: Span | None) -> tuple[Standardised, Ints]:
    """With the barred arms of its sets. Every arm's tests read the same."""
    design = data.design
    arms, stages, values, barred = _rows(data, span)
    given = np.zeros((stages.max(initial=0) + 1, design.arms), np.bool_)
    given[stages, arms] = True
    sums = SetSums.unbarred(Tally.empty(design), np.zeros(design.arms))
    sums = sums.adding(design, arms, values, barred, given[stages])
    return Standardised.of(design.problem, sums), sums.barred


@lru_cache(maxsize=32)
def _moments(data: StageData, measure: int, span: Span) -> Floats:
    """Of every arm's weighted residuals, whose skewness is what skews its standardised mean."""
    (found, sets), (arms, _, values, barred) = _standardised(data, span), _rows(data, span)
    residuals = data.design.problem.values_of(values, measure) - found.means[arms, measure]
    residuals *= found.weights[(barred[:, None] == sets).argmax(axis=1), arms, measure]
    is_open = np.flatnonzero(np.array(data.tested) >= span.last).tolist()
    by_arm = [residuals[(arms == arm) & ~np.isnan(residuals)] for arm in is_open]
    return moments_of(is_open, [own * len(own) for own in by_arm], data.design.arms)


def _rows(data: StageData, span: Span | None) -> tuple[Ints, Ints, Floats, Ints]:
    """Arms, stages, values and barred arms. Follow-up has no values, but could have had the other arms."""
    history = data.history
    assert history.barred is not None
    rows = slice(*history.stage.searchsorted([span.first, span.last + 1])) if span else slice(None)
    values = np.where(history.counted[rows, None], history.values[rows], np.nan)
    return history.arm[rows], history.stage[rows], values, history.barred[rows]
