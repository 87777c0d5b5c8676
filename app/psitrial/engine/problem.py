"""The question that a trial asks, on the engine's scale.

Higher is better, and lognormal endpoints are logs. A *measure* is a column of the data: the endpoints
first, then one for each constraint on a weighted sum or an `Event`, and last a utility if there is one.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints, Records
from psitrial.engine.families.base import Family

# Kernels read this file, so an edit compiles them again.
NOBODY = -1

_COMPARED = np.dtype([("measure", "i8"), ("margin", "f8"), ("cover_margin", "f8")])
_LIMIT = np.dtype([("measure", "i8"), ("other", "i8"), ("side", "f8"), ("limit", "f8"), ("loose", "f8")])


class Comparison(NamedTuple):
    """Which relations between arms a goal needs. The kernels know a goal by these alone."""

    by_endpoint: bool = False  # each endpoint has its own leader, and no arm is dominated
    covers: bool = False  # an optimal arm settles those that are nowhere much better
    alone: bool = False  # an arm is judged by its constraints, and compared with no other
    strict: bool = False  # to dominate another, an arm must meet the constraints with no tolerance


class Question(NamedTuple):
    """A problem, packed for the kernels."""

    compared: Records
    limits: Records  # `other` is the control or NOBODY; `loose` is the limit with its tolerance
    control: int
    by_endpoint: bool
    covers: bool
    alone: bool
    strict: bool
    shortlist_size: int
    rho: float


class Event(NamedTuple):
    """A measure that is 1 where an endpoint's value is beyond a cut, and otherwise 0."""

    endpoint: int
    cut: float
    is_above: bool
    log: bool  # its mean is the log of its rate

    def of(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), np.nan, (values > self.cut) == self.is_above)


@dataclass(frozen=True, eq=False)
class Problem:
    """Constraint k asks for side[k] · (mean − limit[k]) ≥ 0 on measure constrained[k], where the mean is
    less the control's if versus[k]."""

    families: tuple[Family, ...]  # by measure
    sd: Floats  # by measure: as declared, plus `widening`; ½ for a binary endpoint
    widening: Floats  # by measure: what an assay's limit adds
    censored: Bools  # by measure: an assay's limit cuts its values off, so they are not Gaussian
    own_sd: bool  # whether an arm's own SD is used where it is the largest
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
    comparison: Comparison
    shortlist_size: int  # how many selected arms are enough; 0 if there is no such number
    rho: float  # the mixture's prior weight, in participants
    error_shares: Floats  # by arm: its part of δ, where the goal shares that out; 0 for the control
    prefers_first: bool  # of several arms that could be chosen; otherwise the best estimate
    events: dict[int, Event] = field(default_factory=dict)  # by measure; these are no weighted sums

    def values_of(self, values: Floats, measure: int) -> Floats:
        """One measure's column, from values [participant, endpoint]."""
        if (row := measure - self.weights.shape[1]) < 0:
            return values[:, measure]
        if event := self.events.get(measure):
            return event.of(values[:, event.endpoint])
        weights = self.weights[row]
        return np.asarray(values[:, weights != 0] @ weights[weights != 0])

    @cached_property
    def is_rate(self) -> Bools:
        """By measure."""
        return np.array([family.is_rate for family in self.families])

    @cached_property
    def loose(self) -> Floats:
        """By constraint: the limit with its tolerance."""
        return self.limit - self.side * self.tolerance

    @cached_property
    def other(self) -> Ints:
        """By constraint: the control, or NOBODY."""
        return np.where(self.versus, self.control, NOBODY)

    @cached_property
    def surcharge(self) -> Floats:
        """By arm: what its share of δ adds to a threshold log(H / δ) that was made for equal shares."""
        shares = self.error_shares
        if np.ptp(shares[shares > 0]) == 0:
            return np.zeros(len(shares))
        return np.asarray(-np.log(np.where(shares > 0, shares * np.count_nonzero(shares), 1.0)))

    @cached_property
    def question(self) -> Question:
        compared = zip(self.compared, self.margin, self.cover_margin, strict=True)
        limits = zip(self.constrained, self.other, self.side, self.limit, self.loose, strict=True)
        packed = np.array(list(compared), _COMPARED), np.array(list(limits), _LIMIT)
        return Question(*packed, self.control, *self.comparison, self.shortlist_size, self.rho)


def prior_weight(max_participants: int, arms: int, heaviest: float) -> float:
    """ρ: the mixture is then sharpest near the sample sizes that the trial can reach."""
    return min(max(max_participants / (10 * arms), 1.0), heaviest)
