"""Opening a cohort, by the same steps for a live trial, a restore and the simulator."""

from collections.abc import Callable

import numpy as np

from psitrial.engine.compiled import Ints
from psitrial.engine.draws import generator
from psitrial.engine.looks import can_enrol
from psitrial.engine.parts import Design, Look, Memory, Opening
from psitrial.engine.tally import Rows

_NO_SLOTS = np.zeros(0, np.int64)


def may_open_cohort(design: Design, backlog: Rows) -> bool:
    """Whether few enough cohorts await outcomes."""
    if len(backlog.arm) == 0:
        return True
    return len(np.unique(backlog.cohort[backlog.pending.any(axis=1)])) < design.max_open_cohorts


def kept_slots(design: Design, look: Look, unissued: Ints) -> Ints:
    """Those of a cohort's slots that stand when an arm closes. Usually none do, and all are drawn again.

    A closure may answer to the cohort's own values. So where its counts must be fixed beforehand, the
    closed arm's slots are struck out, and the others stay as they are.
    """
    if not (design.rule.within_cohorts and can_enrol(design, look, look.tally.enrolled)):
        return unissued[:0]
    return unissued[~look.closed[unissued]]


def plan_cohort(
    design: Design,
    look: Look,
    backlog: Rows,
    memory: Memory,
    cohort: int,
    *,
    seed: bytes,
    issued: Ints | None = None,
    may_bar: bool = True,
) -> tuple[Ints, Memory]:
    """A cohort's slots, each an arm or UNASSIGNED, in their order of issue; and the algorithm's new state.

    To redraw the rest of a cohort, give the arms of its slots `issued` so far. No slots, with no value
    pending, means that enrolment is over.
    """
    return cohort_planner(design, look, backlog, memory, cohort, issued=issued, may_bar=may_bar)(seed)


def cohort_planner(
    design: Design,
    look: Look,
    backlog: Rows,
    memory: Memory,
    cohort: int,
    *,
    issued: Ints | None = None,
    may_bar: bool = True,
) -> Callable[[bytes], tuple[Ints, Memory]]:
    """`plan_cohort` for any seed, so that simulated runs that stand alike can share the rest of the work."""
    arrived, rule = look.tally.adding(design, backlog.arm, backlog.values), design.rule
    issued = _NO_SLOTS if issued is None else issued
    if not can_enrol(design, look, arrived.enrolled) or (len(issued) and rule.within_cohorts):
        return lambda seed: (np.zeros(0, np.int64), memory)
    draw = design.schedule.drawing(design, Opening(cohort, look, backlog, arrived, issued, memory, may_bar))
    # A redraw follows a closure, and must not repeat the order that it replaces.
    purpose, closures = (
        f"cohort {cohort} {len(issued)}",
        look.closures + len(look.breaches) + len(look.retired),
    )
    return lambda seed: draw(generator(seed, purpose, closures))
