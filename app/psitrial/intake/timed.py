"""A time to an event is two columns of a file. They are read as a number and a yes or no, and then joined."""

from collections.abc import Iterable, Mapping

from psitrial.definition.definition import Endpoint, TrialDefinition
from psitrial.definition.estimated import event_column
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import FAMILIES, family_of
from psitrial.definition.fields import folded
from psitrial.definition.phrases import listed
from psitrial.definition.values import accepted
from psitrial.definition.windows import days_of
from psitrial.errors import Fault, quoted
from psitrial.intake.mapping import EndpointSource, OutcomeMapping
from psitrial.intake.meaning.cells import PENDING, Nothing
from psitrial.intake.plausibility import USUAL_CODES
from psitrial.intake.rows import Intake, OutcomeRow


def in_parts(definition: TrialDefinition, mapping: OutcomeMapping) -> tuple[TrialDefinition, OutcomeMapping]:
    """The same, with one endpoint for each column."""
    endpoints, sources = [], dict(mapping.endpoints)
    for endpoint in definition.endpoints:
        if not family_of(endpoint).is_timed:
            endpoints.append(endpoint)
            continue
        name, flag = endpoint.name, event_column(endpoint.name)
        # With its horizon, it is known for a time when it is read.
        time = endpoint.model_copy(update={"type": "normal", "range": [0, None]})
        # With its window, the file's times of enrolment are read too.
        events = {"name": flag, "type": "binary", "range": None, "horizon": None, "window": days_of(endpoint)}
        endpoints += [time, time.model_copy(update=events)]
        if source := sources.get(name):
            sources[name] = source.model_copy(update={"column": source.time or source.column, "labels": {}})
            column, labels = source.event_flag or source.censor_flag, _event_labels(source, mapping)
            sources[flag] = source.model_copy(update={"column": column, "labels": labels, "unit": None})
    if len(endpoints) == len(definition.endpoints):
        return definition, mapping
    return definition.model_copy(update={"endpoints": endpoints}), mapping.model_copy(
        update={"endpoints": sources}
    )


def as_parts(definition: TrialDefinition, values: Mapping[str, Value]) -> dict[str, Value]:
    """One participant's, by column."""
    cells = dict(values)
    for endpoint in definition.endpoints:
        if family_of(endpoint).is_timed and (name := endpoint.name) in values:
            value = values[name]
            parts = (value["time"], float(value["event"])) if isinstance(value, dict) else (None, None)
            cells[name], cells[event_column(name)] = parts
    return cells


def _event_labels(source: EndpointSource, mapping: OutcomeMapping) -> dict[str, Value]:
    labels: dict[str, Value] = dict(source.labels)
    if not source.censor_flag:
        return labels
    if not any(code.strip().isdecimal() and value is not None for code, value in labels.items()):
        taken = set(map(folded, [*labels, *source.missing, *mapping.missing]))
        # ADaM gives each reason for censoring its own number. In another column, 7 to 9 may mean missing.
        reasons = range(1000 if "cnsr" in folded(source.censor_flag) else 7)
        usual = {
            **FAMILIES["binary"].words,
            **{str(n): float(n > 0) for n in reasons if n not in USUAL_CODES},
        }
        labels = {code: value for code, value in usual.items() if code not in taken} | labels
    return {code: None if value is None else float(not value) for code, value in labels.items()}


def joined(intake: Intake, definition: TrialDefinition) -> Intake:
    """Of a file that was read `in_parts`."""
    for endpoint in definition.endpoints:
        if family_of(endpoint).is_timed:
            _join(intake, endpoint)
    return intake


def _join(intake: Intake, endpoint: Endpoint) -> None:
    name, flag = endpoint.name, event_column(endpoint.name)
    refused, halves = {fault.participant for fault in intake.faults}, []

    def whole(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name if each == flag else each for each in names))

    for row in intake.rows:
        time, event = row.values.pop(name, PENDING), row.values.pop(flag, PENDING)
        # A row for one of the two halves is a row for the endpoint.
        without = (flag,) if event is PENDING else (flag, name)
        row.removed, row.absent = (
            whole(row.removed),
            tuple(each for each in row.absent if each not in without),
        )
        row.perhaps_removed = tuple((whole([each])[0], line) for each, line in row.perhaps_removed)
        if row.participant in refused and PENDING in (time, event):
            continue
        if fault := _lost_event(row, name, time, event):
            intake.faults.append(fault)
        elif time is None or event is None:
            row.values[name] = None
        elif PENDING not in (time, event):
            row.values[name] = accepted(endpoint, {"time": time, "event": event})
        elif time is not event:
            halves.append(quoted(row.participant))
    if halves:
        intake.warnings.append(
            f"{quoted(name)} needs both a time and whether it is an event's, so it stays pending for "
            f'{listed(halves)}. The mapping names the two columns as "time" and "event_flag" or "censor_flag"'
        )


def _lost_event(row: OutcomeRow, name: str, time: Value | Nothing, event: Value | Nothing) -> Fault | None:
    if event != 1 or time is not None:
        return None
    return row.fault(
        f"{quoted(row.participant)} had the event of {quoted(name)}, and its time is missing; give the best "
        "estimate of it, since to leave events out flatters or wrongs an arm"
    )
