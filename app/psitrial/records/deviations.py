"""Protocol deviations: recording one, undoing it, and reading them from an upload."""

from collections.abc import Iterable, Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed
from psitrial.definition.population import DeviationCategory, DeviationKind, is_per_protocol
from psitrial.definition.secondary import awaited_endpoints
from psitrial.errors import Fault, quoted
from psitrial.intake.rows import OutcomeRow
from psitrial.records.changes import Change
from psitrial.records.participant import Deviation
from psitrial.records.register import Register

_UPLOADED = "listed in an upload"


def add_deviation(
    register: Register, change: Change, kind: DeviationKind, category: DeviationCategory, reason: str
) -> Deviation:
    earlier = change.participant.deviations
    deviation = Deviation(
        number=len(earlier) + 1,
        kind=kind,
        category=category,
        reason=reason,
        after_outcome=_has_outcome(register.definition, change),
        undone=None,
    )
    _replace_deviations(register, change, [*earlier, deviation])
    return deviation


def undo_deviation(register: Register, change: Change, number: int, reason: str) -> Deviation:
    """It stays in the record, so that an old file cannot bring it back unnoticed."""
    deviations = change.participant.deviations.copy()
    undone = deviations[number - 1] = deviations[number - 1].copy()
    undone["undone"] = reason
    undone["after_outcome"] |= _has_outcome(register.definition, change)
    _replace_deviations(register, change, deviations)
    return undone


def _replace_deviations(register: Register, change: Change, deviations: list[Deviation]) -> None:
    participant = change.participant
    change.adherence["deviations"] = deviations
    has_major = any(each["kind"] == "major" and not each["undone"] for each in deviations)
    moves = is_per_protocol(register.definition) and has_major != participant.has_major_deviation
    change.recounts |= moves and register.has_analysed(participant)


def _has_outcome(definition: TrialDefinition, change: Change) -> bool:
    values = change.participant.values | change.values
    return any(values.get(endpoint.name) is not None for endpoint in awaited_endpoints(definition))


def late_deviation_warning(ids: list[str]) -> str:
    return (
        f"an outcome of {listed(list(map(quoted, ids)))} is already known. A deviation that is judged with "
        "the outcome in sight can bias a per-protocol analysis, so the trial's reports count such cases"
    )


def read_deviation(register: Register, row: OutcomeRow, change: Change, may_correct: bool) -> Iterator[Fault]:
    """An upload can add a deviation. Only a person can undo one."""
    participant, whose = change.participant, quoted(row.participant)
    if row.deviation is None or row.deviation == "none":
        return
    alike = [each for each in participant.deviations if each["kind"] == row.deviation]
    if any(not each["undone"] for each in alike):
        return
    loses_a_value = (
        row.deviation == "major"
        and is_per_protocol(register.definition)
        and _has_outcome(register.definition, Change(participant, {}, {}))
    )
    if alike and not may_correct:
        yield row.fault(
            f"the {row.deviation} deviation of {whose} was undone; give a reason to record it again"
        )
    elif loses_a_value and not may_correct:
        yield row.fault(f"a major deviation takes the values of {whose} out of the analysis; give a reason")
    else:
        add_deviation(register, change, row.deviation, "other", _UPLOADED)


def deviation_warnings(changes: Iterable[Change], denied: list[str]) -> Iterator[str]:
    """Of an upload. It gives those who are `denied` no major deviation, though they have one."""
    added = ((c.participant.id, c.adherence["deviations"][-1]) for c in changes if c.adherence)
    if late := [name for name, deviation in added if deviation["after_outcome"]]:
        yield late_deviation_warning(late)
    if denied:
        yield (
            f"a major deviation of {listed(list(map(quoted, denied)))} is recorded, which the upload does "
            "not list. It stands until it is undone, on their page or by participants/deviation/undo"
        )
