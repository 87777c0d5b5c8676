"""Locking a finished trial's data, and unlocking them."""

from pydantic import BaseModel, Field

from psitrial import limits
from psitrial.clock import timestamp
from psitrial.definition.fields import Model, Reason
from psitrial.errors import Conflict
from psitrial.service.audit.trail import seal_now
from psitrial.service.trials.running.certification import latest_version
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.data_lock import LOCKED, UNLOCKED, confirmed_lock
from psitrial.service.trials.stored.integrity import check_audit
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.restores import is_held


class LockRequest(Model):
    reason: Reason


class PendingValues(BaseModel):
    participant: str
    site: str | None
    values: list[str] = Field(description="Endpoints, and the covariates that the analysis needs.")


class DataLock(BaseModel):
    data_locked_at: str | None
    pending_count: int = Field(description="Participants with a value that has not come.")
    pending: list[PendingValues] = Field(
        description=f"The first {limits.LISTED_FAULTS} of them. The final report counts these as missing."
    )


def lock_data(trial: LiveTrial, request: LockRequest) -> DataLock:
    row = trial.row
    if not row.finished:
        raise Conflict("the trial has not finished; end enrolment, and lock its data after the last look")
    if since := confirmed_lock(row):
        raise Conflict(f"the data are locked already, since {since[:10]}")
    if is_held(row):
        raise Conflict(
            "the trial is held after a restore; resume it first, so that nothing lost is locked out"
        )
    seal_now(trial.session, row)
    if not check_audit(trial).intact:
        raise Conflict(
            "what is stored differs from the audit trail; ask the statistician to run the audit check"
        )
    pending, row.data_locked_at = _pending(trial), None  # a restore's lock gives way to this one
    trial.audit(LOCKED, {"pending": len(pending), "certificate": latest_version(trial)}, request.reason)
    row.data_locked_at = timestamp()
    return _reply(trial, pending)


def unlock_data(trial: LiveTrial, request: LockRequest) -> DataLock:
    locked_at, trial.row.data_locked_at = trial.row.data_locked_at, None
    if locked_at is None:
        raise Conflict("the data are not locked")
    trial.audit(UNLOCKED, {"locked_at": locked_at}, request.reason)
    return _reply(trial, _pending(trial))


def _pending(trial: LiveTrial) -> list[PendingValues]:
    return [
        PendingValues(participant=participant.id, site=participant.site, values=names)
        for participant in participants.everyone(trial)
        if not participant.is_void and (names := participant.pending(trial.definition))
    ]


def _reply(trial: LiveTrial, pending: list[PendingValues]) -> DataLock:
    shown = [each for each in pending if trial.knowledge.pending and trial.actor.reaches(each.site)]
    return DataLock(
        data_locked_at=trial.row.data_locked_at,
        pending_count=len(pending),
        pending=shown[: limits.LISTED_FAULTS],
    )
