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
        standing[DOMINATED, i] = standing[OPTIMAL, i] = standing[COVERED, i] = -math.inf

    if goal != BEST_PER_ENDPOINT:
        _by_some_arm(standing[DOMINATED], standing[ACCEPTABLE], pairs[BEATS])
    for i in range(arms):
        standing[OUT, i] = most(standing[INFEASIBLE, i], standing[DOMINATED, i]) if contender[i] else math.inf

    if goal != BEST_PER_ENDPOINT:
        _survives(standing[OPTIMAL], standing[ACCEPTABLE], standing[OUT], pairs[SPARES])
    for c in range(len(standing) - LEADS_ON):
        _survives(standing[LEADS_ON + c], standing[ACCEPTABLE], standing[OUT], pairs[SPARES_ON + c])
    for i in range(arms):
        for c in range(len(standing) - LEADS_ON):
            standing[OPTIMAL, i] = most(standing[OPTIMAL, i], standing[LEADS_ON + c, i])
        if standing[OUT, i] > 1:
            standing[OPTIMAL, i] = -math.inf

    if goal == COVER:
        _by_some_arm(standing[COVERED], standing[OPTIMAL], pairs[COVERS])
    for i in range(arms):
        if standing[OUT, i] > 1:
            standing[COVERED, i] = -math.inf
        standing[SETTLED, i] = most(standing[OUT, i], most(standing[OPTIMAL, i], standing[COVERED, i]))


# Both run along rows, so that the inner loop is vectorised.
@inner
def _by_some_arm(strengths: Floats, qualified: Floats, relation: Floats) -> None:
    """Some arm j is qualified, and stands in this relation to arm i."""
    for j in range(len(strengths)):
        witness = qualified[j]
        if witness > -math.inf:
            for i in range(len(strengths)):
                strengths[i] = most(strengths[i], least(witness, relation[j, i]))


@inner
def _survives(strengths: Floats, acceptable: Floats, out: Floats, spares: Floats) -> None:
    """Arm i is acceptable, and every other arm j is out or spares it."""
    for i in range(len(strengths)):
        strengths[i] = acceptable[i]
    for j in range(len(strengths)):
        gone = out[j]
        if gone < math.inf:
            for i in range(len(strengths)):
                strengths[i] = least(strengths[i], most(gone, spares[j, i]))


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
