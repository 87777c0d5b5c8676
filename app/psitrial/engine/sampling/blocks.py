"""Permuted blocks whose sizes are random and never shown, so that no slot can be worked out."""

from typing import Any

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Floats, Ints, inner, kernel

_SIZES = 3
# With fewer slots than this in a round, a block of one round would give too much away.
_SMALL_ROUND = 4
# Longer, so that a cohort seldom ends where its block does.
_RUNNING_ROUNDS = 3, 8


def random_blocks(ratios: Ints, rounds: int, rng: Generator) -> Ints:
    """`rounds` × `ratios[arm]` slots of each arm, in blocks of 1 to 3 rounds, or of 2 to 4 small ones."""
    one_round = sum(ratios.tolist())
    arms, places = np.empty(rounds * one_round, np.int64), np.empty(rounds * one_round)
    _lay_out(ratios, rng.random((rounds, one_round + 1)), arms, places)
    return arms.take(places.argsort())


@kernel
def _lay_out(ratios: Ints, draws: Floats, arms: Ints, places: Floats) -> None:
    """A slot's place is its block's number plus a random fraction. The first column sizes the blocks."""
    one_round, block, end = draws.shape[1] - 1, -1, 0.0
    for turn in range(len(draws)):
        if turn >= end:
            block += 1
            end += _rounds_in(draws[block, 0], one_round)
        slot = 0
        for arm in range(len(ratios)):
            for _ in range(ratios[arm]):
                arms[turn * one_round + slot] = arm
                places[turn * one_round + slot] = draws[turn, slot + 1] + block
                slot += 1


@inner
def _rounds_in(draws: Any, one_round: int) -> Any:
    """Of a block, from a uniform number; or of several."""
    return np.floor(draws * _SIZES) + (1 if one_round >= _SMALL_ROUND else 2)


def block_ends(draws: Floats, one_round: int) -> Ints:
    """The rounds by the end of each block, from a uniform number for each."""
    return np.cumsum(_rounds_in(draws, one_round), dtype=np.int64)


def usual_block(one_round: int) -> int:
    """The slots in a block of the middle size."""
    return one_round * int(_rounds_in(0.5, one_round))


def running_blocks(begun: Ints, room: Ints, size: int, to_come: int, rng: Generator) -> tuple[Ints, Ints]:
    """Slots of the arms with room, equally, in blocks that run on from one cohort into the next.

    `begun` is what was left of the last block. Gives the slots, and what is left now. The trial's
    last block is cut to the slots still `to_come`, so that its arms end level.
    """
    slots, block, places = list[int](), begun.tolist(), room.tolist()
    while len(slots) < size:
        if not block:
            arms = np.flatnonzero(places)
            rounds_left = -((len(slots) - to_come) // len(arms))
            rounds = min(int(rng.integers(*_RUNNING_ROUNDS, endpoint=True)), rounds_left)
            block = rng.permutation(arms.repeat(rounds)).tolist()
        if places[arm := block.pop()]:
            places[arm] -= 1
            slots.append(arm)
    return np.array(slots, np.int64), np.array(block, np.int64)
