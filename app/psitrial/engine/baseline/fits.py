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
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.estimates import Estimates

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
    if _is_confounded(terms):
        return None
    left, inverse = _residuals(values - values.mean(), basis), np.linalg.inv(terms @ terms.T)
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
    indicators, by_arm = _indicators(arms), [values[arms == arm] for arm in range(arms.max() + 1)]
    if any(own.min() == own.max() for own in by_arm) or _is_confounded(_residuals(indicators, basis)):
        return None
    n, terms = len(values), np.column_stack([basis, indicators.T])
    coefficients = _most_likely(values, terms)
    if coefficients is None:
        return None
    shared, by_indicator = np.split(coefficients, [basis.shape[1]])
    fitted = expit(basis @ shared + np.append(by_indicator, 0)[:, None])  # [arm, participant]
    gains, slopes = fitted[:-1] - fitted[-1], fitted * (1 - fitted)
    chance, differences = fitted[arms, np.arange(n)], gains.mean(axis=1)
    gradient = np.column_stack([(slopes[:-1] - slopes[-1]) @ basis, np.diag(slopes[:-1].sum(axis=1))]) / n
    weight = chance * (1 - chance)
    pull = terms @ np.linalg.pinv((terms.T * weight) @ terms, hermitian=True)
    leverage = np.minimum(weight * (pull * terms).sum(axis=1), _MOST_LEVERAGE)
    influence = (gradient @ pull.T) * (values - chance) / (1 - leverage) + (gains - differences[:, None]) / n
    inflation = max(_inflation(own, by_arm[-1]) for own in by_arm[:-1])
    return _from_last(differences, influence @ influence.T * inflation, n - terms.shape[1])


def _indicators(arms: Ints) -> Floats:
    """[arm, participant], for every arm but the last."""
    return np.asarray(arms == np.arange(arms.max())[:, None], np.float64)


def _residuals(rows: Floats, basis: Floats) -> Floats:
    return np.asarray(rows - (rows @ basis) @ basis.T)


def _is_confounded(terms: Floats) -> bool:
    """Whether some difference between the arms is collinear with the covariates."""
    return bool(np.linalg.eigvalsh(terms @ terms.T)[0] < _ROUNDING * terms.shape[1])


def _from_last(
    differences: Floats, covariance: Floats, freedom: float, residuals: Sequence[Floats] = ()
) -> Estimates:
    bordered = np.zeros((len(differences) + 1,) * 2)
    bordered[:-1, :-1] = covariance
    return Estimates(np.append(differences, 0), bordered, freedom, residuals=residuals)


def _inflation(first: Floats, second: Floats) -> float:
    """The ratio of the pooled to the unpooled variance of two unadjusted rates, if it is above 1.

    A small arm with few events by chance also gets too small a variance from them. Without this, a ratio of
    3 : 1 doubles the error at a rate of 10%.
    """
    one, other, n, m = float(first.var()), float(second.var()), len(first), len(second)
    return max((one / m + other / n) / (one / n + other / m), 1.0)


def _most_likely(values: Floats, terms: Floats) -> Floats | None:
    """Maximum likelihood by Newton's method. Under separation the fitted probabilities still converge."""
    coefficients, deviance, sign = np.zeros(terms.shape[1]), math.inf, 1 - 2 * values
    for _ in range(_NEWTON_STEPS):
        logit = terms @ coefficients
        before, deviance = deviance, 2 * float(np.logaddexp(0, sign * logit).sum())
        if deviance < 1:
            # Each wrongly placed value adds at least log 4, so the covariates separate the events.
            return None
        if abs(before - deviance) < _CONVERGED * deviance:
            return coefficients
        chance = expit(logit)
        try:
            coefficients += np.linalg.solve(
                (terms.T * (chance * (1 - chance))) @ terms, (values - chance) @ terms
            )
        except np.linalg.LinAlgError:
            return None
    return None


ANCOVA = Fit("ANCOVA", _ancova, exact=True)
LOGISTIC = Fit("standardised logistic regression", _standardised_logistic, exact=False)
