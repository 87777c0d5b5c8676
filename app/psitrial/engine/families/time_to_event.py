"""A time to an event. An arm's effect is its restricted mean survival time, up to the horizon.

A value is the time of an event by the horizon, or else minus the time for which there was none. Like every
value it is then multiplied by `sign`, which is −1 where a shorter time is better.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import lambertw, log_ndtr

from psitrial.engine.compiled import Bools, Floats, Ints, inner, kernel
from psitrial.engine.families.base import Sample
from psitrial.engine.families.estimated import Estimated, Weighted, kept, most_unseen, values_of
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
        return _area(*self, float(horizon))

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
        return progress_of(values, self.sign, self.horizon)

    def event_free_for(self, shares: Floats) -> Floats:
        return -self.sign * self.horizon * shares

    def curve(self, values: Floats, weights: Floats | None = None) -> Curve:
        weights = np.ones(len(values)) if weights is None else np.ascontiguousarray(weights, np.float64)
        signed, table = (
            self.sign * np.asarray(values, np.float64),
            np.zeros((len(Curve._fields), len(values))),
        )
        times = _kaplan_meier(signed, weights, np.abs(signed).argsort(), table)
        return Curve(table[0, :times], table[1, :times], table[2, :times], table[3, :times])

    def fit(self, samples: Sequence[Sample]) -> Estimates | None:
        """Each arm's restricted mean survival time. None also if a curve does not reach the horizon."""
        found = [self._of_arm(values_of(sample)) if sample.n > 1 else None for sample in samples]
        if None in found:
            return None
        rates, means, variances = zip(*filter(None, found), strict=True)
        freedom = sum(sample.n - 1 for sample in samples)
        return ScoreEstimates(np.array(means), np.diag(variances), freedom, rates, self.sign * self.horizon)

    @kept
    def _of_arm(self, values: Floats) -> tuple[Rate, float, float] | None:
        """Its rate for the score test, its mean, and that mean's variance."""
        if not (curve := self.curve(values)).reaches(self.horizon):
            return None
        (area, scatter), n = curve.area(self.horizon), len(values)
        share, events = min(max(area / self.horizon, _EDGE), 1.0), float(curve.events.sum())
        had_event, passed = self.progress(values)
        # Each is a variance over share × (1 − share), which for a rate would be 1 / n.
        own = scatter * n / (n - 1) / self.horizon**2 / max(share * (1 - share), _EDGE)
        cautious = share / float(np.where(had_event, 1, passed).sum())
        rate = Rate(share, (events + _CAUTION) / (events * own + _CAUTION * cautious))
        return rate, self.sign * area, max(scatter, (self.horizon / n) ** 2)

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


@inner
def progress_of(values: Any, sign: float, horizon: float) -> tuple[Any, Any]:
    return sign * values >= 0, np.abs(values) / horizon


@kernel
def _kaplan_meier(signed: Floats, weights: Floats, order: Ints, table: Floats) -> int:
    """Fills the rows of a `Curve`, and gives its number of times. `order` is that of the times."""
    time, at_risk, events, event_free, times = table[0], table[1], table[2], table[3], 0
    for person in order:
        if not times or abs(signed[person]) != time[times - 1]:
            time[times], times = abs(signed[person]), times + 1
        at_risk[times - 1] += weights[person]
        events[times - 1] += weights[person] if signed[person] >= 0 else 0.0
    for place in range(times - 1, 0, -1):
        at_risk[place - 1] += at_risk[place]
    share = 1.0
    for place in range(times):
        share *= 1 - events[place] / at_risk[place]
        event_free[place] = share
    return times


@kernel
def _area(
    time: Floats, at_risk: Floats, events: Floats, event_free: Floats, horizon: float
) -> tuple[float, float]:
    after, variance, until = 0.0, 0.0, horizon
    for place in range(len(time) - 1, -1, -1):
        after, until = after + event_free[place] * (until - time[place]), time[place]
        if at_risk[place] > events[place]:
            variance += after * after * (events[place] / (at_risk[place] * (at_risk[place] - events[place])))
    return until + after, variance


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
