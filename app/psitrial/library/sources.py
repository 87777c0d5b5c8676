"""Definitions, scenarios and mappings from files or dicts. A fault names its file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import Model, faults_of
from psitrial.errors import Fault, Invalid
from psitrial.intake.mapping import OutcomeMapping
from psitrial.simulations.scenarios.files import rows_to_resample
from psitrial.simulations.studies.request import SimulationRequest, parse_request

FilePath = str | PathLike[str]
Source = FilePath | Mapping[str, Any]


class DataFile(Model):
    """In a scenario, in place of the rows to resample."""

    file: str  # relative to the scenario's own file
    mapping: OutcomeMapping = OutcomeMapping()


def read_definition(source: Source, rules_version: int | None = None) -> TrialDefinition:
    document = read_document(source)
    try:
        return parse_definition(document, rules_version)
    except Invalid as error:
        raise _in(source, error) from None


def read_mapping(source: Source | None) -> OutcomeMapping:
    try:
        return OutcomeMapping.model_validate({} if source is None else read_document(source))
    except ValidationError as error:
        raise _in(source, Invalid(faults_of(error.errors()))) from None


def read_request(
    trial: Source,
    scenarios: Sequence[Source],
    compare: Sequence[Source],
    *,
    size: float | None = None,
    up_to: int | None = None,
    search: bool = False,
    power: float | None = None,
    budget: int | None = None,
    **options: Any,
) -> SimulationRequest:
    """`options` are the request's other fields."""
    if size is not None:
        options["sizing"] = {"probability": size, "up_to": up_to}
    elif up_to is not None:
        raise Invalid(Fault("applies only to a search for the size", "up_to"))
    if search:
        options["search"] = {"power": power, "budget": budget}
    elif power is not None or budget is not None:
        field = "budget" if power is None else "power"
        raise Invalid(Fault("applies only to a search for a design; add `search`", field))
    definition = read_definition(trial, options.get("rules_version"))
    request = plain(options) | {
        "trial": read_document(trial),
        "scenarios": [_read_scenario(source, definition) for source in scenarios],
        "compare": [read_document(source) for source in compare],
    }
    files = {
        f"{field}[{index}]": source
        for field, sources in (("scenarios", scenarios), ("compare", compare))
        for index, source in enumerate(sources)
        if isinstance(source, str | PathLike)
    }
    try:
        return parse_request(request)
    except Invalid as error:
        faults = []
        for fault in error.faults:
            head, _, rest = (fault.field or "").partition(".")
            faults.append(_located(files[head], replace(fault, field=rest)) if head in files else fault)
        raise Invalid(faults) from None


def _read_scenario(source: Source, definition: TrialDefinition) -> Any:
    scenario = read_document(source)
    if not isinstance(scenario, dict) or not isinstance(scenario.get("data"), dict):
        return scenario
    try:
        named = DataFile.model_validate(scenario["data"])
    except ValidationError as error:
        raise _in(source, Invalid(faults_of(error.errors()))) from None
    path = Path(source).parent / named.file if isinstance(source, str | PathLike) else Path(named.file)
    content = read_bytes(path)
    try:
        return scenario | {"data": rows_to_resample(content, path.name, definition, named.mapping)}
    except Invalid as error:
        raise _in(path, error) from None


def read_bytes(source: FilePath | bytes) -> bytes:
    if isinstance(source, bytes):
        return source
    if not isinstance(source, str | PathLike):
        raise Invalid(f"give the path of a file, not a {type(source).__name__}")
    try:
        return Path(source).expanduser().read_bytes()
    except (OSError, ValueError) as error:
        raise Invalid(f"cannot read {source}: {getattr(error, 'strerror', error)}") from None


def read_document(source: Source) -> Any:
    if not isinstance(source, str | PathLike):
        return plain(source)
    try:
        return json.loads(read_bytes(source))
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{source} is not JSON: {error}") from None


def plain(document: Any) -> Any:
    """As JSON would hold it, so that tuples and NumPy's numbers and arrays count as they would in a file."""

    def converted(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump(exclude_unset=True)
        return dict(value) if isinstance(value, Mapping) else value.tolist()

    try:
        return json.loads(json.dumps(document, default=converted))
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise Invalid("give a path, or a dict that holds only text, numbers, lists and dicts") from None


def _located(path: FilePath, fault: Fault) -> Fault:
    return replace(fault, field=f"{path}, {fault.field}" if fault.field else str(path))


def _in(source: Source | None, error: Invalid) -> Invalid:
    if not isinstance(source, str | PathLike):
        return error
    return Invalid([_located(source, fault) for fault in error.faults or [Fault(error.detail)]])
