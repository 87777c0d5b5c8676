"""Whether a mapping fits its trial, and agrees with itself."""

import re
from collections.abc import Iterable, Iterator, Sequence

from psitrial.definition.columns import YES_OR_NO, Column
from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.population import DEVIATION
from psitrial.definition.values import columns_of
from psitrial.definition.visits import by_visit
from psitrial.errors import Fault, Invalid, quoted, unknown
from psitrial.intake.mapping import EndpointSource, OutcomeMapping, ValueSource
from psitrial.intake.meaning.stages import reads_stages
from psitrial.intake.parts import labelled, parts_of
from psitrial.intake.unit_names import TIME_UNITS, plain_unit
from psitrial.intake.visits import unnested, visit_faults, visits_by_endpoint

# A bare `cens` is left out: in many well-known data sets it is 1 for an event.
_OF_CENSORING = re.compile(r"cnsr|(?<!un)censor")
_OF_EVENTS = re.compile(r"^(?!.*(censor|cnsr|free|alive|without|(?<![a-z])no)).*(event|death|died|dead)")
_OF_COUNTS = {"count", "exposure"}


def check_mapping(mapping: OutcomeMapping, definition: TrialDefinition) -> None:
    definition = by_visit(definition)
    if faults := list(visit_faults(mapping, definition)):
        raise Invalid(faults)
    mapping = unnested(mapping, definition)
    # What is said of all of an endpoint's visits must suit any one of them.
    whole = [
        visits[0].model_copy(update={"name": name}) for name, visits in visits_by_endpoint(definition).items()
    ]
    if faults := [
        *_arm_faults(mapping, definition),
        *_site_faults(mapping, definition),
        *_exclusion_faults(mapping, definition),
        *_stage_faults(mapping, definition),
        *_deviation_faults(mapping, definition),
        *_source_faults(mapping.endpoints, [*whole, *definition.endpoints], "endpoint", "endpoints"),
        *_source_faults(mapping.baseline, definition.baseline, "covariate", "baseline"),
        *(
            Fault(message, f"endpoints.{endpoint.name}")
            for endpoint in definition.endpoints
            for message in (*_contradictions(mapping, endpoint), *_flag_objections(mapping, endpoint))
        ),
    ]:
        raise Invalid(faults)


def _arm_faults(mapping: OutcomeMapping, definition: TrialDefinition) -> Iterator[Fault]:
    labels = mapping.arm.labels if mapping.arm else {}
    arms = {folded(name) for name in definition.arm_names}
    yield from _repeated(labels, "arm.labels")
    for arm in labels.values():
        if folded(arm) not in arms:
            yield Fault(unknown("arm", arm, definition.arm_names), field="arm.labels")


def _site_faults(mapping: OutcomeMapping, definition: TrialDefinition) -> Iterator[Fault]:
    if mapping.site and SITE in definition.baseline_names:
        yield Fault('the site is a covariate of this trial; name its column under "baseline"', SITE)
    elif mapping.site and (definition.allocation != "external" or SITE in definition.endpoint_names):
        yield Fault("this trial reads no participant's site from a file; remove it", SITE)


def _exclusion_faults(mapping: OutcomeMapping, definition: TrialDefinition) -> Iterator[Fault]:
    if mapping.exclude_arms and definition.allocation != "external":
        yield Fault("here these come with the request for an allocation; remove it", "exclude_arms")


def _stage_faults(mapping: OutcomeMapping, definition: TrialDefinition) -> Iterator[Fault]:
    if mapping.stage and not reads_stages(definition):
        yield Fault("stages are read only when the file of a platform is analysed; remove it", "stage")


def _deviation_faults(mapping: OutcomeMapping, definition: TrialDefinition) -> Iterator[Fault]:
    if mapping.deviation:
        yield from _repeated(mapping.deviation.labels, "deviation.labels")
        if DEVIATION in map(folded, (*definition.endpoint_names, *definition.baseline_names)):
            yield Fault("a value of this trial has that name, so record deviations one by one", DEVIATION)


def _source_faults(
    sources: dict[str, EndpointSource], measured: Sequence[Endpoint | Covariate], kind: str, part: str
) -> Iterator[Fault]:
    known = {each.name: columns_of(each) for each in measured}
    for name, source in sources.items():
        if name not in known:
            yield Fault(unknown(kind, name, list(known)) if known else f"this trial has no {kind}s", part)
            continue
        if objection := _naming_objection(source, known[name]):
            yield Fault(objection, f"{part}.{name}")
        yield from _label_faults(source, labelled(known[name]), f"{part}.{name}.labels")
        for column in known[name]:
            if own := source.columns.get(column.key):
                yield from _label_faults(own, column, f"{part}.{name}.columns.{column.key}.labels")


def _naming_objection(source: EndpointSource, columns: list[Column]) -> str | None:
    is_timed = any(column.is_flag for column in columns)
    keys = [column.key for column in columns if column.key and not (is_timed and column.mapped_as)]
    fields, flag = [column.mapped_as for column in columns], source.event_flag or source.censor_flag
    if (source.time and "time" not in fields) or (flag and "event_flag" not in fields):
        remedy = 'its own under "columns"' if keys else 'this one\'s as "column"'
        return f"only a time to an event has a time and a flag; name {remedy}"
    if source.model_dump(include=_OF_COUNTS, exclude_none=True).keys() - fields:
        return 'only a count has a "count" and an "exposure"; name this one\'s "column"'
    for column in columns:
        if column.mapped_as and getattr(source, column.mapped_as) and column.key in source.columns:
            return f'give one of {column.mapped_as} and "columns"'
    if stray := next((key for key in source.columns if key not in keys), None):
        return unknown("column", stray, keys) if keys else 'takes no "columns"; remove them'
    if source.event_flag and source.censor_flag:
        return "give one of event_flag and censor_flag"
    first = source.time or source.count or source.columns.get(columns[0].key, ValueSource()).column
    if source.column and first:
        return f"give one of {columns[0].mapped_as or columns[0].key} and column"
    if source.time and source.event and not flag:
        return '"event" is a visit; name the column of events as "event_flag" or "censor_flag"'
    return None


def _contradictions(mapping: OutcomeMapping, endpoint: Endpoint) -> Iterator[str]:
    parts = parts_of(endpoint, mapping)
    for place, part in enumerate(parts):
        column, source = part.column, part.source
        beside = {each.column.noun: (each.heading, each.source) for each in parts[place + 1 :]}
        for name in endpoint.adjust_for:
            if (before := mapping.baseline.get(name)) and before.column:
                beside[f"the baseline {quoted(name)}"] = before.column, before
        others = {"the arm": mapping.arm and mapping.arm.column, "the id": "-".join(mapping.id_columns)}
        rows = source.event, source.where
        others |= {what: other for what, (other, at) in beside.items() if (at.event, at.where) == rows}
        for what, other in others.items():
            if other and folded(other) == folded(part.heading):
                yield (
                    f"{quoted(part.heading)} cannot be both {column.noun} and {what}; "
                    "name another column, or other rows"
                )
        unit = plain_unit(source.unit or "")
        if column.time_unit and unit in TIME_UNITS and unit != column.time_unit:
            yield f"its unit is {quoted(unit)}, and the endpoint's time_unit is {quoted(column.time_unit)}"


def _flag_objections(mapping: OutcomeMapping, endpoint: Endpoint) -> Iterator[str]:
    """To a flag whose heading says that it points the other way."""
    source, column = mapping.endpoints.get(endpoint.name, EndpointSource()), labelled(columns_of(endpoint))
    if column.is_flag and (heading := source.censor_flag):
        if _OF_EVENTS.search(folded(heading)) and not source.labels:
            remedy = 'name it as "event_flag", or give its "labels"'
            yield f"{quoted(heading)} seems to be 1 for an event; {remedy}"
    elif column.is_flag or (column.words == YES_OR_NO and not _OF_CENSORING.search(folded(endpoint.name))):
        heading = (source.event_flag if column.is_flag else source.column) or ""
        if (word := _OF_CENSORING.search(folded(heading))) and (
            not source.labels or (word[0] == "cnsr" and source.labels.get("1", 1) == 1)
        ):
            remedy = 'name it as "censor_flag"' if column.is_flag else 'give it "labels": {"0": 1, "1": 0}'
            if word[0] != "cnsr":
                remedy += '. If this one is 1 for an event, give it "labels": {"1": 1}'
            yield f"a column such as {quoted(heading)} is 0 for an event; {remedy}"


def _label_faults(source: ValueSource, column: Column, field: str) -> Iterator[Fault]:
    yield from _repeated(source.labels, field)
    missing = {folded(code) for code in source.missing}
    for code, value in source.labels.items():
        if folded(code) in missing:
            yield Fault(f"{quoted(code)} is also listed as missing; keep one of the two", field=field)
        try:
            column.stored(value)
        except ValueError as error:
            yield Fault(f"{quoted(code)}: {error}", field=field)


def _repeated(codes: Iterable[str], field: str) -> Iterator[Fault]:
    seen = set()
    for code in codes:
        if folded(code) in seen:
            yield Fault(f"{quoted(code)} is there twice; letter case and spacing do not count", field=field)
        seen.add(folded(code))
