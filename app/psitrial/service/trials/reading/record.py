"""One participant's record: the allocation, the values, and how they came to be."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, Field

from psitrial.definition.values import Value
from psitrial.definition.visits import by_headings, gathered, headings
from psitrial.records.participant import Deviation, Participant
from psitrial.service.trials.reading.roster import overdue_values
from psitrial.service.trials.running.allocation import Allocation, allocation_of
from psitrial.service.trials.stored.events import DEVIATIONS, VIEWS, Wanted, entries_of, search
from psitrial.service.trials.stored.live import LiveTrial

# What a step may show of an event's entry. Anything else is left out, so a new field is hidden by default.
_OF_ENROLMENT = ("sequence", "site", "code", "stratum", "barred")
_OF_VALUES = (
    "values",
    "previous",
    "timing",
    "previous_timing",
    "previous_site",
    "adherence",
    "previous_barred",
)
_ARMS = ("arm", "previous_arm")


class Step(BaseModel):
    at: str
    by: str
    action: str
    reason: str | None
    details: dict[str, Any] = Field(description="What the event says of this participant.")


class Record(Allocation):
    pending: list[str] = Field(description="Empty for a pharmacist, where it would tell of an event.")
    overdue: list[str]
    values: dict[str, Value] | None = Field(None, description="Absent for a pharmacist.")
    deviations: list[Deviation] = Field([], description="Absent for a pharmacist, or if there are none.")
    withdrawal_reason: str | None = Field(None, description="The same.")
    history: list[Step] = Field(description="Oldest first.")


def read_record(trial: LiveTrial, participant: Participant) -> Record:
    """Reading values is an event, so this needs the lock. In a blinded trial it shows no one the arm."""
    record = record_of(trial, participant, trial.knowledge.values)
    tells = record.values is not None and (record.values or "event_free" in participant.timing)
    if tells and not trial.row.finished:
        trial.audit("outcomes.read", {"participant": participant.id})
    return record


def record_of(trial: LiveTrial, participant: Participant, with_values: bool = False) -> Record:
    allocation = allocation_of(trial, participant, sealed=True)
    shows_pending = trial.knowledge.pending and not participant.is_void
    record = Record(
        **allocation.model_dump(exclude_unset=True),
        pending=headings(trial.definition, participant.pending(trial.definition)) if shows_pending else [],
        overdue=overdue_values(trial)(participant) if shows_pending else [],
        history=list(_history(trial, participant, with_values)),
    )
    if with_values:
        record.values = gathered(trial.definition, participant.values)
        for name, part in participant.adherence.items():
            setattr(record, name, part)
    return record


def _history(trial: LiveTrial, participant: Participant, with_values: bool) -> Iterator[Step]:
    shown = {
        *_OF_ENROLMENT,
        *(_OF_VALUES if with_values else ()),
        *(() if trial.definition.blinded else _ARMS),
        *(("cohort",) if trial.knowledge.cohorts else ()),
    }
    for event in search(trial.session, trial.row.id, Wanted(without=VIEWS, participant=participant.id)):
        if event["action"] in ("outcomes.recorded", *DEVIATIONS) and not with_values:
            continue
        for entry in entries_of(event["details"], participant.id):
            details = {key: value for key, value in entry.items() if key in shown}
            for key in details.keys() & {"values", "previous"}:
                details[key] = by_headings(trial.definition, details[key])
            if event["action"] == "outcomes.recorded" and not any(details.values()):
                continue
            yield Step(
                at=event["at"],
                by=event["by"]["name"],
                action=event["action"],
                reason=None if _reason_may_tell(trial, event) else event["reason"],
                details=details,
            )


def _reason_may_tell(trial: LiveTrial, event: Mapping[str, Any]) -> bool:
    """A reason is free text, which may name an outcome or an arm."""
    if not trial.knowledge.values:
        return True
    moved = any("previous_arm" in entry for entry in entries_of(event["details"]))
    return trial.definition.blinded and (moved or event["action"] == "participant.unblinded")
