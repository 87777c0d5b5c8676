"""Two arms compared with concurrent controls only: in the stages or cohorts that both shared.

Each has a term of its own, so a shift that all arms share between them cancels (docs/goals.md).
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from psitrial.engine.barring import could_have
from psitrial.engine.baseline.adjusting import filled_by_stage
from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.each import Each, arithmetic_for
from psitrial.engine.families.base import Sample
from psitrial.engine.families.binary import scores as scores_of
from psitrial.engine.families.estimated import Estimated
from psitrial.engine.families.estimates import Contrast, Effect
from psitrial.engine.families.normal import Z_95
from psitrial.engine.parts import Design, Look
from psitrial.engine.slow import before_slow_work
from psitrial.engine.tally import Rows
from psitrial.engine.visits import fit_visits

_EDGE = 1 - 1e-12
# What is left of a sum of squares below this share of it is rounding.
_ROUNDING = 1e-24


class Compared(NamedTuple):
    contrast: Contrast
    adjusted: bool  # for baseline values
    sizes: tuple[int, int] | None  # how many of each arm it compares


# Of an arm, another and a measure.
Compare = Callable[[int, int, int], Compared | None]


def by_rule(evidence: Evidence) -> Compare:
    """The rule's own contrasts. Unless it compares within cohorts, they pool all of both arms."""

    def compare(arm: int, other: int, measure: int) -> Compared | None:
        found = evidence.contrast(arm, other, measure)
        return found and Compared(found, evidence.is_adjusted(arm, other, measure), None)

    return compare


def compare_at(design: Design, look: Look, evidence: Evidence, rows: Rows | None = None) -> Compare:
    """With concurrent controls only. An interval ends where the possible differences do."""
    compare = by_rule(evidence) if design.rule.within_cohorts else Comparisons(design, look, rows)

    def within_range(arm: int, other: int, measure: int) -> Compared | None:
        if (found := compare(arm, other, measure)) is None:
            return None
        contrast, widest = found.contrast, design.problem.families[measure].widest_difference
        contrast = contrast._replace(low=max(contrast.low, -widest), high=min(contrast.high, widest))
        return found._replace(contrast=contrast)

    return within_range


class _Pair(NamedTuple):
    """The values of two arms in the periods that both shared."""

    values: Floats
    first: Bools  # whether each is of the first arm
    period: Ints  # from 0

    def sums(self, terms: Floats | None = None) -> tuple[Floats, Floats]:
        """By period, in each arm. By default of the number of values."""
        cells = np.bincount(2 * self.period + self.first, terms, 2 * int(self.period.max()) + 2)
        return cells[1::2].astype(np.float64), cells[::2].astype(np.float64)

    def samples(self, among: Bools | bool = True) -> tuple[Sample, Sample]:
        return Sample.of(self.values[self.first & among]), Sample.of(self.values[~self.first & among])


class Comparisons:
    def __init__(self, design: Design, look: Look, rows: Rows | None) -> None:
        """`rows` are the data of the look. None will do where its rule keeps them."""
        self._design, self._rows = design, design.no_rows if rows is None else rows
        self._counted = np.ones(len(self._rows.arm), np.bool_)
        if kept := design.rule.kept_rows(design, look):
            self._rows, self._counted = kept
        self._period = (self._rows.cohort - 1) // _cohorts_in_a_period(design)
        if design.rule.within_cohorts and self._rows.has_barred:
            # The odds between two arms differ from one set of available arms to another.
            self._period = np.unique([self._period, self._rows.barred], axis=1, return_inverse=True)[
                1
            ].ravel()
        self._found: dict[tuple[int, int, int], Compared | None] = {}

    def __call__(self, arm: int, other: int, measure: int) -> Compared | None:
        """None while the periods that they shared have too few values."""
        if (key := (arm, other, measure)) not in self._found:
            self._found[key] = self._compare(*key)
        return self._found[key]

    def pair(self, arm: int, other: int, measure: int) -> tuple[_Pair, Ints]:
        """Their values in the periods that they shared, and the rows of those."""
        rows, values = self._rows, self._design.problem.values_of(self._rows.values, measure)
        has_either = ((rows.arm == arm) | (rows.arm == other)) & self._could_have(arm, other)
        (both,) = (has_either & ~np.isnan(values)).nonzero()
        first, period = rows.arm[both] == arm, self._period[both]
        ours = np.bincount(period, first)
        is_shared = (ours > 0) & (ours < np.bincount(period))
        kept, renumbered = is_shared[period], is_shared.cumsum() - 1
        return _Pair(values[both[kept]], first[kept], renumbered[period[kept]]), both[kept]

    def _could_have(self, arm: int, other: int) -> Bools:
        barred = self._rows.barred
        return self._counted if barred is None else self._counted & could_have(barred, arm, other)

    def _compare(self, arm: int, other: int, measure: int) -> Compared | None:
        pair, both = self.pair(arm, other, measure)
        if not len(both):
            return None
        if measure in self._design.visits:
            return self._over_visits(arm, other, measure, np.unique(self._period[both]))
        sizes, family = (
            (int(pair.first.sum()), int((~pair.first).sum())),
            self._design.problem.families[measure],
        )
        if effect := self._adjusted(pair, both, other, measure):
            return Compared(effect.contrast(), True, sizes)
        if isinstance(family, Estimated):
            if family.contrast_over_periods:
                found = family.contrast_over_periods(*pair)
            else:
                found = _weighted_estimates(family, pair) or family.contrast_of_alike(*pair.samples())
        elif not pair.period.any():
            found = family.contrast(*pair.samples())
        else:
            found = _mantel_haenszel(pair) if family.is_rate else _least_squares(pair)
        return found and Compared(found, False, sizes)

    def _over_visits(self, arm: int, other: int, measure: int, periods: Ints) -> Compared | None:
        """From the mixed model of every arm in these periods."""
        before_slow_work()
        rows, among = (
            self._rows,
            np.isin(self._period, periods) & self._could_have(arm, other),
        )
        baseline = None if rows.baseline is None else self._baseline[among]
        fit = fit_visits(
            self._design, measure, rows.arm[among], rows.values[among], baseline, self._period[among]
        )
        if not (fit and (effect := fit.effect(arm, other))):
            return None
        return Compared(effect.contrast(), fit.adjusted, (fit.size(arm), fit.size(other)))

    def _adjusted(self, pair: _Pair, rows: Ints, other: int, measure: int) -> Effect | None:
        covariates = self._design.covariates
        if covariates is None or (adjustment := covariates.adjustment(measure, other)) is None:
            return None
        terms = np.column_stack([self._baseline[rows][:, adjustment.columns], pair.period])
        is_category = [*(covariates.is_category[column] for column in adjustment.columns), True]
        basis = adjustment.fit.terms(terms, is_category, 2)
        fit = (
            None
            if basis is None
            else adjustment.fit.estimates(pair.values, np.where(pair.first, 0, 1), basis)
        )
        return None if fit is None else fit.effect(0, 1)

    @cached_property
    def _baseline(self) -> Floats:
        assert self._design.covariates is not None and self._rows.baseline is not None
        return filled_by_stage(self._rows.baseline, self._rows.cohort, self._design.covariates.is_category)


def _cohorts_in_a_period(design: Design) -> int:
    """Cohorts that are too small to hold every arm are joined, until there are two places for each."""
    size = design.schedule.cohort_end(design, 1)  # of one cohort, with no burn-in
    return 1 if size >= design.first_arms else math.ceil(2 * design.first_arms / size)


def _least_squares(pair: _Pair) -> Contrast | None:
    """The linear model with a term for the arm and one for each period."""
    (n, m), (ours, theirs) = pair.sums(), pair.sums(pair.values)
    within = pair.values - np.where(pair.first, (ours / n)[pair.period], (theirs / m)[pair.period])
    effect = over_periods(n, m, ours / n - theirs / m, within @ within, pair.values @ pair.values)
    return effect.contrast() if effect else None


def over_periods(n: Floats, m: Floats, differences: Floats, within: Each, size: Each = 0.0) -> Effect | None:
    """That model's fit, from each period's sizes and difference, and the squares `within` its arms.

    `size` is the values' own sum of squares. Any axis after the period's is the run.
    """
    weights, do = n * m / (n + m), arithmetic_for(within)
    estimate = do.number((weights * differences).sum(axis=0) / (weight := weights.sum(axis=0)))
    squares = within + (weights * (differences - estimate) ** 2).sum(axis=0)
    if not do.every(squares > _ROUNDING * size):
        return None
    freedom = do.number((n + m).sum(axis=0) - len(weights) - 1)
    return Effect(estimate, do.sqrt(squares / freedom / weight), freedom)


def _mantel_haenszel(pair: _Pair) -> Contrast:
    """Their risk difference and test, with Miettinen and Nurminen's (1985) stratified score interval."""
    from scipy.optimize import brentq

    (n, m), (x, y) = pair.sums(), pair.sums(pair.values)
    weights, differences = n * m / (n + m), x / n - y / m
    estimate = float(weights @ differences / weights.sum())
    observed = x * (n - x) / n**3 + y * (m - y) / m**3
    by_size = [(int(a), int(b), (n == a) & (m == b)) for a, b in set(zip(n, m, strict=True))]

    def z(target: float, less: float = 0.0) -> float:
        scores, gaps = np.empty(len(n)), differences - target
        for first, second, periods in by_size:
            scores[periods] = scores_of(x[periods], first, y[periods], second, target)
        # A period's score gives its variance at the target. On the target, that is the one observed.
        apart = np.abs(gaps) > 1e-9
        variances = np.where(apart, gaps / np.where(apart, scores, 1), np.sqrt(observed)) ** 2
        variance = float(weights**2 @ (variances * (n + m) / (n + m - 1)))
        return float(weights @ gaps) / math.sqrt(max(variance, 1e-24)) - less

    low = brentq(z, -_EDGE, estimate, (Z_95,)) if estimate > -_EDGE else -1.0
    high = brentq(z, estimate, _EDGE, (-Z_95,)) if estimate < _EDGE else 1.0
    return Contrast(estimate, low, high, 2 * float(ndtr(-abs(z(0.0)))))


def _weighted_estimates(family: Estimated, pair: _Pair) -> Contrast | None:
    """Where an estimate is no average: that of each period, with the weights of the other two."""
    strata = list(_strata(pair))
    if len(strata) == 1:
        return family.contrast(*strata[0])
    weights = np.array([first.n * second.n / (first.n + second.n) for first, second in strata])
    weights /= weights.sum()
    ours = np.array([family.estimate(first, second) for first, second in strata])
    theirs = np.array([family.estimate(second, second) for _, second in strata])
    variances = weights**2 * (ours[:, 1] ** 2 + theirs[:, 1] ** 2)
    if not variances.any():
        return None
    spread = float((variances**2 / ours[:, 2]).sum())
    freedom = float(variances.sum()) ** 2 / spread if spread else math.inf  # Satterthwaite's
    return Effect(
        float(weights @ (ours[:, 0] - theirs[:, 0])), math.sqrt(variances.sum()), freedom
    ).contrast()


def _strata(pair: _Pair) -> Iterator[tuple[Sample, Sample]]:
    """A period with one value in an arm has no variance of its own, so it joins a neighbour."""
    n, m = pair.sums()
    start = 0
    for end in range(1, len(n) + 1):
        fewest = min(n[start:end].sum(), m[start:end].sum(), n[end:].sum(), m[end:].sum())
        if fewest >= 2 or end == len(n):
            yield pair.samples((pair.period >= start) & (pair.period < end))
            start = end
