"""Ordered levels, spread evenly from 0 to 1. Only their order counts.

An arm's mean is the chance that its participant is higher than one of the control's, with ties counting
half. The control's is ½, so an arm less the control is Brunner and Munzel's (2000) effect.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.base import Sample, welch_freedom
from psitrial.engine.families.estimated import Estimated, Weighted, most_unseen, values_of
from psitrial.engine.families.estimates import Contrast, Effect, Estimates
from psitrial.engine.families.rank_score import rank_score

# In SDs of the variable beneath the levels.
_SHIFTS = np.linspace(-9, 9, 7_201)
# A variance below this is rounding.
_NO_VARIANCE = 1e-24


class Ordinal(Estimated):
    span = (0.0, 1.0)
    middle = 0.5
    is_relative = True

    def __init__(self, levels: int) -> None:
        self.levels = levels

    def counts(self, values: Floats, weights: Floats | None = None) -> Floats:
        places = np.rint(values * (self.levels - 1)).astype(np.int64)
        return np.bincount(places, weights, self.levels).astype(np.float64)

    def fit(self, samples: Sequence[Sample]) -> Estimates | None:
        """Each arm's relative effect against the last, with the covariance of their placements.

        For two arms this is Brunner and Munzel's (2000) test. For more, the degrees of freedom are the least
        of any arm's comparison with the last.
        """
        if len(samples) < 2 or min(sample.n for sample in samples) < 2:
            return None
        *arms, reference = samples
        *counts, theirs = (self.counts(values_of(sample)) for sample in samples)
        chances, own, shared = placements(counts, theirs)
        covariance, freedoms = np.zeros((len(samples), len(samples))), []
        covariance[:-1, :-1] = shared + np.diag(own)
        for arm, sample in enumerate(arms):
            if covariance[arm, arm] > _NO_VARIANCE:
                freedoms.append(welch_freedom(own.item(arm), sample, shared.item(arm, arm), reference))
                continue
            # Arms that do not overlap have no scatter of their own, so the rank-sum test's variance serves.
            both, n = counts[arm] + theirs, sample.n + reference.n
            covariance[arm, arm] = both @ (_below(both) - 0.5) ** 2 * n / ((n - 1) * sample.n * reference.n)
            if covariance[arm, arm] <= _NO_VARIANCE:
                return None
        return Estimates(np.append(chances, 0.5), covariance, min(freedoms, default=math.inf))

    def contrast(self, first: Sample, second: Sample) -> Contrast | None:
        found = super().contrast(first, second)
        return found and found._replace(low=max(found.low, -0.5), high=min(found.high, 0.5))

    def guard(self, effect: Effect, samples: Sequence[Sample]) -> Effect:
        return rank_score(effect, *(self.counts(values_of(sample)) for sample in samples))

    def contrast_of_alike(self, first: Sample, second: Sample) -> Contrast | None:
        if np.count_nonzero(self.counts(values_of(first)) + self.counts(values_of(second))) > 1:
            return None
        reach = min(most_unseen(min(first.n, second.n)), 0.5)
        return Contrast(0.0, -reach, reach, 1.0)

    def estimate(self, sample: Sample, control: Sample | None) -> Effect:
        if control is None or control is sample or not control.n:
            return Effect(0.5, 0.0, math.inf)
        chance = chance_higher(self.counts(values_of(sample)), self.counts(values_of(control)))
        effect = self.effect(sample, control)
        return effect._replace(estimate=chance) if effect else Effect(chance, 0.0, math.inf)

    def true_means(self, arms: Sequence[Weighted], control: int) -> Floats:
        return _against([self.counts(*arm) for arm in arms], control)

    def model(self, shares: Sequence[Sequence[float] | None], control: int) -> "Shifted":
        usual = shares[control] or [1.0] * self.levels
        return Shifted(np.array([own or usual for own in shares], np.float64), control)


class Shifted:
    """A latent normal variable, cut to give the shares and shifted to give the Mann–Whitney parameter."""

    def __init__(self, shares: Floats, control: int) -> None:
        totals = shares.cumsum(axis=1)
        self._cuts, self._control = ndtri(totals[:, :-1] / totals[:, -1:]), control
        self._below = [_below(own) for own in shares]
        self._chances = [self._shares(arm, _SHIFTS) @ below for arm, below in enumerate(self._below)]

    def draw(self, noise: Floats, means: Floats, arms: Ints) -> Floats:
        moved = noise.copy()
        for arm in range(len(self._cuts)):
            moved[arms == arm] += self._shift(arm, means[arms == arm])
        return np.asarray((moved[:, None] > self._cuts[arms]).sum(axis=1) / self._cuts.shape[1])

    def true_means(self, means: Floats, weights: Floats) -> Floats:
        return _against(self._true_shares(means, weights), self._control)

    def shares_above(self, cut: float, means: Floats, weights: Floats) -> Floats:
        shares = np.array(self._true_shares(means, weights))
        return np.asarray(shares @ (np.linspace(0, 1, shares.shape[1]) > cut))

    def _true_shares(self, means: Floats, weights: Floats) -> list[Floats]:
        return [weights @ self._shares(arm, self._exact_shift(arm, own)) for arm, own in enumerate(means.T)]

    def _shift(self, arm: int, means: Floats) -> Floats:
        return np.where(means == 0.5, 0.0, np.interp(means, self._chances[arm], _SHIFTS))

    def _exact_shift(self, arm: int, means: Floats) -> Floats:
        """Interpolation errs by about 1e-7. No draw shows that, but it takes a truth off its margin."""
        shifts = rough = self._shift(arm, means)
        for _ in range(3):
            shifts = shifts + rough - self._shift(arm, self._shares(arm, shifts) @ self._below[arm])
        return shifts

    def _shares(self, arm: int, shifts: Floats) -> Floats:
        return np.asarray(np.diff(ndtr(self._cuts[arm] - shifts[:, None]), axis=1, prepend=0, append=1))


def _against(arms: Sequence[Floats], control: int) -> Floats:
    """With no control, which is then −1, each arm is level with itself."""
    return np.array([chance_higher(own, own if control < 0 else arms[control]) for own in arms])


def chance_higher(ours: Floats, theirs: Floats) -> float:
    """The Mann–Whitney parameter, P(X > Y) + P(X = Y) / 2, from two arms' counts by level."""
    return float(ours @ _below(theirs) / ours.sum())


def placements(counts: Sequence[Floats], reference: Floats) -> tuple[Floats, Floats, Floats]:
    """Each arm's Mann–Whitney parameter against the reference, and its own part of the variance.

    Last comes the covariance, [arm, arm], that the reference's values give those chances.
    """
    by_level, n, m = np.array(counts), np.sum(counts, axis=1), reference.sum()
    chances = np.array([chance_higher(own, reference) for own in counts])
    own = (by_level * (_below(reference) - chances[:, None]) ** 2).sum(axis=1) / (n * (n - 1))
    strays = np.array([_below(own) for own in counts]) - (1 - chances[:, None])
    return chances, own, (strays * reference) @ strays.T / (m * (m - 1))


def _below(counts: Floats) -> Floats:
    """The mid-distribution function: the share below each level, plus half the share at it."""
    return np.asarray((counts.cumsum() - counts / 2) / counts.sum())
