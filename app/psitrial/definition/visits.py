"""An endpoint that is measured at several visits: its checks, its values and its mixed model.

Each visit but the primary one is an endpoint of its own, a `Visit`, so it is pending, missing, recorded and
corrected by itself. The endpoint as it was declared stands for its primary visit.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint, Visit
from psitrial.definition.phrases import listed
from psitrial.engine.baseline.mixed import VisitModel
from psitrial.errors import Fault, Message, quoted, unknown
from psitrial.methods.registry import RULEBOOKS


def repeated(definition: TrialDefinition) -> list[Endpoint]:
    """The endpoints that have visits."""
    return [endpoint for endpoint in definition.endpoints if endpoint.visits]


def names_by_visit(endpoint: Endpoint) -> dict[str, str]:
    """The name under which each visit's value is kept, in the visits' order."""
    return {
        visit: endpoint.name if visit == endpoint.primary else endpoint.heading_at(visit)
        for visit in endpoint.visits or ()
    }


def up_to_primary(endpoint: Endpoint) -> list[str]:
    """The visits that its claims read."""
    visits = endpoint.visits or []
    return visits[: visits.index(endpoint.primary) + 1] if endpoint.primary in visits else visits


def by_visit(definition: TrialDefinition) -> TrialDefinition:
    """As files have it: every visit in its order, and the primary one under its heading like the others."""
    if not repeated(definition):
        return definition
    endpoints: list[Endpoint] = []
    for endpoint in definition.declared_endpoints:
        visits = (Visit.of(endpoint, visit) for visit in endpoint.visits or ())
        endpoints += [each.model_copy(update={"adjust_for": endpoint.adjust_for}) for each in visits] or [
            endpoint
        ]
    return definition.model_copy(update={"endpoints": endpoints})


def in_visit_order(definition: TrialDefinition) -> list[Endpoint]:
    """The endpoints, with each one's visits together."""
    named = {endpoint.name: endpoint for endpoint in definition.endpoints}
    groups = (names_by_visit(each).values() or [each.name] for each in definition.declared_endpoints)
    return [named[name] for group in groups for name in group]


def primary_headings(definition: TrialDefinition) -> dict[str, str]:
    """Each primary visit's endpoint, by its heading."""
    return {endpoint.heading: endpoint.name for endpoint in repeated(definition)}


def headings(definition: TrialDefinition, names: Iterable[str]) -> list[str]:
    """Names of values as people should read them, with the primary visit named like the others."""
    own = {endpoint.name: endpoint.heading for endpoint in repeated(definition)}
    return [own.get(name, name) for name in names]


def by_headings(definition: TrialDefinition, values: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(headings(definition, values), values.values(), strict=True))


def by_their_visits(endpoint: Endpoint, reported: Any) -> Iterator[tuple[str, Any]]:
    """What was sent for an endpoint with visits, by the definition's spelling of each. Raises ValueError."""
    visits = {folded(visit): visit for visit in endpoint.visits or ()}
    if not isinstance(reported, dict):
        example = f'{{"{endpoint.primary}": {"null" if reported is None else 30}}}'
        raise ValueError(
            f"is measured at {listed(list(visits.values()), limits.VISITS)}; say which, as in {example}"
        )
    for visit, value in reported.items():
        if folded(visit) not in visits:
            raise ValueError(unknown("visit", visit, list(visits.values())))
        yield visits[folded(visit)], value


def gathered(definition: TrialDefinition, values: Mapping[str, Any]) -> dict[str, Any]:
    """Kept values as they are sent: an endpoint's visits in one object."""
    found = dict(values)
    for endpoint in repeated(definition):
        if own := {
            visit: found.pop(name) for visit, name in names_by_visit(endpoint).items() if name in found
        }:
            found[endpoint.name] = own
    return found


def visit_models(definition: TrialDefinition) -> dict[int, VisitModel]:
    """By measure. A visit after the primary one comes late, so no earlier visit's model has it."""
    models = {}
    for endpoint in repeated(definition):
        columns = tuple(map(definition.endpoint_names.index, names_by_visit(endpoint).values()))
        primary = definition.endpoint_names.index(endpoint.name)
        for place, column in enumerate(columns):
            models[column] = VisitModel(columns[: max(place, columns.index(primary)) + 1], primary)
    return models


def visit_faults(definition: TrialDefinition) -> Iterator[Fault]:
    """They come before all others, which take each visit for an endpoint."""
    names = [endpoint.name for endpoint in definition.declared_endpoints]
    taken = set(map(folded, [*names, *definition.baseline_names]))
    for index, endpoint in enumerate(definition.declared_endpoints):
        where, visits = f"endpoints[{index}]", endpoint.visits or []
        if not visits:
            if endpoint.primary_visit:
                message = Message("applies only with {`visits`}; list them, or remove it")
                yield Fault(message, f"{where}.primary_visit")
            continue
        if objection := next(_objections(definition, endpoint, taken), None):
            yield Fault(objection, f"{where}.visits")
        if endpoint.primary not in visits:
            yield Fault(unknown("visit", str(endpoint.primary), visits), f"{where}.primary_visit")
    if len(definition.endpoints) > limits.ENDPOINTS:
        yield Fault(f"may be at most {limits.ENDPOINTS}, counting each visit as one; use fewer", "endpoints")
    yield from _claim_faults(definition)


def _objections(definition: TrialDefinition, endpoint: Endpoint, taken: set[str]) -> Iterator[str]:
    visits = endpoint.visits or []
    if not family_of(endpoint).has_sd:
        yield "only a normal or lognormal endpoint is fitted over visits; make each visit an endpoint"
    if not RULEBOOKS[definition.rules_version].has_visits:
        yield f"rules version {definition.rules_version} has none; use the latest"
    if len(set(map(folded, visits))) < len(visits):
        yield "a visit is there twice; visits must differ by more than letter case or spacing"
    for heading in map(endpoint.heading_at, visits):
        if len(heading) > limits.NAME_LENGTH:
            yield f"a visit's column, {quoted(heading)}, is over {limits.NAME_LENGTH} characters; shorten it"
        if folded(heading) in taken:
            yield f"a visit takes the column {quoted(heading)}, which is in use; rename one of the two"
        taken.add(folded(heading))


def _claim_faults(definition: TrialDefinition) -> Iterator[Fault]:
    visits = {
        each.heading_at(visit): each.name for each in repeated(definition) for visit in each.visits or ()
    }
    if definition.dose_response and (name := definition.dose_response.endpoint) in visits:
        yield Fault(_claim_objection(visits[name]), "dose_response.endpoint")
    parts: dict[str, Any] = {f"constraints[{k}]": each for k, each in enumerate(definition.constraints)}
    for where, part in (parts | {"choose_by": definition.choose_by}).items():
        if part and part.endpoint in visits:
            yield Fault(_claim_objection(visits[part.endpoint]), f"{where}.endpoint")
        for name, weight in ((part and part.weights) or {}).items():
            if weight and (name in visits or name in visits.values()):
                message = Message(
                    "{name!r} has visits, so a model estimates it, and it cannot be in a sum; give it "
                    "its own {constraint}",
                    name=visits.get(name, name),
                )
                yield Fault(message, f"{where}.weights")


def _claim_objection(name: str) -> str:
    return Message("claims are about an endpoint's {`primary_visit`}; name {name!r}, and set that", name=name)
