"""Dunnett's (1955) p-values, for comparisons that share a control. Scores go in and come out as normal z's.

Two such comparisons have the correlation λᵢ λⱼ, where the λ are their *loadings* on the control's mean.
Given that mean and the pooled SD they are independent, so the multivariate t needs only a double integral.
Its nodes are fixed, and nothing is drawn at random.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv, ndtr, ndtri, stdtrit

from psitrial.engine.compiled import Bools, Floats, Ints, inlined, kernel, least, most

# The score of an arm that counts towards the multiplicity, but cannot lead.
LOWEST_SCORE = -37.0
# A smaller loading is on the safe side (Slepian 1962), and needs fewer nodes. A ratio of 10 : 1 has 0.953.
_MOST_LOADING = 0.96
# In SDs: how far the control's mean is followed, and the scores beyond which the adjustment stays the same.
_REACH, _LOW, _HIGH = 5.0, -6.0, 9.0
# The step in the control's mean, in SDs of what is left of a comparison.
_STEP = 0.7
# So many degrees of freedom stand for infinitely many.
_MOST_FREEDOM = 1e7
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def intersection_scores(scores: Floats, loadings: Floats, freedom: float, sets: Bools) -> Floats:
    """By set: the score of the hypothesis that no arm of a set has an effect, from its leading arm's.

    `scores` and `loadings` are by arm, and `sets` is [set, arm]. An empty set has the lowest score.

    >>> sets = np.array([[True, True, True], [False, True, False]])
    >>> intersection_scores(np.array([2.349, 1.0, 0.0]), np.full(3, 0.5**0.5), math.inf, sets).round(3)
    array([1.96, 1.  ])
    """
    leaders = np.where(sets, scores, -math.inf).argmax(axis=-1)
    return np.where(sets.any(axis=-1), _adjusted(scores, leaders, loadings, freedom, sets), LOWEST_SCORE)


def single_step_score(score: float, loadings: Floats, freedom: float) -> float:
    """Adjusted as if it were the largest of all the arms'."""
    everyone = np.ones((1, len(loadings)), np.bool_)
    return _adjusted(np.array([score], np.float64), np.zeros(1, np.int64), loadings, freedom, everyone).item()


def critical_score(boundary: float, loadings: Floats, freedom: float = math.inf) -> float:
    """The score that the leading arm needs, for its adjusted one to reach a boundary."""
    from scipy.optimize import brentq

    def excess(score: float) -> float:
        return single_step_score(score, loadings, freedom) - boundary

    return float(brentq(excess, boundary - 1, boundary + 4, xtol=1e-9))


def loadings_of(sizes: Floats, control_size: ArrayLike) -> Floats:
    """By arm: for means that have one SD, from the numbers of values."""
    return np.asarray(np.sqrt(sizes / (sizes + np.asarray(control_size)[..., None])))


def _adjusted(scores: Floats, leaders: Ints, loadings: Floats, freedom: float, sets: Bools) -> Floats:
    """A set's tail is its leader's own times a factor, which is smooth and so needs few nodes.

    Below 0 it is the lower tail. Either way the score keeps its accuracy however far out it is.
    """
    freedom = min(float(freedom), _MOST_FREEDOM)
    t = np.copysign(stdtrit(freedom, ndtr(-np.abs(np.minimum(np.maximum(scores, _LOW), _HIGH)))), scores)
    # [score, SD]: the threshold in true SDs, at the pooled SDs that are likely once a t is that far out.
    thresholds = (t / np.sqrt(freedom + t * t))[:, None] * _chi_at_nodes(freedom)
    factors, loadings = np.zeros(len(sets)), np.minimum(loadings, _MOST_LOADING)
    _integrate(thresholds, loadings, np.ascontiguousarray(sets), leaders, np.empty(len(loadings)), factors)
    own = scores[leaders]
    score = np.where(own < 0, 1, -1) * ndtri(ndtr(-np.abs(own)) * factors)
    return np.asarray(np.maximum(np.minimum(score, own), LOWEST_SCORE))


@lru_cache(maxsize=256)
def _chi_at_nodes(freedom: float) -> Floats:
    return np.asarray(np.sqrt(2 * gammaincinv(freedom / 2, ndtr(_NODES))))


@kernel
def _integrate(
    thresholds: Floats, loadings: Floats, sets: Bools, leaders: Ints, tails: Floats, factors: Floats
) -> None:
    """Over the control's mean by the trapezoidal rule, whose error here falls exponentially."""
    low = high = steepest = 0.0
    for leader in range(len(thresholds)):
        low, high = least(low, 1.2 * thresholds[leader, -1]), most(high, thresholds[leader, -1])
    for arm in range(len(loadings)):
        steepest = most(steepest, loadings[arm])
    step = _STEP * math.sqrt(1 - steepest * steepest)
    for leader in range(len(thresholds)):
        side, in_all = -1.0 if thresholds[leader, 0] < 0 else 1.0, 0.0
        for node in range(len(_WEIGHTS)):
            reach = side * thresholds[leader, node]
            weight = _WEIGHTS[node] * math.exp(reach * reach / 2)
            in_all += weight * math.erfc(reach / math.sqrt(2)) / 2
            for place in range(math.floor((low - _REACH) / step), math.ceil((high + _REACH) / step) + 1):
                mean = step * place
                density = weight * step * math.exp(-mean * mean / 2) / math.sqrt(2 * math.pi)
                for arm in range(len(loadings)):
                    gap = (reach - side * loadings[arm] * mean) / math.sqrt(
                        2 - 2 * loadings[arm] * loadings[arm]
                    )
                    tails[arm] = math.erfc(gap) / 2
                for each in range(len(sets)):
                    if leaders[each] == leader:
                        factors[each] += density * _joint_tail(tails, sets[each], side)
        for each in range(len(sets)):
            if leaders[each] == leader:
                factors[each] /= in_all


@inlined
def _joint_tail(tails: Floats, is_in: Bools, side: float) -> float:
    """Of independent arms: that any is above the threshold, or on the lower side that all are below it."""
    chance = 0.0 if side > 0 else 1.0
    for arm in range(len(tails)):
        if is_in[arm]:
            chance = chance + tails[arm] * (1 - chance) if side > 0 else chance * tails[arm]
    return chance
