"""Arms that not everyone can have (docs/eligibility.md).

A participant's barred arms are fixed before their draw. They are the bits of one number, which is 0 for none.
"""

from collections.abc import Iterable

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.looks import enrolling
from psitrial.engine.parts import Design, Look, Memory
from psitrial.engine.problem import NOBODY

# In a cohort's memory, where arms are compared within cohorts: the weights for those who lack some arm.
WEIGHTS = "weights if barred"
# Of an equal share. A sampler may plan no one for the only arms that some participant can have.
_LEAST_WEIGHT = 0.25


def bits_of(arms: Iterable[int]) -> int:
    return sum(1 << arm for arm in set(arms) if arm != NOBODY)


def could_have(barred: Ints, *arms: int) -> Bools:
    """Which participants could have had every one of these arms."""
    return np.asarray(barred & bits_of(arms) == 0)


def available(barred: Ints | int, arms: int) -> Bools:
    """[participant, arm], or by arm for one participant."""
    return np.asarray(np.asarray(barred)[..., None] >> np.arange(arms) & 1 == 0)


def with_floor(planned: Floats, is_open: Bools) -> Floats:
    """A cohort's `WEIGHTS`, from the numbers that it plans for each arm."""
    least = _LEAST_WEIGHT / max(int(is_open.sum()), 1)
    return np.maximum(planned / max(planned.sum(), 1), least) * is_open


def cohort_weights(design: Design, memory: Memory) -> Floats:
    """An arm that was added since the cohort opened has no chance in it."""
    weights = memory.get(WEIGHTS, np.ones(design.arms))
    return np.pad(weights, (0, design.arms - len(weights)))


def offered_arms(design: Design, look: Look, memory: Memory, cohort: int) -> Bools:
    """The arms that can be drawn now, in a cohort that has this `memory`."""
    if design.rule.within_cohorts:
        return np.asarray(~look.closed & (cohort_weights(design, memory) > 0))
    return enrolling(design, look, cohort)


def has_no_choice(barred: Ints, offered: Bools) -> Bools:
    """Those whom their barred arms leave with fewer than two, and who so cannot be randomised."""
    arms = offered.nonzero()[0].tolist()
    left = bits_of(arms) & ~barred
    # This clears the lowest bit, so nothing is left of a single arm.
    return np.asarray(left & (left - 1) == 0 if len(arms) > 1 else left != bits_of(arms))
