"""A score test of the Mann–Whitney parameter, which guards the Brunner–Munzel test.

With two levels it is Farrington and Manning's score test. docs/endpoints.md has the method.
"""

import math
from functools import lru_cache
from itertools import accumulate, pairwise

from psitrial.engine.compiled import Floats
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


def rank_score(effect: Effect, ours: Floats, theirs: Floats) -> Effect:
    """From the two arms' counts by level."""
    score = _RankScore(effect.estimate, effect.error, math.inf)
    score.counts = tuple(ours.tolist()), tuple(theirs.tolist())
    return score


@lru_cache(maxsize=4_096)
def null_variance(ours: Counts, theirs: Counts, chance: float) -> float:
    """The estimate's variance under the null hypothesis that the Mann–Whitney parameter is `chance`.

    It is kept because every look asks again for the stages before it.
    """
    from scipy.optimize import brentq

    n, m = sum(ours), sum(theirs)
    first, second = _cumulative(ours), _cumulative(theirs)

    def moved(angle: float) -> tuple[list[float], list[float]]:
        # The tangent brings every pull within a bracket.
        pull = (n + m) * math.tan(angle)
        return _pulled(first, -pull / n), _pulled(second, pull / m)

    def excess(angle: float) -> float:
        return _placements(*moved(angle))[0] - chance

    first, second = moved(brentq(excess, -math.pi / 2, math.pi / 2, xtol=1e-12))
    return _placements(first, second)[1] / (n - 1) + _placements(second, first)[1] / (m - 1)


def _cumulative(counts: Counts) -> list[float]:
    """The share at or below each level but the last."""
    n = sum(counts)
    return [below / n for below in accumulate(counts[:-1])]


def _pulled(shares: list[float], pull: float) -> list[float]:
    """Solve F − share = pull · F (1 − F): the restricted maximum likelihood estimate of each rate."""
    if pull < 0:
        return [1 - share for share in _pulled([1 - share for share in shares], -pull)]
    roots = [math.sqrt((1 - pull) ** 2 + 4 * pull * share) for share in shares]
    if pull < 1:
        return [2 * share / (1 - pull + root) for share, root in zip(shares, roots, strict=True)]
    return [(pull - 1 + root) / (2 * pull) for root in roots]


def _placements(ours: list[float], theirs: list[float]) -> tuple[float, float]:
    """The mean and variance of the share of theirs that one of ours is above, with ties counting half."""
    mean = square = 0.0
    for (low, their_low), (high, their_high) in pairwise([(0, 0), *zip(ours, theirs, strict=True), (1, 1)]):
        place = (their_low + their_high) / 2
        mean += (high - low) * place
        square += (high - low) * place * place
    return mean, max(square - mean * mean, 1e-30)
