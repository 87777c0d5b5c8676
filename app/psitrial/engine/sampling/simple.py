"""Simple randomisation with a limit on the imbalance, so that earlier arms hardly tell the next."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Floats, Ints, inner

# How far an arm's size may stray from its share, in SDs of independent draws.
LIMIT_IN_SDS = 3.0
# For the sizes of a stage of three arms or more. Uneven sizes cost it more power, and guesses are harder.
MULTI_ARM_LIMIT_IN_SDS = 0.75
# Comparing within a cohort leaves a recruiter a little to gain from each, whatever its size. So by default
# an adaptive trial has about the first number of cohorts at most, and it is warned above the second.
DEFAULT_COHORTS, MOST_COHORTS = 25, 50


@inner
def tolerated(participants: float, shares: Any, sds: float) -> Any:
    """By arm: the most by which its size may differ from its share of so many."""
    return sds * np.sqrt(participants * shares * (1 - shares))


def drawn_sizes(planned: tuple[int, ...], rng: Generator) -> Ints:
    """Each arm's size after independent draws of the planned total. None is off by more than half."""
    total, shares, least, most = _size_limits(planned)
    sizes = list(map(min, map(max, rng.multinomial(total, shares).tolist(), least), most))
    # What the limits took or gave is made up by arms that have room.
    while short := total - sum(sizes):
        step, limits = (1, most) if short > 0 else (-1, least)
        with_room = [arm for arm, size in enumerate(sizes) if size != limits[arm]]
        sizes[with_room[rng.integers(len(with_room)) if len(with_room) > 1 else 0]] += step
    return np.array(sizes)


@lru_cache(maxsize=256)
def _size_limits(sizes: tuple[int, ...]) -> tuple[int, Floats, list[int], list[int]]:
    planned, total = np.array(sizes), sum(sizes)
    sds = MULTI_ARM_LIMIT_IN_SDS if len(planned) > 2 else LIMIT_IN_SDS
    # At least one, or the last slots of a small stage would be known.
    slack = np.minimum(np.maximum(tolerated(total, planned / total, sds), 1), planned / 2).astype(np.int64)
    return total, planned / total, (planned - slack).tolist(), (planned + slack).tolist()
