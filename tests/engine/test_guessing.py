from itertools import permutations

import numpy as np
import pytest

from psitrial.engine.sampling.guessing import guessed_share


def guessed(arms, ratios=(1, 1), cohorts=None, levels=None):
    cohorts = np.ones(len(arms), np.int64) if cohorts is None else np.array(cohorts)
    return guessed_share(np.array(arms), cohorts, np.array(ratios), levels)


def test_blocks_of_four_give_away_what_blackwell_and_hodges_found():
    # In a block of 2n, n + 2^(2n − 1) / C(2n, n) − ½ guesses are right.
    every_block = [arm for block in set(permutations([0, 0, 1, 1])) for arm in block]
    assert guessed(every_block) == pytest.approx((2 + 8 / 6 - 0.5) / 4)


def test_tossed_coins_give_nothing_away():
    assert guessed(np.random.default_rng(1).integers(2, size=20_000)) == pytest.approx(0.5, abs=0.01)


def test_a_guesser_counts_within_the_level():
    arms, levels = [0, 0, 1, 1], np.array([[7.0], [3.0], [7.0], [3.0]])
    assert guessed(arms, levels=levels) == (0.5 + 0.5 + 1 + 1) / 4
    assert guessed(arms) == (0.5 + 0 + 1 + 1) / 4


def test_an_arm_that_no_longer_enrols_is_not_named():
    assert guessed([0, 1, 2, 0, 1, 0, 1], (1, 1, 1), [1, 1, 1, 2, 2, 2, 2]) == pytest.approx(
        (1 / 3 + 1 / 2 + 1 + 1 / 2 + 1 + 1 / 2 + 1) / 7
    )
