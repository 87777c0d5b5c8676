"""How hard a question is at known Gaussian means: gaps, characteristic time and the best allocation.

The question is the exact one. Margins and tolerances are left out, and goals `cover` and `shortlist` are
read as `pareto`. Sources: Kone (2025), Lemma 5.1.1 and Proposition 6.2.2; Chen et al. (2025), equation (1).
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from psitrial import limits
from psitrial.engine.compiled import Bools, Floats
from psitrial.engine.geometry.alternatives import Allowance, Alternative, Answer, Geometry, project
from psitrial.engine.geometry.gaps import gaps
from psitrial.engine.problem import NOBODY, Problem
from psitrial.errors import TooLarge

# T* is found to within this share, and from below, so that the bound on participants stays a bound.
ACCURACY = 1e-3
# In SDs. A smaller gap would need over 10^12 participants, so it counts as a tie.
_TIE, _VAST = 1e-6, 1e6
_ROUNDS, _CUTS_A_ROUND = 200, 500

# The alternatives that cost less than a ceiling at these weights, nearest first.
Oracle = Callable[[Floats, float], Iterable[Alternative]]


class Hardness(NamedTuple):
    optimal: Bools
    gaps: Floats  # in SDs; 0 on a tie; infinite where nothing is in doubt, as for the control
    characteristic_time: float  # T*; infinite on a tie
    allocation: Floats | None  # None if T* is 0 or infinite

    @property
    def h(self) -> float:
        return float((self.gaps**-2).sum()) if self.gaps.all() else math.inf

    def lower_bound(self, delta: float) -> float:
        """On the mean participants of any trial that always answers, and is wrong with probability ≤ δ."""
        return self.characteristic_time * math.log(1 / (2.4 * delta)) if delta < 1 / 2.4 else 0.0


def hardness(problem: Problem, means: Floats, sd: Floats, correlation: Floats) -> Hardness:
    """Means are [arm, endpoint] on the engine's scale. Raises TooLarge."""
    exact = replace(problem, margin=0 * problem.margin, tolerance=0 * problem.tolerance)
    contender = np.arange(len(means)) != problem.control
    plain, geometry = Geometry.of(exact, sd, np.eye(len(sd))), Geometry.of(exact, sd, correlation)
    marginal, answer = (Answer(each, each.scores(means), contender) for each in (plain, geometry))
    allowance = Allowance(limits.COMPLEXITY_PROGRAMS)
    if problem.comparison.by_endpoint and answer.chosen.any():
        optimal = np.isin(np.arange(len(means)), _winners(answer))
        arm_gaps, oracle = _winner_gaps(marginal, contender), _winner_oracle(answer, contender, allowance)
    else:
        _refuse_too_many_cases(answer)
        optimal, arm_gaps = answer.chosen, _pareto_gaps(marginal)

        def oracle(weights: Floats, below: float) -> Iterable[Alternative]:
            return answer.alternatives(weights, allowance, below)

    arm_gaps = np.where(arm_gaps < _TIE, 0.0, arm_gaps)
    start = np.clip(arm_gaps, _TIE, _VAST) ** -2
    start[~contender] = start.max()
    return Hardness(
        optimal, arm_gaps, *_best_allocation(oracle, start / start.sum(), geometry.involved(contender))
    )


def _best_allocation(oracle: Oracle, shares: Floats, involved: Bools) -> tuple[float, Floats | None]:
    """Kelley's cutting planes on: the fewest participants at which every alternative costs 1.

    Each alternative found is a linear constraint on the counts. Those found so far give a total below T*,
    and any counts scaled until the nearest alternative costs 1 give a total above it.
    """
    from scipy.optimize import linprog

    nearest = _exact(oracle(shares, math.inf), 1)
    if not nearest:
        return 0.0, None
    if nearest[0].cost < _TIE**2:
        return math.inf, None
    best = unit = counts = shares / nearest[0].cost
    cuts, ceiling = [nearest[0].gradient], 4.0
    for _ in range(_ROUNDS):
        found = _exact(oracle(counts, ceiling), _CUTS_A_ROUND)
        cuts += [alternative.gradient for alternative in found]
        cost = found[0].cost if found else ceiling
        if counts.sum() < cost * best.sum():
            best = counts / cost
        # In units of the first guess, so that the solver's tolerance suits every arm.
        relaxed = linprog(unit / unit.sum(), -np.array(cuts) * unit, -np.ones(len(cuts)))
        if not relaxed.success:
            break
        fewest = np.maximum(relaxed.x, 0) * unit
        if best.sum() <= (1 + ACCURACY) * fewest.sum():
            return float(fewest.sum()), best * involved / best[involved].sum()
        # A vertex leaves arms empty. A step towards it keeps every count positive.
        counts, ceiling = 0.7 * fewest + 0.3 * best, 1.0
    raise TooLarge(f"T* was not found to {ACCURACY:.1%} within the limit of {_ROUNDS} rounds; use fewer arms")


def _exact(alternatives: Iterable[Alternative], most: int) -> list[Alternative]:
    found = list(islice(alternatives, most))
    if found and not found[-1].exact:
        raise _out_of_programs()
    return found


def _out_of_programs() -> TooLarge:
    return TooLarge(
        f"T* needs more than the limit of {limits.COMPLEXITY_PROGRAMS:,} quadratic programs; "
        "use fewer arms or endpoints"
    )


def _refuse_too_many_cases(answer: Answer) -> None:
    optimal, endpoints = len(answer.front), answer.scores.shape[1]
    cases = optimal * (optimal - 1) + len(answer.rest) * math.comb(optimal + endpoints - 1, endpoints - 1)
    if cases > limits.COMPLEXITY_CASES:
        raise TooLarge(
            f"with {optimal} optimal arms on {endpoints} endpoints the answer can be wrong in {cases:,} "
            f"ways, and the limit is {limits.COMPLEXITY_CASES:,}; use fewer arms or endpoints"
        )


def _limit_gaps(answer: Answer) -> Floats:
    """η: how far each arm is from the other side of the limits, with the control held still."""
    distance = answer.slack.min(axis=1, initial=math.inf)
    weights = np.where(np.arange(len(distance)) == answer.geometry.other.max(initial=NOBODY), math.inf, 1.0)
    for arm in answer.rest[distance[answer.rest] < 0]:
        distance[arm] = math.sqrt(2 * project(answer.geometry, answer.to_meet_limits(arm), weights).cost)
    return np.asarray(distance)


def _pareto_gaps(answer: Answer) -> Floats:
    """The terms of C(μ, S, I) in section 6.4. An arm both infeasible and dominated takes the wider gap."""
    scores, to_limit, result = answer.scores, _limit_gaps(answer), np.full(len(answer.scores), math.inf)
    beaten_by = (scores[answer.front, None] - scores).min(axis=2).max(axis=0, initial=-math.inf)
    result[answer.rest] = to_limit[answer.rest]
    compared = answer.feasible.copy()
    compared[answer.rest] |= beaten_by[answer.rest] > to_limit[answer.rest]
    if compared.any():
        result[compared] = gaps(scores[compared])
    return np.where(answer.chosen, np.minimum(result, to_limit), result)


def _winners(answer: Answer) -> list[int]:
    return [int(arm) for arm in np.where(answer.feasible[:, None], answer.scores, -math.inf).argmax(axis=0)]


def _winner_gaps(answer: Answer, contender: Bools) -> Floats:
    """A loser's least gap to a winner or, if wider, to the limits. A winner takes its nearest rival's."""
    winners, to_limit = _winners(answer), _limit_gaps(answer)
    endpoints = np.arange(len(winners))
    behind = answer.scores[winners, endpoints] - answer.scores
    behind[~contender] = behind[winners, endpoints] = math.inf
    outside = np.where(answer.feasible, 0.0, to_limit)[:, None]
    result = np.maximum(behind, outside)
    result[winners, endpoints] = np.minimum(
        np.where(behind < outside, math.inf, behind).min(axis=0), to_limit[winners]
    )
    return np.asarray(result.min(axis=1))


def _winner_oracle(answer: Answer, contender: Bools, allowance: Allowance) -> Oracle:
    winners, constraints = _winners(answer), range(len(answer.geometry.limit))
    ways = [[answer.to_break_limit(arm, k)] for arm in sorted(set(winners)) for k in constraints]
    for arm in np.flatnonzero(contender).tolist():
        meets = answer.to_meet_limits(arm)
        ways += [[answer.to_overtake(arm, best, c), *meets] for c, best in enumerate(winners) if best != arm]

    def oracle(weights: Floats, below: float) -> Iterable[Alternative]:
        variance = np.append(1 / weights, 0.0)
        near = [asks for asks in ways if all(ask.cost_alone(variance) < below for ask in asks)]
        allowance.programs -= len(near)
        if allowance.programs < 0:
            raise _out_of_programs()
        found = (project(answer.geometry, asks, weights) for asks in near)
        return sorted((each for each in found if each.cost < below), key=lambda each: each.cost)

    return oracle
