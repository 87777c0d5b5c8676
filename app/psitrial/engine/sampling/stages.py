"""Filling a stage: every open arm in its ratio, in permuted blocks of hidden size."""

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Ints
from psitrial.engine.looks import open_ratios, stage_fits
from psitrial.engine.parts import Algorithm, Design, Look
from psitrial.engine.sampling import uniform
from psitrial.engine.sampling.blocks import random_blocks


def plan_stage(design: Design, look: Look, stage: int, enrolled: int, issued: Ints, rng: Generator) -> Ints:
    """The stage's slots after those `issued`. An arm that is reopened in time still gets its whole share."""
    stages = design.stages
    assert stages is not None
    if not len(issued) and not stage_fits(design, look, stage, enrolled):
        return np.zeros(0, np.int64)
    ratios = open_ratios(design, look)
    slots = random_blocks(ratios, stages.growth[stage - 1], rng)
    for arm, count in enumerate(np.bincount(issued).tolist()) if len(issued) else ():
        slots = np.delete(slots, np.flatnonzero(slots == arm)[:count])
    if len(issued):
        # Strata can leave an arm past its share, and the stage still ends at its planned total.
        growth = stages.growth[stage - 1]
        of_open = growth * int(ratios.sum()) - int(np.count_nonzero(ratios[issued]))
        slots = slots[: max(min(of_open, growth * int(stages.ratios.sum()) - len(issued)), 0)]
    return slots[: design.max_participants - enrolled]


# It is in no registry, since a definition with planned looks names no algorithm.
BLOCKS = Algorithm(
    name="permuted blocks",
    source="docs/staged.md",
    summary="Every open arm in its ratio.",
    plan=uniform.plan,
    burn_in=False,
)
