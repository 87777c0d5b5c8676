"""A time to an event. An arm's effect is its restricted mean survival time, up to the horizon.

A value is the time of an event by the horizon, or else minus the time for which there was none. Like every
value it is then multiplied by `sign`, which is −1 where a shorter time is better.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import lambertw, log_ndtr

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.base import Sample
from psitrial.engine.families.estimated import Estimated, Weighted, most_unseen, values_of
from psitrial.engine.families.estimates import Contrast, Effect, Estimates
from psitrial.engine.families.scored import Rate, ScoreEstimates

# How many events' worth of a cautious variance each arm's own is averaged with.
_CAUTION = 2.0
_EDGE = 1e-9


class Curve(NamedTuple):
    """A Kaplan–Meier curve, at each time of an event or a censoring. Events come first in a tie."""

    time: Floats
    at_risk: Floats
    events: Floats
    event_free: Floats  # the share, just after that time

    def area(self, horizon: float) -> tuple[float, float]:
        """The restricted mean and its Greenwood variance. A curve that ends early is extended flat."""
        after = (self.event_free * np.diff(self.time, append=horizon))[::-1].cumsum()[::-1]
        left = self.at_risk - self.events
        terms = np.divide(self.events, self.at_risk * left, out=np.zeros(len(left)), where=left > 0)
        return float(self.time[0] + after[0]), float(after**2 @ terms)

    def reaches(self, horizon: float) -> bool:
        """Whether the curve is known up to the horizon."""
        return bool(self.time[-1] >= horizon or self.event_free[-1] == 0)


class TimeToEvent(Estimated):
    def __init__(self, horizon: float, sign: float) -> None:
        self.horizon, self.sign = horizon, sign
        self.span = (0.0, horizon) if sign > 0 else (-horizon, 0.0)
        self.middle = sign * horizon / 2

    def progress(self, values: Floats) -> tuple[Bools, Floats]:
        """Whether each had the event, and the share of the horizon that had passed. NaN stays NaN."""
        return self.sign * values >= 0, np.abs(values) / self.horizon

    def event_free_for(self, shares: Floats) -> Floats:
        return -self.sign * self.horizon * shares

    def curve(self, values: Floats, weights: Floats | None = None) -> Curve:
        weights = np.ones(len(values)) if weights is None else weights
        time, place = np.unique(np.abs(values), return_inverse=True)
        at_risk = np.bincount(place, weights)[::-1].cumsum()[::-1]
        events = np.bincount(place, weights * (self.sign * values >= 0)).astype(np.float64)
        return Curve(time, at_risk, events, np.cumprod(1 - events / at_risk))

    def fit(self, samples: Sequence[Sample]) -> Estimates | None:
        """Each arm's restricted mean survival time. None also if a curve does not reach the horizon."""
        rates, means, variances = [], [], []
        for sample in samples:
            if sample.n < 2 or not (curve := self.curve(values_of(sample))).reaches(self.horizon):
                return None
            area, scatter = curve.area(self.horizon)
            share, events = min(max(area / self.horizon, _EDGE), 1.0), float(curve.events.sum())
            had_event, passed = self.progress(values_of(sample))
            # Each is a variance over share × (1 − share), which for a rate would be 1 / n.
            own = scatter * sample.n / (sample.n - 1) / self.horizon**2 / max(share * (1 - share), _EDGE)
            cautious = share / float(np.where(had_event, 1, passed).sum())
            rates.append(Rate(share, (events + _CAUTION) / (events * own + _CAUTION * cautious)))
            means.append(self.sign * area)
            variances.append(max(scatter, (self.horizon / sample.n) ** 2))
        freedom = sum(sample.n - 1 for sample in samples)
        return ScoreEstimates(np.array(means), np.diag(variances), freedom, rates, self.sign * self.horizon)

    def contrast(self, first: Sample, second: Sample) -> Contrast | None:
        if not (first.n and second.n):
            return None
        ours, theirs = self.estimate(first, None), self.estimate(second, None)
        error = math.hypot(ours.error, theirs.error)
        return Effect(ours.estimate - theirs.estimate, error, math.inf).contrast() if error else None

    def contrast_of_alike(self, first: Sample, second: Sample) -> Contrast | None:
        """With no event. One that was not seen would cost at most the horizon."""
        arms = [self.progress(values_of(sample)) for sample in (first, second)]
        if any(had_event.any() for had_event, _ in arms):
            return None
        reach = self.horizon * most_unseen(min(int((passed >= 1).sum()) for _, passed in arms))
        return Contrast(0.0, -reach, reach, 1.0)

    def estimate(self, sample: Sample, control: Sample | None) -> Effect:
        area, variance = self.curve(values_of(sample)).area(self.horizon)
        return Effect(self.sign * area, math.sqrt(variance), math.inf)

    def true_means(self, arms: Sequence[Weighted], control: int) -> Floats:
        return np.array([self.sign * self.curve(*arm).area(self.horizon)[0] for arm in arms])

    def event_rates(self, means: Floats, arms: Sequence[Weighted] | None) -> Floats:
        if arms is None:
            rates = np.asarray(-np.expm1(-_hazard(self.sign * means / self.horizon)))
        else:
            rates = np.array([1 - self.curve(*arm).event_free[-1] for arm in arms])
        # Like a binary endpoint's, it is mirrored where lower is better.
        return rates if self.sign > 0 else 1 - rates

    def model(self, shares: Sequence[Sequence[float] | None], control: int) -> "Exponential":
        return Exponential(self.horizon, self.sign)


class Exponential(NamedTuple):
    """Times with a constant hazard."""

    horizon: float
    sign: float

    def draw(self, noise: Floats, means: Floats, arms: Ints) -> Floats:
        passed = -log_ndtr(-self.sign * noise) / _hazard(self.sign * means / self.horizon)
        return self.sign * self.horizon * np.where(passed <= 1, passed, -1.0)

    def true_means(self, means: Floats, weights: Floats) -> Floats:
        return np.asarray(weights @ means)


def _hazard(shares: Floats) -> Floats:
    """The x, per horizon, for which the restricted mean (1 − e⁻ˣ) / x is that share of it."""
    inverse = 1 / shares.clip(_EDGE, 1 - 1e-6)
    return np.asarray(inverse + lambertw(-inverse * np.exp(-inverse)).real)
