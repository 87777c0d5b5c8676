"""Constraints on the rate of an event that an endpoint implies: a risk ratio, or a grade that is reached.

Like a weighted sum, each is a measure of its own, after the endpoints.
"""

from collections.abc import Iterator
from typing import NamedTuple

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import EndpointFamily, Objections
from psitrial.definition.families.registry import RATE, RATE_RATIO, family_of
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import plain_text
from psitrial.engine.problem import Event
from psitrial.errors import Message, quoted


class EventMeasure(NamedTuple):
    name: str
    family: EndpointFamily
    endpoint: Endpoint
    constraint: Constraint


def constraint_measures(definition: TrialDefinition) -> list[int]:
    """The measure that each constraint limits."""
    own = iter(range(len(definition.endpoints), len(definition.endpoints) + len(definition.constraints)))
    names = definition.endpoint_names
    return [next(own) if c.measure_weights else names.index(str(c.endpoint)) for c in definition.constraints]


def event_measures(definition: TrialDefinition) -> dict[int, EventMeasure]:
    if not any(constraint.is_on_event for constraint in definition.constraints):
        return {}
    endpoints = {endpoint.name: endpoint for endpoint in definition.endpoints}
    return {
        measure: _measure(endpoints[str(constraint.endpoint)], constraint)
        for constraint, measure in zip(definition.constraints, constraint_measures(definition), strict=True)
        if constraint.is_on_event
    }


def _measure(endpoint: Endpoint, constraint: Constraint) -> EventMeasure:
    level = "" if constraint.from_level is None else f" ({plain_text(constraint.from_level)} or higher)"
    name = f"{endpoint.name}{level}{' rate' if constraint.scale else ''}"
    return EventMeasure(name, RATE_RATIO if constraint.scale else RATE, endpoint, constraint)


def endpoints_by_measure(definition: TrialDefinition) -> dict[int, tuple[Endpoint, EndpointFamily]]:
    """Each measure but the weighted sums: the endpoint that it reads, and its own family."""
    own = {index: (endpoint, family_of(endpoint)) for index, endpoint in enumerate(definition.endpoints)}
    return own | {
        measure: (each.endpoint, each.family) for measure, each in event_measures(definition).items()
    }


def events_of_problem(definition: TrialDefinition) -> Iterator[tuple[int, Event]]:
    """Both types' values run from 0 to 1, and are mirrored on the engine's scale if lower is better."""
    for measure, (_, family, endpoint, constraint) in event_measures(definition).items():
        level, own, index = constraint.from_level, family_of(endpoint), definition.endpoints.index(endpoint)
        cut = 0.5 if level is None else own.coded(level) - 0.5 / (len(own.levels) - 1)
        is_mirrored = endpoint.better == "lower"
        yield measure, Event(index, 1 - cut if is_mirrored else cut, not is_mirrored, family.log)


def event_objections(definition: TrialDefinition, endpoint: Endpoint, constraint: Constraint) -> Objections:
    family, level = family_of(endpoint), constraint.from_level
    field = "scale" if level is None else "from_level"
    if definition.rules_version < 3:
        yield field, f"rules version {definition.rules_version} has no such constraint; use the latest"
    elif level is not None:
        try:
            if not family.levels:
                raise ValueError("only an ordinal endpoint has levels; remove it")
            if not family.coded(level):
                raise ValueError("everyone is at the lowest level or higher; give a later one")
        except ValueError as error:
            yield field, str(error)
    elif not family.has_events:
        why = "it is compared by ratios already" if family.log else "only an event's rate has a risk ratio"
        yield field, f"{why}; remove it"
    elif numbers := [
        c.name for c in definition.covariates if c.name in endpoint.adjust_for and not c.is_category
    ]:
        yield (
            field,
            Message(
                "a risk ratio is stratified, and {name!r} is a number; put its bands in {`adjust_for`}",
                name=numbers[0],
            ),
        )
    measure = _measure(endpoint, constraint)
    if folded(measure.name) in map(folded, definition.endpoint_names):
        yield field, f"results call this {quoted(measure.name)}, which is an endpoint; rename that one"
    yield from measure.family.limit_objections(constraint)
