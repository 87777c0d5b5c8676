"""Planned looks: the size of each stage, its allocation, and the error spending function."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.looks import cohorts_ready, enrolling
from psitrial.engine.parts import UNASSIGNED, Design, Drawing, Look, Memory, Opening, Schedule
from psitrial.engine.problem import NOBODY
from psitrial.engine.sampling.blocks import random_blocks
from psitrial.engine.sampling.simple import drawn_sizes
from psitrial.engine.tally import Rows

# A power of the information time, one of Lan and DeMets's two functions, or the cumulative shares.
Spending = float | str | tuple[float, ...]
# A last look that does not wait takes a stage in groups of so many, and leaves out the last that is complete.
CUT_EVERY = 10


def selecting_looks(candidates: int, keep: Sequence[int]) -> dict[int, int]:
    """The most candidates that go on after each look that leaves fewer than there were."""
    steps = enumerate(pairwise((candidates, *keep)), start=1)
    return {look: after for look, (before, after) in steps if after < before}


def round_size(ratios: Sequence[int], control: int, keep: Sequence[int], stage: int) -> int:
    """The sum of a stage's ratios. After a selection, it is the most that the arms kept could come to."""
    if not 1 < stage <= len(keep) + 1:
        return sum(ratios)
    candidates = sorted(ratio for arm, ratio in enumerate(ratios) if arm != control)
    return sum(ratios) - sum(candidates[: -keep[stage - 2]])


def stage_ends(
    sizes: Sequence[int], ratios: Sequence[int], control: int, keep: Sequence[int]
) -> tuple[int, ...]:
    """By stage: the participants in the whole trial when it ends, if only `keep` has closed any arm."""
    stages = enumerate(pairwise((0, *sizes)), start=1)
    return tuple(accumulate((to - since) * round_size(ratios, control, keep, k) for k, (since, to) in stages))


@dataclass(frozen=True, eq=False)
class Stages(Schedule):
    """Each cohort is a stage: every open arm in its ratio."""

    shrinks = True
    has_late_arms = False  # with looks of their own

    looks: tuple[int, ...]  # as locked, in each open arm whose ratio is 1. The tests go by these
    sizes: tuple[int, ...]  # the same as amended. Enrolment goes by these
    ratios: Ints  # by arm
    in_blocks: bool  # of hidden size. Otherwise a stage's order is wholly random
    spending: Spending
    futility: float | None
    gaussian: tuple[bool, ...]  # by endpoint: whether its values, as analysed, can be
    multiplicity: str | None  # the name of the procedure by which a screen's arms share δ, unless the default
    keep: tuple[int, ...] = ()  # by look but the last: the most candidates that go on. Empty if all do
    control: int = NOBODY

    @cached_property
    def growth(self) -> tuple[int, ...]:
        """The participants that each stage adds to an arm whose ratio is 1."""
        return tuple(after - before for before, after in pairwise((0, *self.sizes)))

    def growth_in(self, stage: int) -> int:
        return self.growth[stage - 1]

    @cached_property
    def stages(self) -> int:
        """How many the trial plans."""
        return len(self.looks)

    @cached_property
    def weights(self) -> tuple[int, ...]:
        """The combination test's squared weights: each stage's growth as locked, whatever is amended."""
        return tuple(after - before for before, after in pairwise((0, *self.looks)))

    @cached_property
    def ends(self) -> tuple[int, ...]:
        return stage_ends(self.sizes, self.ratios.tolist(), self.control, self.keep)

    @property
    def selects(self) -> bool:
        return bool(self.keep)

    def keeps(self, cohort: int) -> int | None:
        return self._selections.get(cohort)

    @cached_property
    def _selections(self) -> dict[int, int]:
        return selecting_looks(len(self.ratios) - (self.control != NOBODY), self.keep)

    @cached_property
    def spending_times(self) -> tuple[float, ...]:
        """Each interim look's share of the planned sample size. Without `keep` it is the information time."""
        *early, last = stage_ends(self.looks, self.ratios.tolist(), self.control, self.keep)
        return tuple(size / last for size in early)

    def spent(self, level: float) -> tuple[float, ...]:
        """The error spending function: how much of a one-sided `level` may be spent by each look."""
        times = self.spending_times
        match self.spending:
            case "obrien-fleming":
                early = [2 * float(ndtr(ndtri(level / 2) / math.sqrt(t))) for t in times]
            case "pocock":
                early = [level * math.log1p((math.e - 1) * t) for t in times]
            case tuple(shares):
                early = [level * share for share in shares[:-1]]
            case power:
                early = [level * t ** float(power) for t in times]
        return (*early, level)

    def cohort_size(self, design: Design, cohort: int, look: Look | None = None) -> int:
        if cohort > self.stages:
            return 0
        return self.growth_in(cohort) * sum(self._open_ratios(design, look, cohort).tolist())

    def cohort_end(self, design: Design, cohort: int) -> int:
        return (0, *self.ends)[min(cohort, len(self.ends))]

    def whole_cohorts(self, design: Design, sequence: int) -> int:
        return bisect_right(self.ends, sequence)

    def is_last(self, cohort: int) -> bool:
        return cohort >= len(self.looks)

    def has_room(self, design: Design, look: Look, enrolled: int) -> bool:
        """A stage that has begun is finished."""
        return self._fits(design, look, look.cohorts + 1, enrolled) or enrolled != look.tally.participants

    def largest_size(self, design: Design, look: Look) -> int:
        # As locked, so that no later amendment changes what this look does in a replay.
        later = list(enumerate(self.weights, start=1))[look.cohorts :]
        return look.tally.participants + sum(size * self._round(design, look, k) for k, size in later)

    def places_left(self, design: Design, look: Look, enrolled: Ints, cohort: int, unissued: int) -> int:
        places, stage = unissued, cohort + 1
        while self._fits(design, look, stage, int(enrolled.sum()) + places):
            places, stage = places + self.growth_in(stage) * self._round(design, look, stage), stage + 1
        return places

    def sample_sizes(self, design: Design, largest: int) -> range:
        # After a selection, one more in each arm adds fewer to the trial.
        step = -(-self.ends[-1] // self.sizes[-1])
        return range(int(self.ratios.sum()) * len(self.looks), largest + 1, step)

    def fixed_ratios(self, design: Design) -> Ints:
        return self.ratios

    def drawing(self, design: Design, opening: Opening) -> Drawing:
        """An arm that is reopened within the stage still gets its whole share."""
        issued, enrolled = opening.issued, opening.arrived.participants
        # A stage that begins before its selection is made has every open arm.
        is_open = self._open_arms(design, opening.look, opening.cohort)
        growth = self.growth_in(opening.cohort) if opening.cohort <= self.stages else 0
        whole = growth * sum(self.ratios[is_open].tolist())
        if not (whole and (len(issued) or self._has_places(design, opening.cohort, enrolled + whole))):
            return lambda rng: (np.zeros(0, np.int64), opening.memory)
        size, is_stratified = design.max_participants - enrolled, _is_drawn_by_person(design, opening)
        if not (self.in_blocks or is_stratified):
            return self._shuffled(design, opening, is_open, size)
        ratios = self.ratios * is_open
        if len(issued):
            # Strata can leave an arm past its share, and the stage still ends at its planned total.
            of_open = whole - int(np.count_nonzero(ratios[issued]))
            size = max(min(size, of_open, self.cohort_size(design, opening.cohort) - len(issued)), 0)
        if is_stratified:
            return lambda rng: (np.full(min(size, whole), UNASSIGNED), opening.memory)

        def draw(rng: Generator) -> tuple[Ints, Memory]:
            slots = random_blocks(ratios, growth, rng)
            for arm, count in enumerate(np.bincount(issued).tolist()) if len(issued) else ():
                slots = np.delete(slots, np.flatnonzero(slots == arm)[:count])
            return slots[:size], opening.memory

        return draw

    def before_pending(self, design: Design, ready: int) -> int:
        """Stop well before a pending value, because those just before it over-represent early events."""
        if not design.rulebook.keeps_planned_weights:
            return ready
        return max(ready // CUT_EVERY - 1, 0) * CUT_EVERY

    def after_stop(self, backlog: Rows, whole_cohorts: int) -> tuple[Rows, int]:
        """No person ended enrolment, so part of a stage must not spend the error that is left."""
        ready = cohorts_ready(backlog, whole_cohorts)
        return backlog.between(0, int(backlog.cohort.searchsorted(ready, side="right"))), ready

    def _shuffled(self, design: Design, opening: Opening, is_open: Bools, most: int) -> Drawing:
        """The arms' sizes are drawn once, as the stage opens, so that no closure within it can move one."""
        issued, arms = opening.issued, is_open.nonzero()[0]
        planned = _planned_sizes(self, design, opening.cohort)
        known, in_open = planned.copy(), tuple(planned[arms].tolist())
        if len(issued) and opening.memory:
            # An arm may have been added since.
            known[: len(opening.memory["sizes"])] = opening.memory["sizes"]
        elif len(issued):
            # A restore has lost the sizes, but not their total.
            most = min(most, sum(in_open) - int(is_open[issued].sum()))
        most = max(min(most, sum(planned.tolist()) - len(issued)), 0)
        left = np.maximum(known - np.bincount(issued, minlength=design.arms), 0) if len(issued) else known
        are_known, in_order = len(issued) or design.rule.has_table_of_counts, arms.repeat(left[arms])

        def draw(rng: Generator) -> tuple[Ints, Memory]:
            if are_known:
                sizes, slots = known, in_order.copy()
            else:
                sizes = known.copy()
                sizes[arms] = drawn = drawn_sizes(in_open, rng)
                slots = arms.repeat(drawn)
            rng.shuffle(slots)
            return slots[:most], {"sizes": sizes}

        return draw

    def _open_arms(self, design: Design, look: Look | None, stage: int) -> Bools:
        """Without a look, as if none had closed."""
        return self.arms_in(design, stage) if look is None else enrolling(design, look, stage)

    def _open_ratios(self, design: Design, look: Look | None, stage: int) -> Ints:
        return self.ratios * self._open_arms(design, look, stage)

    def _round(self, design: Design, look: Look, stage: int) -> int:
        return round_size(self._open_ratios(design, look, stage).tolist(), self.control, self.keep, stage)

    def _fits(self, design: Design, look: Look, stage: int, enrolled: int) -> bool:
        """Whether a stage can be begun, once any selection before it is made."""
        if stage > self.stages:
            return False
        return self._cap_holds_all(design) or self._has_places(
            design, stage, enrolled + self.growth_in(stage) * self._round(design, look, stage)
        )

    def _has_places(self, design: Design, stage: int, total: int) -> bool:
        """A stage that would take the trial to a `total` past the cap is not begun."""
        return stage <= self.stages and (total <= design.max_participants or self._cap_holds_all(design))

    def _cap_holds_all(self, design: Design) -> bool:
        return design.max_participants >= self._size_with_every_arm

    @cached_property
    def _size_with_every_arm(self) -> int:
        return self.sizes[-1] * int(self.ratios.sum())


@lru_cache(maxsize=256)
def _planned_sizes(plan: Stages, design: Design, stage: int) -> Ints:
    """By arm, as if none had closed."""
    return plan.growth_in(stage) * plan._open_ratios(design, None, stage)


def _is_drawn_by_person(design: Design, opening: Opening) -> bool:
    """The rest of a stage must not make up for an arm that some could not have, or its odds would rise."""
    if design.restricted or (design.covariates and design.covariates.strata):
        return True
    return bool(len(opening.issued)) and opening.backlog.has_barred


def stages_of(design: Design) -> Stages:
    assert isinstance(design.schedule, Stages), "the rule is given only designs with planned looks"
    return design.schedule
