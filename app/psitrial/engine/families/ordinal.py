"""Ordered levels, spread evenly from 0 to 1. Only their order counts.

An arm's mean is the chance that its participant is higher than one of the control's, with ties counting
half. The control's is ½, so an arm less the control is Brunner and Munzel's (2000) effect.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import add, mul

import numpy as np
from scipy.special import ndtr, ndtri

from psitrial.engine.compiled import Floats, Ints, kernel
from psitrial.engine.families.base import Sample, welch_freedom
from psitrial.engine.families.estimated import Estimated, Weighted, kept, most_unseen, values_of
from psitrial.engine.families.estimates import Contrast, Effect, Estimates
from psitrial.engine.families.rank_score import Counts, rank_score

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
        return _relative_effects(*(self._counts_of(values_of(sample)) for sample in samples))

    @kept
    def _counts_of(self, values: Floats) -> Counts:
        return tuple(self.counts(values).tolist())

    def contrast(self, first: Sample, second: Sample) -> Contrast | None:
        found = super().contrast(first, second)
        return found and found._replace(low=max(found.low, -0.5), high=min(found.high, 0.5))

    def guard(self, effect: Effect, samples: Sequence[Sample]) -> Effect:
        return rank_score(effect, *(self._counts_of(values_of(sample)) for sample in samples))

    def contrast_of_alike(self, first: Sample, second: Sample) -> Contrast | None:
        if np.count_nonzero(self.counts(values_of(first)) + self.counts(values_of(second))) > 1:
            return None
        reach = min(most_unseen(min(first.n, second.n)), 0.5)
        return Contrast(0.0, -reach, reach, 1.0)

    def estimate(self, sample: Sample, control: Sample | None) -> Effect:
        if control is None or control is sample or not control.n:
            return Effect(0.5, 0.0, math.inf)
        chance = chance_higher(self._counts_of(values_of(sample)), self._counts_of(values_of(control)))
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
        self._below = [np.array(_below(own.tolist())) for own in shares]
        self._chances = [self._shares(arm, _SHIFTS) @ below for arm, below in enumerate(self._below)]

    def draw(self, noise: Floats, means: Floats, arms: Ints) -> Floats:
        levels = np.empty(len(noise))
        for arm, cuts in enumerate(self._cuts):
            (own,) = (arms == arm).nonzero()
            levels[own] = cuts.searchsorted(noise[own] + self._shift(arm, means[own]))
        return np.asarray(levels / self._cuts.shape[1])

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


@kernel
def draw_levels(draws: Floats, cuts: Floats, table: Floats, column: int) -> None:
    """Fill a column with the number of cuts that each draw reaches. With so few, a search is slower."""
    for row in range(len(draws)):
        level = 0
        for cut in cuts:
            level += draws[row] >= cut
        table[row, column] = level


def _against(arms: Sequence[Floats], control: int) -> Floats:
    """With no control, which is then −1, each arm is level with itself."""
    return np.array(
        [chance_higher(own.tolist(), (own if control < 0 else arms[control]).tolist()) for own in arms]
    )


@lru_cache(maxsize=256)
def _relative_effects(*by_arm: Counts) -> Estimates | None:
    *counts, theirs = by_arm
    chances, own, shared = placements(counts, theirs)
    covariance, freedoms, m = np.zeros((len(by_arm), len(by_arm))), [], sum(theirs)
    covariance[:-1, :-1] = shared
    for arm, ours in enumerate(counts):
        variance, n = shared[arm][arm] + own[arm], sum(ours)
        if variance > _NO_VARIANCE:
            freedoms.append(
                welch_freedom(own[arm], Sample(int(n), 0, 0), shared[arm][arm], Sample(int(m), 0, 0))
            )
        else:
            # Arms that do not overlap have no scatter of their own, so the rank-sum test's variance serves.
            both = list(map(add, ours, theirs))
            variance = (
                _dot(both, [(below - 0.5) ** 2 for below in _below(both)]) * (n + m) / ((n + m - 1) * n * m)
            )
            if variance <= _NO_VARIANCE:
                return None
        covariance[arm, arm] = variance
    return Estimates(np.array([*chances, 0.5]), covariance, min(freedoms, default=math.inf))


# With so few levels, lists are quicker than arrays.
def chance_higher(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The Mann–Whitney parameter, P(X > Y) + P(X = Y) / 2, from two arms' counts by level."""
    return _dot(ours, _below(theirs)) / sum(ours)


def placements(
    counts: Sequence[Sequence[float]], reference: Sequence[float]
) -> tuple[list[float], list[float], list[list[float]]]:
    """Each arm's Mann–Whitney parameter against the reference, and its own part of the variance.

    Last comes the covariance, [arm][arm], that the reference's values give those chances.
    """
    chances, own, strays, places, m = [], [], [], _below(reference), sum(reference)
    for ours in counts:
        chance, n = chance_higher(ours, reference), sum(ours)
        chances.append(chance)
        own.append(_dot(ours, [(place - chance) ** 2 for place in places]) / (n * (n - 1)))
        strays.append([below - (1 - chance) for below in _below(ours)])
    return (
        chances,
        own,
        [[_dot(map(mul, one, reference), other) / (m * (m - 1)) for other in strays] for one in strays],
    )


def _dot(first: Iterable[float], second: Iterable[float]) -> float:
    return float(sum(map(mul, first, second)))


def _below(counts: Sequence[float]) -> list[float]:
    """The mid-distribution function: the share below each level, plus half the share at it."""
    total = sum(counts)
    return [(so_far - count / 2) / total for so_far, count in zip(accumulate(counts), counts, strict=True)]
