"""What each role may know of a trial, beyond the routes that it may call.

Each fact is granted by an action, so a new role knows none of them until it is given one.
"""

from collections.abc import Collection
from dataclasses import dataclass

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.windows import days_of
from psitrial.engine.parts import Design
from psitrial.service.access.roles import Action


@dataclass(frozen=True)
class Knowledge:
    arms: bool  # each participant's
    cohorts: bool  # where each one ends
    course: bool  # why there is no place, and which values a look is waiting for
    values: bool  # each participant's, with the reasons for which they changed or the participant left
    pending: bool  # which of a participant's values have come
    warnings: bool  # about the design, which may tell the size of a block


def knowledge_of(actions: Collection[Action], definition: TrialDefinition, design: Design) -> Knowledge:
    """With no actions: what may be shared with anyone who runs the trial."""
    results, values = Action.READ_ANALYSIS in actions, Action.READ_VALUES in actions
    arms = Action.READ_ARMS in actions or not definition.blinded
    return Knowledge(
        arms=arms,
        cohorts=arms or has_fixed_cohorts(design),
        course=results or not definition.blinded,
        values=values,
        # An event can also end the wait for a participant's other values, as a death does.
        pending=values or not reported_early(definition),
        warnings=results or Action.DESIGN in actions,
    )


def has_fixed_cohorts(design: Design) -> bool:
    """Otherwise a cohort's size tells that an arm has closed or filled, and under unequal ratios which."""
    if design.external:
        return True
    has_caps = design.smallest_cap < design.max_participants
    return not (design.schedule.shrinks or design.rule.within_cohorts or design.rule.observe or has_caps)


def reported_early(definition: TrialDefinition) -> list[str]:
    """The endpoints whose event is reported before its absence, so that having a value tells the value."""
    watched = {rule.endpoint for rule in definition.safety_rules}
    return [e.name for e in definition.endpoints if days_of(e) or e.name in watched]
