"""A number of events over a time at risk, its exposure. An arm's effect is the log of its rate.

One float holds both. Its whole part is the count, and its fraction is the exposure as a share of `longest`.
Like every value it is then multiplied by `sign`, which is −1 where fewer events are better.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtr

from psitrial import limits
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.base import Description, Sample
from psitrial.engine.families.estimated import Estimated, Weighted, kept, values_of
from psitrial.engine.families.estimates import Contrast, Effect, Estimates
from psitrial.engine.families.negative_binomial import CountEffect, fit_counts

# Of `longest`. With up to `limits.COUNT` events, an exposure this short keeps four digits.
SHORTEST = 1e-7
# A simulated count with this dispersion is Poisson's, to within what any study could show.
_POISSON = 1e-6


class Count(Estimated):
    def __init__(self, longest: float, sign: float) -> None:
        self.longest, self.sign = longest, sign
        self.contrast_over_periods = self._over_periods

    def coded(self, events: Floats | float, exposure: Floats | float) -> Floats:
        """Before the sign is applied."""
        return np.asarray(events + np.maximum(np.divide(exposure, self.longest), SHORTEST))

    def parts(self, values: Floats) -> tuple[Floats, Floats]:
        """The counts and the exposures."""
        share, events = np.modf(np.abs(values))
        return events, share * self.longest

    def fit(self, samples: Sequence[Sample]) -> Estimates | None:
        """One negative binomial model, whose dispersion the arms share."""
        if not all(sample.n for sample in samples):
            return None
        return self._fitted(*map(values_of, samples))

    @kept
    def _fitted(self, *by_arm: Floats) -> Estimates | None:
        arms = np.arange(len(by_arm)).repeat(list(map(len, by_arm)))
        return fit_counts(*self.parts(np.concatenate(by_arm)), arms, self.sign)

    def adjusted(self, values: Floats, arms: Ints, basis: Floats) -> Estimates | None:
        return fit_counts(*self.parts(values), arms, self.sign, basis)

    def guards(self, effect: Effect, samples: Sequence[Sample]) -> tuple[Effect, Effect]:
        assert isinstance(effect, CountEffect)
        above, below = effect.guards()
        return above, below

    def estimate(self, sample: Sample, control: Sample | None) -> Effect:
        effect = self.effect(sample)
        assert effect is not None, "one arm by itself always has a fit"
        return effect

    def describe_against(self, sample: Sample, control: Sample | None) -> Description:
        """With no event the rate is 0, and its upper limit is the exact one for Poisson counts."""
        events, exposure = self.parts(values_of(sample))
        if events.any():
            return super().describe_against(sample, control)
        none, most = -self.sign * math.inf, self.sign * math.log(-math.log(0.025) / exposure.sum())
        return Description(sample.n, none, min(none, most), max(none, most))

    def _over_periods(self, values: Floats, first: Bools, period: Ints) -> Contrast | None:
        """The model with a term for each period. If an arm has no event, the periods are pooled."""
        events, exposure = self.parts(values)
        arms, terms = np.where(first, 0, 1), period[:, None] == np.arange(period.max() + 1)
        fit = fit_counts(events, exposure, arms, self.sign, terms * 1.0)
        fit = fit or fit_counts(events, exposure, arms, self.sign)
        return fit.effect(0, 1).contrast() if fit else None

    def contrast_of_alike(self, first: Sample, second: Sample) -> Contrast | None:
        """Two rates of 0 have no ratio."""
        return None

    def true_means(self, arms: Sequence[Weighted], control: int) -> Floats:
        """All events over all exposure."""
        totals = np.array([[weights @ part for part in self.parts(values)] for values, weights in arms])
        return np.asarray(self.sign * np.log(np.maximum(totals[:, 0] / totals[:, 1], 1 / limits.MAGNITUDE)))

    def model(self, shares: Sequence[Sequence[float] | None], control: int) -> "NegativeBinomial":
        """Poisson counts over one unit of time, until a scenario says otherwise."""
        return NegativeBinomial(self, np.zeros(len(shares)), np.ones(len(shares)))

    def seen_for(self, values: Floats, shares: Floats) -> Floats:
        """Of simulated participants who stay for a share of their exposure. Events fall evenly over it."""
        events, exposure = self.parts(values)
        # The shares are random draws themselves, so as a seed they keep a run reproducible.
        seen = np.random.default_rng(shares.view(np.uint32)).binomial(events.astype(np.int64), shares)
        return self.sign * self.coded(np.asarray(seen, np.float64), exposure * shares)


class NegativeBinomial(NamedTuple):
    family: Count
    dispersion: Floats  # by arm
    exposure: Floats

    def draw(self, noise: Floats, means: Floats, arms: Ints) -> Floats:
        sign, exposure = self.family.sign, self.exposure[arms]
        expected, dispersion = np.exp(sign * means) * exposure, np.maximum(self.dispersion[arms], _POISSON)
        return sign * self.family.coded(_quantiles(ndtr(sign * noise), expected, dispersion), exposure)

    def true_means(self, means: Floats, weights: Floats) -> Floats:
        return np.asarray(self.family.sign * np.log(weights @ np.exp(self.family.sign * means)))


def _quantiles(chances: Floats, means: Floats, dispersion: Floats) -> Floats:
    """Of the negative binomial distribution, by bisection below Cantelli's bound."""
    size, odds = 1 / dispersion, 1 / (1 + dispersion * means)
    reach = np.sqrt(means / odds * chances / np.maximum(1 - chances, 1e-16))
    low, high = np.zeros(len(means)), np.minimum(np.floor(means + reach), limits.COUNT)
    while len(open_ := np.flatnonzero(low < high)):
        middle = (low[open_] + high[open_]) // 2
        is_enough = betainc(size[open_], middle + 1, odds[open_]) >= chances[open_]
        high[open_[is_enough]], low[open_[~is_enough]] = middle[is_enough], middle[~is_enough] + 1
    return low
