"""Arms' differences, adjusted for baseline values: ANCOVA, and standardised logistic regression.

Each takes `values`, each participant's arm as a number from 0, and an orthonormal `basis` of the intercept
and the covariates. It measures every arm from the last, and gives None if there is no fit.
"""

import math
from collections.abc import Callable, Sequence
from operator import truediv
from typing import NamedTuple

import numpy as np

from psitrial.engine.baseline.terms import basis_of
from psitrial.engine.compiled import Floats, Ints, kernel, least
from psitrial.engine.families.estimates import Estimates
from psitrial.engine.matrices import distinct_rows, inverse_of, newton_step

# What is left of a sum of squares below this share of it is rounding.
_ROUNDING = 1e-10
_SINGULAR = 1e-15
_NEWTON_STEPS = 40
_CONVERGED = 1e-11
# A participant who is alone in a level has a leverage of 1, and no residual to scale up.
_MOST_LEVERAGE = 0.99


class Fit(NamedTuple):
    name: str
    estimates: Callable[[Floats, Ints, Floats], Estimates | None]
    exact: bool  # its test is, under its model
    assumes: str = "The model need not be right."  # if it is not exact
    # What `estimates` takes of the baseline values, given which are categories and the number of arms.
    terms: Callable[[Floats, Sequence[bool], int], Floats | None] = basis_of
    may_separate: bool = False  # a coefficient may be infinite


def _ancova(values: Floats, arms: Ints, basis: Floats) -> Estimates | None:
    """Least squares, by regressing the residualised values on the residualised arm indicators."""
    terms = _residuals(_indicators(arms), basis)
    if (inverse := _unless_confounded(terms @ terms.T, len(values))) is None:
        return None
    left = _residuals(values - values.sum() / len(values), basis)
    differences = inverse @ (terms @ left)
    left -= differences @ terms
    scatter, freedom = float(left @ left), len(values) - basis.shape[1] - len(terms)
    if scatter <= _ROUNDING**2 * float(values @ values):
        return None
    residuals = [left[arms == arm] for arm in range(len(terms) + 1)]
    return _from_last(differences, inverse * (scatter / freedom), freedom, residuals)


def _standardised_logistic(values: Floats, arms: Ints, basis: Floats) -> Estimates | None:
    """Marginal risk differences from the last arm, by averaging everyone's fitted probabilities.

    The error is the sandwich of the fit and that mean together, so the model need not be right. Each residual
    is divided by one less its leverage (HC3), because the plain sandwich is too small in a small stage.
    """
    # Those who are alike are fitted as one. With only categories, few differ.
    labels, firsts = distinct_rows(values, arms, *basis.T)
    n, alike = len(values), np.bincount(labels).astype(np.float64)
    values, arms, shared = values[firsts], arms[firsts], basis.shape[1]
    sizes, events = np.bincount(arms, alike).tolist(), np.bincount(arms, alike * values).tolist()
    rates = list(map(truediv, events, sizes))
    terms = np.empty((len(firsts), size := shared + len(sizes) - 1))
    terms[:, :shared], terms[:, shared:] = basis[firsts], _indicators(arms).T
    products = (terms.T[shared:] * alike) @ terms
    left = products[:, shared:] - products[:, :shared] @ products[:, :shared].T
    if not 0 < min(rates) <= max(rates) < 1 or _unless_confounded(left, n) is None:
        return None
    # The last arm's coefficient is 0.
    coefficients, weighed, inverse = np.zeros(size + 1), np.empty((2, len(terms))), np.empty((size, size))
    if not (condition := _most_likely(values, alike, terms, coefficients, weighed, inverse, np.empty(size))):
        return None
    pull = terms @ inverse if condition * _ROUNDING < 1 else _pull_under_separation(terms, weighed[0])
    means, gradient = np.zeros(len(sizes)), np.zeros((len(sizes), size))
    influence = np.empty((len(sizes), len(terms)))
    _standardise(alike, terms, coefficients, weighed, pull, means, gradient, influence)
    inflation = max(_inflation(rates[arm], sizes[arm], rates[-1], sizes[-1]) for arm in range(len(sizes) - 1))
    influence = influence - influence[-1]
    return Estimates(means - means[-1], (influence * (alike * inflation)) @ influence.T, n - size)


def _pull_under_separation(terms: Floats, weights: Floats) -> Floats:
    """The terms times the inverse of the information. That is all but singular, so it is never formed."""
    _, sizes, axes = np.linalg.svd(terms * np.sqrt(weights)[:, None], full_matrices=False)
    kept = sizes**2 > _SINGULAR * sizes[0] ** 2
    root = axes[kept].T / sizes[kept]
    return np.asarray((terms @ root) @ root.T)


def _indicators(arms: Ints) -> Floats:
    """[arm, participant], for every arm but the last."""
    return np.eye(last := int(arms.max()), last + 1).take(arms, 1)


def _residuals(rows: Floats, basis: Floats) -> Floats:
    return np.asarray(rows - (rows @ basis) @ basis.T)


def _unless_confounded(squares: Floats, n: int) -> Floats | None:
    """Their inverse. None if some difference between the arms is collinear with the covariates."""
    inverse = inverse_of(squares)
    return None if inverse is None or inverse.trace() * _ROUNDING * n > 1 else inverse


def _from_last(
    differences: Floats, covariance: Floats, freedom: float, residuals: Sequence[Floats]
) -> Estimates:
    arms = len(differences) + 1
    means, bordered = np.zeros(arms), np.zeros((arms, arms))
    means[:-1], bordered[:-1, :-1] = differences, covariance
    return Estimates(means, bordered, freedom, residuals=residuals)


def _inflation(first: float, n: float, second: float, m: float) -> float:
    """The ratio of the pooled to the unpooled variance of two unadjusted rates, if it is above 1.

    A small arm with few events by chance also gets too small a variance from them. Without this, a ratio of
    3 : 1 doubles the error at a rate of 10%.
    """
    one, other = first * (1 - first), second * (1 - second)
    return max((one / m + other / n) / (one / n + other / m), 1.0)


@kernel
def _most_likely(
    values: Floats,
    alike: Floats,
    terms: Floats,
    coefficients: Floats,
    weighed: Floats,
    inverse: Floats,
    step: Floats,
) -> float:
    """Maximum likelihood by Newton's method. Under separation the fitted probabilities still converge.

    It leaves each row's weight and score in `weighed`, and the `inverse` of the information. It gives a bound
    on the condition number of that, which is NaN if it has no inverse. 0 means that there is no fit.
    """
    deviance, weights, scores = math.inf, weighed[0], weighed[1]
    for _ in range(_NEWTON_STEPS):
        before, deviance = deviance, 0.0
        for row in range(len(terms)):
            logit = 0.0
            for term in range(len(step)):
                logit += terms[row, term] * coefficients[term]
            odds = math.exp(-abs(logit))
            chance, against = (1.0 if logit > 0 else odds) / (1 + odds), logit * (1 - 2 * values[row])
            deviance += 2 * alike[row] * (math.log1p(odds) + (against if against > 0 else 0.0))
            weights[row], scores[row] = (
                alike[row] * chance * (1 - chance),
                alike[row] * (values[row] - chance),
            )
        if deviance < 1:
            # Each wrongly placed value adds at least log 4, so the covariates separate the events.
            return 0.0
        promise = newton_step(terms, weights, scores, inverse, step)
        if abs(before - deviance) < _CONVERGED * deviance:
            trace = of_inverse = 0.0
            for term in range(len(step)):
                of_inverse += inverse[term, term]
                for row in range(len(terms)):
                    trace += weights[row] * terms[row, term] * terms[row, term]
            return math.nan if math.isnan(promise) else trace * of_inverse
        if math.isnan(promise):
            break
        for term in range(len(step)):
            coefficients[term] += step[term]
    return 0.0


@kernel
def _standardise(
    alike: Floats,
    terms: Floats,
    coefficients: Floats,
    weighed: Floats,
    pull: Floats,
    means: Floats,
    gradient: Floats,
    influence: Floats,
) -> None:
    """By arm: the mean probability were everyone to have it, its gradient, and each row's influence on it."""
    size, n = terms.shape[1], 0.0
    shared = size + 1 - len(means)
    for row in range(len(terms)):
        n += alike[row]
    for arm in range(len(means)):
        for row in range(len(terms)):
            logit = coefficients[shared + arm]
            for term in range(shared):
                logit += terms[row, term] * coefficients[term]
            influence[arm, row] = chance = 1 / (1 + math.exp(-logit))
            means[arm] += alike[row] / n * chance
            for term in range(size):
                own = terms[row, term] if term < shared else 1.0 * (term == shared + arm)
                gradient[arm, term] += alike[row] / n * chance * (1 - chance) * own
        for row in range(len(terms)):
            reach = moved = 0.0
            for term in range(size):
                reach += pull[row, term] * terms[row, term]
                moved += pull[row, term] * gradient[arm, term]
            leverage = least(weighed[0, row] / alike[row] * reach, _MOST_LEVERAGE)
            stray = weighed[1, row] / alike[row] / (1 - leverage)
            influence[arm, row] = moved * stray + (influence[arm, row] - means[arm]) / n


ANCOVA = Fit("ANCOVA", _ancova, exact=True)
LOGISTIC = Fit("standardised logistic regression", _standardised_logistic, exact=False, may_separate=True)
