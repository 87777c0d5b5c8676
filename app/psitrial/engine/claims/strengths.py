"""A rule's bounds turn a tally into claims. Each has a strength, and holds when that exceeds 1."""

import math
from typing import NamedTuple

from psitrial.engine.claims.bounds import (
    MIXTURE,
    Bounds,
    Penalised,
    eased,
    estimate,
    pair_penalty,
    radius,
    terms,
)
from psitrial.engine.claims.standing import (
    BEATS,
    BREAKS,
    COVERS,
    MEETS,
    MEETS_STRICTLY,
    SPARES,
    SPARES_ON,
    blank_claims,
)
from psitrial.engine.compiled import Floats, Records, inlined, inner, kernel, least, most
from psitrial.engine.problem import NOBODY, Problem, Question
from psitrial.engine.tally import Tally

# How strength is measured. SCORE is the gap over its radius. DISTANCE is 1 + the clearance of the
# confidence bound in SDs, by which the APE family ranks arms.
SCORE, DISTANCE = range(2)


class Claims(NamedTuple):
    question: Question
    bounds: Bounds
    mode: int
    estimates: Records
    pairs: Floats
    limits: Floats


def make_claims(problem: Problem, bounds: Bounds, tally: Tally, n: Floats, mode: int) -> Claims:
    """With a normal approximation for rates, which `rates.sharpen` replaces."""
    pairs, limits = blank_claims(problem, len(n))
    claims = Claims(problem.question, bounds, mode, estimate(problem, bounds, tally, n), pairs, limits)
    fill(claims)
    return claims


@kernel
def fill(claims: Claims) -> None:
    for arm in range(len(claims.estimates)):
        for plane in range(len(claims.pairs)):
            claims.pairs[plane, arm, arm] = math.inf if plane >= SPARES else -math.inf
        compare(claims, arm, arm, False)
        check_limits(claims, arm)


@inner
def compare(claims: Claims, i: int, others: int, in_cohort: bool) -> None:
    """The claims between arm i and each of the first `others` arms; or only those `in_cohort`."""
    bounds = claims.bounds
    if claims.mode == SCORE and bounds.shape == MIXTURE and not (bounds.ease or len(bounds.paired)):
        # Given constants, the compiler drops the other rules' branches from the hottest loop.
        _, pair, limit, _, paired, _, tests, bets = bounds
        plain = Bounds(MIXTURE, pair, limit, 0.0, paired, 0.0, tests, bets)
        _compare(claims, plain, SCORE, i, others, False)
    else:
        _compare(claims, bounds, claims.mode, i, others, in_cohort)


@inlined
def _compare(claims: Claims, bounds: Bounds, mode: int, i: int, others: int, in_cohort: bool) -> None:
    question, estimates, pairs = claims.question, claims.estimates, claims.pairs
    for j in range(others):
        if j == i or (in_cohort and estimates[j, 0].planned == 0):
            continue
        i_beats = j_beats = i_covers = j_covers = math.inf
        i_spared = j_spared = -math.inf
        known = 0.0, 0.0
        for c in range(len(question.compared)):
            endpoint = question.compared[c]
            if len(bounds.paired):
                known = pair_penalty(question.rho, bounds, estimates, i, j, endpoint.measure, known)
            gap, scale, shift, ease = strength_line(
                question.rho, bounds, mode, estimates, i, j, endpoint.measure, known
            )
            i_over, j_over = shift + scale * gap, shift - scale * gap
            margin, cover = scale * endpoint.margin, scale * endpoint.cover_margin
            i_beats, j_beats = least(i_beats, i_over), least(j_beats, j_over)
            gain = ease if endpoint.cover_margin > 0 else 1.0
            i_covers = least(i_covers, gain * (i_over + cover))
            j_covers = least(j_covers, gain * (j_over + cover))
            gain = ease if endpoint.margin > 0 else 1.0
            i_near, j_near = gain * (i_over + margin), gain * (j_over + margin)
            i_spared, j_spared = most(i_spared, i_near), most(j_spared, j_near)
            if len(pairs) > SPARES_ON:
                pairs[SPARES_ON + c, j, i], pairs[SPARES_ON + c, i, j] = i_near, j_near
        pairs[BEATS, i, j], pairs[BEATS, j, i] = i_beats, j_beats
        pairs[COVERS, i, j], pairs[COVERS, j, i] = i_covers, j_covers
        pairs[SPARES, j, i], pairs[SPARES, i, j] = i_spared, j_spared


@inner
def check_limits(claims: Claims, arm: int) -> None:
    question, bounds, mode, estimates, _, limits = claims
    for k in range(len(question.limits)):
        limit = question.limits[k]
        observed, scale, shift, ease = strength_line(
            question.rho, bounds, mode, estimates, arm, limit.other, limit.measure
        )
        limits[BREAKS, arm, k] = shift + scale * limit.side * (limit.limit - observed)
        limits[MEETS, arm, k] = shift + scale * limit.side * (observed - limit.loose)
        if limit.other != NOBODY and limit.loose != limit.limit:
            limits[MEETS, arm, k] *= ease
        if question.strict:
            limits[MEETS_STRICTLY, arm, k] = shift + scale * limit.side * (observed - limit.limit)


@inlined
def strength_line(
    rho: float,
    bounds: Bounds,
    mode: int,
    estimates: Records,
    arm: int,
    other: int,
    measure: int,
    known: Penalised = (0.0, 0.0),
) -> tuple[float, float, float, float]:
    """The observed value, the scale and shift that turn a gap from it into a strength, and slack's gain."""
    observed, threshold, spread, penalty = terms(rho, bounds, estimates, arm, other, measure, known)
    reach, sd = radius(threshold, spread, penalty), estimates[arm, measure].sd
    if mode == DISTANCE:
        if other != NOBODY:
            sd = most(sd, estimates[other, measure].sd)
        return observed, 1 / sd, 1 - reach / sd, 1.0
    return observed, 1 / reach, 0.0, eased(bounds, threshold, penalty)


@inner
def has_slack(question: Question, other: int, measure: int, side: float, target: float) -> bool:
    """Whether a claim is about two arms, and has a margin or a tolerance."""
    if other == NOBODY:
        return False
    if other != question.control:
        return side * target < 0
    for k in range(len(question.limits)):
        limit = question.limits[k]
        is_this = limit.other == other and limit.measure == measure and limit.side == side
        if is_this and limit.loose == target != limit.limit:
            return True
    return False
