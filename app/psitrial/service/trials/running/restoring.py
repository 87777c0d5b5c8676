"""After a restore: hold every trial, and resume each once it has what it lost."""

from typing import Annotated

from pydantic import BaseModel, Field
from sqlalchemy import select

from psitrial import limits
from psitrial.certificates.restores import Restore
from psitrial.clock import timestamp
from psitrial.definition.fields import Model, Reason
from psitrial.definition.phrases import counted, listed
from psitrial.errors import Conflict, Fault, quoted
from psitrial.service.access.tokens import awaiting_review, suspend_tokens
from psitrial.service.audit.trail import SYSTEM, events, record_event, seal_older_chains
from psitrial.service.storage import tables
from psitrial.service.storage.database import Database
from psitrial.service.trials.running.allocation import redraw_unissued
from psitrial.service.trials.running.certification import issue_certificate
from psitrial.service.trials.running.progress import catch_up
from psitrial.service.trials.stored.live import LiveTrial, State, state_of
from psitrial.service.trials.stored.restores import is_held, keep_restores, restores_of


class Resumption(Model):
    reason: Reason
    allocated: Annotated[int, Field(ge=0, le=2 * limits.PARTICIPANTS)] = Field(
        description="How many the EDC has ever had allocated in this trial, the voided included."
    )


class Recovery(BaseModel):
    state: State
    held: bool
    allocated: int = Field(description="The voided included.")
    suspended_tokens: list[str] = Field(description="The names of those that reach this trial.")
    restores: list[Restore]


def hold_everything(database: Database) -> tuple[dict[str, str], int]:
    """In one transaction. Gives the held trials by id, and how many tokens are suspended."""
    seal_older_chains(database)
    held: dict[str, str] = {}
    now = timestamp()
    with database.write_service() as (session, service):
        for row in session.scalars(
            select(tables.Trial).order_by(tables.Trial.created_at).with_for_update()
        ).all():
            own = (
                event["at"]
                for event in events(session, row.id, row.audit_length - 2)
                if "sealed" not in event["action"]
            )
            restore = Restore(
                at=now, last_event_at=max(own, default=None), resumed_at=now if row.finished else None
            )
            keep_restores(row, [*restores_of(row), restore])
            record_event(session, row, SYSTEM, "trial.restored", {"last_event_at": restore.last_event_at})
            held |= {row.id: row.name} if is_held(row) else {}
        return held, suspend_tokens(session, service)


def recovery_of(trial: LiveTrial) -> Recovery:
    row = trial.row
    return Recovery(
        state=state_of(row),
        held=is_held(row),
        allocated=row.enrolled + row.voided,
        suspended_tokens=awaiting_review(trial.session, row.id),
        restores=restores_of(row),
    )


def refuse_unless_held(trial: LiveTrial) -> None:
    if not is_held(trial.row):
        raise Conflict("this trial is not held after a restore, so it has nothing to recover")


def resume(trial: LiveTrial, request: Resumption) -> Recovery:
    refuse_unless_held(trial)
    found = recovery_of(trial)
    if request.allocated != found.allocated:
        stored = counted(found.allocated, "allocation")
        raise Conflict(Fault(f"the trial has {stored}; enter the EDC's whole list first", "allocated"))
    if found.suspended_tokens:
        names = listed([quoted(name) for name in found.suspended_tokens])
        raise Conflict(f"the admin must first confirm or revoke these suspended tokens: {names}")
    settled = {"resumed_at": timestamp(), "by": trial.actor.name, "reason": request.reason}
    keep_restores(trial.row, [r if r.resumed_at else r.model_copy(update=settled) for r in found.restores])
    trial.audit("trial.resumed", {"allocated": request.allocated}, request.reason)
    if trial.row.finished:
        # It finished while it was held, so its certificate says that the restore is unsettled.
        issue_certificate(trial, request.reason)
    else:
        catch_up(trial)
        # If the trial had ended, no request for a slot will come to show that its last stage was whole.
        redraw_unissued(trial)
    return recovery_of(trial)
