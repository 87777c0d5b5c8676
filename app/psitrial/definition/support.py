"""Which fields go with which goal, and which stopping rules can be put off. The registries decide."""

from collections.abc import Iterator

from pydantic import BaseModel

from psitrial.definition.definition import TrialDefinition
from psitrial.engine.goals.registry import GOALS
from psitrial.engine.parts import Design
from psitrial.errors import Fault, Message, choices, unknown


def delay_faults(design: Design) -> Iterator[Fault]:
    """A stop can be put off only where the guarantee covers every later look."""
    rule = design.rule
    if design.min_participants > design.max_participants:
        yield Fault(
            Message("must be at most {max_participants}, {most:,}", most=design.max_participants),
            "min_participants",
        )
    for field, is_set in (("stops", design.advised), ("min_participants", design.min_participants)):
        if is_set and rule.observe is not None:
            yield Fault(
                Message(
                    "this rule gives one verdict, which cannot be put off; remove it, or use {'concurrent'}"
                ),
                field,
            )
    if design.advised and rule.guarantee == "calibrated":
        yield Fault(
            Message("a calibration covers no look after an overruled stop; remove it, or use {'concurrent'}"),
            "stops",
        )


def goal_faults(definition: TrialDefinition) -> Iterator[Fault]:
    """The goal is known, has the fields that it needs, and has none of another goal's."""
    goal = GOALS.get(definition.goal)
    if goal is None:
        yield Fault(unknown("goal", definition.goal, list(GOALS)), "goal")
        return
    if goal.since > definition.rules_version:
        yield Fault(f"rules version {definition.rules_version} has no such goal; use the latest", "goal")
    candidates = sum(not arm.control for arm in definition.arms)
    for field in goal.needs:
        if getattr(definition, field) is None:
            yield Fault(
                Message("goal {goal} needs {what}", goal=choices([goal.name]), what=goal.wanted(candidates)),
                field,
            )
    parts: list[tuple[str, BaseModel]] = [("", definition)]
    parts += [(f"arms[{index}].", arm) for index, arm in enumerate(definition.arms)]
    parts += [(f"endpoints[{index}].", endpoint) for index, endpoint in enumerate(definition.endpoints)]
    for field in dict.fromkeys(field for other in GOALS.values() for field in (*other.needs, *other.takes)):
        owners = [other.name for other in GOALS.values() if field in (*other.needs, *other.takes)]
        for place, part in parts if goal.name not in owners else ():
            if getattr(part, field, None) is not None:
                advice = "applies only to goal {goals}; set that goal or remove it"
                yield Fault(Message(advice, goals=choices(owners, " or ")), place + field)
