"""How far a mean may stray under each stopping rule.

Every rule that makes claims has the same form. Each arm has a spread and a penalty, and a claim holds
when its observed gap exceeds the radius sqrt(2 · Σ spreads · (threshold + Σ penalties)).
"""

import math
from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Records, inlined, inner, kernel, most
from psitrial.engine.families import normal
from psitrial.engine.problem import NOBODY, Problem
from psitrial.engine.tally import Tally

# MIXTURE: the e-values of `evidence`. The rest take spread = σ²/n. ITERATED_LOG pays 2 log(4 + log n)
# an arm; FLAT pays nothing; ADDITIVE pays nothing but adds the two arms' radii. ONE_SIDED has the normal
# mixture's spread and penalty, and takes those of two arms from `Bounds.paired`.
MIXTURE, ITERATED_LOG, FLAT, ADDITIVE, ONE_SIDED = range(5)

# Of paired[pair, measure]: Σ w over the cohorts, and the w-weighted mean of the later arm less the earlier.
# Where an endpoint is adjusted there is a third figure: σ² of its adjusted values, or 0 for the arms' own.
INFORMATION, ESTIMATED, VARIANCE = range(3)

# A target for a rate or a difference of rates, and which arms it is about (`betting`).
RATE_TEST = np.dtype([("target", "f8"), ("measure", "i8"), ("about", "i8")])

# A large share of δ takes no more off a calibrated threshold than leaves this.
_LEAST_THRESHOLD = 0.05

# The information of two arms that are compared within cohorts, and its penalty.
Penalised = tuple[float, float]


class Bounds(NamedTuple):
    shape: int
    pair_threshold: float
    limit_threshold: float
    ease: float = 0.0  # how much lower the threshold is for two arms with a margin or a tolerance
    paired: Floats = np.zeros((0, 0, 2))  # where two arms are compared within cohorts only
    # Under ONE_SIDED: by how much the thresholds lie below those of the log e-value.
    credit: float = 0.0
    # Under ONE_SIDED: how rates are tested. With no tests they are taken to vary as at 50%.
    tests: Records = np.zeros(0, RATE_TEST)
    bets: Floats = np.zeros((0, 2, 0, 2))


# One arm and measure as a stopping rule sees it. `is_rate` marks those that a look judges by the exact
# binary e-value; their spread is then the samplers' normal approximation. `planned` counts the arm's slots in
# the cohort that is being filled.
ESTIMATE = np.dtype(
    [
        *((name, "f8") for name in ("n", "planned", "total", "mean", "sd", "variance", "spread", "penalty")),
        ("surcharge", "f8"),  # on the threshold of its claims, for its share of δ
        ("is_rate", "?"),
    ],
    align=True,
)


def estimate(
    problem: Problem, bounds: Bounds, tally: Tally, n: Floats, declared: Floats | None = None
) -> Records:
    """`n` is the tally's own counts for a look; a sampler also counts those still to come."""
    estimates = np.empty(n.shape, ESTIMATE)
    sd = problem.sd if declared is None else declared
    scales = sd, problem.own_sd, problem.is_rate, problem.weights, problem.surcharge
    _estimate(*scales, problem.rho, bounds, *tally[1:], n, estimates)
    return estimates


def sd_in_use(problem: Problem, tally: Tally, declared: Floats | None = None) -> Floats:
    """[arm, measure]: σ, for a rule that needs nothing else of the estimates."""
    return np.asarray(estimate(problem, Bounds(FLAT, 0.0, 0.0), tally, tally.observed, declared)["sd"])


@kernel
def _estimate(
    declared: Floats,
    own_sd: bool,
    is_rate: Bools,
    weights: Floats,
    surcharge: Floats,
    rho: float,
    bounds: Bounds,
    observed: Floats,
    total: Floats,
    squares: Floats,
    n: Floats,
    estimates: Records,
) -> None:
    arms, endpoints = len(n), weights.shape[1]
    for measure in range(len(declared)):
        has_sd = measure < endpoints and not is_rate[measure]
        scatter = freedom = 0.0
        for arm in range(arms):
            if has_sd and observed[arm, measure] > 0:
                scatter += squares[arm, measure]
                freedom += observed[arm, measure] - 1
        shared = most(declared[measure], math.sqrt(scatter / most(freedom, 1.0)))
        for arm in range(arms):
            sd = shared
            if measure >= endpoints:
                sd = 0.0
                for endpoint in range(endpoints):
                    sd += abs(weights[measure - endpoints, endpoint]) * estimates[arm, endpoint].sd
            elif has_sd and own_sd:
                sd = most(shared, math.sqrt(squares[arm, measure] / most(observed[arm, measure] - 1, 1.0)))
            cell = estimates[arm, measure]
            cell.n, cell.planned, cell.total, cell.sd = n[arm, measure], 0.0, total[arm, measure], sd
            cell.mean = cell.total / most(observed[arm, measure], 1.0)
            cell.surcharge = (
                most(surcharge[arm], _LEAST_THRESHOLD - bounds.limit_threshold) if surcharge[arm] else 0.0
            )
            cell.is_rate = is_rate[measure] and (bounds.shape == MIXTURE or len(bounds.tests) > 0)
            # As in Agresti and Coull's interval, with z² = 2L. A claim tests a rate at the edge of its
            # bound, where a rare event varies more; at the observed rate such an arm is starved.
            rate = (cell.total + bounds.pair_threshold) / (observed[arm, measure] + 2 * bounds.pair_threshold)
            cell.variance = rate * (1 - rate) if cell.is_rate else sd * sd
    for arm in range(arms):
        resize(rho, bounds, estimates, arm, 0.0)


@inner
def resize(rho: float, bounds: Bounds, estimates: Records, arm: int, more: float) -> None:
    """Count `more` participants into an arm, keeping its means."""
    n = penalty = 0.0
    mixes = bounds.shape in (MIXTURE, ONE_SIDED)
    for measure in range(estimates.shape[1]):
        cell = estimates[arm, measure]
        cell.n += more
        cell.planned += more
        if cell.n != n:
            n, penalty = cell.n, 0.0
            if mixes:
                penalty = normal.penalty(n, rho)
            elif bounds.shape == ITERATED_LOG and n > 0:
                penalty = 2 * math.log(4 + math.log(n))
        cell.penalty = penalty
        cell.spread = normal.spread(n, cell.variance, rho) if mixes else cell.variance / n


@inlined
def terms(
    rho: float,
    bounds: Bounds,
    estimates: Records,
    arm: int,
    other: int,
    measure: int,
    known: Penalised = (0.0, 0.0),
) -> tuple[float, float, float, float]:
    """The observed mean or difference, and the threshold, spread and penalty of a claim about it."""
    mine = estimates[arm, measure]
    if other == NOBODY:
        return mine.mean, bounds.limit_threshold + mine.surcharge, mine.spread, mine.penalty
    theirs = estimates[other, measure]
    if len(bounds.paired) and arm != other:
        pair, variance = pair_number(arm, other), most(mine.variance, theirs.variance)
        if mine.is_rate:
            variance = (mine.variance + theirs.variance) / 2
        if bounds.paired.shape[2] > VARIANCE and bounds.paired[pair, measure, VARIANCE] > 0:
            variance = bounds.paired[pair, measure, VARIANCE]
        lead = bounds.paired[pair, measure, ESTIMATED]
        n, penalty = pair_penalty(rho, bounds, estimates, arm, other, measure, known)
        return (
            lead if arm > other else -lead,
            bounds.pair_threshold + mine.surcharge,
            normal.spread(n, variance, rho / 2),
            penalty,
        )
    spread = mine.spread + theirs.spread
    if bounds.shape == ADDITIVE:
        spread += 2 * math.sqrt(mine.spread * theirs.spread)
    return (
        mine.mean - theirs.mean,
        bounds.pair_threshold + mine.surcharge,
        spread,
        mine.penalty + theirs.penalty,
    )


@inlined
def pair_penalty(
    rho: float, bounds: Bounds, estimates: Records, arm: int, other: int, measure: int, known: Penalised
) -> Penalised:
    """A pair's measures mostly have the same information, so one that is `known` saves a logarithm."""
    planned = pair_weight(estimates[arm, measure].planned, estimates[other, measure].planned)
    n = bounds.paired[pair_number(arm, other), measure, INFORMATION] + planned
    return known if n == known[0] else (n, normal.penalty(n, rho / 2) if n > 0 else 0.0)


@inner
def pair_number(arm: int, other: int) -> int:
    """Pairs run (1, 0), (2, 0), (2, 1), …, so another arm moves none."""
    later, earlier = (arm, other) if arm > other else (other, arm)
    return later * (later - 1) // 2 + earlier


@inner
def pair_weight(a: float, b: float) -> float:
    """The information in the difference of two means, of a and of b values."""
    return a * b / (a + b) if a * b > 0 else 0.0


@inner
def eased(bounds: Bounds, threshold: float, penalty: float) -> float:
    """How many times stronger a claim is for having the lower threshold."""
    return math.sqrt((threshold + penalty) / (threshold - bounds.ease + penalty)) if bounds.ease else 1.0


@inner
def radius(threshold: float, spread: float, penalty: float) -> float:
    """Infinite for an arm with no data."""
    return math.sqrt(2 * spread * (threshold + penalty))
