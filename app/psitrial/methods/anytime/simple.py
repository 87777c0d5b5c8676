"""Simple randomisation within each cohort, so that no arm tells the next (docs/concurrent.md)."""

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.parts import Design, Memory, Opening
from psitrial.engine.sampling.uniform import UNIFORM
from psitrial.methods.anytime.schedule import Cohorts

# Comparing within a cohort leaves a recruiter a little to gain from each, whatever its size. So by default
# a trial has about the first number of cohorts at most, and it is warned above the second.
DEFAULT_COHORTS, MOST_COHORTS = 25, 50


class SimpleCohorts(Cohorts):
    """The algorithm sets each arm's chance as the cohort opens, and every slot is an independent draw."""

    independent = True

    def shuffles_burn_in(self, design: Design) -> bool:
        return True

    def after_burn_in(
        self, design: Design, opening: Opening, room: Ints, size: int, rng: Generator
    ) -> tuple[Ints, Memory]:
        weights, memory = self.weights(design, opening, room, size, rng)
        return independent_slots(weights, room, size, rng), memory

    def weights(
        self, design: Design, opening: Opening, room: Ints, size: int, rng: Generator
    ) -> tuple[Floats, Memory]:
        """In proportion to each arm's chance of a slot, and the algorithm's new state."""
        if design.algorithm is UNIFORM:
            return _equal_chances(design, room), opening.memory
        # The rest of a cohort owes nothing for the slots that are issued, or they would tell of it.
        afresh = opening._replace(issued=opening.issued[:0])
        planned, memory = super().after_burn_in(design, afresh, room.copy(), size, rng)
        return np.bincount(planned, minlength=design.arms).astype(np.float64), memory


def independent_slots(weights: Floats, room: Ints, size: int, rng: Generator) -> Ints:
    """Draws that pass an arm's cap are made again. The shuffle comes last, so a cap favours no position."""
    counts = np.zeros_like(room)
    while (left := size - int(counts.sum())) and (chances := weights * (counts < room)).any():
        counts = np.minimum(counts + rng.multinomial(left, chances / chances.sum()), room)
    return rng.permutation(np.arange(len(room)).repeat(counts))


def _equal_chances(design: Design, room: Ints) -> Floats:
    weights, control, share = (room > 0).astype(np.float64), design.problem.control, design.control_share
    if share and room[control]:
        weights[control] = max((weights.sum() - 1) * share / (1 - share), 1)
    return weights
