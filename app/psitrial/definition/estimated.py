"""What a design may ask of an endpoint whose estimate is no average of its values."""

from collections.abc import Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import FAMILIES, family_of
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.values import columns_of
from psitrial.engine.goals.registry import GOALS
from psitrial.errors import Fault, Message, choices, quoted


def estimated_faults(definition: TrialDefinition) -> Iterator[Fault]:
    names = set(map(folded, [*definition.endpoint_names, *definition.baseline_names]))
    for index, endpoint in enumerate(definition.endpoints):
        where, family = f"endpoints[{index}]", family_of(endpoint)
        for field in dict.fromkeys(field for other in FAMILIES.values() for field in other.own_fields):
            is_given = getattr(endpoint, field) != Endpoint.model_fields[field].default
            if is_given and field not in family.own_fields:
                types = " or ".join(repr(each.name) for each in FAMILIES.values() if field in each.own_fields)
                yield Fault(f"applies only to type {types}; set that or remove it", f"{where}.{field}")
        if definition.rules_version < family.first_version:
            message = f"rules version {definition.rules_version} has no such endpoint; use the latest"
            yield Fault(message, f"{where}.type")
        for column in columns_of(endpoint):
            if column.name != endpoint.name and folded(column.name) in names:
                message = f"part of its value takes the column {quoted(column.name)}; rename one of the two"
                yield Fault(message, f"{where}.name")
            names.add(folded(column.name))
        if not family.is_transitive:
            yield from _ranking_faults(definition, endpoint, where)


def _has_limit_on_a_share(definition: TrialDefinition, endpoint: Endpoint) -> bool:
    own = [each for each in definition.constraints if each.endpoint == endpoint.name]
    return any(each.from_level is not None and not each.versus for each in own)


def _ranking_faults(definition: TrialDefinition, endpoint: Endpoint, where: str) -> Iterator[Fault]:
    candidates, goal = sum(not arm.control for arm in definition.arms), GOALS.get(definition.goal)
    why = f"{quoted(endpoint.name)} is compared only with the control"
    if candidates == len(definition.arms) and not _has_limit_on_a_share(definition, endpoint):
        yield Fault(
            Message("{why}; give an arm `control: true`", code="compared_with_control", why=why),
            f"{where}.type",
        )
    elif definition.choose_by:
        if definition.choose_by.endpoint == endpoint.name:
            yield Fault(
                Message("{why}, so it cannot rank arms; choose by another, or use goal {'screen'}", why=why),
                "choose_by.endpoint",
            )
    elif goal and not goal.comparison.alone and endpoint.better != "neither" and candidates > 1:
        yield Fault(
            Message(
                "{why}, and goal {goal} compares candidates; use goal {'screen'}, or set this to "
                "'neither'. Either way, give it a {constraint}",
                why=why,
                goal=choices([goal.name]),
            ),
            f"{where}.better",
        )
