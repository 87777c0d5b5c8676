"""An effect on a bounded mean, which is tested as a rate is."""

import math

from psitrial.engine.families.base import Effect
from psitrial.engine.families.binary import score

_EDGE = 1e-9


class Scored(Effect):
    """Its statistic takes the variance where the claim is just false, as a score test of rates does.

    With the variance as observed, a stage with few events by luck would also look precise.
    """

    span: float  # of one arm's mean
    sign: float
    arms: list[tuple[float, float]]  # the mean as a share of the span; the size of a rate that is as sure

    def statistic(self, target: float) -> float:
        (share, n), (other, m) = (*self.arms, (0.0, 0.0))[:2]
        target, lowest = self.sign * target / self.span, -1 if m else 0
        if not lowest + _EDGE < target < 1 - _EDGE:
            return self.sign * math.copysign(math.inf, 0.5 - target)
        return self.sign * float(score(share * n, n, other * m, m, target))  # type: ignore[arg-type]
