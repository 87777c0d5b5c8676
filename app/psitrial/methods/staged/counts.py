"""Rejection regions of exact unconditional (Barnard) tests, ordered by Farrington and Manning's score.

The alternative hypothesis is p₁ − p₂ > `target`. For a single arm, the second has no values. Given a look's
counts, the chance that the path crossed earlier does not depend on the rates, so one table carries the paths
from look to look whatever the nuisance parameter p₂ is.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.binary import scores as scores_of
from psitrial.engine.slow import before_slow_work

# By look: the values so far in each arm.
Sizes = tuple[tuple[int, int], ...]
# By the second arm's events: the fewest that the first needs. More than it has values, if none will do.
Staircase = tuple[int, ...]

# In SDs: the width of the pieces into which the common level is cut. The bound is loose by its square / 8.
_PIECE = 0.15
# Past this size, a table of every count then by every count now is too large to hold.
MOST_LOOKED_BACK = 2_000
# A chance below this is left out of a convolution, whose products would underflow.
_NEGLIGIBLE = 1e-150


@lru_cache(maxsize=50_000)
def staircase(sizes: Sizes, target: float, spent: tuple[float, ...]) -> Staircase:
    """The last look's rejection region: the largest that keeps the cumulative error within `spent`."""
    before_slow_work()
    (n, m), before = sizes[-1], range(1, len(sizes))
    crossed = crossed_before(sizes, tuple(staircase(sizes[:k], target, spent[:k]) for k in before), target)
    first, second = _along_edge(n, m, target)
    scores = _scores(n, m, target)
    cells = np.flatnonzero(scores > 0)
    cells = cells[np.argsort(-scores.flat[cells], kind="stable")]
    falling, (events, others) = -scores.flat[cells], np.unravel_index(cells, scores.shape)
    fresh, taken = 1 - crossed.flat[cells], len(cells)

    # Cut the region back at the level where it is largest, until it is small enough at every level.
    while True:
        table = crossed.copy()
        table.flat[cells[:taken]] = 1
        chance = ((first @ table) * second).sum(axis=1)
        worst = int(chance.argmax())
        if chance[worst] <= spent[-1] or not taken:
            break
        added = (first[worst, events[:taken]] * second[worst, others[:taken]] * fresh[:taken]).cumsum()
        room = spent[-1] - first[worst] @ crossed @ second[worst]
        too_many = min(int(added.searchsorted(room, side="right")), taken - 1)
        taken = int(falling.searchsorted(falling[too_many]))
    return tuple((n + 1 - np.bincount(others[:taken], minlength=m + 1)).tolist())


@lru_cache(maxsize=16)
def crossed_before(sizes: Sizes, stairs: tuple[Staircase, ...], target: float) -> Floats:
    """The probability that an earlier look rejected, given the last look's [events, other's events]."""
    if not stairs:
        return np.zeros((sizes[0][0] + 1, sizes[0][1] + 1))
    (n, m), (next_n, next_m) = sizes[-2:]
    earlier = crossed_before(sizes[:-1], stairs[:-1], target)
    table = np.where(np.arange(n + 1)[:, None] >= stairs[-1], 1.0, earlier)
    if not next_m and next_n > MOST_LOOKED_BACK:
        return carried_forward(table[:, 0], next_n, target)[:, None]
    return np.asarray(_hypergeometric(next_n, n) @ table @ _hypergeometric(next_m, m).T)


@lru_cache(maxsize=4_096)
def exact_bound(
    sizes: Sizes, stairs: tuple[Staircase, ...], counts: tuple[int, int], target: float, level: float
) -> float:
    """Buehler's (1957) exact lower confidence bound for the difference, under the stagewise ordering.

    It is for the look at which the path first crossed, or for the last that was planned.
    """
    from scipy.optimize import brentq

    before_slow_work()
    m, scores = sizes[-1][1], _scores(*sizes[-1], target)
    as_far = np.where(scores >= scores[counts], 1.0, crossed_before(sizes, stairs, target))

    def excess(difference: float) -> float:
        return _largest_chance(as_far, difference) - level

    lowest = -1.0 if m else 0.0
    if excess(lowest + 1e-9) > 0:
        return lowest
    return float(brentq(excess, lowest + 1e-9, 1 - 1e-9, xtol=1e-10))


@lru_cache(maxsize=20_000)
def exact_p_value(sizes: tuple[int, int], counts: tuple[int, int], target: float, difference: float) -> float:
    """The exact unconditional p-value of one look's counts, if the true difference is `difference`."""
    scores = _scores(*sizes, target)
    return _largest_chance((scores >= scores[counts]).astype(np.float64), difference)


def _largest_chance(table: Floats, difference: float) -> float:
    first, second = _along_edge(table.shape[0] - 1, table.shape[1] - 1, difference)
    return float(((first @ table) * second).sum(axis=1).max())


@lru_cache(maxsize=4)
def _scores(n: int, m: int, target: float) -> Floats:
    """The score statistics, made monotone in both counts so that the null's boundary is the worst case."""
    scores = np.round(scores_of(np.arange(n + 1.0)[:, None], n, np.arange(m + 1.0), m, target), 9)
    scores = np.minimum.accumulate(np.broadcast_to(scores, (n + 1, m + 1))[::-1], axis=0)[::-1]
    return np.ascontiguousarray(np.minimum.accumulate(scores, axis=1))


def _along_edge(n: int, m: int, difference: float) -> tuple[Floats, Floats]:
    """Each arm's [row, events] weights. A region's largest row sum bounds its size over the nuisance rate.

    A count's log-likelihood is concave, so within a piece it lies under its tangent at the middle. The sum
    of those exponentials is convex, and so is greatest at one of the piece's ends.
    """
    if not m:
        return _tangents(n, np.array([difference]), np.zeros(1)), np.ones((1, 1))
    pieces = math.ceil(math.pi * math.sqrt(n + m) / _PIECE)
    low, high = max(0.0, -difference), min(1.0, 1 - difference)
    edges = low + (high - low) * np.sin(np.linspace(0, math.pi / 2, pieces + 1)) ** 2
    middle, half = np.tile((edges[1:] + edges[:-1]) / 2, 2), np.diff(edges) / 2
    offset = np.concatenate([-half, half])
    return _tangents(n, middle + difference, offset), _tangents(m, middle, offset)


def _tangents(n: int, rate: Floats, offset: Floats) -> Floats:
    events, rate = np.arange(n + 1), rate.clip(1e-300, 1 - 1e-16)
    each, rest = np.log(rate) + offset / rate, np.log1p(-rate) - offset / (1 - rate)
    return np.asarray(np.exp(_log_choose(n, events) + np.outer(each, events) + np.outer(rest, n - events)))


def _hypergeometric(now: int, then: int) -> Floats:
    """The hypergeometric probability of the earlier count given the later, as [later, earlier]."""
    later, earlier = np.arange(now + 1)[:, None], np.arange(then + 1)
    between = later - earlier
    ways = _log_choose(now - then, np.arange(now - then + 1)).take(between, mode="clip")
    possible = (between >= 0) & (between <= now - then)
    return np.asarray(
        np.exp(np.where(possible, ways + _log_choose(then, earlier) - _log_choose(now, later), -np.inf))
    )


def carried_forward(crossed: Floats, now: int, rate: float) -> Floats:
    """One arm's probability of an earlier rejection, by convolution. It is the same at every rate.

    A count too unlikely to compute takes the chance of the next higher one that is not, or else 1. The
    chance rises with the count, so that errs on the safe side.
    """
    if not crossed.any():
        return np.zeros(now + 1)
    then = len(crossed) - 1
    (low, before), (least, between) = _likely(then, rate), _likely(now - then, rate)
    both = np.convolve(before * crossed[low : low + len(before)], between)
    chances = both / np.convolve(before, between)
    first, known = _likely(now, rate, math.sqrt(_NEGLIGIBLE))
    chances = chances[first - low - least :][: len(known)]
    return np.pad(chances, (first, now + 1 - first - len(known)), constant_values=(chances[0], 1.0))


def _likely(n: int, rate: float, least: float = _NEGLIGIBLE) -> tuple[int, Floats]:
    """The first count whose binomial probability exceeds `least`, and those of all such counts."""
    (chances,) = _tangents(n, np.array([rate]), np.zeros(1))
    return int((chances > least).argmax()), chances[chances > least]


def _log_choose(n: int, k: Ints) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
