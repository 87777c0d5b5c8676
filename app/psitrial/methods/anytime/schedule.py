"""The schedule of the rules that are valid at any time: a burn-in, then cohorts of one size up to the cap."""

import math
from functools import partial

import numpy as np
from numpy.random import Generator

from psitrial.engine.barring import WEIGHTS, with_floor
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.parts import Design, Drawing, Look, Memory, Opening, Schedule, Situation
from psitrial.engine.sampling.blocks import running_blocks
from psitrial.engine.sampling.cohort_strata import CHANCES, has_blocks
from psitrial.engine.sampling.uniform import UNIFORM, equal_slots
from psitrial.engine.tally import Tally
from psitrial.methods.anytime.pending import plan_for_pending
from psitrial.methods.anytime.sampling.weakest_link import WEAKEST_LINK

_NO_SLOTS = np.zeros(0, np.int64)


class Cohorts(Schedule):
    """It applies the burn-in, the caps and the reserved shares around any algorithm."""

    def cohort_size(self, design: Design, cohort: int, look: Look | None = None) -> int:
        if _is_burn_in(design, cohort) and not design.external:
            return design.burn_in_per_arm * design.first_arms
        return design.cohort_size

    def cohort_end(self, design: Design, cohort: int) -> int:
        return cohort * design.cohort_size

    def whole_cohorts(self, design: Design, sequence: int) -> int:
        return sequence // design.cohort_size

    def largest_size(self, design: Design, look: Look) -> int:
        return int(np.where(look.closed, look.tally.enrolled, design.arm_caps).sum())

    def places_left(self, design: Design, look: Look, enrolled: Ints, cohort: int, unissued: int) -> int:
        return int((design.arm_caps - enrolled)[~look.closed].sum())

    def sample_sizes(self, design: Design, largest: int) -> range:
        return range(self.cohort_size(design, 1), largest + 1, design.cohort_size)

    def fixed_ratios(self, design: Design) -> Ints | None:
        if design.algorithm is not UNIFORM:
            return None
        if design.control_share * design.arms <= 1:
            return np.ones(design.arms, np.int64)
        ratios = np.full(design.arms, round(100 * (1 - design.control_share)) or 1)
        ratios[design.problem.control] = round(100 * design.control_share) * (design.arms - 1)
        return ratios

    def drawing(self, design: Design, opening: Opening) -> Drawing:
        return partial(self.plan, design, opening)

    def plan(self, design: Design, opening: Opening, rng: Generator) -> tuple[Ints, Memory]:
        if not (opening.may_bar and design.rule.allows_barred_arms and design.rulebook.bars_arms):
            return self._plan(design, opening, rng)[:2]
        slots, memory, planned = self._plan(design, _forgetting(opening, WEIGHTS), rng)
        is_open = ~opening.look.closed
        weights = is_open.astype(np.float64) if planned is None else _weights(design, planned, is_open * 1)
        return slots, {**memory, WEIGHTS: with_floor(weights, is_open)}

    def _plan(self, design: Design, opening: Opening, rng: Generator) -> tuple[Ints, Memory, Ints | None]:
        """The slots, the algorithm's state, and the slots that it planned. It plans none in the burn-in."""
        arrived = opening.arrived
        room = (design.arm_caps - arrived.enrolled) * ~opening.look.closed
        size = min(
            self.cohort_size(design, opening.cohort) - len(opening.issued),
            design.max_participants - arrived.participants,
            sum(room.tolist()),
        )
        if _is_burn_in(design, opening.cohort):
            blocks = equal_slots(arrived.enrolled, room, size, rng)
            return rng.permutation(blocks) if self.shuffles_burn_in(design) else blocks, opening.memory, None
        if not (self.independent or has_blocks(design)):
            planned, memory = self.after_burn_in(design, opening, room, size, rng)
            return planned, memory, planned
        planned, memory = self.after_burn_in(design, _forgetting(opening, CHANCES), room.copy(), size, rng)
        weights = _weights(design, planned, room)
        # Draws by stratum are made one by one, so a cap would cut an arm off from the end of the cohort.
        if has_blocks(design) and weights.any() and room[weights > 0].min() >= size:
            memory = {**memory, CHANCES: weights / weights.sum()}
        return self.drawn(planned, weights, room, size, rng), memory, planned

    def drawn(self, planned: Ints, weights: Floats, room: Ints, size: int, rng: Generator) -> Ints:
        """The cohort's slots, given those that were `planned` and each arm's weight in that plan."""
        return planned

    def shuffles_burn_in(self, design: Design) -> bool:
        return design.rule.within_cohorts or self.hides_blocks(design)

    def after_burn_in(
        self, design: Design, opening: Opening, room: Ints, size: int, rng: Generator
    ) -> tuple[Ints, Memory]:
        """The numbers that the algorithm plans for each arm, in a random order."""
        if self.hides_blocks(design):
            return _in_hidden_blocks(design, opening, room, size, rng)

        owed = owed_to_control(design, room, size, opening.issued)
        reserved = self.reserved(design, opening, room, size, rng)
        slots, memory = _by_algorithm(design, opening, reserved, room, size, rng)
        if owed:
            _top_up_control(design, slots, owed, opening.arrived.enrolled, rng)
        rng.shuffle(slots)
        return slots, memory

    def hides_blocks(self, design: Design) -> bool:
        """Equal allocation's blocks have random sizes, and do not end with the cohort."""
        return design.algorithm is UNIFORM

    def reserved(
        self, design: Design, opening: Opening, room: Ints, size: int, rng: Generator
    ) -> Ints | None:
        """The slots that are filled before the algorithm is asked."""
        return equal_share(design, opening.arrived.enrolled, room, size, rng) if design.equal_share else None


def _forgetting(opening: Opening, name: str) -> Opening:
    """What the schedule kept of the last cohort is not the algorithm's."""
    if name not in opening.memory:
        return opening
    return opening._replace(memory={other: kept for other, kept in opening.memory.items() if other != name})


def _is_burn_in(design: Design, cohort: int) -> bool:
    return cohort == 1 and design.algorithm.burn_in


def _weights(design: Design, planned: Ints, room: Ints) -> Floats:
    """In proportion to each arm's chance of a slot."""
    if design.algorithm is not UNIFORM:
        return np.bincount(planned, minlength=design.arms).astype(np.float64)
    weights, control, share = (room > 0).astype(np.float64), design.problem.control, design.control_share
    if share and room[control]:
        weights[control] = max((weights.sum() - 1) * share / (1 - share), 1)
    return weights


def control_slots(design: Design, size: int) -> int:
    return math.ceil(design.control_share * size - 1e-9)


def equal_share(
    design: Design, enrolled: Ints, room: Ints, size: int, rng: Generator, controls: int = 0
) -> Ints:
    """The slots that are spread equally, with at least so many `controls`."""
    # Rounded at random, so that the share holds on average in cohorts of any size.
    spread = equal_slots(enrolled, room, min(size, int(design.equal_share * size + rng.random())), rng)
    if not design.control_share:
        return spread
    control = design.problem.control
    controls = max(controls, int((spread == control).sum()))
    return np.concatenate([np.full(controls, control), spread[spread != control][: size - controls]])


def _by_algorithm(
    design: Design, opening: Opening, reserved: Ints | None, room: Ints, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    """The reserved slots, and then those that the algorithm chooses."""
    _, look, backlog, arrived, _, memory, _ = opening
    expected, counts = arrived.observed.copy(), None
    if len(backlog.arm):
        expected = look.tally.adding(
            design, backlog.arm, np.where(backlog.pending, 0.0, backlog.values)
        ).observed
    if reserved is not None:
        counts = np.bincount(reserved, minlength=design.arms)
        arrived = arrived._replace(enrolled=arrived.enrolled + counts)
        expected, room, size = expected + counts[:, None], room - counts, size - len(reserved)

    chosen = _NO_SLOTS
    # A look whose stop was put off has left the algorithm nothing to aim at.
    if look.deferred or (design.algorithm.burn_in and _awaits_first_values(design, arrived, room)):
        chosen = equal_slots(arrived.enrolled, room, size, rng)
    elif size:
        bounds = design.rule.steering_bounds(design, look, backlog)
        arrived, expected = design.rule.steering_sums(design, look, arrived, expected)
        situation = Situation(look, arrived, expected, room, look.contender, bounds, counts)
        if len(backlog.arm) and _allows_for_pending(design) and backlog.pending.any():
            chosen = plan_for_pending(design, situation, size, rng)
        else:
            chosen, memory = design.algorithm.plan(design, situation, memory, size, rng)
    return chosen if reserved is None else np.concatenate([reserved, chosen]), memory


def _allows_for_pending(design: Design) -> bool:
    """The papers' samplers stay as they were published."""
    return (
        design.rulebook.plans_for_pending and design.rule.within_cohorts and design.algorithm is WEAKEST_LINK
    )


def _in_hidden_blocks(
    design: Design, opening: Opening, room: Ints, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    """Equal allocation in which no count by arm tells the last slot. A control's share is counted out."""
    controls, control = _NO_SLOTS, design.problem.control
    if design.control_share and room[control]:
        # Its equal part is rounded at random, so that it holds on average.
        equal_part = int(size / np.count_nonzero(room) + rng.random())
        left_over = size - (sum(room.tolist()) - int(room[control]))
        count = max(owed_to_control(design, room, size, opening.issued), equal_part, left_over)
        controls = np.full(min(count, size, int(room[control])), control)
        room = room * (np.arange(len(room)) != control)
    begun = np.asarray(opening.memory.get("block", ()), np.int64)
    others = size - len(controls)
    to_come = (design.max_participants - opening.arrived.participants) * others // max(size, 1)
    slots, rest = running_blocks(begun, room, others, to_come, rng)
    return rng.permutation(np.concatenate([controls, slots])), {"block": rest}


def _awaits_first_values(design: Design, arrived: Tally, room: Ints) -> bool:
    if np.count_nonzero(arrived.observed) == arrived.observed.size:
        return False
    return not arrived.observed[room > 0][:, design.in_claims].all()


def owed_to_control(design: Design, room: Ints, size: int, issued: Ints) -> int:
    if not design.control_share:
        return 0
    control = design.problem.control
    owed = control_slots(design, size + len(issued)) - int((issued == control).sum())
    return max(min(owed, size, int(room[control])), 0)


def _top_up_control(design: Design, slots: Ints, owed: int, enrolled: Ints, rng: Generator) -> None:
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
