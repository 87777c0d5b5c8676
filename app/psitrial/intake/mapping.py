"""A trial's mapping: where in a file each thing is, and what its codes mean."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from psitrial import limits
from psitrial.definition.definition import Endpoint, TrialDefinition
from psitrial.definition.estimated import event_column
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import Id, Model, Name, Number, faults_of, folded
from psitrial.definition.values import accepted
from psitrial.errors import Fault, Invalid, quoted, unknown
from psitrial.intake.unit_names import TIME_UNITS, plain_unit

CODES = 1_000
_FLAG = Endpoint(name="flag", type="binary", better="neither")
# A bare `cens` is left out: in many well-known data sets it is 1 for an event.
_OF_CENSORING = re.compile(r"cnsr|(?<!un)censor")
_OF_EVENTS = re.compile(r"^(?!.*(censor|cnsr|free|alive|without|(?<![a-z])no)).*(event|death|died|dead)")

# What a cell may hold. The empty text stands for a blank cell.
Code = Annotated[str, Field(max_length=limits.NAME_LENGTH, pattern=r"^[^\x00]*$")]
OneOrMore = Code | Annotated[list[Code], Field(min_length=1, max_length=CODES)]
# The values that a cell must have, or `{"not": values}`.
Condition = OneOrMore | Annotated[dict[Literal["not"], OneOrMore], Field(min_length=1)]
DecimalMark = Literal[".", ","]


class Source(Model):
    column: Name | None = Field(None, description="A column, or an ODM item. Default: the thing's own name.")
    event: OneOrMore | None = Field(None, description="Read only at this REDCap or ODM event, or these.")
    where: dict[Name, Condition] = Field(
        {}, max_length=10, description='Only rows whose columns hold these values, or `{"not": values}`.'
    )

    def columns(self, name: str) -> list[str]:
        """Those that hold the value of the thing called `name`."""
        return [self.column or name]


class ArmSource(Source):
    labels: dict[Code, Name] = Field({}, max_length=CODES, description="The arm that each code stands for.")


class EndpointSource(Source):
    labels: dict[Code, Number | Code | None] = Field(
        {}, max_length=CODES, description='The value that each code stands for. `""` is a blank cell.'
    )
    missing: list[Code] = Field([], max_length=CODES, description="More codes for missing, here only.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark, here only.")
    unit: Name | None = Field(None, description="A value that the file gives in another unit is refused.")
    time: Name | None = Field(None, description="For a time to an event: the column of times.")
    event_flag: Name | None = Field(
        None, description="With it: the column that is 1 for an event. `labels` are of this."
    )
    censor_flag: Name | None = Field(
        None, description="Or the column that is 0 for an event, as ADaM's CNSR is."
    )


def _column_alone(source: Any) -> Any:
    return {"column": source} if isinstance(source, str) else source


def _or_name(model: type[Source]) -> BeforeValidator:
    return BeforeValidator(_column_alone, json_schema_input_type=model | Name)


class OutcomeMapping(Model):
    """Every field is optional. A column's name alone is short for `{"column": name}`."""

    participant: Name | Annotated[list[Name], Field(min_length=1, max_length=5)] | None = Field(
        None, description="The column of ids, or several that are joined with `-`. Default: `participant`."
    )
    where: dict[Name, Condition] = Field({}, max_length=10, description="The rows that count at all.")
    arm: Annotated[ArmSource, _or_name(ArmSource)] | None = None
    sequence: Annotated[Source, _or_name(Source)] | None = None
    # As typed, since a stored definition may spell a name with an invisible character.
    enrolled_at: Annotated[Source, _or_name(Source)] | None = Field(
        None, description="Read in an external trial that has an endpoint with a `window`."
    )
    endpoints: dict[Id, Annotated[EndpointSource, _or_name(EndpointSource)]] = Field(
        {}, max_length=limits.ENDPOINTS
    )
    baseline: dict[Name, Annotated[EndpointSource, _or_name(EndpointSource)]] = Field(
        {}, max_length=limits.COVARIATES + 1, description="By covariate, as `endpoints` is by endpoint."
    )
    missing: list[Code] = Field([], max_length=CODES, description="Codes that mean missing for good.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark. Default: what the file shows.")
    sheet: Name | None = Field(None, description="The sheet to read, if several in a workbook would do.")

    @property
    def wheres(self) -> list[dict[str, Condition]]:
        of_allocation = (self.arm, self.sequence, self.enrolled_at)
        sources = filter(None, (*of_allocation, *self.endpoints.values(), *self.baseline.values()))
        return [self.where, *(source.where for source in sources)]

    @property
    def picking_columns(self) -> list[str]:
        return [column for where in self.wheres for column in where]

    @property
    def codes(self) -> list[str]:
        """Every text that it gives a meaning in a value's cell, or picks rows by."""
        sources = (*self.endpoints.values(), *self.baseline.values())
        named = (code for where in self.wheres for each in where.values() for code in codes_of(each))
        return [*self.missing, *(code for each in sources for code in (*each.missing, *each.labels)), *named]

    @property
    def id_columns(self) -> list[str]:
        return self.participant if isinstance(self.participant, list) else [self.participant or "participant"]


def codes_of(condition: Condition) -> list[str]:
    codes = condition["not"] if isinstance(condition, dict) else condition
    return [codes] if isinstance(codes, str) else codes


def parse_mapping(document: Any) -> OutcomeMapping:
    try:
        return OutcomeMapping.model_validate(document)
    except ValidationError as error:
        raise Invalid(faults_of(error.errors())) from None


def check_mapping(mapping: OutcomeMapping, definition: TrialDefinition) -> None:
    """Refuse a mapping that does not fit the trial, or that contradicts itself."""
    timed = {endpoint.name for endpoint in definition.endpoints if family_of(endpoint).is_timed}
    endpoints = {e.name: partial(accepted, _FLAG if e.name in timed else e) for e in definition.endpoints}
    covariates = {covariate.name: covariate.accepted for covariate in definition.baseline}
    if faults := [
        *_arm_faults(mapping, definition),
        *_flag_faults(mapping, timed),
        *(
            Fault(message, f"endpoints.{endpoint.name}")
            for endpoint in definition.endpoints
            for message in _contradictions(mapping, endpoint)
        ),
        *_source_faults(mapping.endpoints, endpoints, "endpoint", "endpoints"),
        *_source_faults(mapping.baseline, covariates, "covariate", "baseline"),
    ]:
        raise Invalid(faults)


def _arm_faults(mapping: OutcomeMapping, definition: TrialDefinition) -> Iterator[Fault]:
    labels = mapping.arm.labels if mapping.arm else {}
    arms = {folded(name) for name in definition.arm_names}
    yield from _repeated(labels, "arm.labels")
    for arm in labels.values():
        if folded(arm) not in arms:
            yield Fault(unknown("arm", arm, definition.arm_names), field="arm.labels")


def _flag_faults(mapping: OutcomeMapping, timed: set[str]) -> Iterator[Fault]:
    for part, sources in (("endpoints", mapping.endpoints), ("baseline", mapping.baseline)):
        for name, source in sources.items():
            where = f"{part}.{name}"
            if name not in timed and (source.time or source.event_flag or source.censor_flag):
                yield Fault('only a time to an event has two columns; name this one\'s as "column"', where)
            elif source.event_flag and source.censor_flag:
                yield Fault("give one of event_flag and censor_flag", where)
            elif source.time and source.column:
                yield Fault("give one of time and column", where)
            elif source.time and source.event and not (source.event_flag or source.censor_flag):
                yield Fault(
                    '"event" is a visit; name the column of events as "event_flag" or "censor_flag"', where
                )


def _contradictions(mapping: OutcomeMapping, endpoint: Endpoint) -> Iterator[str]:
    source, family = mapping.endpoints.get(endpoint.name, EndpointSource()), family_of(endpoint)
    column = source.time or source.column or endpoint.name
    flag = source.event_flag or source.censor_flag or event_column(endpoint.name)
    others = {"the arm": mapping.arm and mapping.arm.column, "the id": "-".join(mapping.id_columns)}
    if family.is_timed:
        others["whether it is an event's"] = flag
    for name in endpoint.adjust_for:
        before = mapping.baseline.get(name, EndpointSource())
        if (before.event, before.where) == (source.event, source.where):
            others[f"the baseline {quoted(name)}"] = before.column
    for what, other in others.items():
        if other and folded(other) == folded(column):
            kind = "the time" if family.is_timed else "the outcome"
            yield f"{quoted(column)} cannot be both {kind} and {what}; name another column, or other rows"
    if family.is_timed and (unit := plain_unit(source.unit or "")) in TIME_UNITS.keys() - {
        endpoint.time_unit
    }:
        yield f"its unit is {quoted(unit)}, and the endpoint's time_unit is {quoted(endpoint.time_unit)}"
    if family.is_timed and source.censor_flag:
        if _OF_EVENTS.search(folded(flag)) and not source.labels:
            yield f'{quoted(flag)} seems to be 1 for an event; name it as "event_flag", or give its "labels"'
    elif source.event_flag or (family.takes_booleans and not _OF_CENSORING.search(folded(endpoint.name))):
        heading = source.event_flag or source.column or ""
        if (word := _OF_CENSORING.search(folded(heading))) and (
            not source.labels or (word[0] == "cnsr" and source.labels.get("1", 1) == 1)
        ):
            remedy = 'name it as "censor_flag"' if family.is_timed else 'give it "labels": {"0": 1, "1": 0}'
            unless = (
                "" if word[0] == "cnsr" else '. If this one is 1 for an event, give it "labels": {"1": 1}'
            )
            yield f"a column such as {quoted(heading)} is 0 for an event; {remedy}{unless}"


def _source_faults(
    sources: dict[str, EndpointSource], accepts: Mapping[str, Callable[[Any], Any]], kind: str, part: str
) -> Iterator[Fault]:
    for name, source in sources.items():
        if name not in accepts:
            message = unknown(kind, name, list(accepts)) if accepts else f"this trial has no {kind}s"
            yield Fault(message, field=part)
            continue
        field = f"{part}.{name}.labels"
        yield from _repeated(source.labels, field)
        missing = {folded(code) for code in source.missing}
        for code, value in source.labels.items():
            if folded(code) in missing:
                yield Fault(f"{quoted(code)} is also listed as missing; keep one of the two", field=field)
            try:
                accepts[name](value)
            except ValueError as error:
                yield Fault(f"{quoted(code)}: {error}", field=field)


def _repeated(codes: Iterable[str], field: str) -> Iterator[Fault]:
    seen = set()
    for code in codes:
        if folded(code) in seen:
            yield Fault(f"{quoted(code)} is there twice; letter case and spacing do not count", field=field)
        seen.add(folded(code))
