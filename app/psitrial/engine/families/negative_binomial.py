"""Negative binomial regression with log exposure as offset, and the guards of its Wald test.

A count with mean μ has the variance μ + k μ², where k is the dispersion. The coefficients and k are those of
maximum likelihood, and the covariance takes k as known, as in R's `MASS::glm.nb`. docs/counts.md has more.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Floats, Ints, inlined, inner, kernel, least, most
from psitrial.engine.families.estimates import Effect, Estimates
from psitrial.engine.families.skewness import skewed_guard
from psitrial.engine.matrices import newton_step

_NEWTON_STEPS = 60
# The gain in log likelihood that a step must promise.
_CONVERGED = 1e-10
# Of a fitted log rate, in one step.
_LONGEST_STEP = 2.0
# A dispersion that adds less than this share to the largest variance is none.
_NO_DISPERSION = 1e-5
_COLLINEAR = 1e-10
# A log rate ratio with such a variance was on its way to infinity when the steps ended.
_UNBOUNDED = 1e6
_MOST_LEVERAGE = 0.99
_ONE_LESS_ANOTHER = np.array([1.0, -1.0])
# A sample that lacks a long tail understates it. Its length is multiplied by this, over the root of its size.
_TAIL_RAISED_BY = 42.0


# Of a fit's working table, whose columns are participants.
_EVENTS, _EXPOSURE, _MEANS, _WEIGHTS, _SCORES = _ROWS = range(5)


class _Sandwich(NamedTuple):
    """By arm in an effect."""

    signs: Floats  # of its log rate there
    poisson: Floats  # what it would add to the variance if counts were Poisson's
    excess: Floats  # what it adds beyond that
    freedoms: Floats
    # The most of an arm's skewness over its coefficient of variation: 1 for Poisson's, and up to 2 here.
    tail: float


class CountEffect(Effect):
    """A log rate, or the log of a rate ratio."""

    fit: "CountEstimates"
    arms: list[int]  # those in the effect
    coefficients: Floats  # theirs

    def guards(self) -> Iterator[Effect]:
        """For a claim that it is above a target, and then for one below.

        Each is Welch's test with the sandwich variance, corrected for the skewness that the log leaves.
        """
        signs, poisson, excess, freedoms, tail = self.fit.sandwich(self.arms, self.coefficients)
        variances = poisson + excess
        error = math.sqrt(variances.sum())
        # The log removes the skewness of a tail of 1.5. It leaves −0.5 of Poisson's, and this of the rest.
        size = float((1 / freedoms).sum() ** 2 / (1 / freedoms**3).sum())
        long = max(tail - 1, 0.5) * max(_TAIL_RAISED_BY / math.sqrt(size), 1)
        # A long tail also makes the variance less certain.
        freedom = error**4 / float((variances**2 / freedoms).sum()) / max(long, 1)
        # Two arms' skewness cancels as far as their variances are equal: as seen, or as their sizes imply.
        by_size = excess.sum() / freedoms / (1 / freedoms).sum()
        left = np.array([-0.5 * variances, long * excess, long * by_size]) @ signs / error
        for side in (1.0, -1.0):
            yield skewed_guard(
                Effect(self.estimate, error, max(freedom, 1)), side, float((-side * left).max())
            )


@dataclass(frozen=True, eq=False)
class CountEstimates(Estimates):
    dispersion: float
    sign: float  # of the means, which are −1 × the log rates where fewer events are better
    arms: Ints  # by participant
    pull: Floats  # [participant, arm]: how far one more event would move each arm's log rate
    fitted: Floats  # by participant: the mean count
    strays: Floats  # the count less that, divided by one less its leverage (HC3)
    freedoms: Floats  # by arm

    def effect(self, arm: int, other: int | None = None) -> CountEffect:
        own = [arm] if other is None else [arm, other]
        return self._guarded(super().effect(arm, other), own, _ONE_LESS_ANOTHER[: len(own)])

    def guard(self, contrast: Floats) -> Effect:
        # As one weighted mean of arms less another, it is on the scale of a comparison of two.
        contrast = contrast / contrast.clip(0).sum()
        error = math.sqrt(contrast @ self.covariance @ contrast)
        effect = Effect(float(contrast @ self.means), error, self.freedom)
        return next(self._guarded(effect, list(range(len(contrast))), contrast).guards())

    def _guarded(self, plain: Effect, own: list[int], contrast: Floats) -> CountEffect:
        effect = CountEffect(*plain)
        effect.fit, effect.arms, effect.coefficients = self, own, contrast
        return effect

    def sandwich(self, own: list[int], contrast: Floats) -> _Sandwich:
        pull = self.pull.take(own, 1) @ contrast
        influence = np.abs(pull) * self.strays
        by_arm = [np.bincount(self.arms, each) for each in (pull**2 * self.fitted, influence**2)]
        poisson, sandwich = np.array(by_arm, np.float64)
        # An arm with few events may have almost no scatter by chance, so it is given at least Poisson's.
        variances = np.maximum(poisson, sandwich)
        # An arm's tail is its own, so its coefficient must cancel.
        cubes = np.abs(contrast) * np.bincount(self.arms, influence**2 * influence)[own]
        tail = float((cubes / np.maximum(variances[own] ** 2, 1e-300)).max())
        signs = self.sign * np.sign(contrast.round(9))
        return _Sandwich(signs, poisson[own], (variances - poisson)[own], self.freedoms[own], tail)


def fit_counts(
    events: Floats, exposure: Floats, arms: Ints, sign: float, basis: Floats | None = None
) -> CountEstimates | None:
    """Each arm's log rate, times `sign`. None if two or more arms have no event between them.

    A `basis` of the intercept and the covariates adjusts it, and every arm is then measured from the last.
    That has no fit if an arm has no event, if the arms are collinear with it, if it does not converge, or if
    a rate ratio is infinite, as when no level of a covariate has both arms and an event in each.
    """
    totals, times = np.bincount(arms, events), np.bincount(arms, exposure)
    if not totals.all():
        if basis is not None or (len(totals) > 1 and not totals.any()):
            return None
        # A rate of 0 has no logarithm, so such an arm counts half an event.
        events = np.where(totals[arms] > 0, events, 0.5 * exposure / times[arms])
        totals = np.maximum(totals, 0.5)
    readout = np.eye(len(totals))
    terms = readout.take(arms, 0)
    if basis is None:
        start = np.log(totals / times)
    else:
        terms = np.column_stack([terms[:, :-1], basis])
        if np.linalg.eigvalsh(squares := terms.T @ terms)[0] < _COLLINEAR:
            return None
        start = np.linalg.solve(squares, np.log(totals / times)[arms] @ terms)
        readout = np.eye(len(start), len(totals))
        readout[:, -1] = 0
    table, inverse = np.empty((len(_ROWS), len(events))), np.empty((len(start), len(start)))
    table[_EVENTS], table[_EXPOSURE] = events, exposure
    # How many have more than 0, 1, 2, ... events.
    beyond = len(events) - np.bincount(events.astype(np.int64)).cumsum()[:-1]
    terms, coefficients = np.ascontiguousarray(terms), start.copy()
    step = np.empty(len(start))
    dispersion, means = _most_likely(table, beyond, terms, coefficients, inverse, step), table[_MEANS]
    if math.isnan(dispersion):
        if basis is not None:
            return None
        # With no covariates the start is the Poisson fit, which serves if the other does not converge.
        coefficients, means, dispersion = start, exposure * np.exp(terms @ start), 0.0
    damping = 1 / (1 + dispersion * means)
    weights = means * damping
    if math.isnan(newton_step(terms, weights, weights, inverse, step)):
        return None
    covariance = readout.T @ inverse @ readout
    if basis is not None and covariance.trace() > _UNBOUNDED:
        return None
    reach = terms @ inverse
    unexplained = 1 - np.minimum(weights * np.einsum("pt,pt->p", reach, terms), _MOST_LEVERAGE)
    return CountEstimates(
        sign * (coefficients @ readout),
        covariance,
        math.inf,
        dispersion,
        sign,
        arms,
        (reach @ readout) * damping[:, None],
        means,
        (events - means) / unexplained,
        np.maximum(np.bincount(arms, unexplained), 1),
    )


@kernel
def _most_likely(
    table: Floats, beyond: Ints, terms: Floats, coefficients: Floats, inverse: Floats, step: Floats
) -> float:
    """Newton's method, in the coefficients and the dispersion by turns, since the two are orthogonal.

    It moves the `coefficients`, fills in the means, and gives the dispersion. NaN if it does not converge.
    """
    dispersion, gain = 0.0, math.inf
    for steps in range(_NEWTON_STEPS + 1):
        last = rate = math.nan
        for person in range(len(terms)):
            # With no covariates, an arm's participants have one rate.
            log_rate = _predictor(terms, person, coefficients)
            if log_rate != last:
                last, rate = log_rate, math.exp(log_rate)
            table[_MEANS, person] = table[_EXPOSURE, person] * rate
        if gain < _CONVERGED:
            return dispersion
        if steps == _NEWTON_STEPS:
            break
        dispersion, gain = _better_dispersion(table, beyond, dispersion)
        for person in range(len(terms)):
            events, mean = table[_EVENTS, person], table[_MEANS, person]
            damping = 1 / (1 + dispersion * mean)
            table[_WEIGHTS, person] = mean * (1 + dispersion * events) * damping * damping
            table[_SCORES, person] = (events - mean) * damping
        gain += abs(newton_step(terms, table[_WEIGHTS], table[_SCORES], inverse, step))
        if math.isnan(gain):
            break
        excess = 1.0
        for person in range(len(terms)):
            excess = most(excess, abs(_predictor(terms, person, step)) / _LONGEST_STEP)
        for term in range(len(step)):
            coefficients[term] += step[term] / excess
    return math.nan


@inlined
def _predictor(terms: Floats, person: int, coefficients: Floats) -> float:
    total = 0.0
    for term in range(len(coefficients)):
        total += terms[person, term] * coefficients[term]
    return total


@inner
def _better_dispersion(table: Floats, beyond: Ints, k: float) -> tuple[float, float]:
    """One step, and what it promises. Counts that vary no more than Poisson's have a dispersion of 0."""
    largest = excess = squares = slope = bend = 0.0
    for person in range(table.shape[1]):
        events, mean = table[_EVENTS, person], table[_MEANS, person]
        largest, squares = most(largest, mean), squares + mean * mean
        excess += (events - mean) * (events - mean) - events
    smallest = _NO_DISPERSION / largest
    if not k:
        return (excess / squares, 1.0) if excess / squares > 2 * smallest else (0.0, 0.0)
    last = log = damped = math.nan
    for person in range(table.shape[1]):
        mean = table[_MEANS, person]
        if mean != last:
            last, log, damped = mean, math.log1p(k * mean), mean / (1 + k * mean)
        size = table[_EVENTS, person] + 1 / k
        slope += log / (k * k) - size * damped
        bend += size * damped * damped + 2 * (damped - log / k) / (k * k)
    for count in range(len(beyond)):
        rising = count / (1 + k * count)
        slope, bend = slope + beyond[count] * rising, bend - beyond[count] * rising * rising
    proposed = k - slope / bend if bend < 0 else math.inf if slope > 0 else 0.0
    if proposed < smallest and excess <= 2 * smallest * squares:
        return 0.0, 1.0
    better = least(most(most(proposed, k / 4), smallest), 4 * k)
    return better, abs(slope * (better - k))
