"""Filling a cohort slot by slot: each planned participant counts into n, and the means stay."""

from typing import NamedTuple

import numpy as np

from psitrial.engine.claims.bounds import resize
from psitrial.engine.claims.standing import blank_standing, weigh
from psitrial.engine.claims.strengths import Claims, check_limits, compare, fill, make_claims
from psitrial.engine.compiled import Bools, Floats, Ints, inner
from psitrial.engine.parts import Design, Situation
from psitrial.engine.problem import NOBODY

# Pairs of arms weighed per cohort. Beyond it the statuses are weighed every few slots, not at every one.
_WORK = 100_000_000
# Weighing costs the square of the arms. Once for each so many arms' worth of slots, a slot's cost is linear.
_ARMS_A_SLOT = 24


class Seats(NamedTuple):
    """A cohort that is being filled."""

    room: Ints  # by arm: how many more it can take
    assigned: Ints  # and how many it has
    stride: int  # at least so many slots are given between two weighings


def start(design: Design, situation: Situation, mode: int) -> tuple[Claims, Floats, Seats]:
    claims = make_claims(design.problem, situation.bounds, situation.arrived, situation.expected, mode)
    if situation.reserved is not None and design.rule.within_cohorts:
        claims.estimates["planned"] = situation.reserved[:, None]
        fill(claims)
    stride = 1
    if design.rulebook.weighs_sparingly:
        # A small cohort would go whole to one claim.
        stride = max(min(design.arms // _ARMS_A_SLOT, design.cohort_size // _ARMS_A_SLOT), 1)
    seats = Seats(situation.room, situation.arrived.enrolled.copy(), stride)
    return claims, blank_standing(claims.pairs), seats


def empty_slots(size: int) -> Ints:
    return np.empty(size, np.int64)


@inner
def catch_up(
    claims: Claims, contender: Bools, standing: Floats, seats: Seats, slots: Ints, slot: int
) -> None:
    """Before a slot is given: count the previous one in, and weigh the statuses again."""
    arms = len(contender)
    if slot > 0:
        arm = slots[slot - 1]
        resize(claims.question.rho, claims.bounds, claims.estimates, arm, 1.0)
        # Where arms are compared within cohorts, a slot tells nothing of the arms that have none.
        compare(claims, arm, arms, len(claims.bounds.paired) > 0)
        everyone = arm == claims.question.control
        for affected in range(0 if everyone else arm, arms if everyone else arm + 1):
            check_limits(claims, affected)
    if slot % max(seats.stride, 1 + len(slots) * arms * arms // _WORK) == 0:
        weigh(claims.question, claims.pairs, claims.limits, contender, standing)


@inner
def seat(seats: Seats, arm: int) -> int:
    """Take a seat in an arm; in the emptiest one if that is NOBODY or has no room."""
    if not has_room(seats, arm):
        for other in range(len(seats.room)):
            arm = emptier(seats, arm, other)
    seats.room[arm] -= 1
    seats.assigned[arm] += 1
    return arm


@inner
def has_room(seats: Seats, arm: int) -> bool:
    return arm != NOBODY and seats.room[arm] > 0


@inner
def emptier(seats: Seats, first: int, second: int) -> int:
    """Of two arms, the one with fewer participants, if it has room."""
    if not has_room(seats, first):
        return second
    if has_room(seats, second) and seats.assigned[second] < seats.assigned[first]:
        return second
    return first


@inner
def lowest(table: Floats, row: int, among: Bools) -> int:
    best = NOBODY
    for index in range(len(among)):
        if among[index] and (best == NOBODY or table[row, index] < table[row, best]):
            best = index
    return best
