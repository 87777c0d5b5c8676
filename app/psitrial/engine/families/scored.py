"""Estimates of bounded means, which are tested by the score test for rates (Farrington and Manning 1990)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from psitrial.engine.families.base import Sample
from psitrial.engine.families.binary import score
from psitrial.engine.families.estimates import Effect, Estimates

_EDGE = 1e-9


class Rate(NamedTuple):
    """An arm's mean as a share of its range, and its effective sample size as a binomial rate."""

    share: float
    n: float


class _ScoreEffect(Effect):
    """Its statistic takes the variance under the null hypothesis.

    With the variance as observed, a stage with few events by luck would also look precise.
    """

    span: float
    rates: tuple[Rate, Rate]

    def statistic(self, target: float) -> float:
        (share, n), (other, m) = self.rates
        target, sign, lowest = target / self.span, math.copysign(1, self.span), -1 if m else 0
        if not lowest + _EDGE < target < 1 - _EDGE:
            return sign * math.copysign(math.inf, 0.5 - target)
        return sign * score(share * n, n, other * m, m, target)


@dataclass(frozen=True, eq=False)
class ScoreEstimates(Estimates):
    rates: Sequence[Rate]  # by arm
    span: float  # the mean that a share of 1 stands for

    def effect(self, arm: int, other: int | None = None) -> Effect:
        effect = _ScoreEffect(*super().effect(arm, other))
        effect.span = self.span
        effect.rates = self.rates[arm], Rate(0.0, 0.0) if other is None else self.rates[other]
        return effect


def fit_rates(samples: Sequence[Sample]) -> Estimates | None:
    """Rates for the score test, which unlike a t test can judge a stage with no events."""
    if min(sample.n for sample in samples) < 2:
        return None
    rates = [Rate(sample.total / sample.n, float(sample.n)) for sample in samples]
    variances = [max(rate * (1 - rate), 1 / n) / n for rate, n in rates]
    return ScoreEstimates(np.array([rate for rate, _ in rates]), np.diag(variances), math.inf, rates, 1.0)


def adjusted_score(effect: Effect, first: Sample, second: Sample) -> Effect:
    """The score test of an adjusted risk difference, using each arm's effective sample size."""
    n, m = first.n, second.n
    ours, theirs = first.total / n, second.total / m
    worth = max((ours * (1 - ours) / n + theirs * (1 - theirs) / m) / effect.error**2, 1.0)
    # The rates that differ by the estimate, and together have the events that were seen.
    ours = (first.total + second.total + m * effect.estimate) / (n + m)
    ours = min(max(ours, effect.estimate, 0.0), 1 + effect.estimate, 1.0)
    scored = _ScoreEffect(effect.estimate, effect.error, math.inf)
    scored.span, scored.rates = 1.0, (Rate(ours, n * worth), Rate(ours - effect.estimate, m * worth))
    return scored
