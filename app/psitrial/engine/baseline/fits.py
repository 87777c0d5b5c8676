"""Arms' differences, adjusted for baseline values: ANCOVA, and standardised logistic regression.

Each takes `values`, each participant's arm as a number from 0, and an orthonormal `basis` of the intercept
and the covariates. It measures every arm from the last, and gives None if there is no fit.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from psitrial.engine.baseline.terms import basis_of
from psitrial.engine.compiled import Floats, Ints, kernel
from psitrial.engine.families.estimates import Estimates
from psitrial.engine.matrices import distinct_rows, inverse_of, newton_step

# What is left of a sum of squares below this share of it is rounding.
_ROUNDING = 1e-10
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
    values, arms, basis = values[firsts], arms[firsts], basis[firsts]
    indicators, sizes = _indicators(arms), np.bincount(arms, alike).tolist()
    rates = (np.bincount(arms, alike * values) / sizes).tolist()
    root = np.sqrt(alike)
    left = _residuals(indicators * root, basis * root[:, None])
    if not 0 < min(rates) <= max(rates) < 1 or _unless_confounded(left @ left.T, n) is None:
        return None
    terms, shared = np.ascontiguousarray(np.concatenate([basis, indicators.T], axis=1)), basis.shape[1]
    # The last arm's coefficient is 0.
    coefficients, size = np.zeros(terms.shape[1] + 1), terms.shape[1]
    room = np.empty((2, len(terms))), np.empty((size, size)), np.empty(size)
    if not _most_likely(values, alike, terms, coefficients, *room):
        return None
    fitted = expit(basis @ coefficients[:shared] + coefficients[shared:, None])  # [arm, participant]
    gains, slopes = fitted[:-1] - fitted[-1], fitted * (1 - fitted) * (alike / n)
    chance, differences = fitted[arms, np.arange(len(arms))], gains @ alike / n
    gradient = np.concatenate([(slopes[:-1] - slopes[-1]) @ basis, np.diag(slopes[:-1].sum(axis=1))], axis=1)
    weight = chance * (1 - chance)
    pull = terms @ _pseudo_inverse((terms.T * (weight * alike)) @ terms)
    leverage = np.minimum(weight * (pull * terms).sum(axis=1), _MOST_LEVERAGE)
    influence = (gradient @ pull.T) * ((values - chance) / (1 - leverage)) + (
        gains - differences[:, None]
    ) / n
    inflation = max(_inflation(rates[arm], sizes[arm], rates[-1], sizes[-1]) for arm in range(len(gains)))
    return _from_last(differences, (influence * alike) @ influence.T * inflation, n - size)


def _indicators(arms: Ints) -> Floats:
    """[arm, participant], for every arm but the last."""
    return np.asarray(arms == np.arange(arms.max())[:, None], np.float64)


def _residuals(rows: Floats, basis: Floats) -> Floats:
    return np.asarray(rows - (rows @ basis) @ basis.T)


def _unless_confounded(squares: Floats, n: int) -> Floats | None:
    """Their inverse. None if some difference between the arms is collinear with the covariates."""
    inverse = inverse_of(squares)
    return None if inverse is None or inverse.trace() * _ROUNDING * n > 1 else inverse


def _pseudo_inverse(information: Floats) -> Floats:
    """Under separation it is all but singular. Otherwise its plain inverse is the same, and quicker."""
    inverse = inverse_of(information)
    if inverse is None or inverse.trace() * information.trace() * _ROUNDING > 1:
        return np.linalg.pinv(information, hermitian=True)
    return inverse


def _from_last(
    differences: Floats, covariance: Floats, freedom: float, residuals: Sequence[Floats] = ()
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
    room: Floats,
    inverse: Floats,
    step: Floats,
) -> bool:
    """Maximum likelihood by Newton's method. Under separation the fitted probabilities still converge."""
    deviance, weights, scores = math.inf, room[0], room[1]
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
            return False
        if abs(before - deviance) < _CONVERGED * deviance:
            return True
        if math.isnan(newton_step(terms, weights, scores, inverse, step)):
            return False
        for term in range(len(step)):
            coefficients[term] += step[term]
    return False


ANCOVA = Fit("ANCOVA", _ancova, exact=True)
LOGISTIC = Fit("standardised logistic regression", _standardised_logistic, exact=False)
