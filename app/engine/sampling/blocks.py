"""Permuted blocks whose sizes are random and never shown, so that no slot can be worked out."""

import numpy as np
from numpy.random import Generator

from app.engine.compiled import Ints

_SIZES = 3
# With fewer slots than this in a round, a block of one round would give too much away.
_SMALL_ROUND = 4


def random_blocks(ratios: Ints, rounds: int, rng: Generator) -> Ints:
    """`rounds` × `ratios[arm]` slots of each arm, in blocks of 1 to 3 rounds, or of 2 to 4 small ones."""
    one_round = np.arange(len(ratios)).repeat(ratios)
    draws = rng.random((rounds, len(one_round) + 1))
    shortest = 1 if len(one_round) >= _SMALL_ROUND else 2
    ends = ((draws[:, 0] * _SIZES).astype(np.int64) + shortest).cumsum()
    block = ends.searchsorted(np.arange(rounds), side="right")
    # A slot's place is its block's number plus a random fraction.
    return one_round.take((draws[:, 1:] + block[:, None]).argsort(axis=None), mode="wrap")
