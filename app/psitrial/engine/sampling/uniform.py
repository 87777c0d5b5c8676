"""Equal allocation in shuffled blocks: the benchmark, and every algorithm's burn-in."""

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Ints
from psitrial.engine.parts import Algorithm, Design, Memory, Situation


def equal_slots(enrolled: Ints, room: Ints, size: int, rng: Generator) -> Ints:
    """Blocks of the arms with room. A part block takes those with the fewest participants."""
    arms = np.flatnonzero(room)
    slots = [np.zeros(0, np.int64)]
    while size and len(arms):
        blocks = min(size // len(arms), int(room[arms].min()))
        if not blocks:
            fewest = np.argsort(enrolled[arms] + rng.random(len(arms)))[:size]
            slots.append(rng.permutation(arms[fewest]))
            break
        slots.append(rng.permuted(np.tile(arms, (blocks, 1)), axis=1).ravel())
        size -= blocks * len(arms)
        room = room - blocks
        arms = arms[room[arms] > 0]
    return np.concatenate(slots)


def plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    return equal_slots(situation.arrived.enrolled, situation.room, size, rng), memory


UNIFORM = Algorithm(
    name="uniform",
    source="permuted blocks",
    summary="Equal allocation. Choose it when allocation must not depend on outcomes.",
    plan=plan,
)

# In no registry: it stands for a method, or another system, that allocates by itself.
BLOCKS = Algorithm(
    name="permuted blocks",
    source="docs/staged.md",
    summary="Every open arm in its ratio.",
    plan=plan,
    burn_in=False,
)
