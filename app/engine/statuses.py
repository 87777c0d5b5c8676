"""Claims become statuses: the table of statuses, with "and" read as min and "or" as max.

Looks and samplers share this reading. A status is shown when its strength exceeds 1.
"""

import math

import numpy as np

from app.engine.claims import BEATS, BREAKS, COVERS, MEETS, SPARES, SPARES_ON, Claims
from app.engine.compiled import Bools, Floats, Ints, inner, kernel, least, most
from app.engine.problem import BEST_PER_ENDPOINT, COVER, NOBODY, SHORTLIST

UNDECIDED, CONTROL, INFEASIBLE, WITHDRAWN, DOMINATED, OPTIMAL, COVERED, NOT_SELECTED = range(8)
STATUS_NAMES = (
    "undecided",
    "control",
    "infeasible",
    "withdrawn",
    "dominated",
    "optimal",
    "covered",
    "not-selected",
)

# A standing is an array [row, arm] of strengths. Its rows are INFEASIBLE, DOMINATED, OPTIMAL, COVERED and:
SETTLED = 0  # has any status
ACCEPTABLE = 1
OUT = 3  # no longer a rival that an optimal arm must be compared with
LEADS_ON = 7  # wins each endpoint in turn; for goal best-per-endpoint only


def new_standing(claims: Claims) -> Floats:
    return np.empty((LEADS_ON + len(claims.pairs) - SPARES_ON, len(claims.estimates)))


@inner
def weigh(claims: Claims, contender: Bools, standing: Floats) -> None:
    """Fill `standing`. A contender is an arm that is neither the control nor closed."""
    goal, pairs, arms = claims.question.goal, claims.pairs, len(contender)
    for i in range(arms):
        breaks, meets = -math.inf, math.inf
        for k in range(claims.limits.shape[2]):
            breaks, meets = (
                most(breaks, claims.limits[BREAKS, i, k]),
                least(meets, claims.limits[MEETS, i, k]),
            )
        standing[INFEASIBLE, i] = breaks
        standing[ACCEPTABLE, i] = meets if contender[i] and breaks <= 1 else -math.inf

    for i in range(arms):
        dominated = -math.inf
        if contender[i] and goal != BEST_PER_ENDPOINT:
            dominated = _by_some_arm(standing, ACCEPTABLE, pairs, BEATS, i)
        standing[DOMINATED, i] = dominated
        standing[OUT, i] = most(standing[INFEASIBLE, i], dominated) if contender[i] else math.inf

    for i in range(arms):
        optimal = -math.inf
        if goal != BEST_PER_ENDPOINT and standing[OUT, i] <= 1:
            optimal = _survives(standing, pairs, SPARES, i)
        for c in range(len(standing) - LEADS_ON):
            standing[LEADS_ON + c, i] = _survives(standing, pairs, SPARES_ON + c, i)
            optimal = most(optimal, standing[LEADS_ON + c, i])
        standing[OPTIMAL, i] = optimal

    for i in range(arms):
        covered = -math.inf
        if goal == COVER and standing[OUT, i] <= 1:
            covered = _by_some_arm(standing, OPTIMAL, pairs, COVERS, i)
        standing[COVERED, i] = covered
        standing[SETTLED, i] = most(standing[OUT, i], most(standing[OPTIMAL, i], covered))


@inner
def _by_some_arm(standing: Floats, qualified: int, pairs: Floats, relation: int, i: int) -> float:
    """Some arm is qualified, and stands in this relation to arm i."""
    strength = -math.inf
    for j in range(standing.shape[1]):
        strength = most(strength, least(standing[qualified, j], pairs[relation, j, i]))
    return strength


@inner
def _survives(standing: Floats, pairs: Floats, spares: int, i: int) -> float:
    """Arm i is acceptable, and every other arm is out or spares it."""
    strength: float = standing[ACCEPTABLE, i]
    for j in range(standing.shape[1]):
        strength = least(strength, most(standing[OUT, j], pairs[spares, j, i]))
    return strength


@inner
def winner(standing: Floats, endpoint: int) -> int:
    """The first arm that is shown to lead on an endpoint."""
    for arm in range(standing.shape[1]):
        if standing[LEADS_ON + endpoint, arm] > 1:
            return arm
    return NOBODY


def decide(claims: Claims, contender: Bools, broken: Bools) -> tuple[Ints, Floats, bool]:
    """Statuses, the standing, and whether the goal is met. `broken` arms were closed as infeasible."""
    status, standing = np.empty(len(contender), np.int64), new_standing(claims)
    return status, standing, _decide(claims, contender, broken, standing, status)


@kernel
def _decide(claims: Claims, contender: Bools, broken: Bools, standing: Floats, status: Ints) -> bool:
    question = claims.question
    weigh(claims, contender, standing)
    for arm in range(len(status)):
        if arm == question.control:
            status[arm] = CONTROL
        elif broken[arm] or standing[INFEASIBLE, arm] > 1:
            status[arm] = INFEASIBLE
        elif not contender[arm]:
            status[arm] = WITHDRAWN
        elif standing[DOMINATED, arm] > 1:
            status[arm] = DOMINATED
        elif standing[OPTIMAL, arm] > 1 and question.goal != BEST_PER_ENDPOINT:
            status[arm] = OPTIMAL
        else:
            status[arm] = COVERED if standing[COVERED, arm] > 1 else UNDECIDED

    every_endpoint_won = question.goal == BEST_PER_ENDPOINT
    for endpoint in range(len(standing) - LEADS_ON):
        first = winner(standing, endpoint)
        if first == NOBODY:
            every_endpoint_won = False
        else:
            status[first] = OPTIMAL

    undecided = optimal = infeasible = 0
    for arm in range(len(status)):
        if every_endpoint_won and status[arm] == UNDECIDED:
            status[arm] = NOT_SELECTED
        undecided += status[arm] == UNDECIDED
        optimal += status[arm] == OPTIMAL
        infeasible += status[arm] == INFEASIBLE
    if question.goal == SHORTLIST and optimal >= question.shortlist_size:
        return True
    return undecided == 0 and optimal + infeasible > 0
