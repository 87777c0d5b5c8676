"""The question that a trial asks, on the engine's scale.

Higher is better, and lognormal endpoints are logs. A *measure* is a column of the data: the endpoints
first, then one weighted sum for each constraint that has weights.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from app.engine.compiled import Bools, Floats, Ints, Records

if TYPE_CHECKING:
    from app.engine.algorithms.base import Algorithm, Rule

PARETO, COVER, SHORTLIST, BEST_PER_ENDPOINT = range(4)
GOALS = ("pareto", "cover", "shortlist", "best-per-endpoint")
NOBODY = -1


_COMPARED = np.dtype([("measure", "i8"), ("margin", "f8"), ("cover_margin", "f8")])
_LIMIT = np.dtype([("measure", "i8"), ("other", "i8"), ("side", "f8"), ("limit", "f8"), ("loose", "f8")])


class Question(NamedTuple):
    """A problem, packed for the kernels."""

    compared: Records
    limits: Records  # `other` is the control or NOBODY; `loose` is the limit with its tolerance
    control: int
    goal: int
    shortlist_size: int
    rho: float


@dataclass(frozen=True, eq=False)
class Problem:
    """Constraint k asks for side[k] · (mean − limit[k]) ≥ 0 on measure constrained[k], where the mean is
    less the control's if versus[k]."""

    sd: Floats  # by measure, as declared; ½ for a binary endpoint
    binary: Bools  # by measure
    weights: Floats  # [sum, endpoint]
    compared: Ints  # the measures on which arms are compared
    margin: Floats  # by compared measure
    cover_margin: Floats
    constrained: Ints
    side: Floats
    limit: Floats
    tolerance: Floats
    versus: Bools
    control: int  # an arm, or NOBODY
    goal: int
    shortlist_size: int
    rho: float  # the mixture's prior weight, in participants

    @cached_property
    def question(self) -> Question:
        compared = zip(self.compared, self.margin, self.cover_margin, strict=True)
        other, loose = np.where(self.versus, self.control, NOBODY), self.limit - self.side * self.tolerance
        limits = zip(self.constrained, other, self.side, self.limit, loose, strict=True)
        packed = np.array(list(compared), _COMPARED), np.array(list(limits), _LIMIT)
        return Question(*packed, self.control, self.goal, self.shortlist_size, self.rho)


class SafetyLimit(NamedTuple):
    endpoint: int
    counts_non_events: bool  # true where lower is better
    at_most: float
    probability: float
    min_participants: int


@dataclass(frozen=True, eq=False)
class Design:
    """A problem, and how the trial goes about it."""

    problem: Problem
    algorithm: Algorithm
    rule: Rule
    delta: float
    calibrated_threshold: float | None
    max_participants: int
    arm_caps: Ints
    cohort_size: int
    burn_in_per_arm: int
    max_open_cohorts: int
    control_share: float
    equal_share: float
    safety: tuple[SafetyLimit, ...]
    features: Floats | None  # [arm, feature]
    correlation: Floats  # between endpoints, on the engine's scale

    @property
    def arms(self) -> int:
        return len(self.arm_caps)

    @property
    def endpoints(self) -> int:
        return len(self.correlation)


def prior_weight(max_participants: int, arms: int) -> float:
    """ρ: the mixture is then sharpest near the sample sizes that the trial can reach."""
    return min(max(max_participants / (10 * arms), 1.0), 50.0)
