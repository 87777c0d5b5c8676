"""One participant's record: the allocation, the values, and how they came to be."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, Field

from psitrial.definition.values import Value
from psitrial.service.access.roles import Action
from psitrial.service.trials.reading.roster import overdue_values
from psitrial.service.trials.running.allocation import Allocation, allocation_of
from psitrial.service.trials.stored.events import VIEWS, Wanted, entries_of, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import Participant

_ARMS = ("arm", "previous_arm")


class Step(BaseModel):
    at: str
    by: str
    action: str
    reason: str | None
    details: dict[str, Any] = Field(description="What the event says of this participant.")


class Record(Allocation):
    pending: list[str]
    overdue: list[str]
    values: dict[str, Value] | None = Field(None, description="Absent for a pharmacist.")
    history: list[Step] = Field(description="Oldest first.")


def read_record(trial: LiveTrial, participant: Participant) -> Record:
    """Reading values is an event, so this needs the lock. In a blinded trial it shows no one the arm."""
    record = record_of(trial, participant, trial.actor.may(Action.READ_VALUES))
    tells = record.values is not None and (record.values or "event_free" in participant.timing)
    if tells and not trial.row.finished:
        trial.audit("outcomes.read", {"participant": participant.id})
    return record


def record_of(trial: LiveTrial, participant: Participant, with_values: bool = False) -> Record:
    allocation = allocation_of(trial, participant, sealed=True)
    record = Record(
        **allocation.model_dump(exclude_unset=True),
        pending=[] if participant.is_void else participant.pending(trial.definition),
        overdue=overdue_values(trial)(participant),
        history=list(_history(trial, participant, with_values)),
    )
    if with_values:
        record.values = participant.values
    return record


def _history(trial: LiveTrial, participant: Participant, with_values: bool) -> Iterator[Step]:
    hidden = {"participant", *_ARMS * trial.definition.blinded, *("values", "previous") * (not with_values)}
    for event in search(trial.session, trial.row.id, Wanted(without=VIEWS, participant=participant.id)):
        if event["action"] == "outcomes.recorded" and not with_values:
            continue
        for entry in entries_of(event["details"], participant.id):
            if event["action"] == "outcomes.recorded" and not any(
                entry[key] for key in entry.keys() - hidden
            ):
                continue
            yield Step(
                at=event["at"],
                by=event["by"]["name"],
                action=event["action"],
                reason=None if trial.definition.blinded and _may_name_an_arm(event) else event["reason"],
                details={key: value for key, value in entry.items() if key not in hidden},
            )


def _may_name_an_arm(event: Mapping[str, Any]) -> bool:
    moved = any("previous_arm" in entry for entry in entries_of(event["details"]))
    return moved or event["action"] == "participant.unblinded"
