"""A definition with planned looks: its checks, its defaults and its stages."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.engine.stages import Stages
from psitrial.errors import Fault

_ONLY_STAGED = ("looks", "spending", "futility")
_NOT_STAGED = ("algorithm", "cohort_size", "burn_in_per_arm", "control_share", "equal_share")
_DEFAULT_SPENDING = 2.0


def full_size(definition: TrialDefinition) -> int:
    """The participants at the last look, if no arm closes."""
    return (definition.looks or [0])[-1] * sum(arm.ratio for arm in definition.arms)


def staged_defaults(definition: TrialDefinition) -> dict[str, object]:
    is_ours = definition.allocation != "external"
    runs_on = "max_open_cohorts" not in definition.model_fields_set
    return {
        "max_participants": definition.max_participants or full_size(definition),
        "max_open_cohorts": len(definition.looks or []) if runs_on else definition.max_open_cohorts,
        "spending": definition.spending or _DEFAULT_SPENDING,
        "randomisation": definition.randomisation or ("blocks" if is_ours and definition.strata else None),
    }


def stages_from(definition: TrialDefinition) -> Stages | None:
    if not definition.is_staged:
        return None
    spending = definition.spending or _DEFAULT_SPENDING
    return Stages(
        looks=tuple(definition.locked.looks or ()),
        sizes=tuple(definition.looks or ()),
        ratios=np.array([arm.ratio for arm in definition.arms], np.int64),
        spending=tuple(spending) if isinstance(spending, list) else spending,
        futility=definition.futility,
        gaussian=tuple(family_of(e).statistics.gaussian and not e.is_censored for e in definition.endpoints),
    )


def staged_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if definition.is_staged:
        yield from _meaningless(definition)
        yield from _look_faults(definition)
        return
    if not definition.max_participants:
        yield Fault("required: give the most participants that the trial may enrol", "max_participants")
    given = [field for field in _ONLY_STAGED if getattr(definition, field) is not None]
    given += [f"arms[{index}].ratio" for index, arm in enumerate(definition.arms) if arm.ratio != 1]
    for field in given:
        yield Fault("applies only to stopping 'staged'; set that or remove it", field)


def needless_fields(definition: TrialDefinition) -> list[str]:
    """Those that it has, and that have no meaning under `staged`."""
    given = [f for f in _NOT_STAGED if f in definition.model_fields_set and getattr(definition, f)]
    return given + [
        f"arms[{i}].max_participants" for i, arm in enumerate(definition.arms) if arm.max_participants
    ]


def _meaningless(definition: TrialDefinition) -> Iterator[Fault]:
    for field in needless_fields(definition):
        yield Fault(
            "has no meaning under 'staged', where `looks` and each arm's `ratio` allocate; remove it", field
        )
    if len(definition.arms) > limits.STAGED_ARMS:
        yield Fault(f"'staged' takes up to {limits.STAGED_ARMS} arms; for more use 'mixture'", "arms")
    if definition.futility and not definition.constraints:
        yield Fault("is about meeting the constraints; give one, or remove it", "futility")


def _look_faults(definition: TrialDefinition) -> Iterator[Fault]:
    looks, spending = definition.looks, definition.spending
    if looks is None:
        yield Fault("required: the participants in each arm at each look, such as [20, 40]", "looks")
        return
    if any(after <= before for before, after in pairwise(looks)):
        yield Fault("must rise: each is the total in an arm by that look, such as [20, 40]", "looks")
    elif full_size(definition) > limits.PARTICIPANTS:
        yield Fault(f"come to more than {limits.PARTICIPANTS:,} participants; use fewer", "looks")
    elif 0 < definition.max_participants < (first := looks[0] * sum(arm.ratio for arm in definition.arms)):
        yield Fault(f"the first stage alone needs {first:,}; raise it, or remove it", "max_participants")
    if isinstance(spending, list):
        if len(spending) != len(looks):
            yield Fault(f"must have one share for each of the {len(looks)} looks", "spending")
        elif any(after < before for before, after in pairwise(spending)):
            yield Fault("must not fall: each is the share spent by that look, such as [0.2, 1]", "spending")
        elif spending[-1] != 1:
            yield Fault("must end at 1, so that the last look spends all that is left", "spending")
