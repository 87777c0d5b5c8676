"""The evidence of a rule that is valid at any time, and so needs only the running sums and its `Bounds`."""

import math

import numpy as np

from psitrial.engine.claims.bounds import MIXTURE, Bounds, radius, terms
from psitrial.engine.claims.evidence import Claim, Evidence, Figures
from psitrial.engine.claims.rates import exact_strength, rate_log_e_value, sharpen
from psitrial.engine.claims.strengths import SCORE, Claims, make_claims
from psitrial.engine.compiled import Bools, Floats, kernel
from psitrial.engine.problem import NOBODY, Problem
from psitrial.engine.tally import Tally


class BoundedEvidence(Evidence):
    def __init__(
        self, problem: Problem, bounds: Bounds, tally: Tally, contender: Bools, infeasible: Bools
    ) -> None:
        self.claims = make_claims(problem, bounds, tally, tally.observed, SCORE)
        self.is_e_value = bounds.shape == MIXTURE
        super().__init__(problem, tally, contender, infeasible)

    def tabulate(self) -> tuple[Floats, Floats]:
        if np.count_nonzero(self.claims.estimates["is_rate"][0]):
            sharpen(self.claims)
        return self.claims.pairs, self.claims.limits

    def strength(self, claim: Claim) -> float:
        return _strength(self.claims, *claim)

    def examine(self, claim: Claim) -> Figures:
        return Figures(*_examine(self.claims, *claim))

    def strongest_endpoint(self, arm: int, rival: int) -> int:
        return _strongest_endpoint(self.claims, arm, rival)

    @property
    def sd(self) -> Floats:
        return np.asarray(self.claims.estimates["sd"])


@kernel
def _strength(claims: Claims, arm: int, other: int, measure: int, side: float, target: float) -> float:
    return exact_strength(claims, arm, other, measure, side, target)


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
    claims: Claims, arm: int, other: int, measure: int, side: float, target: float
) -> tuple[float, float, float, float]:
    """The observed value, its confidence bound, the evidence against the target and its threshold."""
    observed, threshold, spread, penalty = terms(
        claims.question.rho, claims.bounds, claims.estimates, arm, other, measure
    )
    if not claims.estimates[arm, measure].is_rate:
        bound = observed - side * radius(threshold, spread, penalty)
        return observed, bound, (observed - target) * (observed - target) / (2 * spread) - penalty, threshold

    level = threshold + claims.bounds.credit
    plausible, ruled_out = observed, 1.0 if side < 0 else 0.0 if other == NOBODY else -1.0
    for _ in range(40):
        middle = (plausible + ruled_out) / 2
        if 0 < middle < 1 or other != NOBODY:
            beyond = rate_log_e_value(claims, arm, other, measure, side, middle, level) > level
            plausible, ruled_out = (plausible, middle) if beyond else (middle, ruled_out)
    return (
        observed,
        ruled_out,
        rate_log_e_value(claims, arm, other, measure, side, target, math.nan),
        threshold,
    )
