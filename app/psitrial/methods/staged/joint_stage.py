"""One stage's comparisons with the control, as Dunnett's test reads them (docs/multiplicity.md).

Means have one fit of all the arms, whose statistics are exactly multivariate t under the linear model. Its
guard can only lower a score. Rates and the other large-sample tests keep their own two-arm scores.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from psitrial.engine.compiled import Floats
from psitrial.engine.families.estimated import Estimated
from psitrial.engine.families.estimates import Effect, Estimates
from psitrial.engine.families.skewness import COUNT, FREEDOM, SQUARES, moments_of, pooled_skewness
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.dunnett import loadings_of, single_step_score
from psitrial.methods.staged.inverse_normal import StageEffect

# The one-sided level at which an F test finds that the other arms' SD is too small to be borrowed.
_DOUBT = 0.1
# In Gaussian standard errors. With more skewness than this, an SD moves with its mean and misleads that test.
_MOST_SKEWNESS = 2.5
# In standard errors. Means that differ by less are tied, however a machine rounds them.
_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class JointStage:
    span: Span
    information: float
    effects: Mapping[int, StageEffect]  # of the arms that it tests
    arms: tuple[int, ...]  # those, and then any that had participants in it but cannot be tested
    loadings: Floats  # in that order
    freedom: float
    is_exact: bool  # under the linear model, if the arms' own tests are

    def single_step(self, arm: int) -> StageEffect:
        """The arm's effect, whose score is adjusted for all the arms of the stage."""
        if len(self.arms) == 1:
            return self.effects[arm]
        adjusted = _SingleStep(*self.effects[arm])
        adjusted.stage, adjusted.arm = self, arm
        return adjusted


class _SingleStep(StageEffect):
    stage: JointStage
    arm: int

    def z_score(self, side: float, target: float) -> float:
        own = self.stage.effects[self.arm].z_score(side, target)
        return single_step_score(own, self.stage.loadings, self.stage.freedom)


class _Pooled(StageEffect):
    """An effect from the fit of all the arms, which is guarded by its two arms alone."""

    pair: StageEffect
    borrowed: dict[float, Effect | None]  # by side: the effect with the SD that its guard may borrow

    def z_score(self, side: float, target: float) -> float:
        pooled, own, z = self.borrowed[side], self.pair.effect, super().z_score(side, target)
        if self.pair.guards is None or pooled is None:
            return min(z, self.pair.z_score(side, target))
        # Either guard will do: the pair's own, or that with the borrowed SD and degrees of freedom.
        guard = self.pair.guards.above if side > 0 else self.pair.guards.below
        t = guard.statistic(own.estimate - pooled.statistic(target) * own.error)
        scaled = Effect(t, 1.0, guard.freedom * pooled.freedom / own.freedom).z_score(0.0)
        return min(z, side * pooled.z_score(target), max(side * guard.z_score(target), side * scaled))


def joint_stage(data: StageData, measure: int, own: Mapping[int, StageEffect]) -> JointStage:
    """From each tested arm's `own` comparison with the control, all in the same span of stages."""
    span, _, information, _ = next(iter(own.values()))
    untested = [arm for arm in _candidates_in(data, span) if arm not in own]
    # An arm may have closed on these very data. The SD is then not pooled as the proof needs.
    is_exact = all(data.tested[arm] >= span.last for arm in untested)
    effects, loadings, freedom = dict(own), np.zeros(len(own) + len(untested)), math.inf
    arms = (*own, data.design.problem.control)
    # Where arms are barred they have different controls, so no correlation is assumed: Šidák's test.
    if len(own) > 1 and not _has_barred(data, span) and (fit := data.estimates(arms, measure, span)):
        sizes = np.array([data.sample(arm, measure, span).n for arm in arms], np.float64)
        loadings[: len(own)] = _loadings(fit, sizes)
        if measure in data.design.visits:
            freedom = fit.freedom  # each arm's own effect is already that of this fit
        elif _pools(data, measure, arms, span):
            scatter = (
                moments_of(arms, fit.residuals, data.design.arms)
                if fit.residuals
                else data.moments(measure, span)
            )
            effects, freedom = _pooled(own, fit, scatter.take(arms, 0)), fit.freedom
    is_exact &= len(own) == 1 or (math.isfinite(freedom) and loadings[0] > 0)
    return JointStage(span, information, effects, (*own, *untested), loadings, freedom, bool(is_exact))


def _has_barred(data: StageData, span: Span) -> bool:
    barred, stages = data.history.barred, data.history.stage
    return barred is not None and bool(barred[(span.first <= stages) & (stages <= span.last)].any())


def _candidates_in(data: StageData, span: Span) -> list[int]:
    """Those with a participant there. An arm's follow-up, after a look had closed it, does not count."""
    history = data.history
    start, stop = history.stage.searchsorted([span.first, span.last + 1])
    present = np.bincount(history.arm[start:stop], history.counted[start:stop]).nonzero()[0]
    return [arm for arm in present.tolist() if arm != data.design.problem.control]


def _pools(data: StageData, measure: int, arms: tuple[int, ...], span: Span) -> bool:
    """Whether the fit has one SD for all arms, and is adjusted just as each pair's own is."""
    family = data.design.problem.families[measure]
    if family.is_rate or isinstance(family, Estimated):
        return False
    fits = [data.adjusted_fit(arms, measure, span)]
    pairs = [data.adjusted_effect(arm, arms[-1], measure, span) for arm in arms[:-1]]
    return len({each is None for each in (*fits, *pairs)}) == 1


def _pooled(own: Mapping[int, StageEffect], fit: Estimates, scatter: Floats) -> dict[int, StageEffect]:
    """An arm borrows no SD from one that did better, since a treatment that works may also vary less."""
    is_skewed = abs(pooled_skewness(scatter)) > _MOST_SKEWNESS * math.sqrt(6 / scatter[:, COUNT].sum())
    means, rows = fit.means[:-1].tolist(), scatter.tolist()
    effects: dict[int, StageEffect] = {}
    for place, (arm, pair) in enumerate(own.items()):
        effects[arm] = pooled = _Pooled(pair.span, fit.effect(place, len(own)), pair.information)
        pooled.pair, pooled.borrowed = pair, {1.0: None, -1.0: None}
        for side in () if is_skewed else pooled.borrowed:
            most = side * means[place] + _TIE * pooled.effect.error
            behind = [rows[other] for other, mean in enumerate(means) if side * mean <= most]
            if len(behind) > 1:
                pooled.borrowed[side] = _borrowing(pair.effect, pooled.effect, [*behind, rows[-1]], rows)
    return effects


def _borrowing(
    own: Effect, pooled: Effect, some: Sequence[list[float]], every: Sequence[list[float]]
) -> Effect | None:
    """`pooled`, with the SD of just `some` arms. None if the pair's own is significantly larger."""
    squares = sum(arm[SQUARES] for arm in some) / sum(arm[SQUARES] for arm in every)
    part = sum(arm[FREEDOM] for arm in some) / sum(arm[FREEDOM] for arm in every)
    lent = Effect(pooled.estimate, pooled.error * math.sqrt(squares / part), pooled.freedom * part)
    if not own.freedom < lent.freedom < math.inf:
        return None
    share = min((own.error / lent.error) ** 2 * own.freedom / lent.freedom, 1.0)
    return lent if betainc(own.freedom / 2, (lent.freedom - own.freedom) / 2, share) < 1 - _DOUBT else None


def _loadings(fit: Estimates, sizes: Floats) -> Floats:
    """Those that the sizes give, lowered until no correlation is above the fit's. The control is last."""
    loadings, full = loadings_of(sizes[:-1], sizes[-1]), fit.covariance
    covariance = full[:-1, :-1] - full[:-1, -1:] - full[-1:, :-1] + full[-1, -1]
    scaled = loadings * np.sqrt(covariance.diagonal())
    least = float((covariance / np.outer(scaled, scaled)).min())
    return loadings * math.sqrt(min(max(least, 0.0), 1.0))
