"""Game-cPSI (Kone 2025, sections 6.2.1 and 6.6.5), with the lazy mirror ascent of Ménard (2019).

The weights climb the cost of the nearest alternative, whose moves are the gradient, and the slots track
the weights. Its own stop is the generalised likelihood ratio: that same cost, at the counts so far.

Departure: the ascent is on the cost's logarithm with AdaHedge's rate, so that it needs no tuning to the
size of the gaps.
"""

import math

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Ints
from psitrial.engine.geometry.alternatives import Allowance, Answer
from psitrial.engine.parts import Algorithm, Design, Memory, Situation
from psitrial.methods.anytime.sampling.learners import (
    counts,
    hedge,
    in_play,
    learn,
    recall,
    runs_of,
    steps_worth_taking,
    track,
)
from psitrial.methods.anytime.stopping.likelihood_ratio import independent_geometry

# Least-distance programs for one best response, and pairs of scores compared for one cohort.
_PROGRAMS, _WORK = 40, 5_000_000


def plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    geometry, contender, room = independent_geometry(design), situation.contender, situation.room
    n, wanted = counts(situation, geometry.endpoints), geometry.involved(contender)
    state = recall(memory, contender, hedge=np.zeros(design.arms + 1), target=n.copy())
    scores = geometry.scores(situation.arrived.means)
    # Rates often tie, and at an exact tie the gradient vanishes just where participants are needed.
    answer = Answer(geometry, scores + 1e-6 * rng.standard_normal(scores.shape), contender)

    slots, weights = [], np.empty(design.arms)
    for run in runs_of(
        size, min(steps_worth_taking(size, n), _WORK // (scores.size * (len(answer.front) + 1)))
    ):
        playing, t = in_play(wanted, room), n.sum()
        before, forced = hedge(state["hedge"], playing, weights), 1 / (4 * math.sqrt(t))
        shares = (1 - forced) * weights + forced * playing / playing.sum()
        # An arm that can take no one more keeps the share that it has.
        standing = np.where(playing, shares, n / t)
        nearest = next(answer.alternatives(standing, Allowance(_PROGRAMS)), None)
        if nearest is not None and nearest.moves.any():
            gradient = nearest.gradient
            learn(state["hedge"], playing, weights, before, gradient / (gradient @ standing))
        slots += track(state["target"], n, shares, wanted, room, run)
    return np.array(slots, np.int64), {**state, "contender": contender}


GAME_CPSI = Algorithm(
    name="game-cpsi",
    source="Kone 2025, section 6.6.5; Ménard 2019",
    summary="Steers towards the allocation that is best in the limit for the feasible Pareto set.",
    plan=plan,
    goals=("pareto",),
)
