"""Planning a cohort: the burn-in, the caps and the reserved shares around any algorithm."""

import math
from bisect import bisect_right

import numpy as np

from psitrial.engine.compiled import Ints
from psitrial.engine.draws import generator
from psitrial.engine.looks import can_enrol
from psitrial.engine.parts import Design, Look, Memory, Situation
from psitrial.engine.sampling.blocks import running_blocks
from psitrial.engine.sampling.stages import plan_stage
from psitrial.engine.sampling.uniform import UNIFORM, equal_slots
from psitrial.engine.tally import Rows, Tally

_NO_SLOTS = np.zeros(0, np.int64)


def has_burn_in(design: Design, cohort: int) -> bool:
    return cohort == 1 and design.algorithm.burn_in


def cohort_size(design: Design, cohort: int) -> int:
    """With every arm open."""
    if design.stages is not None or design.external:
        return external_end(design, cohort) - external_end(design, cohort - 1)
    return design.burn_in_per_arm * design.first_arms if has_burn_in(design, cohort) else design.cohort_size


def external_end(design: Design, cohort: int) -> int:
    """The sequence number that ends a cohort, where another system allocates."""
    if design.stages is None:
        return cohort * design.cohort_size
    return (0, *design.stages.ends)[min(cohort, len(design.stages.ends))]


def external_cohorts(design: Design, sequence: int) -> int:
    """How many cohorts are whole by a sequence number."""
    return (
        sequence // design.cohort_size
        if design.stages is None
        else bisect_right(design.stages.ends, sequence)
    )


def may_open_cohort(design: Design, backlog: Rows) -> bool:
    """Whether few enough cohorts await outcomes."""
    if len(backlog.arm) == 0:
        return True
    return len(np.unique(backlog.cohort[backlog.pending.any(axis=1)])) < design.max_open_cohorts


def control_slots(design: Design, size: int) -> int:
    return math.ceil(design.control_share * size - 1e-9)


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
) -> tuple[Ints, Memory]:
    """A cohort's arms in the order of issue, and the learner's new state.

    To redraw the rest of a cohort, give the arms of its slots `issued` so far. No slots, with no value
    pending, means that enrolment is over.
    """
    arrived, rule = look.tally.adding(design, backlog.arm, backlog.values), design.rule
    issued = _NO_SLOTS if issued is None else issued
    if not can_enrol(design, look, arrived.enrolled) or (len(issued) and rule.within_cohorts):
        return np.zeros(0, np.int64), memory
    # A redraw follows a closure, and must not repeat the order that it replaces.
    rng = generator(
        seed, f"cohort {cohort} {len(issued)}", look.closures + len(look.breaches) + len(look.retired)
    )
    if design.stages is not None:
        return plan_stage(design, look, cohort, arrived.participants, issued, rng), memory
    enrolled, room = arrived.participants, (design.arm_caps - arrived.enrolled) * ~look.closed
    size = min(
        cohort_size(design, cohort) - len(issued), design.max_participants - enrolled, sum(room.tolist())
    )
    hidden = design.algorithm is UNIFORM and design.rulebook.hides_blocks
    if has_burn_in(design, cohort):
        blocks = equal_slots(arrived.enrolled, room, size, rng)
        return rng.permutation(blocks) if rule.within_cohorts or hidden else blocks, memory
    if hidden:
        return _in_hidden_blocks(design, room, size, enrolled, issued, memory, rng)

    expected = arrived.observed.copy()
    if len(backlog.arm):
        expected = look.tally.adding(
            design, backlog.arm, np.where(backlog.pending, 0.0, backlog.values)
        ).observed
    slots, owed = [], _owed_to_control(design, room, size, issued)
    ahead = 0 if design.rulebook.control_share_is_floor else owed
    before, counts = arrived.enrolled, None
    if design.equal_share or (design.control_share and not design.rulebook.control_share_is_floor):
        slots.append(_reserved(design, arrived.enrolled, room, size, ahead, rng))
        counts = np.bincount(slots[0], minlength=design.arms)
        arrived = arrived._replace(enrolled=arrived.enrolled + counts)
        expected, room, size = expected + counts[:, None], room - counts, size - len(slots[0])

    # A look whose stop was put off has left the algorithm nothing to aim at.
    if look.deferred or (design.algorithm.burn_in and _awaits_first_values(arrived, room)):
        slots.append(equal_slots(arrived.enrolled, room, size, rng))
    elif size:
        bounds = rule.foresee(design, look, backlog) if rule.foresee else rule.bounds(design, enrolled)
        situation = Situation(look, arrived, expected, room, look.contender, bounds, counts)
        planned, memory = design.algorithm.plan(design, situation, memory, size, rng)
        slots.append(planned)
    order = slots[0] if len(slots) == 1 else np.concatenate([_NO_SLOTS, *slots])
    if owed:
        _top_up_control(design, order, owed, before, rng)
    rng.shuffle(order)
    return order, memory


def _in_hidden_blocks(
    design: Design,
    room: Ints,
    size: int,
    enrolled: int,
    issued: Ints,
    memory: Memory,
    rng: np.random.Generator,
) -> tuple[Ints, Memory]:
    """Equal allocation in which no count by arm tells the last slot. A control's share is counted out."""
    controls, control = np.zeros(0, np.int64), design.problem.control
    if design.control_share and room[control]:
        # Its equal part is rounded at random, so that it holds on average.
        equal_part = int(size / np.count_nonzero(room) + rng.random())
        left_over = size - (sum(room.tolist()) - int(room[control]))
        count = max(_owed_to_control(design, room, size, issued), equal_part, left_over)
        controls, room = (
            np.full(min(count, size, int(room[control])), control),
            room * (np.arange(len(room)) != control),
        )
    begun = np.asarray(memory.get("block", ()), np.int64)
    others = size - len(controls)
    to_come = (design.max_participants - enrolled) * others // max(size, 1)
    slots, rest = running_blocks(begun, room, others, to_come, rng)
    return rng.permutation(np.concatenate([controls, slots])), {"block": rest}


def _awaits_first_values(arrived: Tally, room: Ints) -> bool:
    if np.count_nonzero(arrived.observed) == arrived.observed.size:
        return False
    return not arrived.observed[room > 0].all()


def _owed_to_control(design: Design, room: Ints, size: int, issued: Ints) -> int:
    if not design.control_share:
        return 0
    control = design.problem.control
    owed = control_slots(design, size + len(issued)) - int((issued == control).sum())
    return max(min(owed, size, int(room[control])), 0)


def _reserved(
    design: Design, enrolled: Ints, room: Ints, size: int, controls: int, rng: np.random.Generator
) -> Ints:
    """The equal share, with at least so many `controls`."""
    # Rounded at random, so that the share holds on average in cohorts of any size.
    spread = equal_slots(enrolled, room, min(size, int(design.equal_share * size + rng.random())), rng)
    if not design.control_share:
        return spread
    control = design.problem.control
    controls = max(controls, int((spread == control).sum()))
    return np.concatenate([np.full(controls, control), spread[spread != control][: size - controls]])


def _top_up_control(design: Design, slots: Ints, owed: int, enrolled: Ints, rng: np.random.Generator) -> None:
    """What the control lacks of its floor comes from the arms with most slots, and then most participants."""
    control, counts = design.problem.control, np.bincount(slots, minlength=design.arms)
    if (lacking := min(owed, len(slots)) - int(counts[control])) <= 0:
        return
    rank = counts + (enrolled + rng.random(design.arms)) / (design.max_participants + 1)
    rank[control] = -np.inf
    for _ in range(lacking):
        donor = rank.argmax()
        slots[(slots == donor).argmax()] = control
        rank[donor] -= 1
