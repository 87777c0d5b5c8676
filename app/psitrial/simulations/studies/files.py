"""A request from files on disk, where a scenario may name a data file instead of listing its rows."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import Model, faults_of
from psitrial.errors import Fault, Invalid
from psitrial.intake.files import media_type_of, read_file
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.plausibility import doubts_about
from psitrial.simulations.studies.request import SimulationRequest, parse_request


class DataFile(Model):
    file: str  # relative to the scenario's own file
    mapping: OutcomeMapping = OutcomeMapping()


def read_definition(path: Path, rules_version: int | None = None) -> TrialDefinition:
    document = _read_json(path)
    try:
        return parse_definition(document, rules_version)
    except Invalid as error:
        raise _in_file(path, error.faults) from None


def read_request(
    trial: Path, scenarios: Sequence[Path], compare: Sequence[Path], options: dict[str, Any]
) -> SimulationRequest:
    """`options` are the request's other fields. A fault names its file."""
    definition = read_definition(trial, options.get("rules_version"))
    request = options | {
        "trial": _read_json(trial),
        "scenarios": [_read_scenario(path, definition) for path in scenarios],
        "compare": [_read_json(path) for path in compare],
    }
    files = {f"scenarios[{index}]": path for index, path in enumerate(scenarios)}
    files |= {f"compare[{index}]": path for index, path in enumerate(compare)}
    try:
        return parse_request(request)
    except Invalid as error:
        faults = []
        for fault in error.faults:
            head, _, rest = (fault.field or "").partition(".")
            faults.append(_located(files[head], replace(fault, field=rest)) if head in files else fault)
        raise Invalid(faults) from None


def _read_scenario(path: Path, definition: TrialDefinition) -> Any:
    scenario = _read_json(path)
    if not isinstance(scenario, dict) or not isinstance(scenario.get("data"), dict):
        return scenario
    try:
        source = DataFile.model_validate(scenario["data"])
    except ValidationError as error:
        raise _in_file(path, faults_of(error.errors())) from None
    data = path.parent / source.file
    content = _read(data)
    try:
        return scenario | {"data": rows_to_resample(content, data.name, definition, source.mapping)}
    except Invalid as error:
        raise _in_file(data, error.faults or [Fault(error.detail)]) from None


def rows_to_resample(
    content: bytes, file_name: str, definition: TrialDefinition, mapping: OutcomeMapping
) -> list[dict[str, Any]]:
    """A scenario's `data`, from a file of outcomes that has their arms."""
    # Another system allocated these rows, so the file has their sites too.
    external = definition.model_copy(update={"allocation": "external"})
    intake = read_file(content, media_type_of(file_name), external, mapping)
    faults = [*intake.faults, *doubts_about(definition, intake.rows, lambda _: {}).faults] or [
        row.fault("has no arm; name the column of arms in the mapping") for row in intake.rows if not row.arm
    ]
    if faults:
        raise Invalid(faults)
    parts = {"values": definition.endpoint_names, "baseline": definition.baseline_names}
    return [
        {
            part: {name: row.values[name] for name in names if name in row.values}
            for part, names in parts.items()
        }
        | {"arm": row.arm}
        for row in intake.rows
    ]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None


def _read_json(path: Path) -> Any:
    try:
        return json.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{path} is not JSON: {error}") from None


def _located(path: Path, fault: Fault) -> Fault:
    return replace(fault, field=f"{path}, {fault.field}" if fault.field else str(path))


def _in_file(path: Path, faults: Sequence[Fault]) -> Invalid:
    return Invalid([_located(path, fault) for fault in faults])
