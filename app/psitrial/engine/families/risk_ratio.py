"""The ratio of two arms' rates of an event, by the score test of Miettinen and Nurminen (1985).

Values are 1 for the event and 0 for none. An arm's effect is the log of its rate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.base import Sample
from psitrial.engine.families.estimated import Estimated, Model, Weighted
from psitrial.engine.families.estimates import Contrast, Effect, Estimates
from psitrial.engine.families.normal import Z_95

# Of a log ratio: no trial's interval ends further out, unless it has no end.
_WIDEST = 30.0
# Stands for an end that is not there. Its exponential is still a float.
_NO_END = 700.0
# Of the larger step that one event makes. With none, whole counts take the error past 1.3 δ at some rates.
_CONTINUITY = 0.25


class Table(NamedTuple):
    """Two arms' events and sizes: each a number, or an array by stratum or period."""

    x: Floats
    n: Floats
    y: Floats
    m: Floats

    @staticmethod
    def of(events: Floats, first: Bools, period: Ints) -> "Table":
        """A stratum that lacks one of the arms says nothing of their ratio, and is left out."""
        sums = [np.bincount(period, each * arm) for arm in (first, ~first) for each in (events, 1.0)]
        table = np.array(sums, np.float64)
        return Table(*table[:, (table[1] > 0) & (table[3] > 0)])

    def score(self, log_ratio: float, less: float = 0.0) -> tuple[float, float]:
        """The z against that ratio, and its skewness, with Mantel and Haenszel's weights for the strata.

        The gap between the arms is first made `less` by that share of the larger step that one event makes.
        """
        x, n, y, m = self
        ratio, size = math.exp(min(max(log_ratio, -_WIDEST), _WIDEST)), n + m
        # The likeliest rates that have this ratio are a root of a quadratic.
        b = ratio * (n + y) + x + m
        theirs = 2 * (x + y) / (b + np.sqrt(np.maximum(b * b - 4 * size * ratio * (x + y), 0)))
        ours, weight = ratio * theirs, n * m / size
        own, other = ours * (1 - ours) / n, ratio**2 * theirs * (1 - theirs) / m
        variance = max(float(np.sum(weight**2 * (own + other) * size / (size - 1))), 1e-100)
        cubes = float(np.sum(weight**3 * (own * (1 - 2 * ours) / n - ratio * other * (1 - 2 * theirs) / m)))
        step = float(np.sum(weight**2 * np.maximum(1 / n, ratio / m)) / np.sum(weight))
        gap = float(np.sum(weight * (x / n - ratio * y / m))) - less * step
        return gap / math.sqrt(variance), cubes / variance**1.5

    def log_ratio(self) -> Contrast | None:
        """Mantel and Haenszel's, with the score interval. It is infinite if one arm has no event."""
        from scipy.optimize import brentq

        x, n, y, m = self
        ours, theirs = float(np.sum(x * m / (n + m))), float(np.sum(y * n / (n + m)))
        if not (ours or theirs):
            return None
        estimate = math.log(ours / theirs) if ours and theirs else math.copysign(math.inf, ours - theirs)
        middle = min(max(estimate, -_WIDEST), _WIDEST)

        def end(side: float) -> float:
            def excess(target: float) -> float:
                return self.score(target)[0] + side * Z_95 if target != middle else side

            return float(brentq(excess, middle, side * _WIDEST)) if side * middle < _WIDEST else estimate

        return Contrast(estimate, end(-1), end(1), 2 * float(ndtr(-abs(self.score(0.0)[0]))))


class _Score(Effect):
    table: Table

    def statistic(self, target: float) -> float:
        return self.table.score(target)[0]

    def contrast(self) -> Contrast:
        found = self.table.log_ratio()
        assert found is not None, "a table with no event has no fit"
        return Contrast(self.estimate, max(found.low, -_NO_END), min(found.high, _NO_END), found.p_value)


class _SkewedScore(_Score):
    side: float  # of the claims that it guards

    def statistic(self, target: float) -> float:
        """The z that solves score = z + skewness × (z² − 1) / 6 (Gart and Nam 1988)."""
        score, skewness = self.table.score(target, self.side * _CONTINUITY)
        bend = skewness / 6
        return 2 * (score + bend) / (1 + math.sqrt(max(1 + 4 * bend * (score + bend), 0)))


@dataclass(frozen=True, eq=False)
class _RatioEstimates(Estimates):
    samples: Sequence[Sample]

    def effect(self, arm: int, other: int | None = None) -> Effect:
        if other is None:
            return super().effect(arm)
        effect, pair = _Score(*super().effect(arm, other)), (self.samples[arm], self.samples[other])
        effect.table = Table(*np.array([count for each in pair for count in (each.total, each.n)]))
        return effect


@dataclass(frozen=True, eq=False)
class _StratifiedEstimates(Estimates):
    table: Table

    def effect(self, arm: int, other: int | None = None) -> Effect:
        effect, (x, n, y, m) = _Score(*super().effect(arm, other)), self.table
        effect.table = Table(y, m, x, n) if arm else self.table
        return effect


def fit_stratified(values: Floats, arms: Ints, strata: Floats) -> Estimates | None:
    """Of two arms: Mantel and Haenszel's ratio, with the variance of Greenland and Robins (1985).

    None if no stratum has both arms and an event. An estimate counts half an event for an arm with none.
    """
    x, n, y, m = table = Table.of(values, arms == 0, strata.astype(np.int64))
    if arms.max() > 1 or not (x + y).any():
        return None
    x, y, size = x if x.any() else n / n.sum() / 2, y if y.any() else m / m.sum() / 2, n + m
    ours, theirs = np.sum(x * m / size), np.sum(y * n / size)
    variance = max(np.sum(n * m * (x + y) / size**2 - x * y / size) / ours / theirs, 1 / size.sum() ** 2)
    return _StratifiedEstimates(
        np.array([math.log(ours / theirs), 0]), np.diag([variance, 0]), math.inf, table
    )


class RiskRatio(Estimated):
    def __init__(self) -> None:
        self.contrast_over_periods = self._over_periods

    def fit(self, samples: Sequence[Sample]) -> Estimates | None:
        """None if two or more arms have no event between them. An estimate counts half an event for none."""
        events, n = np.array([(sample.total, sample.n) for sample in samples]).T
        if not n.all() or (len(samples) > 1 and not events.any()):
            return None
        events = np.maximum(events, 0.5)
        variances = np.maximum(1 / events - 1 / n, 1 / n**2)
        return _RatioEstimates(np.log(events / n), np.diag(variances), math.inf, samples)

    def guards(self, effect: Effect, samples: Sequence[Sample]) -> tuple[Effect, Effect]:
        assert isinstance(effect, _Score)
        above, below = _SkewedScore(*effect), _SkewedScore(*effect)
        above.side, below.side, above.table, below.table = 1.0, -1.0, effect.table, effect.table
        return above, below

    def estimate(self, sample: Sample, control: Sample | None) -> Effect:
        effect = self.effect(sample)
        assert effect is not None, "one arm by itself always has a fit"
        return effect

    def _over_periods(self, values: Floats, first: Bools, period: Ints) -> Contrast | None:
        fit = fit_stratified(values, np.where(first, 0, 1), period.astype(np.float64))
        return fit.effect(0, 1).contrast() if fit else None

    def contrast_of_alike(self, first: Sample, second: Sample) -> Contrast | None:
        return None

    def true_means(self, arms: Sequence[Weighted], control: int) -> Floats:
        return np.log([np.average(values, weights=weights) for values, weights in arms])

    def model(self, shares: Sequence[Sequence[float] | None], control: int) -> Model:
        raise TypeError("an event is never drawn by itself, but found in an endpoint's values")


RISK_RATIO = RiskRatio()
