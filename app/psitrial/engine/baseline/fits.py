"""Two arms' difference, adjusted for baseline values: ANCOVA, and standardised logistic regression.

Each takes `values`, whether each participant is in the `first` arm, and an orthonormal `basis` of the
intercept and the covariates. It gives None if there is no fit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from psitrial.engine.compiled import Bools, Floats
from psitrial.engine.families.base import Effect

# What is left of a sum of squares below this share of it is rounding.
_ROUNDING = 1e-10
_NEWTON_STEPS = 40
_CONVERGED = 1e-11
# A participant who is alone in a level has a leverage of 1, and no residual to scale up.
_MOST_LEVERAGE = 0.99


class Fit(NamedTuple):
    name: str
    effect: Callable[[Floats, Bools, Floats], Effect | None]
    exact: bool  # its test is, under its model


def _ancova(values: Floats, first: Bools, basis: Floats) -> Effect | None:
    """Least squares, by regressing what the covariates leave of the values on what they leave of the arm."""
    both = np.array([first, values - values.mean()])
    arm, left = both - (both @ basis) @ basis.T
    information, freedom = float(arm @ arm), len(values) - basis.shape[1] - 1
    if information < _ROUNDING * len(values):
        return None
    estimate = float(arm @ left) / information
    left -= estimate * arm
    scatter = float(left @ left)
    if scatter <= _ROUNDING**2 * float(values @ values):
        return None
    return Effect(estimate, math.sqrt(scatter / freedom / information), freedom)


def _standardised_logistic(values: Floats, first: Bools, basis: Floats) -> Effect | None:
    """The mean over both arms' participants of their fitted chance in the first arm, less that in the second.

    The error is the sandwich of the fit and that mean together, so the model need not be right. Each residual
    is divided by one less its leverage (HC3), because the plain sandwich is too small in a small stage.
    """
    if values[first].min() == values[first].max() or values[~first].min() == values[~first].max():
        return None
    n, terms = len(values), np.column_stack([basis, first])
    if float(np.square(first - basis @ (first @ basis)).sum()) < _ROUNDING * n:
        return None
    coefficients = _most_likely(values, terms)
    if coefficients is None:
        return None
    without = basis @ coefficients[:-1]
    high, low = expit(without + coefficients[-1]), expit(without)
    chance, estimate = np.where(first, high, low), float((high - low).mean())
    slope = np.append((high * (1 - high) - low * (1 - low)) @ basis, high @ (1 - high)) / n
    weight = chance * (1 - chance)
    pull = terms @ np.linalg.pinv((terms.T * weight) @ terms, hermitian=True)
    leverage = np.minimum(weight * (pull * terms).sum(axis=1), _MOST_LEVERAGE)
    influence = (pull @ slope) * (values - chance) / (1 - leverage) + (high - low - estimate) / n
    return Effect(
        estimate, math.sqrt(influence @ influence * _guard(values[first], values[~first])), n - terms.shape[1]
    )


def _guard(first: Floats, second: Floats) -> float:
    """How much larger the variance of two plain rates is with one SD for both arms, if it is larger.

    A small arm with few events by chance also gets too small a variance from them. Without this, a ratio of
    3 : 1 doubles the error at a rate of 10%.
    """
    one, other, n, m = float(first.var()), float(second.var()), len(first), len(second)
    return max((one / m + other / n) / (one / n + other / m), 1.0)


def _most_likely(values: Floats, terms: Floats) -> Floats | None:
    """Newton's method. A level with no events has no finite coefficient, but its fitted chances settle."""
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
