"""One claim spelt out with its evidence, and the claims that each status rests on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from app.engine.bounds import Bounds, radius, terms
from app.engine.claims import BEATS, BREAKS, COVERS, Claims
from app.engine.compiled import Floats, Records, kernel
from app.engine.problem import BEST_PER_ENDPOINT, NOBODY, Problem
from app.engine.rates import exact_strength, rate_log_e_value
from app.engine.statuses import ACCEPTABLE, COVERED, DOMINATED, INFEASIBLE, LEADS_ON, OPTIMAL, OUT, winner

Kind = Literal["breaks", "meets", "better", "not-worse"]


class Finding(NamedTuple):
    """side · (μ_arm − μ_other − target) > 0 on one measure."""

    kind: Kind
    arm: int
    other: int
    measure: int
    constraint: int | None
    side: float
    target: float
    observed: float
    bound: float  # the furthest target that the data also rule out
    evidence: float
    threshold: float


@dataclass(frozen=True)
class Case:
    """All the evidence of one look."""

    problem: Problem
    claims: Claims
    standing: Floats

    @property
    def sd(self) -> Floats:
        """By measure: the larger of the declared and the pooled."""
        return np.array(self.claims.estimates["sd"][0])

    def grounds(self, arm: int, status: int) -> list[Finding]:
        """The claims behind an arm's status. Its witness's own status has the rest."""
        standing, problem = self.standing, self.problem
        endpoints = range(len(problem.compared))
        if status == INFEASIBLE:
            return [self.breach(arm)]
        if status == DOMINATED:
            # Name an arm that is itself optimal where there is one.
            shown = np.minimum(standing[ACCEPTABLE], self.claims.pairs[BEATS, :, arm])
            better = _preferred(shown, standing[OPTIMAL])
            return [self._pair("better", better, arm, c, 0.0) for c in endpoints] + self._limits_met(better)
        if status == COVERED:
            cover = int(np.minimum(standing[OPTIMAL], self.claims.pairs[COVERS, :, arm]).argmax())
            return [self._pair("not-worse", cover, arm, c, problem.cover_margin[c]) for c in endpoints]
        if status == OPTIMAL:
            return self._limits_met(arm) + list(self._unbeaten(arm))
        return []

    def breach(self, arm: int) -> Finding:
        k = int(self.claims.limits[BREAKS, arm].argmax())
        return self._limit("breaks", arm, k, -self.problem.side[k], self.problem.limit[k])

    def wins(self, arm: int) -> list[int]:
        """For goal best-per-endpoint, the compared endpoints that this arm wins."""
        return [c for c in range(len(self.standing) - LEADS_ON) if winner(self.standing, c) == arm]

    def rivals(self, arm: int) -> list[int]:
        return [int(other) for other in np.flatnonzero(self.standing[OUT] <= 1) if other != arm]

    def _unbeaten(self, arm: int) -> Iterator[Finding]:
        problem = self.problem
        for rival in self.rivals(arm):
            if problem.goal == BEST_PER_ENDPOINT:
                endpoints = self.wins(arm)
            else:
                endpoints = [_strongest_endpoint(self.claims, arm, rival)]
            for c in endpoints:
                yield self._pair("not-worse", arm, rival, c, problem.margin[c])

    def _limits_met(self, arm: int) -> list[Finding]:
        problem = self.problem
        loose = problem.limit - problem.side * problem.tolerance
        return [self._limit("meets", arm, k, side, loose[k]) for k, side in enumerate(problem.side)]

    def _limit(self, kind: Kind, arm: int, k: int, side: float, target: float) -> Finding:
        other = self.problem.control if self.problem.versus[k] else NOBODY
        return self._finding(
            kind, arm, other, int(self.problem.constrained[k]), k, float(side), float(target)
        )

    def _pair(self, kind: Kind, arm: int, other: int, c: int, margin: float) -> Finding:
        measure = int(self.problem.compared[c])
        return self._finding(kind if margin else "better", arm, other, measure, None, 1.0, -float(margin))

    def _finding(
        self, kind: Kind, arm: int, other: int, measure: int, k: int | None, side: float, target: float
    ) -> Finding:
        figures = _examine(
            self.problem.rho, self.claims.bounds, self.claims.estimates, arm, other, measure, side, target
        )
        return Finding(kind, arm, int(other), measure, k, side, target, *figures)


def confidence_interval(
    problem: Problem, bounds: Bounds, estimates: Records, arm: int, other: int, measure: int
) -> tuple[float, float]:
    """For a difference from `other`; or for a mean, which is simultaneous only if it is constrained."""
    low, high = (
        _examine(problem.rho, bounds, estimates, arm, other, measure, side, 0.5)[1] for side in (1.0, -1.0)
    )
    return low, high


def _preferred(shown: Floats, merit: Floats) -> int:
    candidates = np.flatnonzero((shown > 1) & (merit > 1))
    return int(candidates[shown[candidates].argmax()] if len(candidates) else shown.argmax())


@kernel
def _strongest_endpoint(claims: Claims, arm: int, rival: int) -> int:
    best, strongest = 0, -math.inf
    for c in range(len(claims.question.compared)):
        endpoint = claims.question.compared[c]
        value = exact_strength(claims, arm, rival, endpoint.measure, 1.0, -endpoint.margin)
        if value > strongest:
            best, strongest = c, value
    return best


@kernel
def _examine(
    rho: float,
    bounds: Bounds,
    estimates: Records,
    arm: int,
    other: int,
    measure: int,
    side: float,
    target: float,
) -> tuple[float, float, float, float]:
    """The observed value, its confidence bound, the evidence against the target and its threshold."""
    observed, threshold, spread, penalty = terms(bounds, estimates, arm, other, measure)
    if not estimates[arm, measure].is_rate:
        bound = observed - side * radius(threshold, spread, penalty)
        return observed, bound, (observed - target) * (observed - target) / (2 * spread) - penalty, threshold

    plausible, ruled_out = observed, 1.0 if side < 0 else 0.0 if other == NOBODY else -1.0
    for _ in range(40):
        middle = (plausible + ruled_out) / 2
        if 0 < middle < 1 or other != NOBODY:
            beyond = rate_log_e_value(rho, estimates, arm, other, measure, middle, threshold) > threshold
            plausible, ruled_out = (plausible, middle) if beyond else (middle, ruled_out)
    return (
        observed,
        ruled_out,
        rate_log_e_value(rho, estimates, arm, other, measure, target, math.nan),
        threshold,
    )
