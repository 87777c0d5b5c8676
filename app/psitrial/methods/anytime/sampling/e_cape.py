"""Explainable constrained Adaptive Pareto Exploration (Kone 2025, Algorithm 6.1).

The leader is the arm that limits the stop: first among the arms outside the observed feasible Pareto
set (Z₂), then among those inside it (Z₁). It is served together with its challenger.

Departures: feasibility is ranked by the clearance of its confidence bound in SDs, which has the sign of
γ and the units of ξ; an arm that margins or tolerances have settled is not a leader; and the control
takes the challenger's turn when a comparison with it is what holds the leader back.
"""

import math

import numpy as np
from numpy.random import Generator

from psitrial.engine.claims.standing import ACCEPTABLE, BEATS, BREAKS, IN_BREACH, MEETS, SETTLED, SPARES
from psitrial.engine.claims.strengths import DISTANCE, Claims
from psitrial.engine.compiled import Bools, Floats, Ints, inner, kernel, least, most
from psitrial.engine.geometry.pareto import feasible, pareto_set
from psitrial.engine.parts import Algorithm, Design, Memory, Situation
from psitrial.engine.problem import NOBODY
from psitrial.methods.anytime.sampling.ape import challenger
from psitrial.methods.anytime.sampling.slots import (
    Seats,
    catch_up,
    empty_slots,
    has_room,
    lowest,
    seat,
    start,
)


def plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    problem, contender, slots = design.problem, situation.contender, empty_slots(size)
    claims, standing, seats = start(design, situation, DISTANCE)
    means = situation.arrived.means
    meets = contender & feasible(problem, means)
    front = pareto_set(means.take(problem.compared, axis=1), meets)
    # A cohort may end between a leader and its challenger.
    owed = int(memory["owed"]) if memory else NOBODY
    rivals, servable = contender.copy(), contender.copy()
    owed = _fill(claims, contender, standing, seats, meets, front, rivals, servable, owed, slots)
    return slots, {"owed": np.array(owed)}


@kernel
def _fill(
    claims: Claims,
    contender: Bools,
    standing: Floats,
    seats: Seats,
    meets: Bools,
    front: Bools,
    rivals: Bools,
    servable: Bools,
    owed: int,
    slots: Ints,
) -> int:
    for slot in range(len(slots)):
        catch_up(claims, contender, standing, seats, slots, slot)
        for other in range(len(front)):
            rivals[other] = contender[other] and standing[IN_BREACH, other] <= 1
        arm, owed = owed, NOBODY
        while not has_room(seats, arm):
            leader = _leader(claims.pairs, standing, meets, front, rivals, servable)
            if leader == NOBODY:
                break
            arm, owed = leader, challenger(claims.pairs, rivals, leader)
            control = claims.question.control
            if _awaits_control(claims, leader) and (
                owed == NOBODY or seats.assigned[control] < seats.assigned[arm]
            ):
                owed = control
            if not has_room(seats, arm):
                arm, owed = owed, NOBODY
            servable[leader] = has_room(seats, arm)
        slots[slot] = seat(seats, arm)
    return owed


@inner
def _leader(
    pairs: Floats, standing: Floats, meets: Bools, front: Bools, rivals: Bools, servable: Bools
) -> int:
    inside = outside = NOBODY
    z_inside = z_outside = 1.0
    for i in range(len(front)):
        if not servable[i] or standing[SETTLED, i] > 1:
            continue
        # In equation (6.6), an arm that seems feasible can only leave by being dominated.
        z = standing[ACCEPTABLE, i] if front[i] else -math.inf if meets[i] else standing[IN_BREACH, i]
        for j in range(len(front)):
            if front[i] and front[j]:
                z = least(z, pairs[SPARES, j, i])
            elif not front[i] and rivals[j]:
                z = most(z, pairs[BEATS, j, i])
        if front[i] and z < z_inside:
            inside, z_inside = i, z
        elif not front[i] and z < z_outside:
            outside, z_outside = i, z
    if outside != NOBODY:
        return outside
    return lowest(standing, SETTLED, servable) if inside == NOBODY else inside


@inner
def _awaits_control(claims: Claims, arm: int) -> bool:
    for k in range(claims.limits.shape[2]):
        settled = most(claims.limits[MEETS, arm, k], claims.limits[BREAKS, arm, k]) > 1
        if claims.question.limits[k].other != NOBODY and not settled:
            return True
    return False


E_CAPE = Algorithm(
    name="e-cape",
    source="Kone 2025, Algorithm 6.1",
    summary="Confidence-bound sampling with constraints: the published method nearest to the default.",
    plan=plan,
    goals=("pareto", "cover", "shortlist"),
)
