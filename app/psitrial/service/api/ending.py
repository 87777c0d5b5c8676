"""Protocol deviations, and the lock of a finished trial's data."""

from fastapi import Response

from psitrial.service.access.roles import Action
from psitrial.service.api.routing import Called, new_router, rule
from psitrial.service.api.trials import TRIAL
from psitrial.service.trials.running import deviations, locking
from psitrial.service.trials.running.deviations import DeviationRequest, Deviations, UndoRequest
from psitrial.service.trials.running.locking import DataLock, LockRequest

TAG = "Analysis sets and the end of a trial"
router = new_router(TAG)
_DEVIATION = {
    "participant": "007",
    "kind": "major",
    "category": "treatment",
    "reason": "Missed the second dose",
}
_UNDO = {"participant": "007", "reason": "The dose was given, and entered late"}


@router.post(
    f"{TRIAL}/participants/deviation",
    response_model=Deviations,
    openapi_extra=rule(Action.RECORD, _DEVIATION),
)
def record_deviation(call: Called, request: DeviationRequest) -> Response:
    """Record a protocol deviation. Under `per-protocol`, a major one takes them out of the claims."""
    return call.change(lambda trial: deviations.record(trial, request))


@router.post(
    f"{TRIAL}/participants/deviation/undo",
    response_model=Deviations,
    openapi_extra=rule(Action.RECORD, _UNDO),
)
def undo_deviation(call: Called, request: UndoRequest) -> Response:
    """Undo a deviation that was recorded in error. The record keeps it, with both reasons."""
    return call.change(lambda trial: deviations.undo(trial, request))


@router.post(
    f"{TRIAL}/lock-data",
    response_model=DataLock,
    openapi_extra=rule(Action.LOCK_DATA, {"reason": "All queries are resolved"}),
)
def lock_data(call: Called, request: LockRequest) -> Response:
    """Lock a finished trial's data, so that nothing more is recorded. A dry run lists what is pending."""
    return call.change(lambda trial: locking.lock_data(trial, request))


@router.post(
    f"{TRIAL}/unlock-data",
    response_model=DataLock,
    openapi_extra=rule(Action.STEER, {"reason": "The laboratory has corrected a result"}),
)
def unlock_data(call: Called, request: LockRequest) -> Response:
    """Unlock the data. The final report, and every later certificate, tell of it."""
    return call.change(lambda trial: locking.unlock_data(trial, request))
