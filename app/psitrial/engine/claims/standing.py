"""Claims become a standing: how near each arm is to each status, with "and" read as min and "or" as max.

Looks and samplers share this reading. A claim, or a status, is shown when its strength exceeds 1.
"""

import math

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints, inner, kernel, least, most
from psitrial.engine.problem import Comparison, Problem, Question
from psitrial.engine.statuses import Status

# Planes of pairs[plane, j, i], which says what arm j means for arm i.
BEATS = 0  # μ_j > μ_i on every endpoint
COVERS = 1  # μ_j > μ_i − ε on every endpoint
SPARES = 2  # μ_i > μ_j − ε on some endpoint
SPARES_ON = 3  # the same on each endpoint in turn, if the goal goes by endpoint

# Planes of limits[plane, arm, constraint].
BREAKS = 0
MEETS = 1  # within its tolerance
MEETS_STRICTLY = 2  # only if the goal asks for that

# Rows of standing[row, arm].
SETTLED = 0  # has any status
ACCEPTABLE = 1  # meets every constraint within its tolerance
IN_BREACH = 2  # breaks some constraint
OUT = 3  # no longer a rival that an optimal arm must be compared with
BEATEN = 4  # by a witness, on every endpoint
UNBEATEN = 5  # acceptable, and spared by every rival
MATCHED = 6  # covered by an unbeaten arm
WITNESS = 7  # acceptable enough to beat another
LEADS_ON = 8  # wins each endpoint in turn, if the goal goes by endpoint


def blank_claims(problem: Problem, arms: int) -> tuple[Floats, Floats]:
    """`pairs` and `limits`, to be filled."""
    planes = SPARES_ON + (len(problem.compared) if problem.comparison.by_endpoint else 0)
    sides = MEETS_STRICTLY + 1 if problem.comparison.strict else MEETS_STRICTLY
    return np.empty((planes, arms, arms)), np.empty((sides, arms, len(problem.constrained)))


def blank_standing(pairs: Floats) -> Floats:
    return np.empty((LEADS_ON + len(pairs) - SPARES_ON, pairs.shape[1]))


@inner
def weigh(
    question: Question | Comparison, pairs: Floats, limits: Floats, contender: Bools, standing: Floats
) -> None:
    """Fill `standing`. A contender is an arm that is neither the control nor closed."""
    arms = len(contender)
    for i in range(arms):
        breaks, meets, firmly = -math.inf, math.inf, math.inf
        for k in range(limits.shape[2]):
            breaks, meets = most(breaks, limits[BREAKS, i, k]), least(meets, limits[MEETS, i, k])
            firmly = least(firmly, limits[len(limits) - 1, i, k])
        standing[IN_BREACH, i] = breaks
        standing[ACCEPTABLE, i] = meets if contender[i] and breaks <= 1 else -math.inf
        standing[WITNESS, i] = least(standing[ACCEPTABLE, i], firmly)
        standing[BEATEN, i] = standing[UNBEATEN, i] = standing[MATCHED, i] = -math.inf

    if not (question.by_endpoint or question.alone):
        _by_some_arm(standing[BEATEN], standing[WITNESS], pairs[BEATS])
    for i in range(arms):
        standing[OUT, i] = most(standing[IN_BREACH, i], standing[BEATEN, i]) if contender[i] else math.inf

    if question.alone:
        for i in range(arms):
            standing[UNBEATEN, i] = standing[ACCEPTABLE, i]
    elif not question.by_endpoint:
        _survives(standing[UNBEATEN], standing[ACCEPTABLE], standing[OUT], pairs[SPARES])
    for c in range(len(standing) - LEADS_ON):
        _survives(standing[LEADS_ON + c], standing[ACCEPTABLE], standing[OUT], pairs[SPARES_ON + c])
    for i in range(arms):
        for c in range(len(standing) - LEADS_ON):
            standing[UNBEATEN, i] = most(standing[UNBEATEN, i], standing[LEADS_ON + c, i])
        if standing[OUT, i] > 1:
            standing[UNBEATEN, i] = -math.inf

    if question.covers:
        _by_some_arm(standing[MATCHED], standing[UNBEATEN], pairs[COVERS])
    for i in range(arms):
        if standing[OUT, i] > 1:
            standing[MATCHED, i] = -math.inf
        standing[SETTLED, i] = most(standing[OUT, i], most(standing[UNBEATEN, i], standing[MATCHED, i]))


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


@kernel
def read_table(
    comparison: Comparison,
    control: int,
    pairs: Floats,
    limits: Floats,
    contender: Bools,
    infeasible: Bools,
    standing: Floats,
    status: Ints,
) -> None:
    """Fill `standing`, and give each arm the first status that applies. A goal has the last word."""
    weigh(comparison, pairs, limits, contender, standing)
    for arm in range(len(status)):
        if arm == control:
            status[arm] = Status.CONTROL.value
        elif infeasible[arm] or standing[IN_BREACH, arm] > 1:
            status[arm] = Status.INFEASIBLE.value
        elif not contender[arm]:
            status[arm] = Status.WITHDRAWN.value
        elif standing[BEATEN, arm] > 1:
            status[arm] = Status.DOMINATED.value
        elif standing[UNBEATEN, arm] > 1:
            status[arm] = Status.OPTIMAL.value
        elif standing[MATCHED, arm] > 1:
            status[arm] = Status.COVERED.value
        else:
            status[arm] = Status.UNDECIDED.value
