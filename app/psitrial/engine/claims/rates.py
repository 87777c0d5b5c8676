"""Exact claims about binary endpoints. A sampler may approximate them; a look may not."""

import math

from psitrial.engine.claims.betting import one_sided_log_e_value
from psitrial.engine.claims.bounds import ONE_SIDED, eased, radius, terms
from psitrial.engine.claims.standing import BEATS, BREAKS, COVERS, MEETS, MEETS_STRICTLY, SPARES, SPARES_ON
from psitrial.engine.claims.strengths import Claims, has_slack
from psitrial.engine.compiled import inner, kernel, least, most
from psitrial.engine.families import binary
from psitrial.engine.problem import NOBODY


@kernel
def sharpen(claims: Claims) -> None:
    """Make every claim again, with the exact e-value wherever it is about a rate."""
    question, pairs = claims.question, claims.pairs
    for i in range(len(claims.estimates)):
        for k in range(len(question.limits)):
            limit = question.limits[k]
            claims.limits[BREAKS, i, k] = exact_strength(
                claims, i, limit.other, limit.measure, -limit.side, limit.limit
            )
            claims.limits[MEETS, i, k] = exact_strength(
                claims, i, limit.other, limit.measure, limit.side, limit.loose
            )
            if question.strict:
                claims.limits[MEETS_STRICTLY, i, k] = exact_strength(
                    claims, i, limit.other, limit.measure, limit.side, limit.limit
                )
        for j in range(0 if question.alone else len(claims.estimates)):
            if j == i:
                continue
            beats, covers, spared = math.inf, math.inf, -math.inf
            for c in range(len(question.compared)):
                endpoint = question.compared[c]
                over = near = cover = exact_strength(claims, i, j, endpoint.measure, 1.0, 0.0)
                if endpoint.margin > 0:
                    near = cover = exact_strength(claims, i, j, endpoint.measure, 1.0, -endpoint.margin)
                if endpoint.cover_margin != endpoint.margin:
                    cover = exact_strength(claims, i, j, endpoint.measure, 1.0, -endpoint.cover_margin)
                beats, covers, spared = least(beats, over), least(covers, cover), most(spared, near)
                if len(pairs) > SPARES_ON:
                    pairs[SPARES_ON + c, j, i] = near
            pairs[BEATS, i, j], pairs[COVERS, i, j], pairs[SPARES, j, i] = beats, covers, spared


@inner
def exact_strength(claims: Claims, arm: int, other: int, measure: int, side: float, target: float) -> float:
    """Of the claim side · (μ_arm − μ_other − target) > 0, where `other` may be NOBODY."""
    observed, threshold, spread, penalty = terms(
        claims.question.rho, claims.bounds, claims.estimates, arm, other, measure
    )
    gap, ease = side * (observed - target), 0.0
    if claims.bounds.ease and has_slack(claims.question, other, measure, side, target):
        gap, ease = gap * eased(claims.bounds, threshold, penalty), claims.bounds.ease
    # A claim that the observed rates contradict cannot hold, so the approximation will do for it.
    if gap <= 0 or spread == math.inf or not claims.estimates[arm, measure].is_rate:
        return gap / radius(threshold, spread, penalty)
    threshold += claims.bounds.credit - ease
    evidence = rate_log_e_value(claims, arm, other, measure, side, target, threshold)
    return math.sqrt(most(evidence + penalty, 0.0) / (threshold + penalty))


@inner
def rate_log_e_value(
    claims: Claims, arm: int, other: int, measure: int, side: float, target: float, threshold: float
) -> float:
    """Given a `threshold` that is not NaN, it may be exact only in which side of that it lies on."""
    bounds, estimates, rho = claims.bounds, claims.estimates, claims.question.rho
    if bounds.shape == ONE_SIDED:
        claim = arm, other, measure, side, target
        return one_sided_log_e_value(bounds, rho, claims.question.control, estimates, claim)
    mine = estimates[arm, measure]
    if other == NOBODY:
        return binary.log_e_value(mine.total, mine.n, target, rho)
    theirs = estimates[other, measure]
    return binary.pair_log_e_value((mine.total, mine.n), (theirs.total, theirs.n), target, rho, threshold)
