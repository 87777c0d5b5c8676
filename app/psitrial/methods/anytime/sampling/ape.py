"""Adaptive Pareto Exploration (Kone 2025, Algorithm 3.1).

The leader is the most promising arm not yet shown optimal, the challenger is the arm most likely to
dominate it, and the one with fewer participants gets the slot. Endpoints are in SDs. `margin` is ε₁,
goal `cover` with `cover_margin` is ε₂, and `shortlist_size` is k.

Departures: a covered arm is never the leader, since its status is settled; and the stop is read from the
table of statuses, which compares an optimal arm only with arms not shown dominated. Where arms are compared
within cohorts, the leader and the challenger both get a slot.
"""

import math

from numpy.random import Generator

from psitrial.engine.claims.standing import BEATEN, MATCHED, SETTLED, SPARES
from psitrial.engine.claims.strengths import DISTANCE, Claims
from psitrial.engine.compiled import Bools, Floats, Ints, inner, kernel
from psitrial.engine.parts import Algorithm, Design, Memory, Situation
from psitrial.engine.problem import NOBODY
from psitrial.methods.anytime.sampling.slots import (
    Seats,
    catch_up,
    emptier,
    empty_slots,
    has_room,
    lowest,
    seat,
    start,
)


def plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    claims, standing, seats = start(design, situation, DISTANCE)
    slots = empty_slots(size)
    _fill(claims, situation.contender, standing, seats, situation.contender.copy(), slots)
    return slots, memory


@kernel
def _fill(
    claims: Claims, contender: Bools, standing: Floats, seats: Seats, servable: Bools, slots: Ints
) -> None:
    paired, partner = len(claims.bounds.paired) > 0, NOBODY
    for slot in range(len(slots)):
        catch_up(claims, contender, standing, seats, slots, slot)
        arm, partner = partner, NOBODY
        while not has_room(seats, arm):
            leader = _leader(claims.pairs, contender, standing, servable)
            if leader == NOBODY:
                break
            rival = challenger(claims.pairs, contender, leader)
            arm = emptier(seats, leader, rival)
            if paired and rival != NOBODY:
                both = has_room(seats, leader) and has_room(seats, rival)
                arm, partner = (leader, rival) if both else (NOBODY, NOBODY)
            servable[leader] = has_room(seats, arm)
        slots[slot] = seat(seats, arm)


@inner
def _leader(pairs: Floats, contender: Bools, standing: Floats, servable: Bools) -> int:
    # min over j of M⁺(i, j) is highest where the claim that i is dominated is weakest.
    leader, weakest = NOBODY, 1.0
    for arm in range(len(servable)):
        if servable[arm] and standing[BEATEN, arm] < weakest and standing[MATCHED, arm] <= 1:
            rival = challenger(pairs, contender, arm)
            if rival != NOBODY and pairs[SPARES, rival, arm] <= 1:
                leader, weakest = arm, standing[BEATEN, arm]
    # Counting those still to come may settle every arm before the trial has stopped.
    return lowest(standing, SETTLED, servable) if leader == NOBODY else leader


@inner
def challenger(pairs: Floats, among: Bools, leader: int) -> int:
    """The arm with the lowest M⁻(leader, ·); NOBODY if the leader is alone."""
    rival, weakest = NOBODY, math.inf
    for arm in range(len(among)):
        if among[arm] and pairs[SPARES, arm, leader] < weakest:
            rival, weakest = arm, pairs[SPARES, arm, leader]
    return rival


APE = Algorithm(
    name="ape",
    source="Kone 2025, Algorithm 3.1",
    summary="Confidence-bound sampling without constraints. Strong on a shortlist.",
    plan=plan,
    goals=("pareto", "cover", "shortlist"),
    constraints=False,
)
