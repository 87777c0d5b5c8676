"""A platform's definition with the arms that were added to it, each dated by the caller and never guessed."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from psitrial.certificates.amendments import RECORDS
from psitrial.definition.amendments import Changes, amended, check_changes
from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import Headcount, Model, Name, faults_of, folded
from psitrial.definition.translate import method_of
from psitrial.errors import Fault, Invalid, quoted
from psitrial.library.sources import FilePath, plain, read_document
from psitrial.methods.staged.interface.checks import full_size
from psitrial.records.analysis import as_external

Amendments = FilePath | Sequence[Mapping[str, Any]]


class _Dated(Model):
    first_stages: dict[Name, Headcount]


def as_it_ran(
    definition: TrialDefinition, amendments: Amendments | None, first_stages: Mapping[str, int] | None
) -> TrialDefinition:
    """The definition that a file is read and analysed under."""
    if amendments is None and not first_stages:
        return as_external(definition)
    field = "first_stages" if amendments is None else "amendments"
    if not method_of(definition).is_platform(definition):
        raise Invalid(Fault("is only for a platform: a design with planned looks and `max_arms`", field))
    if amendments is None:
        return _with_first_stages(definition, first_stages)
    if first_stages:
        raise Invalid(Fault("the amendments say when each arm began; give one or the other", "first_stages"))
    return _with_amendments(definition, amendments)


def _with_amendments(locked: TrialDefinition, amendments: Amendments) -> TrialDefinition:
    document = read_document(amendments)  # type: ignore[arg-type]
    try:
        # The API lists them under `items`.
        records = RECORDS.validate_python(document.get("items") if isinstance(document, dict) else document)
        changes = [Changes.model_validate(record.changes) for record in records]
    except ValidationError:
        raise Invalid(Fault("must be a trial's own list, as in its amendments.json", "amendments")) from None
    definition = locked
    for record, change in zip(records, changes, strict=True):
        if twice := [arm.name for arm in change.add_arms or () if arm.name in locked.arm_names]:
            message = f"add {quoted(twice[0])}, which the design has; give the definition as it was locked"
            raise Invalid(Fault(message, "amendments"))
        if not 0 <= record.after_look <= record.cohorts:
            raise Invalid(Fault(f"number {record.number} follows a look that was not due", "amendments"))
        _check(definition, change, record.cohorts, "amendments", f"number {record.number}")
        definition = amended(definition, change, record.after_look, record.cohorts)
    return as_external(definition)


def _with_first_stages(listed: TrialDefinition, first_stages: object) -> TrialDefinition:
    """The design may list a late arm, as it does for a simulation. It must, to give its `eligible`."""
    try:
        firsts = _Dated.model_validate(plain({"first_stages": first_stages})).first_stages
    except ValidationError as error:
        raise Invalid(faults_of(error.errors())) from None
    document = listed.plain()
    arms = {folded(arm["name"]): arm for arm in document["arms"]}
    late = [
        (stage, arms.pop(folded(name), {"name": name}))
        for name, stage in firsts.items()
        if stage > 1 or folded(name) not in arms
    ]
    if len(arms) < 2 or any(arm.get("control") for _, arm in late):
        raise Invalid(Fault("stage 1 needs at least two arms, and any control", "first_stages"))
    document["arms"] = list(arms.values())
    definition = parse_definition(document | {"max_participants": _cap(listed, document)})
    for stage, arm in sorted(late, key=lambda each: each[0]):
        if stage > (most := method_of(definition).most_cohorts(definition)):
            raise Invalid(
                Fault(f"{quoted(arm['name'])}: the design has at most {most:,} stages", "first_stages")
            )
        change = Changes.model_validate({"add_arms": [arm]})
        _check(definition, change, stage - 1, "first_stages", quoted(arm["name"]))
        definition = amended(definition, change, stage - 1, stage - 1)
    return as_external(definition)


def _cap(listed: TrialDefinition, at_first: dict[str, Any]) -> int:
    """A default cap took every listed arm to share the first controls, so it grows."""
    if listed.max_participants < full_size(listed):
        return listed.max_participants
    uncapped = {field: value for field, value in at_first.items() if field != "max_participants"}
    return max(listed.max_participants, parse_definition(uncapped).max_participants)


def _check(definition: TrialDefinition, change: Changes, stages: int, field: str, which: str) -> None:
    try:
        check_changes(definition, change, stages)
    except Invalid as error:
        raise Invalid([Fault(f"{which}: {fault.message}", field) for fault in error.faults]) from None
