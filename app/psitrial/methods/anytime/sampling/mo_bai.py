"""The best arm on each endpoint (Chen, Karthik, Chee and Tan, ITA 2025).

Each rival of each endpoint's leader has a rate of evidence, concave in the shares. A linear program
maximises the least of their tangents at the average of its earlier solutions, and the slot goes to the arm
whose buffer, those solutions' sum less its participants, is fullest. The means are renewed each time the
data pass a power of two. The Chernoff stop is the table of statuses with the bounds below.

Departure: a margin widens each gap, as it does in the claim that the stop needs.
"""

import math

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.parts import Algorithm, Design, Memory, Situation
from psitrial.methods.anytime.sampling.learners import (
    counts,
    in_play,
    recall,
    runs_of,
    steps_worth_taking,
    track,
)

_ETA = 0.1
# Rows of linear programs for one cohort.
_WORK = 5_000
# In SDs. A tie would make every solution as good as any other, and a vast gap upsets the solver.
_GAP_RANGE = 1e-3, 1e3


def plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    problem, contender, room = design.problem, situation.contender, situation.room
    n, sd = counts(situation, problem.compared), problem.sd[problem.compared]
    means = situation.arrived.means[:, problem.compared] / sd
    fewest = situation.arrived.observed.sum(axis=0)[design.in_claims].min()
    epoch = np.array([int(fewest).bit_length()], np.float64)
    state = recall(memory, contender, target=n.copy(), means=means, epoch=epoch)
    if state["epoch"] != epoch:
        state |= {"means": means, "epoch": epoch}

    slots, target = [], state["target"]
    for run in runs_of(size, min(steps_worth_taking(size, n), _WORK // means.size)):
        playing = in_play(contender, room)
        behind = playing & (n < math.sqrt(n[contender].mean()))
        if np.count_nonzero(behind) >= run:
            shares = behind / behind.sum()
            slots += track(target, n, shares, behind, room, run)
        else:
            shares = surrogate(state["means"], problem.margin / sd, contender, target, playing)
            slots += track(target, n, shares, contender, room, run)
    return np.array(slots, np.int64), {**state, "contender": contender}


def surrogate(means: Floats, margin: Floats, contender: Bools, at: Floats, playing: Bools) -> Floats:
    """The shares of the playing arms that maximise the least tangent at allocation `at`."""
    from scipy.optimize import milp
    from scipy.sparse import csr_array

    arms, leaders = len(means), np.where(contender[:, None], means, -np.inf).argmax(axis=0)
    is_rival = contender[:, None] & (np.arange(arms)[:, None] != leaders)
    rival, endpoint = np.nonzero(is_rival & (playing[:, None] | playing[leaders]))
    if not len(rival):
        return np.asarray(playing / playing.sum())
    leader, rows = leaders[endpoint], len(rival)
    gap = np.clip(means[leader, endpoint] - means[rival, endpoint] + margin[endpoint], *_GAP_RANGE)
    # A rate is homogeneous in the shares, so its tangent passes through the origin.
    slope = (gap / gap.min() / (at[rival] + at[leader])) ** 2
    tangents = np.column_stack([slope * at[leader] ** 2, slope * at[rival] ** 2, -np.ones(rows)])
    columns = np.column_stack([rival, leader, np.full(rows, arms)])
    # The unknowns are the shares and the least tangent. The last row adds up the shares.
    matrix = csr_array(
        (
            np.append(tangents, np.ones(arms)),
            np.append(columns, np.arange(arms)),
            np.append(3 * np.arange(rows + 1), 3 * rows + arms),
        )
    )
    floor = playing * _ETA / ((1 + _ETA) * playing.sum())
    solution = milp(
        np.append(np.zeros(arms), -1),
        constraints=(matrix, np.append(np.zeros(rows), 1), np.append(np.full(rows, np.inf), 1)),
        bounds=(np.append(floor, 0), np.append(playing, np.inf)),
        options={"presolve": False},
    )
    return np.asarray(solution.x[:arms] if solution.success else playing / playing.sum())


MO_BAI = Algorithm(
    name="mo-bai",
    source="Chen, Karthik, Chee and Tan 2025",
    summary="Steers towards the allocation that is best in the limit for a winner on each endpoint.",
    plan=plan,
    goals=("best-per-endpoint",),
    constraints=False,
)
