"""Recording a participant's protocol deviation, and undoing it."""

from typing import Annotated

from pydantic import BaseModel, Field

from psitrial import limits
from psitrial.definition.fields import Warnings
from psitrial.definition.phrases import listed
from psitrial.definition.population import DeviationCategory, DeviationKind
from psitrial.errors import Conflict, Fault, Invalid
from psitrial.records.changes import Change
from psitrial.records.deviations import add_deviation, late_deviation_warning, undo_deviation
from psitrial.records.participant import Deviation, Participant
from psitrial.service.trials.running.conduct import ParticipantRequest
from psitrial.service.trials.running.outcomes import apply_changes
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import StoredRegister


class DeviationRequest(ParticipantRequest):
    kind: DeviationKind = Field(description="A per-protocol analysis leaves out those with a major one.")
    category: DeviationCategory = Field("other", description="What it concerns, for the participant flow.")


class UndoRequest(ParticipantRequest):
    number: Annotated[int, Field(ge=1, le=limits.DEVIATIONS)] | None = Field(
        None, description="Which of their deviations. It is needed only if several stand."
    )


class Deviations(BaseModel):
    participant: str
    deviations: list[Deviation] = Field(description="All of theirs, oldest first, the undone included.")
    warnings: Warnings


def record(trial: LiveTrial, request: DeviationRequest) -> Deviations:
    """The same deviation again changes nothing."""
    participant = _enrolled(trial, request)
    sent = request.kind, request.category, request.reason
    if any(
        (each["kind"], each["category"], each["reason"]) == sent for each in participant.standing_deviations
    ):
        return _reply(participant, None)
    if len(participant.deviations) >= limits.DEVIATIONS:
        raise Conflict(Fault(f"a participant may have at most {limits.DEVIATIONS} deviations", "participant"))
    change = Change(participant, {}, {})
    added = add_deviation(StoredRegister(trial), change, *sent)
    apply_changes(trial, [change], "deviation.recorded", request.reason)
    return _reply(participant, added)


def undo(trial: LiveTrial, request: UndoRequest) -> Deviations:
    participant = _enrolled(trial, request)
    standing = [each["number"] for each in participant.standing_deviations]
    if not standing:
        raise Conflict(Fault("this participant has no deviation to undo", "participant"))
    number = request.number or (standing[0] if len(standing) == 1 else None)
    if number is None or number not in standing:
        choices = listed(list(map(str, standing)), len(standing), "or")
        raise Invalid(Fault(f"say which of their deviations to undo: {choices}", "number"))
    change = Change(participant, {}, {})
    undone = undo_deviation(StoredRegister(trial), change, number, request.reason)
    apply_changes(trial, [change], "deviation.undone", request.reason)
    return _reply(participant, undone)


def _enrolled(trial: LiveTrial, request: ParticipantRequest) -> Participant:
    participant = participants.one(trial, request.participant)
    if participant.is_void:
        raise Conflict(Fault("this participant was voided, so they are in no analysis", "participant"))
    return participant


def _reply(participant: Participant, changed: Deviation | None) -> Deviations:
    warnings = [late_deviation_warning([participant.id])] if changed and changed["after_outcome"] else []
    return Deviations(participant=participant.id, deviations=participant.deviations, warnings=warnings)
