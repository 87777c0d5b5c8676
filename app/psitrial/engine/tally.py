"""Participants' values, and the running sums that are all that a look needs of them."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints, kernel
from psitrial.engine.problem import Problem


class Layout(Protocol):
    """What the data need of a design."""

    @property
    def problem(self) -> Problem: ...
    @property
    def arms(self) -> int: ...
    @property
    def endpoints(self) -> int: ...


class Rows(NamedTuple):
    """Participants in enrolment order."""

    arm: Ints
    cohort: Ints
    values: Floats  # [participant, endpoint] on the engine's scale; NaN where pending or missing
    # [participant, endpoint]; also while a covariate that it is adjusted for is. Never if it is secondary.
    pending: Bools
    baseline: Floats | None = (
        None  # [participant, covariate], where the design uses any; NaN if there is none
    )
    # Where a cohort is split into blocks that had chances of their own: a label for each participant's.
    block: Ints | None = None
    barred: Ints | None = None  # the arms that each could not have had, as bits. None if there are none

    @classmethod
    def none(cls, design: Layout) -> Self:
        shape = (0, design.endpoints)
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(shape), np.zeros(shape, np.bool_))

    @classmethod
    def arrived(cls, arms: Ints, cohort: int, values: Floats) -> Self:
        """One cohort's, with no value pending."""
        numbers, none_pending = _of_cohort(cohort, values.shape)
        return cls(arms, numbers, values, none_pending)

    def between(self, start: int, stop: int | None = None) -> Self:
        if start == 0 and stop == len(self.arm):
            return self
        columns: list[Any] = [None if column is None else column[start:stop] for column in self]
        return type(self)(*columns)

    def blocks(self) -> list[Bools | slice]:
        """The rows of each block of one cohort, in order of appearance."""
        if (labels := self.block_labels()) is None:
            return [slice(None)]
        return [labels == label for label in dict.fromkeys(labels.tolist())]

    def block_labels(self) -> Ints | None:
        """Those who could have had different arms are in different blocks."""
        if self.block is None or self.barred is None:
            return self.barred if self.block is None else self.block
        return np.unique([self.block, self.barred], axis=1, return_inverse=True)[1].ravel()

    def followed_by(self, more: "Rows") -> Self:
        columns: list[Any] = [
            later if earlier is None else np.concatenate([earlier, later])
            for earlier, later in zip(self._replace(barred=None), more, strict=True)
        ]
        return type(self)(*columns)._replace(barred=more.barred_after(self.barred, len(self.arm)))

    def barred_after(self, earlier: Ints | None, participants: int) -> Ints | None:
        """The barred arms of so many earlier participants, and then of these."""
        if earlier is None and self.barred is None:
            return None
        parts = (earlier, participants), (self.barred, len(self.arm))
        return np.concatenate([np.zeros(size, np.int64) if part is None else part for part, size in parts])

    @property
    def has_barred(self) -> bool:
        return self.barred is not None and bool(self.barred.any())

    def end_of(self, cohort: int) -> int:
        """How many are in this cohort or an earlier one."""
        if not len(self.cohort) or self.cohort.item(-1) <= cohort:
            return len(self.cohort)
        return int(self.cohort.searchsorted(cohort, side="right"))

    def after_cohort(self, cohort: int) -> Self:
        return self.between(self.end_of(cohort))

    def ready(self) -> int:
        """How many come before the first pending value."""
        if not np.count_nonzero(self.pending):
            return len(self.arm)
        return int(self.pending.argmax()) // len(self.pending[0])


@lru_cache(maxsize=16)
def _of_cohort(cohort: int, shape: tuple[int, ...]) -> tuple[Ints, Bools]:
    return np.full(shape[0], cohort), np.zeros(shape, np.bool_)


class Tally(NamedTuple):
    """One trial's. That of many simulated runs has one more axis, which is the first."""

    enrolled: Ints  # by arm
    observed: Floats  # [arm, measure]: how many values
    total: Floats
    squares: Floats  # about the arm's own mean

    @classmethod
    def empty(cls, design: Layout) -> Self:
        shape = (design.arms, len(design.problem.sd))
        return cls(np.zeros(design.arms, np.int64), np.zeros(shape), np.zeros(shape), np.zeros(shape))

    @property
    def participants(self) -> int:
        # Several times faster than NumPy's sum, for so few numbers.
        return int(sum(self.enrolled.tolist()))

    @property
    def means(self) -> Floats:
        """Zero where there is no value yet."""
        return self.total / np.maximum(self.observed, 1)

    def adding(self, design: Layout, arms: Ints, values: Floats) -> Self:
        if not len(arms):
            return self
        if (problem := design.problem).events:
            values = np.column_stack([problem.values_of(values, m) for m in range(len(problem.sd))])
        tally = type(self)(self.enrolled.copy(), self.observed.copy(), self.total.copy(), self.squares.copy())
        _add(tally.enrolled, tally.observed, tally.total, tally.squares, problem.weights, arms, values)
        return tally

    def for_runs(self, runs: int) -> "Tally":
        return self._with(lambda sums: sums[None].repeat(runs, axis=0))

    def of_runs(self, runs: Ints) -> "Tally":
        return self._with(lambda sums: sums[runs])

    def adding_to_runs(self, design: Layout, arms: Ints, values: Floats) -> "Tally":
        """`arms` and `values` are by run first. Each run's arms are added as if they were further arms."""
        flat = self._with(lambda sums: sums.reshape(-1, *sums.shape[2:]))
        arms = arms + design.arms * np.arange(len(arms))[:, None]
        flat = flat.adding(design, arms.ravel(), values.reshape(arms.size, -1))
        return flat._with(lambda sums: sums.reshape(len(arms), design.arms, *sums.shape[1:]))

    def _with(self, change: Callable[[Any], Any]) -> "Tally":
        return Tally(*map(change, self))


@kernel
def _add(
    enrolled: Ints,
    observed: Floats,
    total: Floats,
    squares: Floats,
    weights: Floats,
    arms: Ints,
    values: Floats,
) -> None:
    # One participant at a time, so that no batching can change a rounding.
    endpoints = values.shape[1]
    for row in range(len(arms)):
        arm = arms[row]
        enrolled[arm] += 1
        for measure in range(observed.shape[1]):
            if measure < endpoints:
                value = values[row, measure]
            else:
                value = 0.0
                for endpoint in range(endpoints):
                    if weights[measure - endpoints, endpoint] != 0:
                        value += weights[measure - endpoints, endpoint] * values[row, endpoint]
            if math.isnan(value):
                continue
            n = observed[arm, measure]
            if n > 0:
                step = value - total[arm, measure] / n
                squares[arm, measure] += step * step * n / (n + 1)
            observed[arm, measure] = n + 1
            total[arm, measure] += value
