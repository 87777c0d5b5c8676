"""Simple randomisation within each cohort, so that no arm tells the next (docs/concurrent.md)."""

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.parts import Design, Memory, Opening
from psitrial.engine.sampling.uniform import UNIFORM
from psitrial.methods.anytime.schedule import Cohorts


class SimpleCohorts(Cohorts):
    """The algorithm sets each arm's chance as the cohort opens, and every slot is an independent draw."""

    independent = True

    def shuffles_burn_in(self, design: Design) -> bool:
        return True

    def after_burn_in(
        self, design: Design, opening: Opening, room: Ints, size: int, rng: Generator
    ) -> tuple[Ints, Memory]:
        if design.algorithm is UNIFORM:
            return opening.issued[:0], opening.memory  # its chances need no plan
        if len(opening.issued):
            # The rest of a cohort owes nothing for the slots that are issued, or they would tell of it.
            opening = opening._replace(issued=opening.issued[:0])
        return super().after_burn_in(design, opening, room, size, rng)

    def drawn(self, planned: Ints, weights: Floats, room: Ints, size: int, rng: Generator) -> Ints:
        return independent_slots(weights, room, size, rng)


def independent_slots(weights: Floats, room: Ints, size: int, rng: Generator) -> Ints:
    """Draws that pass an arm's cap are made again. The shuffle comes last, so a cap favours no position."""
    counts, left = np.zeros(len(room), np.int64), size
    while left and (total := (chances := np.where(counts < room, weights, 0.0)).sum()):
        counts = np.minimum(counts + rng.multinomial(left, chances / total), room)
        left = size - sum(counts.tolist())
    slots = np.arange(len(room)).repeat(counts)
    rng.shuffle(slots)
    return slots
