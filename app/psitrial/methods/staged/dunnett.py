"""Dunnett's (1955) p-values, for comparisons that share a control. Scores go in and come out as normal z's.

Two such comparisons have the correlation λᵢ λⱼ, where the λ are their *loadings* on the control's mean.
Given that mean and the pooled SD they are independent, so the multivariate t needs only a double integral.
Its nodes are fixed, and nothing is drawn at random. Every function takes any leading axes, such as runs.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfcx, gammaincinv, log_ndtr, ndtr, ndtri, stdtrit

from psitrial.engine.compiled import Bools, Floats, Ints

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


def intersection_scores(scores: Floats, loadings: Floats, freedom: ArrayLike, sets: Bools) -> Floats:
    """[…, set]: the score of the hypothesis that no arm of a set has an effect, from its leading arm's.

    `scores` and `loadings` are […, arm], and `sets` is […, set, arm]. An empty set has the lowest score.

    >>> sets = np.array([[True, True, True], [False, True, False]])
    >>> intersection_scores(np.array([2.349, 1.0, 0.0]), np.full(3, 0.5**0.5), math.inf, sets).round(3)
    array([1.96, 1.  ])
    """
    leaders = np.where(sets, scores[..., None, :], -math.inf).argmax(axis=-1)
    return np.where(sets.any(axis=-1), _adjusted(scores, leaders, loadings, freedom, sets), LOWEST_SCORE)


def single_step_scores(scores: ArrayLike, loadings: Floats, freedom: ArrayLike) -> Floats:
    """[…]: each score, adjusted as if it were the largest of all the arms'."""
    own, everyone = np.asarray(scores, np.float64)[..., None], np.ones((1, loadings.shape[-1]), np.bool_)
    return _adjusted(own, np.zeros(own.shape, np.int64), loadings, freedom, everyone)[..., 0]


def critical_score(boundary: float, loadings: Floats, freedom: float = math.inf) -> float:
    """The score that the leading arm needs, for its adjusted one to reach a boundary."""
    from scipy.optimize import brentq

    def excess(score: float) -> float:
        return float(single_step_scores(score, loadings, freedom)) - boundary

    return float(brentq(excess, boundary - 1, boundary + 4, xtol=1e-9))


def loadings_of(sizes: Floats, control_size: ArrayLike) -> Floats:
    """[…, arm]: for means that have one SD, from the numbers of values."""
    return np.asarray(np.sqrt(sizes / (sizes + np.asarray(control_size)[..., None])))


def _adjusted(scores: Floats, leaders: Ints, loadings: Floats, freedom: ArrayLike, sets: Bools) -> Floats:
    """A set's tail is its leader's own times a factor, which is smooth and so needs few nodes.

    Below 0 it is the lower tail. Either way the score keeps its accuracy however far out it is.
    """
    thresholds, weights = _given_the_sd(scores.clip(_LOW, _HIGH), np.minimum(freedom, _MOST_FREEDOM))
    loadings = np.minimum(loadings, _MOST_LOADING)[..., None, None, None, :]
    spread = np.sqrt(1 - loadings**2)
    means, density = _control_means(thresholds, _STEP * float(spread.min()))
    # […, score, SD, mean, arm]: the log of the chance that an arm stays below the threshold.
    below = log_ndtr((thresholds[..., None, None] - loadings * means[:, None]) / spread)
    below = np.take_along_axis(below, leaders[..., None, None, None], axis=-4)
    all_below = np.einsum("...jka,...a->...jk", below, sets.astype(np.float64))
    own = np.take_along_axis(scores, leaders, axis=-1)
    tails = np.where(own[..., None, None] < 0, np.exp(all_below), -np.expm1(all_below))
    weights = np.take_along_axis(weights / ndtr(-np.abs(thresholds)), leaders[..., None], axis=-2)
    factor = ((tails * density).sum(axis=-1) * weights).sum(axis=-1)
    score = np.where(own < 0, 1, -1) * ndtri(ndtr(-np.abs(own)) * factor)
    return np.asarray(np.minimum(score, own).clip(LOWEST_SCORE))


def _given_the_sd(scores: Floats, freedom: Floats) -> tuple[Floats, Floats]:
    """[…, score, SD]: the threshold in true SDs, at the pooled SDs that are likely once a t is that far out.

    The weights add up to 1.
    """
    freedom = np.asarray(freedom)[..., None, None]
    t = np.abs(stdtrit(freedom, ndtr(-np.abs(scores[..., None]))))
    reach = t * np.sqrt(2 * gammaincinv(freedom / 2, ndtr(_NODES)) / (freedom + t * t))
    weights = _WEIGHTS * erfcx(reach / math.sqrt(2))
    return np.copysign(reach, scores[..., None]), weights / weights.sum(axis=-1, keepdims=True)


def _control_means(thresholds: Floats, step: float) -> tuple[Floats, Floats]:
    """The trapezoidal rule, whose error falls exponentially for such an integrand."""
    low, high = min(1.2 * thresholds.min(), 0) - _REACH, max(thresholds.max(), 0) + _REACH
    means = step * np.arange(math.floor(low / step), math.ceil(high / step) + 1.0)
    return means, step * np.exp(-means * means / 2) / math.sqrt(2 * math.pi)
