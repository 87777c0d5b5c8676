"""The inverse normal combination test (Lehmacher and Wassmer 1999).

Each stage has a fit and a p-value of its own. Their normal scores are added, with weights that were fixed
beforehand, so the sum has its planned distribution whatever the SD and the real numbers of values.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.each import arithmetic_for
from psitrial.engine.families.estimates import Effect
from psitrial.engine.slow import before_slow_work
from psitrial.methods.staged.boundaries import z_boundaries
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.sequential import Levels, LookStatistic, SequentialTest

# In standard errors. A ratio has no bound on the side of an arm with no event.
_FURTHEST = 1e18


class Guards(NamedTuple):
    """The guards of a stage's test: one for a claim above the target, and one for a claim below it."""

    above: Effect
    below: Effect


class StageEffect(NamedTuple):
    span: Span  # the stages that were fitted together
    effect: Effect
    information: float  # the sum of the squared weights so far
    guards: Guards | None = None

    def z_score(self, side: float, target: float) -> float:
        """The stage's normal score for a claim on that side: the smaller of the test's and its guard's."""
        z = side * self.effect.z_score(target)
        if self.guards is None:
            return z
        guard = self.guards.above if side > 0 else self.guards.below
        return cast("float", arithmetic_for(z).lesser(z, side * guard.z_score(target)))


def stage_effects(
    data: StageData,
    arms: Sequence[int],
    effect_in: Callable[[Span], Effect | None],
    known: Sequence[StageEffect] = (),
) -> list[StageEffect]:
    """The effects of the stages after those `known`. A stage that gives none is merged with the next."""
    first, information = (known[-1].span.last + 1, known[-1].information) if known else (1, 0.0)
    effects = []
    for stage in range(first, min([data.tested[arm] for arm in arms]) + 1):
        information += data.information(stage, arms)
        if stage not in data.merged and (effect := effect_in(span := Span(first, stage))):
            effects.append(StageEffect(span, effect, information))
            first = stage + 1
    return effects


@dataclass(eq=False)
class InverseNormalTest(SequentialTest):
    side: float  # the claim's own
    effects: Sequence[StageEffect]
    scores: Sequence[float]  # by step: the combined z, against the claim's target

    def steps(self, levels: Levels) -> list[LookStatistic]:
        rows = zip(self.looks, self.scores, self._boundaries(levels), strict=True)
        return [LookStatistic(look, z, boundary, z >= boundary) for look, z, boundary in rows]

    def statistics(self) -> Sequence[float]:
        return self.scores

    def find_bound(self, levels: Levels) -> float | None:
        return repeated_bound(self.effects, self.side, self._boundaries(levels))

    def _boundaries(self, levels: Levels) -> tuple[float, ...]:
        information = tuple([stage.information for stage in self.effects])
        return z_boundaries(self.plan, information, self.spending_looks, levels)


def inverse_normal_test(data: StageData, claim: Claim, effects: Sequence[StageEffect]) -> InverseNormalTest:
    looks, scores = (
        tuple([stage.span.last for stage in effects]),
        _combined(effects, claim.side, claim.target),
    )
    return InverseNormalTest(data.plan, looks, data.ended_within, claim.side, effects, scores)


def repeated_bound(effects: Sequence[StageEffect], side: float, boundaries: Sequence[float]) -> float | None:
    """The strongest of the looks' repeated confidence bounds (Jennison and Turnbull 1989)."""
    from scipy.optimize import brentq

    before_slow_work()
    if not any(map(math.isfinite, boundaries)):
        return None
    centre, unit = effects[0].effect.estimate, effects[0].effect.error

    def excess(errors: float) -> float:
        scores = _combined(effects, side, centre + side * errors * unit)
        return max(z - boundary for z, boundary in zip(scores, boundaries, strict=True))

    reach = 4.0
    while excess(-reach) < 0 or excess(reach) > 0:
        if (reach := reach * 4) > _FURTHEST:
            return None
    return centre + side * unit * float(brentq(excess, -reach, reach, xtol=1e-10))


def _combined(effects: Sequence[StageEffect], side: float, target: float) -> list[float]:
    combined, total, before = [], 0.0, 0.0
    for stage in effects:
        total += math.sqrt(stage.information - before) * stage.z_score(side, target)
        combined.append(total / math.sqrt(stage.information))
        before = stage.information
    return combined
