"""Exact e-values for rates that hold under drift. The proofs are in docs/concurrent.md.

Two arms are compared by bets, placed cohort by cohort on what earlier cohorts suggest (Turner, Ly and
Grünwald 2024). One arm is held against a limit by a mixture of exponential tilts.
"""

import math
from functools import lru_cache

import numpy as np

from psitrial.engine.claims.bounds import ESTIMATED, INFORMATION, RATE_TEST, Bounds, pair_number
from psitrial.engine.compiled import Bools, Floats, Records, inner, kernel, least, most
from psitrial.engine.problem import NOBODY, Problem

# What a test is about.
TWO_CANDIDATES, OVER_CONTROL, UNDER_CONTROL, ONE_ARM = range(4)

# Of bets[pair, direction, test]: the log of the bets' product, and the sum of their stakes.
LOG_WEALTH, STAKED = range(2)

# The normal mixture's part of an e-value. It bounds a difference that is far from every target.
_MIXTURE_SHARE = 0.2
# No guess puts a difference nearer to ±1 than this.
_WIDEST_LEAD = 0.98
_BISECTIONS = 16
# Below this z, Φ(z) is taken as 0.
_FAR = -20.0

# A half-normal prior on a grid, in units of its scale.
_TILTS = 2.0 ** (np.arange(-14, 4) / 2)
_WEIGHTS = _TILTS * np.exp(-(_TILTS**2) / 2)
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum())


@lru_cache(maxsize=32)
def rate_tests(problem: Problem) -> Records:
    """Each target that a claim about a rate can have, from the lowest."""
    tests = set[tuple[float, int, int]]()
    if not problem.comparison.alone:
        for measure, *margins in zip(problem.compared, problem.margin, problem.cover_margin, strict=True):
            tests |= {(0.0 - margin, measure, TWO_CANDIDATES) for margin in (0.0, *margins)}
    for k, measure in enumerate(problem.constrained):
        side, limit = problem.side[k], problem.limit[k]
        if not problem.versus[k]:
            tests.add((limit, measure, ONE_ARM))
            continue
        claims = [(-side, limit), (side, problem.loose[k])]
        claims += [(side, limit)] if problem.comparison.strict else []
        tests |= {(s * target, measure, OVER_CONTROL if s > 0 else UNDER_CONTROL) for s, target in claims}
    return np.array(sorted(test for test in tests if problem.is_rate[test[1]]), RATE_TEST)


@kernel
def settle_bets(
    bounds: Bounds,
    rho: float,
    control: int,
    earlier: tuple[Floats, Floats],
    cohort: tuple[Floats, Floats],
    compared: Bools,
) -> None:
    """Count one cohort into `bounds.bets`. `bounds.paired` must not have it yet.

    `earlier` and `cohort` are the numbers of values and of events, by arm and measure.
    """
    (seen, seen_events), (observed, events) = earlier, cohort
    for k in range(len(bounds.tests)):
        target, measure = bounds.tests[k].target, bounds.tests[k].measure
        for i in range(len(observed)):
            a, x = observed[i, measure], events[i, measure]
            for j in range(len(observed) if a > 0 and compared[i] else 0):
                b, y = observed[j, measure], events[j, measure]
                if j == i or b == 0 or not compared[j] or bounds.tests[k].about != _about(control, i, j):
                    continue
                mine = (seen_events[i, measure] + 0.5) / (seen[i, measure] + 1)
                theirs = (seen_events[j, measure] + 0.5) / (seen[j, measure] + 1)
                lead = target + _guessed_gap(bounds, rho, i, j, measure, target)
                first, second = _guessed_rates((mine + theirs) / 2, lead, seen[i, measure] + seen[j, measure])
                stake, edge = _bet(first, second, a, b, target)
                if stake > 0:
                    won = _log_return(stake / a, edge, x, a) + _log_return(-stake / b, edge - target, y, b)
                    bounds.bets[pair_number(i, j), int(i > j), k, LOG_WEALTH] += won
                    bounds.bets[pair_number(i, j), int(i > j), k, STAKED] += stake


@inner
def _about(control: int, ahead: int, behind: int) -> int:
    return OVER_CONTROL if behind == control else UNDER_CONTROL if ahead == control else TWO_CANDIDATES


@inner
def _z(bounds: Bounds, rho: float, i: int, j: int, measure: int, target: float) -> tuple[float, float]:
    """The normal mixture's z for arm i over arm j at σ = ½, and the information with the prior's."""
    pair = pair_number(i, j)
    information, lead = bounds.paired[pair, measure, INFORMATION], bounds.paired[pair, measure, ESTIMATED]
    gap, weight = (lead if i > j else -lead) - target, information + rho / 2
    return 2 * gap * information / math.sqrt(weight), weight


@inner
def _guessed_gap(bounds: Bounds, rho: float, i: int, j: int, measure: int, target: float) -> float:
    """How far the difference lies above the target: its posterior mean, under the mixture's prior."""
    z, weight = _z(bounds, rho, i, j, measure, target)
    if z < _FAR:
        return 0.0
    mills = math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2))
    return (z + mills) / (2 * math.sqrt(weight))


@inner
def _guessed_rates(level: float, lead: float, values: float) -> tuple[float, float]:
    """Two rates with this lead, as near to the level as keeps both clear of 0 and 1."""
    lead = least(most(lead, -_WIDEST_LEAD), _WIDEST_LEAD)
    lowest = abs(lead) / 2 + (1 - abs(lead)) / (values + 4)
    level = least(most(level, lowest), 1 - lowest)
    return level + lead / 2, level - lead / 2


@inner
def _bet(first: float, second: float, a: float, b: float, target: float) -> tuple[float, float]:
    """The stake, and the first rate of the pair on the null's edge that is nearest to the guess.

    Nearest is in Kullback–Leibler divergence, where the two arms' stakes are equal. Any point of the edge
    makes a fair bet, so the search need not be exact.
    """
    low, high = most(second + target, 0.0), least(first, 1 + target)
    stake = edge = 0.0
    for _ in range(_BISECTIONS if high - low > 1e-9 else 0):
        edge = (low + high) / 2
        mine = a * (first - edge) / (edge * (1 - edge))
        theirs = b * (edge - target - second) / ((edge - target) * (1 - edge + target))
        low, high = (edge, high) if mine > theirs else (low, edge)
        stake = least(mine, theirs)
    return stake, edge


@inner
def _log_return(stake: float, rate: float, events: float, n: float) -> float:
    """Σ log(1 + stake · (value − rate)) over n values."""
    return events * math.log1p(stake * (1 - rate)) + (n - events) * math.log1p(-stake * rate)


@inner
def lead_log_e_value(
    bounds: Bounds, rho: float, control: int, i: int, j: int, measure: int, target: float
) -> float:
    """Against "arm i's rate less arm j's is at most the target". It never rises with the target.

    The lowest test that is not below the target speaks for it, or else the highest. Claims are nested:
    each test below that one caps the evidence at its own.
    """
    below, chosen, about = math.inf, -1, _about(control, i, j)
    for k in range(len(bounds.tests)):
        if bounds.tests[k].measure == measure and bounds.tests[k].about == about:
            if chosen >= 0:
                passed = bounds.tests[chosen].target
                if passed >= target:
                    break
                below = least(below, _by_test(bounds, rho, i, j, measure, chosen, passed))
            chosen = k
    return least(below, _by_test(bounds, rho, i, j, measure, chosen, target))


@inner
def _by_test(bounds: Bounds, rho: float, i: int, j: int, measure: int, k: int, target: float) -> float:
    """Test k's bets, carried over to another target, averaged with the normal mixture. k is −1 for none."""
    z, weight = _z(bounds, rho, i, j, measure, target)
    mixture = -math.inf
    if z >= _FAR:
        mixture = z * z / 2 - math.log(2 * weight / rho) / 2 + math.log(math.erfc(-z / math.sqrt(2)))
    if k < 0:
        return mixture
    pair, direction = pair_number(i, j), int(i > j)
    further = target - bounds.tests[k].target
    wealth = bounds.bets[pair, direction, k, LOG_WEALTH] - further * bounds.bets[pair, direction, k, STAKED]
    return _log_sum(wealth + math.log1p(-_MIXTURE_SHARE), mixture + math.log(_MIXTURE_SHARE))


@inner
def limit_log_e_value(
    tests: Records, rho: float, measure: int, events: float, n: float, side: float, target: float
) -> float:
    """Against "the average of an arm's participants' rates is not on this side of the target"."""
    limit = 0.5
    for k in range(len(tests)):
        if tests[k].measure == measure and tests[k].about == ONE_ARM:
            limit = tests[k].target
    # The prior must be the same for every target, since a drift moves the true one.
    scale = side / math.sqrt(rho * most(limit * (1 - limit), 0.01))
    rate, total = least(most(target, 0.0), 1.0), -math.inf
    for k in range(len(_TILTS)):
        tilt = scale * _TILTS[k]
        total = _log_sum(total, _LOG_WEIGHTS[k] + tilt * events - n * math.log1p(rate * math.expm1(tilt)))
    return total


@inner
def _log_sum(a: float, b: float) -> float:
    return most(a, b) + math.log1p(math.exp(-abs(a - b)))


@inner
def one_sided_log_e_value(
    bounds: Bounds,
    rho: float,
    control: int,
    estimates: Records,
    claim: tuple[int, int, int, float, float],
) -> float:
    """For the claim side · (rate of arm − rate of other − target) > 0, where `other` may be NOBODY."""
    arm, other, measure, side, target = claim
    if other == NOBODY:
        cell = estimates[arm, measure]
        return limit_log_e_value(bounds.tests, rho, measure, cell.total, cell.n, side, target)
    if other == arm:
        return 0.0
    ahead, behind = (arm, other) if side > 0 else (other, arm)
    return lead_log_e_value(bounds, rho, control, ahead, behind, measure, side * target)
