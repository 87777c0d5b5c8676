"""Negative binomial regression with log exposure as offset, and the guards of its Wald test.

A count with mean μ has the variance μ + k μ², where k is the dispersion. The coefficients and k are those of
maximum likelihood, and the covariance takes k as known, as in R's `MASS::glm.nb`. docs/counts.md has more.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.estimates import Effect, Estimates
from psitrial.engine.families.skewness import skewed_guard

_NEWTON_STEPS = 60
# The gain in log likelihood that a step must promise.
_CONVERGED = 1e-10
# Of a fitted log rate, in one step.
_LONGEST_STEP = 2.0
# A dispersion that adds less than this share to the largest variance is none.
_NO_DISPERSION = 1e-5
_COLLINEAR = 1e-10
_MOST_LEVERAGE = 0.99
# A sample that lacks a long tail understates it. Its length is multiplied by this, over the root of its size.
_TAIL_RAISED_BY = 42.0


class _Fitted(NamedTuple):
    coefficients: Floats
    means: Floats  # by participant
    dispersion: float


class CountEffect(Effect):
    """A log rate, or the log of a rate ratio."""

    # By arm in the effect: the sign of its log rate there; what it would add to the
    # variance if counts were Poisson's; what it adds beyond that, by the sandwich; its degrees of freedom.
    signs: Floats
    poisson: Floats
    excess: Floats
    freedoms: Floats
    # The most of an arm's skewness over its coefficient of variation: 1 for Poisson's, and up to 2 here.
    tail: float

    def guards(self) -> Iterator[Effect]:
        """For a claim that it is above a target, and then for one below.

        Each is Welch's test with the sandwich variance, corrected for the skewness that the log leaves.
        """
        variances = self.poisson + self.excess
        error = math.sqrt(variances.sum())
        # The log removes the skewness of a tail of 1.5. It leaves −0.5 of Poisson's, and this of the rest.
        size = float((1 / self.freedoms).sum() ** 2 / (1 / self.freedoms**3).sum())
        long = max(self.tail - 1, 0.5) * max(_TAIL_RAISED_BY / math.sqrt(size), 1)
        # A long tail also makes the variance less certain.
        freedom = error**4 / float((variances**2 / self.freedoms).sum()) / max(long, 1)
        # Two arms' skewness cancels as far as their variances are equal: as seen, or as their sizes imply.
        by_size = self.excess.sum() / self.freedoms / (1 / self.freedoms).sum()
        left = np.array([-0.5 * variances, long * self.excess, long * by_size]) @ self.signs / error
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
        return self._with_sandwich(super().effect(arm, other), own, np.array([1, -1])[: len(own)])

    def guard(self, contrast: Floats) -> Effect:
        # As one weighted mean of arms less another, it is on the scale of a comparison of two.
        contrast = contrast / contrast.clip(0).sum()
        error = math.sqrt(contrast @ self.covariance @ contrast)
        effect = Effect(float(contrast @ self.means), error, self.freedom)
        return next(self._with_sandwich(effect, list(range(len(contrast))), contrast).guards())

    def _with_sandwich(self, plain: Effect, own: list[int], contrast: Floats) -> CountEffect:
        pull = self.pull[:, own] @ contrast
        influence = np.abs(pull) * self.strays
        by_arm = [np.bincount(self.arms, each) for each in (pull**2 * self.fitted, influence**2)]
        poisson, sandwich = np.array(by_arm, np.float64)
        # An arm with few events may have almost no scatter by chance, so it is given at least Poisson's.
        variances = np.maximum(poisson, sandwich)
        effect = CountEffect(*plain)
        effect.signs, effect.freedoms = self.sign * np.sign(contrast.round(9)), self.freedoms[own]
        effect.poisson, effect.excess = poisson[own], (variances - poisson)[own]
        # An arm's tail is its own, so its coefficient must cancel.
        cubes = np.abs(contrast) * np.bincount(self.arms, influence**2 * influence)[own]
        effect.tail = float((cubes / np.maximum(variances[own] ** 2, 1e-300)).max())
        return effect


def fit_counts(
    events: Floats, exposure: Floats, arms: Ints, sign: float, basis: Floats | None = None
) -> CountEstimates | None:
    """Each arm's log rate, times `sign`. None if two or more arms have no event between them.

    A `basis` of the intercept and the covariates adjusts it, and every arm is then measured from the last.
    That has no fit if an arm has no event, if the arms are collinear with it, or if it does not converge.
    """
    totals, times = np.bincount(arms, events), np.bincount(arms, exposure)
    if not totals.all():
        if basis is not None or (len(totals) > 1 and not totals.any()):
            return None
        # A rate of 0 has no logarithm, so such an arm counts half an event.
        events = np.where(totals[arms] > 0, events, 0.5 * exposure / times[arms])
        totals = np.maximum(totals, 0.5)
    terms, readout = np.asarray(arms[:, None] == np.arange(len(totals)), np.float64), np.eye(len(totals))
    if basis is None:
        start = np.log(totals / times)
    else:
        terms = np.column_stack([terms[:, :-1], basis])
        if np.linalg.eigvalsh(squares := terms.T @ terms)[0] < _COLLINEAR:
            return None
        start = np.linalg.solve(squares, np.log(totals / times)[arms] @ terms)
        readout = np.eye(len(start), len(totals))
        readout[:, -1] = 0
    fitted = _most_likely(events, exposure, terms, start)
    if fitted is None and basis is not None:
        return None
    # With no covariates the start is the Poisson fit, which serves if the other does not converge.
    coefficients, means, dispersion = fitted or _Fitted(start, exposure * np.exp(terms @ start), 0.0)
    damping = 1 / (1 + dispersion * means)
    inverse = np.linalg.inv((terms.T * (means * damping)) @ terms)
    reach = terms @ inverse
    leverage = np.minimum(means * damping * (reach * terms).sum(axis=1), _MOST_LEVERAGE)
    return CountEstimates(
        sign * (coefficients @ readout),
        readout.T @ inverse @ readout,
        math.inf,
        dispersion,
        sign,
        arms,
        (reach @ readout) * damping[:, None],
        means,
        (events - means) / (1 - leverage),
        np.maximum(np.bincount(arms, 1 - leverage), 1),
    )


def _most_likely(events: Floats, exposure: Floats, terms: Floats, coefficients: Floats) -> _Fitted | None:
    """Newton's method, in the coefficients and the dispersion by turns, since the two are orthogonal."""
    # How many have more than 0, 1, 2, ... events.
    beyond = len(events) - np.bincount(events.astype(np.int64)).cumsum()[:-1]
    means, dispersion = exposure * np.exp(terms @ coefficients), 0.0
    for _ in range(_NEWTON_STEPS):
        dispersion, gain = _better_dispersion(events, means, beyond, dispersion)
        damping = 1 / (1 + dispersion * means)
        score = ((events - means) * damping) @ terms
        try:
            step = np.linalg.solve(
                (terms.T * (means * (1 + dispersion * events) * damping**2)) @ terms, score
            )
        except np.linalg.LinAlgError:
            return None
        coefficients = coefficients + step / max(float(np.abs(terms @ step).max()) / _LONGEST_STEP, 1)
        means = exposure * np.exp(terms @ coefficients)
        if gain + abs(float(score @ step)) < _CONVERGED:
            return _Fitted(coefficients, means, dispersion)
    return None


def _better_dispersion(events: Floats, means: Floats, beyond: Ints, k: float) -> tuple[float, float]:
    """One step, and what it promises. Counts that vary no more than Poisson's have a dispersion of 0."""
    least, excess = _NO_DISPERSION / float(means.max()), float(((events - means) ** 2 - events).sum())
    if not k:
        by_moments = excess / float(means @ means)
        return (by_moments, 1.0) if by_moments > 2 * least else (0.0, 0.0)
    steps = np.arange(len(beyond))
    rising, damped, logs = steps / (1 + k * steps), means / (1 + k * means), float(np.log1p(k * means).sum())
    size = events + 1 / k
    slope = float(beyond @ rising - size @ damped) + logs / k**2
    bend = float(size @ damped**2 - beyond @ rising**2) + 2 * (float(damped.sum()) - logs / k) / k**2
    proposed = k - slope / bend if bend < 0 else math.inf if slope > 0 else 0.0
    if proposed < least and excess <= 2 * least * float(means @ means):
        return 0.0, 1.0
    better = min(max(proposed, k / 4, least), 4 * k)
    return better, abs(slope * (better - k))
