"""Planning a cohort for several ways in which the pending outcomes might turn out (docs/concurrent.md)."""

import numpy as np
from numpy.random import Generator

from psitrial.engine.claims.bounds import ESTIMATED, sd_in_use
from psitrial.engine.compiled import Ints
from psitrial.engine.parts import Design, Memory, Situation

# Each part of a cohort is planned on a draw of its own.
PARTS = 5
# A draw's variance is the posterior's, times this and times the share of values that are pending.
SPREAD = 1.25


def plan_for_pending(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator, pending: float
) -> tuple[Ints, Memory]:
    """Plans that take today's means for the truth all serve the same claims, until the outcomes come."""
    arrived, bounds, problem = situation.arrived, situation.bounds, design.problem
    errors = sd_in_use(problem, arrived) * np.sqrt(SPREAD * pending / np.maximum(arrived.observed, 1))
    later, earlier = np.tril_indices(design.arms, -1)
    reserved = 0 if situation.reserved is None else situation.reserved
    planned, slots = np.zeros(design.arms, np.int64), []
    for part in np.array_split(np.arange(size), min(PARTS, size)):
        shift, paired = errors * rng.standard_normal(errors.shape), bounds.paired.copy()
        paired[..., ESTIMATED] += shift[later] - shift[earlier]
        total = arrived.total + shift * arrived.observed
        total = np.where(problem.is_rate, total.clip(0, arrived.observed), total)
        drawn = situation._replace(
            arrived=arrived._replace(enrolled=arrived.enrolled + planned, total=total),
            expected=situation.expected + planned[:, None],
            room=situation.room - planned,
            bounds=bounds._replace(paired=paired),
            reserved=reserved + planned,
        )
        chosen, memory = design.algorithm.plan(design, drawn, memory, len(part), rng)
        planned = planned + np.bincount(chosen, minlength=design.arms)
        slots.append(chosen)
    return np.concatenate(slots), memory
