"""A score test of the Mann–Whitney parameter, which guards the Brunner–Munzel test.

With two levels it is Farrington and Manning's score test. docs/endpoints.md has the method.
"""

import math
from functools import lru_cache
from itertools import accumulate

import numpy as np

from psitrial.engine.compiled import Floats, inner, kernel, most
from psitrial.engine.families.estimates import Effect

Counts = tuple[float, ...]  # by level

_EDGE = 1e-6


class _RankScore(Effect):
    counts: tuple[Counts, Counts]

    def statistic(self, target: float) -> float:
        if abs(target) > 0.5 - _EDGE:
            return math.copysign(math.inf, -target)
        gap = self.estimate - target
        return gap / math.sqrt(null_variance(*self.counts, 0.5 + target)) if gap else 0.0


def rank_score(effect: Effect, ours: Counts, theirs: Counts) -> Effect:
    """From the two arms' counts by level."""
    score = _RankScore(effect.estimate, effect.error, math.inf)
    score.counts = ours, theirs
    return score


@lru_cache(maxsize=4_096)
def null_variance(ours: Counts, theirs: Counts, chance: float) -> float:
    """The estimate's variance under the null hypothesis that the Mann–Whitney parameter is `chance`.

    It is kept because every look asks again for the stages before it.
    """
    from scipy.optimize import brentq

    n, m = float(sum(ours)), float(sum(theirs))
    # By arm: the share at or below each level but the last.
    shares = np.array(
        [[below / size for below in accumulate(own[:-1])] for own, size in ((ours, n), (theirs, m))]
    )

    def excess(angle: float) -> float:
        return _placements(shares, n, m, angle, 0)[0] - chance

    angle = brentq(excess, -math.pi / 2, math.pi / 2, xtol=1e-12)
    return _placements(shares, n, m, angle, 0)[1] / (n - 1) + _placements(shares, n, m, angle, 1)[1] / (m - 1)


@inner
def _pulled(share: float, pull: float) -> float:
    """Solve F − share = pull · F (1 − F): the restricted maximum likelihood estimate of a rate."""
    is_mirrored = pull < 0
    share, pull = 1 - share if is_mirrored else share, abs(pull)
    root = math.sqrt((1 - pull) * (1 - pull) + 4 * pull * share)
    found = 2 * share / (1 - pull + root) if pull < 1 else (pull - 1 + root) / (2 * pull)
    return 1 - found if is_mirrored else found


@kernel
def _placements(shares: Floats, n: float, m: float, angle: float, arm: int) -> tuple[float, float]:
    """The mean and variance of the share of the other's that one of an arm's is above, with ties as half.

    The two arms' `shares` are first pulled apart. As the tangent of an `angle`, every pull is in a bracket.
    """
    pull = (n + m) * math.tan(angle)
    mean = square = low = their_low = 0.0
    for level in range(shares.shape[1] + 1):
        high = their_high = 1.0
        if level < shares.shape[1]:
            first, second = _pulled(shares[0, level], -pull / n), _pulled(shares[1, level], pull / m)
            high, their_high = (second, first) if arm else (first, second)
        place = (their_low + their_high) / 2
        mean += (high - low) * place
        square += (high - low) * place * place
        low, their_low = high, their_high
    return mean, most(square - mean * mean, 1e-30)
