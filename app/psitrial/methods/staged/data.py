"""What the rule keeps from look to look: the analysed participants, and how far each arm's tests may go."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psitrial.engine.baseline.adjusting import adjusted_effect, filled_by_stage, residuals_of
from psitrial.engine.compiled import Floats
from psitrial.engine.families.base import Effect, Sample
from psitrial.engine.parts import Design, Look, Memory
from psitrial.engine.tally import Rows, Tally
from psitrial.methods.staged.plan import stages_of

# By stage that may be tested: one arm's values so far, and its events. As bytes, they are quick to look up.
Counts = bytes
_PAIR = struct.Struct("dd")


def by_stage(counts: Counts) -> Iterator[tuple[int, int]]:
    return ((int(n), int(events)) for n, events in _PAIR.iter_unpack(counts))


def remember(design: Design, look: Look, cohort: Rows) -> Memory:
    before = look.memory
    stage = len(before["enrolled"]) + 1 if before else 1
    cut_short = look.cohorts < stage
    if cut_short and not len(cohort.arm):
        return before
    closed, tally = look.closed, look.tally
    new: dict[str, NDArray[Any]] = {
        # By participant. Those who were enrolled in an arm after a look closed it are follow-up.
        "arm": cohort.arm,
        "stage": cohort.cohort,
        "values": cohort.values,
        "counted": (look.withdrawn | ~closed).take(cohort.arm),
        # By stage, and cumulative.
        "enrolled": tally.enrolled[None],
        "counts": np.array([[tally.observed, tally.total]]),
    }
    if design.covariates and design.covariates.adjustments:
        assert cohort.baseline is not None, "a design that adjusts is given baseline values"
        new["baseline"] = cohort.baseline
    if before:
        new = {name: np.concatenate([before[name], more]) for name, more in new.items()}
    if look.closures:
        # One that was reopened has had every stage whole.
        new["counted"] |= ~closed.take(new["arm"])
    # An arm that closed within a stage did so on its own data, so no test may use that stage.
    new["tested"] = np.where(closed, before["tested"] if before else 0, stage)
    new["cut_short"] = np.array(cut_short)
    return new


def follow(design: Design, memory: Memory, later: Rows) -> Memory:
    rows = {"arm": later.arm, "stage": later.cohort, "values": later.values}
    memory = memory or _nobody(design)
    if "baseline" in memory and later.baseline is not None:
        rows["baseline"] = later.baseline
    joined = {name: np.concatenate([memory[name], more]) for name, more in rows.items()}
    return {**memory, **joined, "counted": np.ones(len(joined["arm"]), np.bool_)}


class StageData:
    def __init__(self, design: Design, look: Look) -> None:
        self.design, self._memory = design, look.memory or _nobody(design)
        memory = self._memory
        self.tested: list[int] = memory["tested"].tolist()  # by arm: the stages that its tests may use
        self.cut_short = bool(memory["cut_short"])  # enrolment ended within the last stage
        self.stages = len(memory["enrolled"])
        self.ended_within = self.stages if self.cut_short else 0
        self.tally, counted = look.tally, memory["counted"]
        if np.count_nonzero(counted) < len(counted):
            self.tally = Tally.empty(design).adding(design, memory["arm"][counted], memory["values"][counted])
        self._counts = memory["counts"].transpose(2, 3, 0, 1).tobytes()
        self._measures = len(design.problem.sd)
        self._fits: dict[tuple[int, int, int, int, int | None], Effect | None] = {}
        self._samples: dict[tuple[int, int, int, int], Sample] = {}

    def counts(self, arm: int, measure: int) -> Counts:
        """For a measure that is a rate."""
        start = (arm * self._measures + measure) * self.stages * _PAIR.size
        return self._counts[start : start + self.tested[arm] * _PAIR.size]

    def sample(self, arm: int, measure: int, after: int = 0, up_to: int | None = None) -> Sample:
        """One arm's values in the stages after one and up to another; by default all that count."""
        key = (arm, measure, after, up_to or 0)
        if key not in self._samples:
            memory, values = self._memory, self._column(measure)
            ours = (memory["arm"] == arm) & memory["counted"] & ~np.isnan(values)
            if up_to is not None:
                ours &= (memory["stage"] > after) & (memory["stage"] <= up_to)
            self._samples[key] = Sample.of(values[ours])
        return self._samples[key]

    def adjusted(
        self, arm: int, other: int, measure: int, after: int = 0, up_to: int | None = None
    ) -> Effect | None:
        """One arm over another, in the same stages. None if that is not adjusted, or has no fit."""
        covariates, key = self.design.covariates, (arm, other, measure, after, up_to)
        if covariates is None or covariates.adjustment(measure, other) is None or not self.stages:
            return None
        if arm > other:
            effect = self.adjusted(other, arm, measure, after, up_to)
            return effect and effect._replace(estimate=-effect.estimate)
        if key not in self._fits:
            memory, values = self._memory, self._column(measure)
            first = memory["arm"] == arm
            both = (first | (memory["arm"] == other)) & memory["counted"] & ~np.isnan(values)
            if up_to is not None:
                both &= (memory["stage"] > after) & (memory["stage"] <= up_to)
            self._fits[key] = adjusted_effect(
                covariates, measure, values[both], first[both], self._baseline[both]
            )
        return self._fits[key]

    def residuals(self, measure: int) -> list[Sample]:
        """By arm: what its mean and the covariates leave of an adjusted endpoint's values."""
        covariates, values = self.design.covariates, self._column(measure)
        assert covariates is not None
        kept = self._memory["counted"] & ~np.isnan(values)
        arms, left = self._memory["arm"][kept], values[kept]
        if self.stages:
            left = residuals_of(covariates, measure, left, arms, self._baseline[kept])
        return [Sample.of(left[arms == arm]) for arm in range(self.design.arms)]

    @cached_property
    def _baseline(self) -> Floats:
        assert self.design.covariates is not None
        return filled_by_stage(
            self._memory["baseline"], self._memory["stage"], self.design.covariates.is_category
        )

    def is_cut_short(self, stage: int) -> bool:
        return stage == self.ended_within

    def weight(self, stage: int, arms: list[int]) -> float:
        """The planned growth of `looks`; for a stage that was cut short, the part that was enrolled."""
        stages, enrolled = stages_of(self.design), self._memory["enrolled"]
        if not self.is_cut_short(stage):
            return stages.weights[stage - 1]
        joined = np.diff(enrolled[:, arms], axis=0, prepend=0)[-1].sum() / stages.ratios[arms].sum()
        return min(float(joined), stages.weights[stage - 1])

    def _column(self, measure: int) -> Floats:
        values, endpoints = self._memory["values"], self.design.endpoints
        if measure < endpoints:
            return values[:, measure]
        weights = self.design.problem.weights[measure - endpoints]
        return np.asarray(values[:, weights != 0] @ weights[weights != 0])


def _nobody(design: Design) -> Memory:
    rows, counts = Rows.none(design), np.zeros((0, 2, design.arms, len(design.problem.sd)))
    return {
        "arm": rows.arm,
        "stage": rows.cohort,
        "values": rows.values,
        "counted": np.zeros(0, np.bool_),
        "enrolled": np.zeros((0, design.arms), np.int64),
        "counts": counts,
        "tested": np.zeros(design.arms, np.int64),
        "cut_short": np.array(False),
    }
