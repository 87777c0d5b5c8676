"""Permuted blocks whose sizes are random and never shown, so that no slot can be worked out."""

import numpy as np
from numpy.random import Generator

from app.engine.compiled import Floats, Ints

_SIZES = 3
# With fewer slots than this in a round, a block of one round would give too much away.
_SMALL_ROUND = 4
# Longer, so that a cohort seldom ends where its block does.
_RUNNING_ROUNDS = 3, 8


def random_blocks(ratios: Ints, rounds: int, rng: Generator) -> Ints:
    """`rounds` × `ratios[arm]` slots of each arm, in blocks of 1 to 3 rounds, or of 2 to 4 small ones."""
    one_round = np.arange(len(ratios)).repeat(ratios)
    draws = rng.random((rounds, len(one_round) + 1))
    block = block_ends(draws[:, 0], len(one_round)).searchsorted(np.arange(rounds), side="right")
    # A slot's place is its block's number plus a random fraction.
    return one_round.take((draws[:, 1:] + block[:, None]).argsort(axis=None), mode="wrap")


def block_ends(draws: Floats, one_round: int) -> Ints:
    """The rounds by the end of each block, from a uniform number for each."""
    return ((draws * _SIZES).astype(np.int64) + (1 if one_round >= _SMALL_ROUND else 2)).cumsum()


def usual_block(one_round: int) -> int:
    """The slots in a block of the middle size."""
    return one_round * int(block_ends(np.array([0.5]), one_round)[0])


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
