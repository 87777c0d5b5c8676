"""Making a change and taking it back. What it says must be no way to an arm or to a result."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from psitrial.records import identities
from psitrial.service.access.roles import Action
from psitrial.service.trials.running.allocation import (
    Allocation,
    AllocationReply,
    AllocationRequest,
    allocate,
)
from psitrial.service.trials.running.enrolment import enrolment_of
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import StoredRegister


def dry_run(
    trial: LiveTrial, action: Action, work: Callable[[LiveTrial], BaseModel]
) -> tuple[BaseModel, dict[str, Any]]:
    """The reply to `work`, and the fields that a dry run adds to it. Only its audited readings last."""
    added: dict[str, Any] = {}
    # On `trial` itself, so that slow work is still done without the lock.
    with trial.rehearsal():
        look, was_finished = trial.look, trial.row.finished
        reply = _without_arms(work(trial))
        # A site could otherwise try one change after another, and learn which of them ends the trial.
        if trial.actor.may(Action.READ_ANALYSIS) and _is_applied(reply):
            added["enrolment"] = enrolment_of(trial)
            has_looked = trial.look.tally.participants != look.tally.participants
            if action is Action.RECORD and has_looked and not was_finished:
                trial.audit_reading("analysis.read", {"look": look.number, "view": "preview"})
    for event, details in trial.readings:
        trial.audit(event, details)
    return reply, added


def _is_applied(reply: BaseModel) -> bool:
    """An upload lists its changes in a dry run, and makes none."""
    return "dry_run" not in type(reply).model_fields


def _without_arms(reply: BaseModel) -> BaseModel:
    if not isinstance(reply, Allocation | AllocationReply):
        return reply
    fields = {name: getattr(reply, name) for name in reply.model_fields_set - {"arm", "code", "result"}}
    if isinstance(reply, AllocationReply) and reply.allocations:
        fields["allocations"] = [_without_arms(allocation) for allocation in reply.allocations]
    return type(reply)(**fields)


def try_allocation(trial: LiveTrial, request: AllocationRequest) -> AllocationReply:
    """A site is not told how many would be served. The places left in a stage show what a look did."""
    # A blinded site could otherwise exclude one arm after another, and learn which has closed.
    unbarred = not trial.knowledge.course
    if len(request.ids) == 1 or trial.actor.may(Action.READ_ANALYSIS):
        return allocate(trial, request, unbarred=unbarred)
    known = participants.by_id(trial, request.ids)
    new = identities.likenesses([name for name in request.ids if name not in known])
    warnings = list(identities.twin_warnings(StoredRegister(trial), new).values())
    reply = allocate(trial, request, unbarred=unbarred)
    if reply.status != "allocated":
        return reply
    return AllocationReply(status="allocated", allocations=[], unallocated=[], warnings=warnings)
