"""Pareto set identification with posterior sampling (Kone 2025, Algorithm 5.1).

For each slot, draw means from an inflated posterior until the observed Pareto set is wrong for them.
AdaHedge is rewarded for the arms that had to move, and the slot is drawn from its weights. As in the
author's code, the inflation is constant, the draws are not bounded, and exploration has rate 1/t.

Departures: rejection sampling is capped, and past the cap a draw is centred on the nearest alternative,
where the accepted ones gather as the data grow. The sampler's draws are overlapping windows on one column
of noise: each has the right distribution, and only the stop needs them independent.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Bools, Floats, Ints, kernel
from psitrial.engine.geometry.alternatives import Allowance, Answer
from psitrial.engine.parts import Algorithm, Design, Memory, Situation
from psitrial.methods.anytime.sampling.learners import counts, hedge, in_play, learn, recall, runs_of
from psitrial.methods.anytime.stopping.posterior import (
    Guess,
    correlated_geometry,
    first_to_disagree,
    packed,
    work_per_draw,
)

_INFLATION = 2.0  # 1/η
# A cohort is planned in runs of about _RUN slots, each with its own draws.
_RUN, _DRAWS_A_SLOT, _FEWEST_DRAWS = 50, 60, 500
# For one cohort: runs, numbers compared, and least-distance programs in each run.
_RUNS, _WORK, _PROGRAMS = 20, 20_000_000, 40


class Pool(NamedTuple):
    white: Floats
    noise: Floats  # the same rows, as scores
    centre: Floats  # [arm, axis]
    centred: bool  # on the nearest alternative, so that every draw is taken


class Learner(NamedTuple):
    state: Floats
    playing: Bools
    n: Floats
    room: Ints
    scratch: Floats


def plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    geometry, contender, room = correlated_geometry(design), situation.contender, situation.room
    n, state = (
        counts(situation, geometry.endpoints),
        recall(memory, contender, hedge=np.zeros(design.arms + 1)),
    )
    answer = Answer(geometry, geometry.scores(situation.arrived.means), contender)
    guess, affordable = packed(answer), _WORK // work_per_draw(answer)
    slots, scratch = np.empty(size, np.int64), np.empty((3, design.arms))
    tosses, done = rng.random(size), 0

    runs = runs_of(size, min(size // _RUN, _RUNS, affordable // 10))
    for run in runs:
        draws = min(max(_DRAWS_A_SLOT * min(run, 2 * _RUN), _FEWEST_DRAWS), affordable // len(runs))
        white = rng.standard_normal((draws + design.arms, len(geometry.endpoints)))
        noise, centre = white @ geometry.direction.T, np.zeros((design.arms, white.shape[1]))
        end, row, centred = done + run, 0, False
        while done < end:
            if row < 0:
                nearest = next(answer.alternatives(n, Allowance(_PROGRAMS)), None)
                centre, row, centred = centre if nearest is None else nearest.moves, 0, True
            pool = Pool(white, noise, centre, centred)
            learner = Learner(state["hedge"], in_play(contender, room), n, room, scratch)
            filled, row = _fill(guess, pool, row, learner, tosses[done:end], slots[done:end])
            done += filled
    return slots, {**state, "contender": contender}


@kernel
def _fill(
    guess: Guess, pool: Pool, row: int, learner: Learner, tosses: Floats, slots: Ints
) -> tuple[int, int]:
    """How many slots it filled before an arm was full or the draws ran out, and the next row or −1."""
    state, playing, n, room, scratch = learner
    scale, weights, gains = scratch[0], scratch[1], scratch[2]
    for slot in range(len(slots)):
        t = players = 0.0
        for arm in range(len(n)):
            scale[arm] = math.sqrt(_INFLATION / n[arm])
            t, players = t + n[arm], players + playing[arm]
        if pool.centred:
            row %= len(pool.noise) - len(n)
        else:
            row = first_to_disagree(guess, scale, pool.noise, row, np.int64(1))  # type: ignore[arg-type]
            if row < 0:
                return slot, row
        for arm in range(len(n)):
            gains[arm] = 0.0
            for axis in range(pool.white.shape[1]):
                move = pool.centre[arm, axis] + scale[arm] * pool.white[row + arm, axis]
                gains[arm] += move * move / 2
        row += 1

        before, left, drawn = hedge(state, playing, weights), tosses[slot], 0
        for arm in range(len(n)):
            if playing[arm] and left >= 0:
                drawn, left = arm, left - (1 - 1 / t) * weights[arm] - 1 / (t * players)
        learn(state, playing, weights, before, gains)
        slots[slot] = drawn
        n[drawn] += 1
        room[drawn] -= 1
        if room[drawn] == 0:
            return slot + 1, row
    return len(slots), row


PSIPS = Algorithm(
    name="psips",
    source="Kone 2025, Algorithm 5.1",
    summary="Posterior sampling without constraints. Its own stops make use of a known `correlation`.",
    plan=plan,
    goals=("pareto",),
    constraints=False,
)
