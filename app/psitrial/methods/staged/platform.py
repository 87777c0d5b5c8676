"""A platform's schedule: each candidate enrols in its own run of stages, beside a control that is in all.

Every stage adds the same number to an arm, so the arms' ratios are the same in all (docs/platforms.md).
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate

import numpy as np

from psitrial.engine.compiled import Bools
from psitrial.engine.parts import Design, Look
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.schedule import Stages

# The stages before an arm that a simulation lists, and has yet to add.
_UNJOINED = 10**9


def platform_round(ratio: int, control_ratio: int, first: int, most: int) -> int:
    """The most participants for each one of the last look, where the `first` candidates grow to `most`.

    At worst, no later candidate shares a stage with another, so each needs controls of its own.
    """
    return most * ratio + (1 + most - first) * control_ratio


@dataclass(frozen=True, eq=False, kw_only=True)
class Platform(Stages):
    has_late_arms = True

    joined: tuple[int, ...]  # by arm: the stages that began before it was added
    room: int  # for arms that may still be added
    largest_round: int  # from `platform_round`

    def stages_before(self, arm: int) -> int:
        return self.joined[arm]

    def arms_in(self, design: Design, cohort: int) -> Bools:
        return _arms_in(self, cohort)

    def completed(self, cohort: int) -> list[int]:
        return [arm for arm, before in self._candidates if before + len(self.looks) <= cohort]

    def balanced_from(self, cohort: int) -> int:
        return max(before for before in self.joined if before < cohort) + 1

    def expects_arms(self, cohort: int) -> bool:
        return bool(self.room) or max(self.joined) >= cohort

    def is_idle(self, design: Design, look: Look, cohort: int) -> bool:
        has_control = self.control == NOBODY or not look.withdrawn[self.control]
        return bool(self.room) and has_control and not self.cohort_size(design, cohort, look)

    def with_late_arm(self, design: Design, arm: int, cohorts: int | None) -> Design:
        return _with_late_arm(design, arm, cohorts)

    def is_last(self, cohort: int) -> bool:
        return not self.room and cohort >= self.stages

    @cached_property
    def stages(self) -> int:
        return max(before for before in self.joined if before != _UNJOINED) + len(self.looks)

    @cached_property
    def ends(self) -> tuple[int, ...]:
        rounds = (int(self.ratios @ _arms_in(self, stage)) for stage in range(1, self.stages + 1))
        return tuple(accumulate(self.growth[0] * each for each in rounds))

    def growth_in(self, stage: int) -> int:
        return self.growth[0]

    def has_room(self, design: Design, look: Look, enrolled: int) -> bool:
        """A stage that has lost all its candidates does not hold up an arm that begins after it."""
        later = range(look.cohorts + 1, self.stages + 1)
        stage = next((stage for stage in later if self.cohort_size(design, stage, look)), later.start)
        return enrolled != look.tally.participants or self._fits(design, look, stage, enrolled)

    def largest_size(self, design: Design, look: Look) -> int:
        later = range(look.cohorts + 1, self.stages + 1)
        return look.tally.participants + sum(self.cohort_size(design, stage, look) for stage in later)

    def sample_sizes(self, design: Design, largest: int) -> range:
        step = self.largest_round * len(self.looks)
        return range(step, largest + 1, step)

    def _open_arms(self, design: Design, look: Look | None, stage: int) -> Bools:
        """A control alone makes no stage."""
        is_open = super()._open_arms(design, look, stage)
        return is_open & any(is_open[arm] for arm, _ in self._candidates)

    def _fits(self, design: Design, look: Look, stage: int, enrolled: int) -> bool:
        return bool(self.cohort_size(design, stage, look)) and super()._fits(design, look, stage, enrolled)

    def _cap_holds_all(self, design: Design) -> bool:
        return design.max_participants >= self.ends[-1]

    @cached_property
    def _candidates(self) -> list[tuple[int, int]]:
        return [(arm, before) for arm, before in enumerate(self.joined) if arm != self.control]


@lru_cache(maxsize=256)
def _arms_in(plan: Platform, stage: int) -> Bools:
    is_in = [before < stage <= before + len(plan.looks) for before in plan.joined]
    return np.array([each or arm == plan.control for arm, each in enumerate(is_in)])


@lru_cache(maxsize=256)
def _with_late_arm(design: Design, arm: int, cohorts: int | None) -> Design:
    """Cached, so that the runs of a simulation share what is worked out for a design."""
    plan, cap = design.schedule, design.max_participants
    assert isinstance(plan, Platform)
    joined = tuple(
        np.where(
            np.arange(design.arms) == arm, _UNJOINED if cohorts is None else cohorts, plan.joined
        ).tolist()
    )
    if cohorts is not None:
        return replace(design, schedule=replace(plan, joined=joined, room=plan.room - 1))
    # The definition's default cap took this arm to share the first controls.
    more = 0 if plan.control == NOBODY else int(plan.ratios[plan.control])
    later = replace(plan, joined=joined, room=plan.room + 1, largest_round=plan.largest_round + more)
    if cap >= plan.looks[-1] * plan.largest_round:
        cap = max(cap, plan.looks[-1] * later.largest_round)
    return replace(design, schedule=later, max_participants=cap, arm_caps=np.full(design.arms, cap))
