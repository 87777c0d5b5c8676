"""The inverse normal combination test (Lehmacher and Wassmer 1999).

Each stage has a fit and a p-value of its own. Their normal scores are added, with weights that were fixed
beforehand, so the sum has its planned distribution whatever the SD and the real numbers of values.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.families.estimates import Effect
from psitrial.engine.problem import NOBODY
from psitrial.engine.slow import before_slow_work
from psitrial.methods.staged.boundaries import z_boundaries
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.sequential import Levels, SequentialTest, Step


@dataclass(frozen=True, eq=False)
class InverseNormalTest(SequentialTest):
    claim: Claim
    spans: tuple[Span, ...]  # by step: the stages that its fit was of
    effects: tuple[Effect, ...]
    information: tuple[float, ...]  # by step: the sum of the squared weights so far

    def steps(self, levels: Levels) -> list[Step]:
        rows = zip(self.looks, self._scores, self._boundaries(levels), strict=True)
        return [Step(look, z, boundary, z >= boundary) for look, z, boundary in rows]

    def statistics(self) -> list[float]:
        return self._scores

    def find_bound(self, levels: Levels) -> float | None:
        """The furthest of the looks' repeated confidence bounds (Jennison and Turnbull 1989)."""
        from scipy.optimize import brentq

        before_slow_work()
        boundaries, side = self._boundaries(levels), self.claim.side
        if not any(map(math.isfinite, boundaries)):
            return None
        centre, unit = self.effects[0].estimate, self.effects[0].error

        def excess(errors: float) -> float:
            scores = self._combined(centre + side * errors * unit)
            return max(z - boundary for z, boundary in zip(scores, boundaries, strict=True))

        reach = 4.0
        while excess(-reach) < 0 or excess(reach) > 0:
            reach *= 4
        return centre + side * unit * float(brentq(excess, -reach, reach, xtol=1e-10))

    @cached_property
    def _scores(self) -> list[float]:
        return self._combined(self.claim.target)

    def _combined(self, target: float) -> list[float]:
        combined, total, before = [], 0.0, 0.0
        for effect, information in zip(self.effects, self.information, strict=True):
            total += math.sqrt(information - before) * self.claim.side * effect.z_score(target)
            combined.append(total / math.sqrt(information))
            before = information
        return combined

    def _boundaries(self, levels: Levels) -> tuple[float, ...]:
        return z_boundaries(self.plan, self.information, self.spending_looks, levels)


def inverse_normal_test(
    data: StageData, claim: Claim, effect_in: Callable[[Span], Effect | None]
) -> InverseNormalTest:
    """`effect_in` reads the claim's effect from a fit of some stages. A stage with none joins the next."""
    arms = [arm for arm in claim[:2] if arm != NOBODY]
    spans, effects, information, first, so_far = [], [], [], 1, 0.0
    for stage in range(1, min(data.tested[arm] for arm in arms) + 1):
        so_far += data.information(stage, arms)
        if effect := effect_in(span := Span(first, stage)):
            spans.append(span)
            effects.append(effect)
            information.append(so_far)
            first = stage + 1
    looks = tuple(span.last for span in spans)
    return InverseNormalTest(
        data.plan, looks, data.ended_within, claim, tuple(spans), tuple(effects), tuple(information)
    )
