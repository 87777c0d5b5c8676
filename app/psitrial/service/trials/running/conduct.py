"""What people do to a running trial, each with a reason: close it or an arm, void, unblind."""

from typing import Literal

from pydantic import BaseModel, Field

from psitrial.certificates.documents.certificate import ClosureRecord
from psitrial.clock import timestamp
from psitrial.definition.fields import Id, Model, Name, Reason, folded
from psitrial.errors import Conflict, Fault, Invalid, quoted, unknown
from psitrial.service.trials.running.allocation import Allocation, allocation_of
from psitrial.service.trials.running.enrolment import Enrolment
from psitrial.service.trials.running.progress import catch_up, record_closure
from psitrial.service.trials.running.reopening import check_reopening
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.codes import by_id_or_code
from psitrial.service.trials.stored.live import LiveTrial, State, state_of
from psitrial.service.trials.stored.notifying import notify


class CloseRequest(Model):
    reason: Reason
    wait: bool = Field(
        True,
        description="Await pending outcomes. Otherwise the last look is taken now, and leaves out everyone "
        "from the first pending value on; under `staged`, up to 19 more.",
    )


class ArmRequest(Model):
    arm: Name
    reason: Reason


class ParticipantRequest(Model):
    participant: Id
    reason: Reason


class TrialState(BaseModel):
    state: State


class ArmState(TrialState):
    arm: str
    open: bool
    enrolment: Enrolment | None = Field(None, description="In a dry run. Closing the control can end it.")


def close_trial(trial: LiveTrial, request: CloseRequest) -> TrialState:
    _refuse_if_finished(trial)
    trial.lock_definition()
    trial.row.ending = "await-outcomes" if request.wait else "now"
    # A second close only stops the waiting. Its reason is in the audit trail.
    trial.row.ending_reason = trial.row.ending_reason or request.reason
    trial.audit("enrolment.closed", {"wait": request.wait}, request.reason)
    catch_up(trial)
    return TrialState(state=state_of(trial.row))


def set_arm(trial: LiveTrial, request: ArmRequest, action: Literal["closed", "reopened"]) -> ArmState:
    names, arm = trial.definition.arm_names, arm_named(trial, request.arm, "arm")
    _refuse_if_finished(trial)
    # An arm that is selected already enrols no more, and may still have to be withdrawn.
    is_closed = trial.look.closed[arm] and not (action == "closed" and trial.look.at_stake[arm])
    if is_closed == (action == "closed"):
        raise Conflict(
            Fault(f"{quoted(names[arm])} is {'closed' if action == 'closed' else 'open'} already", "arm")
        )
    if action == "reopened":
        check_reopening(trial, arm)
    record_closure(trial, closure_by_person(trial, names[arm], action, request.reason))
    catch_up(trial)
    return ArmState(state=state_of(trial.row), arm=names[arm], open=not trial.look.closed[arm])


def arm_named(trial: LiveTrial, typed: str, field: str) -> int:
    names = trial.definition.arm_names
    arm = next((index for index, name in enumerate(names) if folded(name) == folded(typed)), None)
    if arm is None:
        raise Invalid(Fault(unknown("arm", typed, names), field))
    return arm


def closure_by_person(
    trial: LiveTrial, arm: str, action: Literal["closed", "reopened"], reason: str
) -> ClosureRecord:
    return ClosureRecord(
        arm=arm,
        action=action,
        cause="person",
        after_look=trial.look.number,
        reason=reason,
        by=trial.actor.name,
        at=timestamp(),
    )


def void(trial: LiveTrial, request: ParticipantRequest) -> Allocation:
    """The participant was never enrolled, so is out of the cap and the analysis."""
    participant, row = participants.one(trial, request.participant), trial.row
    if not participant.is_void:
        participant.state = "void"
        participants.save(trial, [participant])
        row.enrolled, row.voided = row.enrolled - 1, row.voided + 1
        trial.audit("participant.voided", {"participant": participant.id}, request.reason)
        analysed = participant.sequence <= row.analysed_sequence
        catch_up(trial, reported=[participant.arm], replay=analysed, reason=request.reason)
    return allocation_of(trial, participant)


def unblind(trial: LiveTrial, request: ParticipantRequest) -> Allocation:
    participant = by_id_or_code(trial, request.participant)
    trial.audit("participant.unblinded", {"participant": participant.id}, request.reason)
    notify(trial, "participant.unblinded", participant.site, participant=participant.id, by=trial.actor.name)
    allocation = allocation_of(trial, participant)
    # The one arm that an investigator is shown.
    allocation.arm = trial.definition.arm_names[participant.arm]
    return allocation


def _refuse_if_finished(trial: LiveTrial) -> None:
    if trial.row.finished:
        raise Conflict("the trial has finished; only outcomes, corrections and withdrawals are still taken")
