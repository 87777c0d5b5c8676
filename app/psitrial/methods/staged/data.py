"""The participants that a staged trial has analysed, by stage, and each stage's fits."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from psitrial.engine.barring import bits_of, could_have
from psitrial.engine.baseline.adjusting import adjusted_fit, filled_by_stage, residuals_of
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.base import Sample
from psitrial.engine.families.estimated import estimated_of
from psitrial.engine.families.estimates import Effect, Estimates
from psitrial.engine.families.scored import fit_rates
from psitrial.engine.parts import Design, Look, Memory
from psitrial.engine.problem import NOBODY
from psitrial.engine.slow import before_slow_work
from psitrial.engine.tally import Rows, Tally
from psitrial.engine.visits import ArmsFit, fit_visits
from psitrial.methods.staged.schedule import stages_of
from psitrial.methods.staged.sums import sums_by_arm

# By stage: one arm's number of values so far, and its events.
Counts = tuple[tuple[int, int], ...]


class History(NamedTuple):
    """What is carried from look to look. A look stores it by these names, so they must not change."""

    arm: Ints  # by participant, in enrolment order
    stage: Ints
    values: Floats  # [participant, endpoint]
    counted: Bools  # false for follow-up: those who were enrolled in an arm after a look closed it
    enrolled: Ints  # [stage, arm], cumulative
    counts: Floats  # [stage, number of values or their sum, arm, measure], cumulative
    tested: Ints  # by arm: the last stage that its tests may use
    cut_short: Bools  # one flag: enrolment ended within the last stage
    baseline: Floats | None = None  # [participant, covariate], if any endpoint is adjusted
    barred: Ints | None = None  # by participant, as in `Rows`

    @staticmethod
    def of(design: Design, memory: Memory) -> "History":
        if not memory:
            return _before_any_look(design)
        history = History._make(map(memory.get, History._fields))
        if added := design.arms - len(history.tested):
            return history._replace(
                enrolled=np.pad(history.enrolled, ((0, 0), (0, added))),
                counts=np.pad(history.counts, ((0, 0), (0, 0), (0, added), (0, 0))),
                tested=np.pad(history.tested, (0, added)),
            )
        return history

    def between(self, before: int, last: int) -> "History":
        """The stages after one and up to another, as if they were a whole trial."""
        rows = slice(*self.stage.searchsorted([before + 1, last + 1]))
        earlier = min(before, len(self.enrolled))
        enrolled, counts = (
            sums[before:last] - (sums[earlier - 1] if earlier else 0) for sums in (self.enrolled, self.counts)
        )
        return self._replace(
            arm=self.arm[rows],
            stage=self.stage[rows] - before,
            values=self.values[rows],
            counted=self.counted[rows],
            enrolled=enrolled,
            counts=counts,
            tested=(self.tested - before).clip(0, len(enrolled)),
            cut_short=self.cut_short & np.array(before < len(self.enrolled) <= last),
            baseline=None if self.baseline is None else self.baseline[rows],
            barred=None if self.barred is None else self.barred[rows],
        )

    def as_memory(self) -> Memory:
        memory = self._asdict()
        for name in self._field_defaults:
            if memory[name] is None:
                del memory[name]
        return memory


@lru_cache(maxsize=32)
def _before_any_look(design: Design) -> History:
    nobody, covariates = design.no_rows, design.covariates
    baseline = np.zeros((0, len(covariates.is_category))) if covariates and covariates.adjustments else None
    return History(
        nobody.arm,
        nobody.cohort,
        nobody.values,
        counted=np.zeros(0, np.bool_),
        enrolled=np.zeros((0, design.arms), np.int64),
        counts=np.zeros((0, 2, design.arms, len(design.problem.sd))),
        tested=np.zeros(design.arms, np.int64),
        cut_short=np.array(False),
        baseline=baseline,
    )


class _Remembered(dict[str, NDArray[Any]]):
    """A history that has not been stored and loaded. It also has the stages' `effects` that are worked out.

    A stage's effect never changes unless an arm is reopened, so a look need only fit its own stage.
    """

    def __init__(self, history: History, design: Design, look: Look) -> None:
        super().__init__(history.as_memory())
        self.design, self.closures, before = design, look.closures, look.memory
        holds = isinstance(before, _Remembered) and before.closures == look.closures
        self.effects: dict[tuple[int, int, int], Any] = dict(_known_effects(design, before)) if holds else {}


def _known_effects(design: Design, memory: Memory) -> dict[tuple[int, int, int], Any]:
    """By arm, other arm and measure."""
    return memory.effects if isinstance(memory, _Remembered) and memory.design is design else {}


def remember(design: Design, look: Look, stage_rows: Rows) -> Memory:
    """The history with one more stage."""
    before = History.of(design, look.memory)
    stage = len(before.enrolled) + 1
    cut_short = np.array(look.cohorts < stage)
    if cut_short and not len(stage_rows.arm):
        return look.memory
    is_open, tally = ~look.closed, look.tally
    arm, stages, values, baseline = _joined(before, stage_rows)
    counted = _after(before.counted, (look.withdrawn | is_open).take(stage_rows.arm))
    if look.closures:
        # An arm that was reopened has had every stage whole.
        counted |= is_open.take(arm)
    enrolled = _after(before.enrolled, tally.enrolled[None])
    counts = np.empty((stage, *before.counts.shape[1:]))
    counts[:-1], counts[-1, 0], counts[-1, 1] = before.counts, tally.observed, tally.total
    # An arm that closed within a stage did so on its own data, so no test may use that stage.
    tested = before.tested.copy()
    tested[is_open] = stage
    barred = stage_rows.barred_after(before.barred, len(before.arm))
    history = History(arm, stages, values, counted, enrolled, counts, tested, cut_short, baseline, barred)
    return _Remembered(history, design, look)


def follow(design: Design, memory: Memory, later: Rows) -> Memory:
    """The history with the overrun participants included. It is for description, and never for tests."""
    before = History.of(design, memory)
    arm, stage, values, baseline = _joined(before, later)
    everyone = np.ones(len(arm), np.bool_)
    after = before._replace(arm=arm, stage=stage, values=values, counted=everyone, baseline=baseline)
    return after._replace(barred=later.barred_after(before.barred, len(before.arm))).as_memory()


def _joined(history: History, rows: Rows) -> tuple[Ints, Ints, Floats, Floats | None]:
    baseline = history.baseline
    if baseline is not None and len(rows.arm):
        assert rows.baseline is not None, "a design that adjusts is given baseline values"
        baseline = np.concatenate([baseline, rows.baseline])
    return (
        _after(history.arm, rows.arm),
        _after(history.stage, rows.cohort),
        _after(history.values, rows.values),
        baseline,
    )


def _after(earlier: NDArray[Any], later: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([earlier, later]) if len(earlier) else later


def _among(design: Design, history: History, arm: int, other: int) -> History:
    """In which only those count who could have had either arm."""
    assert history.barred is not None
    counted, counts = history.counted & could_have(history.barred, arm, other), history.counts
    # Even a rate that no claim reads has an exact test, for its z. With `eligible` no test is exact.
    if design.problem.is_rate.any() and not design.restricted:
        by_stage = (counted & (history.stage <= stage) for stage in range(1, len(counts) + 1))
        sums = [
            Tally.empty(design).adding(design, history.arm[rows], history.values[rows]) for rows in by_stage
        ]
        counts = np.array([(tally.observed, tally.total) for tally in sums]).reshape(counts.shape)
    return history._replace(counted=counted, counts=counts, barred=None)


class Span(NamedTuple):
    """The stages from one to another, both included."""

    first: int
    last: int


class StageData:
    """A look's data, as tests and reports read it. Without a `span`, a method reads all the stages."""

    def __init__(self, design: Design, look: Look) -> None:
        self.design, self.plan, self._look = design, stages_of(design), look
        self.history = history = History.of(design, look.memory)
        self.stages, self.cut_short = len(history.enrolled), bool(history.cut_short)
        self.tested: list[int] = history.tested.tolist()
        self.merged: frozenset[int] = frozenset()  # the stages that every test must fit with the next
        # An end after the first look may answer to that look, so its stage keeps the weight and the boundary
        # that were planned. An end before any look leaves a trial of one look, which spends all the error.
        keeps_plan = self.stages > 1 and design.rulebook.keeps_planned_weights
        self.short_stage = self.stages if self.cut_short and keeps_plan else None
        self.ended_within = self.stages if self.cut_short and not keeps_plan else None
        # Every arm that some participant could not have had.
        self.barred = 0 if history.barred is None else int(np.bitwise_or.reduce(history.barred))
        self.known_effects = _known_effects(design, look.memory)
        self._among: dict[int, StageData] = {}
        self._rows: dict[tuple[int, Span | None], tuple[Ints, Ints, Floats]] = {}
        self._samples: dict[tuple[int, int, Span | None], Sample] = {}
        self._sums: dict[tuple[int, Span], tuple[list[Sample], Floats]] = {}
        self._mixed: dict[tuple[int, Span | None, bool], ArmsFit | None] = {}
        self._adjusted: dict[tuple[Sequence[int], int, Span | None], Estimates | None] = {}
        self._counts: list[list[list[int]]] | None = None
        self._of_arms: dict[int, StageData] = {}

    def of_arm(self, arm: int) -> "StageData":
        """What an arm's tests read: its own stages, numbered from 1, and so only its concurrent controls."""
        if not self.plan.has_late_arms:
            return self
        before, looks = self.plan.stages_before(arm), len(self.plan.looks)
        if not before and self.stages <= looks:
            return self
        if before not in self._of_arms:
            own = self.history.between(before, before + looks)
            self._of_arms[before] = StageData(self.design, self._look._replace(memory=own.as_memory()))
        return self._of_arms[before]

    def among(self, arm: int, other: int) -> "StageData":
        """The data of those who could have had either arm. Whatever compares two arms must read these."""
        if not self.barred or other == NOBODY or not (bits := self.barred & bits_of((arm, other))):
            return self
        if bits not in self._among:
            history = _among(self.design, self.history, arm, other)
            self._among[bits] = StageData(self.design, self._look.but(memory=history.as_memory()))
            self._among[bits].merged = self.merged
        return self._among[bits]

    def merging(self, stage: int) -> "StageData":
        """The same data, with one more stage `merged`."""
        merged = copy(self)
        merged.merged, merged._among, merged.known_effects = self.merged | {stage}, {}, {}
        return merged

    @property
    def tally(self) -> Tally:
        """The look's running sums, without the follow-up."""
        arm, _, values, counted = self.history[:4]
        if np.count_nonzero(counted) == len(counted):
            return self._look.tally
        return Tally.empty(self.design).adding(self.design, arm[counted], values[counted])

    def counts(self, arm: int, measure: int) -> tuple[int, ...]:
        """Its `Counts` in the stages that may be tested, run together, so that they are quick to look up."""
        if self._counts is None:
            counts = self.history.counts.astype(np.int64)
            self._counts = counts.reshape(2 * self.stages, *counts.shape[2:]).T.tolist()
        return tuple(self._counts[measure][arm][: 2 * self.tested[arm]])

    def sample(self, arm: int, measure: int, span: Span | None = None) -> Sample:
        if (sample := self._samples.get(key := (arm, measure, span))) is None:
            _, arms, values = self._observed(measure, span)
            sample = self._samples[key] = Sample.of(values[arms == arm])
        return sample

    def samples(self, arms: tuple[int, ...], measure: int, span: Span) -> list[Sample]:
        """For a fit. They have their values only if their family needs more than sums."""
        if measure in estimated_of(self.design.problem.families):
            return [self.sample(arm, measure, span) for arm in arms]
        by_arm = self._summed(measure, span)[0]
        return [by_arm[arm] for arm in arms]

    def moments(self, measure: int, span: Span) -> Floats:
        """Each arm's moments. They are empty for an arm that closed before the end of the span."""
        return self._summed(measure, span)[1]

    def fit(self, arms: tuple[int, ...], measure: int, span: Span | None = None) -> Estimates | None:
        """The family's own fit of these arms, with no adjustment."""
        if measure in self.design.visits:
            mixed = self.mixed_fit(measure, span, adjusted=False)
            return mixed.among(arms) if mixed else None
        return self.design.problem.families[measure].fit([self.sample(arm, measure, span) for arm in arms])

    def estimates(self, arms: tuple[int, ...], measure: int, span: Span | None = None) -> Estimates | None:
        """The fit of two arms or more that tests read: adjusted where that is planned and can be done."""
        return self.adjusted_fit(arms, measure, span) or self.unadjusted(arms, measure, span)

    def unadjusted(self, arms: tuple[int, ...], measure: int, span: Span | None = None) -> Estimates | None:
        """As `fit`, except that rates have binomial variances and not a pooled one."""
        if self.design.problem.families[measure].is_rate:
            return fit_rates([self.sample(arm, measure, span) for arm in arms])
        return self.fit(arms, measure, span)

    def adjusted_fit(self, arms: tuple[int, ...], measure: int, span: Span | None = None) -> Estimates | None:
        """Of two arms or more. None if the measure is not adjusted for baseline values, or has no fit."""
        covariates = self.design.covariates
        if covariates is None or measure not in covariates.adjustments or not self.stages:
            return None
        if measure in self.design.visits:
            mixed = self.mixed_fit(measure, span)
            return mixed.among(arms) if mixed and mixed.adjusted else None
        if (key := (arms, measure, span)) not in self._adjusted:
            before_slow_work()
            rows = self._rows_in(span)
            values = self.design.problem.values_of(self.history.values[rows], measure)
            table = values, self.history.arm[rows], self.history.counted[rows], self._baseline[rows]
            self._adjusted[key] = adjusted_fit(covariates, measure, arms, table)
        return self._adjusted[key]

    def mixed_fit(self, measure: int, span: Span | None = None, *, adjusted: bool = True) -> ArmsFit | None:
        """Of one of an endpoint's visits, in every arm that has values."""
        history = self.history
        adjusted &= history.baseline is not None
        if (key := (measure, span, adjusted)) not in self._mixed:
            before_slow_work()
            rows = history.counted
            if span:
                rows = rows & (span.first <= history.stage) & (history.stage <= span.last)
            baseline = self._baseline[rows] if adjusted else None
            self._mixed[key] = fit_visits(
                self.design, measure, history.arm[rows], history.values[rows], baseline
            )
        return self._mixed[key]

    def adjusted_effect(self, arm: int, other: int, measure: int, span: Span | None = None) -> Effect | None:
        """None if the comparison is not adjusted, or has no fit."""
        if other == NOBODY or self.design.covariates is None:
            return None
        # One fit serves both directions.
        arms = min(arm, other), max(arm, other)
        estimates = self.among(*arms).adjusted_fit(arms, measure, span)
        return estimates.effect(arms.index(arm), arms.index(other)) if estimates else None

    def residuals(self, measure: int) -> list[Sample]:
        """By arm: the residuals of an adjusted endpoint, from one linear model of all arms and stages."""
        assert self.design.covariates is not None
        rows, arms, left = self._observed(measure, None)
        if self.stages:
            left = residuals_of(self.design.covariates, measure, left, arms, self._baseline[rows])
        return [Sample.of(left[arms == arm]) for arm in range(self.design.arms)]

    def unenrolled(self, arm: int) -> int:
        """How many participants the arm's latest stage lacks, compared with its planned size."""
        enrolled = int(self.history.enrolled[-1, arm] - self.history.enrolled[-2, arm])
        return max(self.plan.growth[self.stages - 1] * int(self.plan.ratios[arm]) - enrolled, 0)

    def information(self, stage: int, arms: Sequence[int]) -> float:
        """A stage's squared weight: its planned size, or its actual size if it spends all remaining error."""
        planned = self.plan.weights[stage - 1]
        if stage != self.ended_within:
            return planned
        joined = np.diff(self.history.enrolled[:, arms], axis=0, prepend=0)[-1].sum()
        return min(float(joined / self.plan.ratios.take(arms).sum()), planned)

    def _summed(self, measure: int, span: Span) -> tuple[list[Sample], Floats]:
        if (found := self._sums.get(key := (measure, span))) is None:
            found = self._sums[key] = self._sum(measure, span)
        return found

    def _sum(self, measure: int, span: Span) -> tuple[list[Sample], Floats]:
        history, rows = self.history, self._rows_in(span)
        values, arm = self.design.problem.values_of(history.values[rows], measure), history.arm[rows]
        columns = values[None], arm[None], history.stage[rows], history.counted[rows]
        sums, moments = sums_by_arm(*columns, span, history.tested)
        return [Sample(int(n), total, squares) for n, total, squares in sums[0].tolist()], moments[0]

    def _observed(self, measure: int, span: Span | None) -> tuple[Ints, Ints, Floats]:
        """The rows, arms and values of those who count and have a value."""
        if (key := (measure, span)) not in self._rows:
            history, within = self.history, self._rows_in(span)
            values = self.design.problem.values_of(history.values[within], measure)
            (kept,) = (history.counted[within] & ~np.isnan(values)).nonzero()
            self._rows[key] = (rows := kept + within.start), history.arm[rows], values[kept]
        return self._rows[key]

    def _rows_in(self, span: Span | None) -> slice:
        return slice(
            *self.history.stage.searchsorted([span.first, span.last + 1]).tolist() if span else (0, None)
        )

    @cached_property
    def _baseline(self) -> Floats:
        history, covariates = self.history, self.design.covariates
        assert covariates is not None and history.baseline is not None
        return filled_by_stage(history.baseline, history.stage, covariates.is_category)
