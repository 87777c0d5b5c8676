"""What a mapping says of an endpoint's visits. Each function takes a definition that is `by_visit`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Visit
from psitrial.errors import Fault, quoted, unknown
from psitrial.intake.mapping import Condition, EndpointSource, OutcomeMapping, Source, codes_of, parse_mapping


def visits_by_endpoint(definition: TrialDefinition) -> dict[str, list[Visit]]:
    found = defaultdict(list)
    for each in definition.endpoints:
        if isinstance(each, Visit):
            found[each.endpoint].append(each)
    return dict(found)


def visit_source(visit: Visit, mapping: OutcomeMapping) -> EndpointSource:
    """What is said of the endpoint holds for each of its visits, unless the visit says otherwise."""
    if visit.name in mapping.endpoints:
        return mapping.endpoints[visit.name]
    whole = mapping.endpoints.get(visit.endpoint, EndpointSource())
    if (own := whole.visits.get(visit.visit)) is None:
        return whole.model_copy(update={"column": None, "visits": {}})
    picks_rows = own.event is not None or own.where
    merged = {
        "column": own.column or whole.column or (visit.endpoint if picks_rows else None),
        "where": whole.where | own.where,
        "labels": whole.labels | own.labels,
        "missing": [*whole.missing, *own.missing],
        "visits": {},
    }
    return whole.model_copy(update=own.model_dump(exclude_defaults=True) | merged)


def unnested(mapping: OutcomeMapping, definition: TrialDefinition) -> OutcomeMapping:
    """The same mapping with each visit under its own heading, as proposals and forms take an endpoint."""
    sources = dict(mapping.endpoints)
    for name, visits in visits_by_endpoint(definition).items():
        if name in sources and sources[name].visits:
            del sources[name]
            own = {visit.name: visit_source(visit, mapping) for visit in visits}
            sources |= {heading: source for heading, source in own.items() if source != EndpointSource()}
    return mapping.model_copy(update={"endpoints": sources})


def nested(mapping: OutcomeMapping, definition: TrialDefinition) -> OutcomeMapping:
    """The same mapping as a person would write it: under `visits`, with what they share said once."""
    if not (groups := visits_by_endpoint(definition)):
        return mapping
    document = unnested(mapping, definition).model_dump(exclude_defaults=True)
    sources = document.get("endpoints", {})
    for name, visits in groups.items():
        own = {
            visit.visit: {"column": visit.name} | sources.pop(visit.name)
            for visit in visits
            if visit.name in sources
        }
        if own:
            shared = _taken_out(list(own.values())) if len(own) == len(visits) else {}
            sources[name] = shared | {"visits": own}
    return parse_mapping(document)


def _taken_out(sources: list[dict[str, Any]]) -> dict[str, Any]:
    """The column and the conditions that all have."""
    shared: dict[str, Any] = {}
    if len({source["column"] for source in sources}) == 1:
        for source in sources:
            shared["column"] = source.pop("column")
    for column, condition in list(sources[0].get("where", {}).items()):
        if all(source.get("where", {}).get(column) == condition for source in sources):
            for source in sources:
                shared.setdefault("where", {})[column] = source["where"].pop(column)
    return shared


def visit_faults(mapping: OutcomeMapping, definition: TrialDefinition) -> Iterator[Fault]:
    groups = visits_by_endpoint(definition)
    for part, sources in (("endpoints", mapping.endpoints), ("baseline", mapping.baseline)):
        for name, source in sources.items():
            if source.visits and (part == "baseline" or name not in groups):
                yield Fault(
                    'has no visits in the definition; pick its rows by "event" or "where"', f"{part}.{name}"
                )
    for name, visits in groups.items():
        whole, where = mapping.endpoints.get(name, EndpointSource()), f"endpoints.{name}"
        known = [visit.visit for visit in visits]
        for stray in (visit for visit in whole.visits if visit not in known):
            yield Fault(unknown("visit", stray, known), f"{where}.visits")
        if whole.event is not None:
            yield Fault('has several visits; give each its "event" under "visits"', where)
        for visit in visits:
            if visit.name in mapping.endpoints and name in mapping.endpoints:
                yield Fault(f'{quoted(visit.name)} is mapped by itself too; put that under "visits"', where)
        for first, second in combinations(visits, 2):
            one, other = visit_source(first, mapping), visit_source(second, mapping)
            if folded(one.column or first.name) == folded(other.column or second.name) and _overlap(
                one, other
            ):
                both = f"{quoted(first.visit)} and {quoted(second.visit)}"
                yield Fault(
                    f'{both} would read the same cells; give each its own column, "event" or "where"', where
                )
                break


def _overlap(one: Source, other: Source) -> bool:
    """Whether nothing tells their rows apart."""
    ours, theirs = _conditions(one), _conditions(other)
    if ours.keys() - theirs.keys() and theirs.keys() - ours.keys():
        return False
    return not any(_exclude(ours[column], theirs[column]) for column in ours.keys() & theirs.keys())


def _conditions(source: Source) -> dict[str, Condition]:
    at_event = {} if source.event is None else {"": source.event}
    return at_event | {folded(column): condition for column, condition in source.where.items()}


def _exclude(one: Condition, other: Condition) -> bool:
    ours, theirs = (set(map(folded, codes_of(condition))) for condition in (one, other))
    if isinstance(one, dict):
        return not isinstance(other, dict) and theirs <= ours
    return ours <= theirs if isinstance(other, dict) else ours.isdisjoint(theirs)
