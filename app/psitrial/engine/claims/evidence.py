"""All the evidence of one look, as goals and certificates read it whatever the stopping rule."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from itertools import permutations
from typing import Literal, NamedTuple

import numpy as np

from psitrial.engine.claims.standing import (
    BEATS,
    BREAKS,
    COVERS,
    MEETS,
    MEETS_STRICTLY,
    OUT,
    SPARES,
    SPARES_ON,
    blank_claims,
    blank_standing,
    read_table,
)
from psitrial.engine.compiled import Bools, Floats
from psitrial.engine.families.base import Description, Sample
from psitrial.engine.families.estimates import Contrast
from psitrial.engine.problem import NOBODY, Problem
from psitrial.engine.tally import Tally

Kind = Literal["breaks", "meets", "better", "not-worse"]


class Claim(NamedTuple):
    """The alternative hypothesis side · (μ_arm − μ_other − target) > 0. `other` may be NOBODY."""

    arm: int
    other: int
    measure: int
    side: float
    target: float


class Figures(NamedTuple):
    observed: float
    bound: float  # the furthest target that the data also rule out
    evidence: float
    threshold: float
    look: int = 0  # that showed it, where claims last; 0 for the look at hand


class Finding(NamedTuple):
    """A claim with its estimate, its evidence and its confidence bound."""

    kind: Kind
    arm: int
    other: int
    measure: int
    constraint: int | None
    side: float
    target: float
    observed: float
    bound: float
    evidence: float
    threshold: float
    look: int = 0  # that showed it, where claims last; 0 for the look at hand


class Evidence(ABC):
    """A stopping rule says how strong one claim is, and gives its figures. The rest follows."""

    is_e_value = False  # whether a finding's `evidence` is a log e-value
    lasts = False  # whether a claim that was shown stays shown, so that its figures need not be kept
    expects_arms = False  # whether the trial goes on for an arm that has yet to begin
    trend_strength = 0.0  # of the claim that the response depends on the dose, where that is tested

    def __init__(self, problem: Problem, tally: Tally, contender: Bools, infeasible: Bools) -> None:
        self.problem, self.tally, self.contender = problem, tally, contender
        self.pairs, self.limits = self.tabulate()
        self.standing, self.status = blank_standing(self.pairs), np.empty(len(contender), np.int64)
        read_table(
            problem.comparison,
            problem.control,
            self.pairs,
            self.limits,
            contender,
            infeasible,
            self.standing,
            self.status,
        )

    @abstractmethod
    def strength(self, claim: Claim) -> float:
        """Above 1 just when the claim is shown."""

    @abstractmethod
    def examine(self, claim: Claim) -> Figures: ...

    @property
    def means(self) -> Floats:
        """[arm, measure]. Zero where there is no value yet."""
        return self.tally.means

    @property
    def totals(self) -> Floats:
        """[arm, measure]: the sums that go with `means`."""
        return self.tally.total

    @property
    def sd(self) -> Floats:
        """[arm, measure]: what the analysis takes it to be."""
        return np.broadcast_to(self.problem.sd, self.tally.total.shape)

    def describe(self, arm: int, measure: int) -> Description:
        """For an arm with at least one value."""
        n, total = int(self.tally.observed[arm, measure]), float(self.tally.total[arm, measure])
        return self.problem.families[measure].describe(n, total, float(self.sd[arm, measure]))

    def sample(self, arm: int, measure: int) -> Sample:
        n, total, squares = (float(sums[arm, measure]) for sums in self.tally[1:4])
        return Sample(int(n), total, squares)

    def contrast(self, arm: int, other: int, measure: int) -> Contrast | None:
        return self.problem.families[measure].contrast(self.sample(arm, measure), self.sample(other, measure))

    def is_adjusted(self, arm: int, other: int, measure: int) -> bool:
        """Whether that contrast is adjusted for baseline values."""
        return False

    def statistic(self, arm: int, other: int, measure: int) -> float | None:
        """The rule's own z against no difference, if it has one."""
        return None

    def proven_bound(self, claim: Claim) -> float | None:
        """The one-sided confidence bound of a claim that the design tests, whether or not it is shown."""
        has_data = all(self.tally.observed[arm, claim.measure] for arm in claim[:2] if arm != NOBODY)
        return self.examine(claim).bound if has_data else None

    def tabulate(self) -> tuple[Floats, Floats]:
        """`pairs` and `limits`, a claim at a time. A rule for many arms fills them in a kernel instead."""
        return strength_tables(self.problem, len(self.contender), self.strength)

    def interval(self, arm: int, other: int, measure: int) -> tuple[float, float]:
        """For a difference from `other`; or for a mean, which is simultaneous only if it is constrained."""
        low, high = (self.examine(Claim(arm, other, measure, side, 0.5)).bound for side in (1.0, -1.0))
        return low, high

    def rivals(self, arm: int) -> list[int]:
        return [int(other) for other in np.flatnonzero(self.standing[OUT] <= 1) if other != arm]

    def strongest_endpoint(self, arm: int, rival: int) -> int:
        problem = self.problem
        near = [self.strength(leads(problem, arm, rival, c, size)) for c, size in enumerate(problem.margin)]
        return near.index(max(near))

    def breach(self, arm: int) -> Finding:
        k = int(self.limits[BREAKS, arm].argmax())
        return self.finding("breaks", breaks(self.problem, arm, k), k)

    def limits_met(self, arm: int) -> list[Finding]:
        return [self.finding("meets", meets(self.problem, arm, k), k) for k in range(self.limits.shape[2])]

    def lead(self, arm: int, other: int, c: int, margin: float) -> Finding:
        """The claim that `arm` is less than `margin` below `other` on compared endpoint `c`."""
        return self.finding("not-worse" if margin else "better", leads(self.problem, arm, other, c, margin))

    def finding(self, kind: Kind, claim: Claim, constraint: int | None = None) -> Finding:
        arm, other, measure, side, target = claim
        return Finding(kind, arm, other, measure, constraint, side, target, *self.examine(claim))


def strength_tables(problem: Problem, arms: int, strength: Callable[[Claim], float]) -> tuple[Floats, Floats]:
    """An `Evidence`'s `pairs` and `limits`."""
    in_order, shape = _limits_in_order(problem, arms)
    limits = np.array(list(map(strength, in_order)), np.float64)
    limits = limits.reshape(shape + limits.shape[1:])  # by run too, if the strengths are
    pairs = _no_pairs(problem, arms)
    if not problem.comparison.alone:
        pairs = pairs.copy()
        for i, j, claims in _pair_claims(problem, arms):
            over, near, cover = (list(map(strength, row)) for row in claims)
            pairs[BEATS, i, j], pairs[COVERS, i, j], pairs[SPARES, j, i] = min(over), min(cover), max(near)
            if len(pairs) > SPARES_ON:
                pairs[SPARES_ON:, j, i] = near
    return pairs, limits


def breaks(problem: Problem, arm: int, k: int) -> Claim:
    return _on_limit(problem, arm, k, -problem.side[k], problem.limit[k])


def meets(problem: Problem, arm: int, k: int) -> Claim:
    """The claim that an arm meets a constraint, within its tolerance."""
    return _on_limit(problem, arm, k, problem.side[k], problem.loose[k])


def meets_strictly(problem: Problem, arm: int, k: int) -> Claim:
    return _on_limit(problem, arm, k, problem.side[k], problem.limit[k])


def leads(problem: Problem, arm: int, other: int, c: int, margin: float) -> Claim:
    return Claim(arm, int(other), int(problem.compared[c]), 1.0, -float(margin))


@lru_cache(maxsize=32)
def limit_claims(problem: Problem, arms: int) -> list[list[list[Claim]]]:
    """[plane, arm, constraint]."""
    planes = {BREAKS: breaks, MEETS: meets, MEETS_STRICTLY: meets_strictly}
    used, constraints = range(len(blank_claims(problem, 0)[1])), range(len(problem.constrained))
    return [[[planes[plane](problem, arm, k) for k in constraints] for arm in range(arms)] for plane in used]


@lru_cache(maxsize=32)
def _limits_in_order(problem: Problem, arms: int) -> tuple[list[Claim], tuple[int, ...]]:
    """The `limit_claims` in one list, and the shape of their table."""
    claims = [claim for plane in limit_claims(problem, arms) for row in plane for claim in row]
    return claims, blank_claims(problem, arms)[1].shape


@lru_cache(maxsize=32)
def _pair_claims(problem: Problem, arms: int) -> list[tuple[int, int, list[list[Claim]]]]:
    """For arm i over arm j, by compared endpoint: with no margin, with the margin, with the cover margin."""
    margins = (0 * problem.margin, problem.margin, problem.cover_margin)
    return [
        (i, j, [[leads(problem, i, j, c, margin) for c, margin in enumerate(row)] for row in margins])
        for i, j in permutations(range(arms), 2)
    ]


@lru_cache(maxsize=32)
def _no_pairs(problem: Problem, arms: int) -> Floats:
    """Nothing is shown, but that no arm is its own rival."""
    pairs, own = np.zeros_like(blank_claims(problem, arms)[0]), np.arange(arms)
    pairs[:SPARES, own, own], pairs[SPARES:, own, own] = -math.inf, math.inf
    return pairs


def _on_limit(problem: Problem, arm: int, k: int, side: float, target: float) -> Claim:
    return Claim(arm, int(problem.other[k]), int(problem.constrained[k]), float(side), float(target))
