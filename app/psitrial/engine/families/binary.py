"""Events. Their e-value is a beta mixture that is centred on the rate being tested."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import betaincinv, ndtr, ndtri

from psitrial.engine.compiled import Floats, inner, kernel, least, most
from psitrial.engine.families.base import Contrast, Description, Family, Sample

_GOLDEN = (math.sqrt(5) - 1) / 2
# Shrinks the bracket to 3e-13, which moves a log e-value by under 1e-6 at a million participants.
_SEARCH_STEPS = 60


class Binary(Family):
    is_rate = True
    span = (0.0, 1.0)
    middle = 0.5

    def describe(self, n: int, total: float, sd: float) -> Description:
        """Clopper and Pearson's interval."""
        low = betaincinv(total, n - total + 1, 0.025) if total else 0.0
        high = betaincinv(total + 1, n - total, 0.975) if total < n else 1.0
        return Description(n, total / n, float(low), float(high))

    def describe_sample(self, sample: Sample) -> Description:
        return self.describe(sample.n, sample.total, 0.0)

    def contrast(self, first: Sample, second: Sample) -> Contrast | None:
        """Pearson's χ² test, and the differences that the same score does not reject (Mee 1984)."""
        from scipy.optimize import brentq

        if not (first.n and second.n):
            return None

        def z(difference: float, less: float = 0.0) -> float:
            return score(first.total, first.n, second.total, second.n, difference) - less

        observed, edge, reach = first.total / first.n - second.total / second.n, 1 - 1e-12, -ndtri(0.025)
        low = brentq(z, -edge, observed, (reach,)) if observed > -edge else -1.0
        high = brentq(z, observed, edge, (-reach,)) if observed < edge else 1.0
        return Contrast(observed, low, high, 2 * float(ndtr(-abs(z(0.0)))))

    def posterior(self, rng: Generator, n: Floats, total: Floats, sd: Floats, draws: int) -> Floats:
        return rng.beta(1 + total, 1 + n - total, (draws, len(n)))

    def draw(self, noise: Floats, means: Floats, sd: Floats) -> Floats:
        """An event is a normal variable that passes a threshold."""
        return np.asarray(noise > -ndtri(means), np.float64)


BINARY = Binary()


def score(events: float, n: float, others: float, m: float, target: float) -> float:
    """The z for a rate, less a second if that has `m` values, against `target`.

    Its variance is at the likeliest rates that differ by the target (Farrington and Manning 1990).
    """
    return _score(float(events), float(n), float(others), float(m), float(target))


@inner
def scores(events: Any, n: float, others: Any, m: float, target: float) -> Any:
    """The `score` of each of some arrays of counts."""
    first = events / n
    if not m:
        return (first - target) / math.sqrt(target * (1 - target) / n)
    second, ratio = others / m, m / n
    # The likeliest first rate is a root of a cubic.
    b = -(1 + ratio + first + ratio * second + target * (ratio + 2)) / (3 * (1 + ratio))
    c = (target**2 + target * (2 * first + ratio + 1) + first + ratio * second) / (1 + ratio)
    v = b**3.0 - b * c / 2 - first * target * (1 + target) / (2 * (1 + ratio))
    u = np.copysign(np.sqrt(np.maximum(b * b - c / 3, 1e-100)), v)
    rate = 2 * u * np.cos((math.pi + np.arccos(np.minimum(np.maximum(v / u**3.0, -1.0), 1.0))) / 3) - b
    rate = np.minimum(np.maximum(rate, max(target, 0.0)), min(1 + target, 1.0))
    variance = rate * (1 - rate) / n + (rate - target) * (1 - rate + target) / m
    return (first - second - target) / np.sqrt(np.maximum(variance, 1e-30))


@kernel
def _score(events: float, n: float, others: float, m: float, target: float) -> float:
    return float(scores(events, n, others, m, target))


@inner
def _rising(count: float, share: float, rho: float) -> float:
    """Σ log(ρ + k / share) over k < count."""
    if count == 0:
        return 0.0
    return math.lgamma(count + rho * share) - math.lgamma(rho * share) - count * math.log(share)


@inner
def log_e_value(events: float, n: float, rate: float, rho: float) -> float:
    """Against "the true rate is `rate`"."""
    return _rising(events, rate, rho) + _rising(n - events, 1 - rate, rho) - _rising(n, 1.0, rho)


@inner
def _joint(
    first: tuple[float, float], second: tuple[float, float], difference: float, rho: float, x: float
) -> float:
    return log_e_value(first[0], first[1], x, rho) + log_e_value(second[0], second[1], x - difference, rho)


@inner
def pair_log_e_value(
    first: tuple[float, float], second: tuple[float, float], difference: float, rho: float, threshold: float
) -> float:
    """Against "the first rate less the second is `difference`", for two (events, n) pairs.

    It is a minimum over the common level. Pass NaN as `threshold` for the minimum itself; otherwise
    the search ends as soon as it is known on which side of `threshold` the minimum lies.
    """
    low, high = most(0.0, difference) + 1e-15, least(1.0, 1 + difference) - 1e-15
    if low >= high:
        return math.inf
    n = first[1] + second[1]
    step = least(0.25 / math.sqrt(n), (high - low) / 4)
    pooled = least(most((first[0] + second[0] + second[1] * difference) / n, low + step), high - step)
    if not math.isnan(threshold):
        value, left, right = (
            _joint(first, second, difference, rho, pooled),
            _joint(first, second, difference, rho, pooled - step),
            _joint(first, second, difference, rho, pooled + step),
        )
        # By convexity, a value below both neighbours exceeds the minimum by less than it falls short of one.
        bracketed = value <= least(left, right)
        if value <= threshold or (bracketed and 2 * value - most(left, right) > threshold):
            return least(value, least(left, right))

    a, b = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    at_a, at_b = _joint(first, second, difference, rho, a), _joint(first, second, difference, rho, b)
    for _ in range(_SEARCH_STEPS):
        if at_a < at_b:
            high, b, at_b = b, a, at_a
            a = high - _GOLDEN * (high - low)
            at_a = _joint(first, second, difference, rho, a)
        else:
            low, a, at_a = a, b, at_b
            b = low + _GOLDEN * (high - low)
            at_b = _joint(first, second, difference, rho, b)
    return least(at_a, at_b)
