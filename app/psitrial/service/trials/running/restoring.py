"""After a restore: hold every trial, and resume each once it has what it lost."""

from itertools import compress
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import select

from psitrial import limits
from psitrial.certificates.restores import Restore
from psitrial.clock import timestamp
from psitrial.definition.fields import Model, Name, Reason
from psitrial.definition.phrases import counted, listed
from psitrial.errors import Conflict, Fault, Invalid, quoted
from psitrial.service.access import accounts, links, teams, tokens
from psitrial.service.audit.trail import SYSTEM, events, record_event, seal_older_chains
from psitrial.service.notices import outbox
from psitrial.service.storage import tables
from psitrial.service.storage.database import Database
from psitrial.service.storage.restore_mark import unmark
from psitrial.service.trials.running.allocation import redraw_unissued
from psitrial.service.trials.running.certification import issue_certificate
from psitrial.service.trials.running.conduct import CloseRequest, arm_named, close_trial, closure_by_person
from psitrial.service.trials.running.pausing import Paused, paused_for
from psitrial.service.trials.running.progress import catch_up, record_closure
from psitrial.service.trials.stored.data_lock import is_provisional, lock_after_restore
from psitrial.service.trials.stored.live import LiveTrial, State, state_of
from psitrial.service.trials.stored.restores import is_held, keep_restores, restores_of


class Resumption(Model):
    reason: Reason
    allocated: Annotated[int, Field(ge=0, le=2 * limits.PARTICIPANTS)] = Field(
        description="How many the EDC has ever had allocated in this trial, the voided included."
    )
    closed_arms: list[Name] | None = Field(
        None,
        max_length=limits.ARMS,
        description="Every arm that was closed when the data was lost, whatever closed it; "
        "`[]` if none was. One that is open is closed again. The hold does not end without it.",
    )
    ended: bool | None = Field(
        None,
        description="Whether enrolment had ended for good, or the trial had finished. If so, it ends again. "
        "Needed unless it has ended here too.",
    )


class Recovery(BaseModel):
    state: State
    held: bool
    allocated: int = Field(description="The voided included.")
    closed_arms: list[str] = Field(description="Not those that a look has selected.")
    ended: bool = Field(description="Whether enrolment has ended for good.")
    paused: list[Paused] = Field(
        description="A pause since the backup is lost. Make it again before resuming."
    )
    suspended_tokens: list[str] = Field(description="The names of those that reach this trial.")
    suspended_people: list[str] = Field(description="The names of those who have a role on it.")
    restores: list[Restore]


class Hold(NamedTuple):
    trials: dict[str, str]  # their names, by id
    locked: int  # finished trials that await a confirmation of their data's lock
    tokens: int  # suspended
    people: int
    link_key: str | None  # for an administrator, since theirs are suspended too


def hold_everything(database: Database) -> Hold:
    """In one transaction, which ends the restore."""
    seal_older_chains(database)
    held: dict[str, str] = {}
    now, locked = timestamp(), 0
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
            lock_after_restore(session, row)
            locked += is_provisional(row)
            held |= {row.id: row.name} if is_held(row) else {}
        unmark(session.connection())
        outbox.hold_after_restore(session)
        suspended, people = tokens.suspend_tokens(session), accounts.suspend_everyone(session, service)
        record_event(
            session, service, SYSTEM, "database.restored", {"suspended": suspended, "people": people}
        )
        return Hold(
            held, locked, len(suspended), len(people), links.make_first(session, service) if people else None
        )


def recovery_of(trial: LiveTrial) -> Recovery:
    row, look = trial.row, trial.look
    return Recovery(
        state=state_of(row),
        held=is_held(row),
        allocated=row.enrolled + row.voided,
        closed_arms=list(compress(trial.definition.arm_names, look.closed & ~look.at_stake)),
        ended=_has_ended(trial),
        paused=paused_for(trial),
        suspended_tokens=[each.name for each in tokens.reaching(trial.session, row.id) if each.suspended_at],
        suspended_people=[
            each.name for each in teams.members(trial.session, row.id) if each.status == "suspended"
        ],
        restores=restores_of(row),
    )


def refuse_unless_held(trial: LiveTrial) -> None:
    if not is_held(trial.row):
        pause = (
            "; a pause is ended on its page, or by `psitrial resume-enrolment`" if paused_for(trial) else ""
        )
        raise Conflict(f"this trial is not held after a restore, so it has nothing to recover{pause}")


def resume(trial: LiveTrial, request: Resumption) -> Recovery:
    """Outcomes that are sent again in one file need not trip a safety rule that they tripped as they came.
    So no closure is taken for granted: a person names them all, and says whether enrolment had ended.
    """
    refuse_unless_held(trial)
    found = recovery_of(trial)
    if request.allocated != found.allocated:
        stored = counted(found.allocated, "allocation")
        raise Conflict(Fault(f"the trial has {stored}; enter the EDC's whole list first", "allocated"))
    if found.suspended_tokens:
        names = listed([quoted(name) for name in found.suspended_tokens])
        raise Conflict(f"the admin must first confirm or revoke these suspended tokens: {names}")
    if found.suspended_people:
        names = listed([quoted(name) for name in found.suspended_people])
        raise Conflict(f"an administrator must first confirm or remove these suspended people: {names}")
    _refuse_unconfirmed(request, found)
    lost = _lost_closures(trial, request.closed_arms or [], found.closed_arms)

    settled = {"resumed_at": timestamp(), "by": trial.actor.name, "reason": request.reason}
    restores = [r if r.resumed_at else r.model_copy(update=settled) for r in found.restores]
    if trial.row.finished:
        restores[-1].closures_too_late = lost
    else:
        restores[-1].closures_entered = lost
    keep_restores(trial.row, restores)
    confirmed = {"closed_arms": [*found.closed_arms, *lost], "ended": found.ended or request.ended}
    trial.audit("trial.resumed", {"allocated": request.allocated} | confirmed, request.reason)
    if trial.row.finished:
        # It finished while it was held, so its certificate says that the restore is unsettled.
        issue_certificate(trial, request.reason)
    else:
        _go_on(trial, request, lost)
    lock_after_restore(trial.session, trial.row)
    return recovery_of(trial)


def _go_on(trial: LiveTrial, request: Resumption, lost: list[str]) -> None:
    reason = f"entered again after a restore: {request.reason}"[: limits.REASON_LENGTH]
    for arm in lost:
        record_closure(trial, closure_by_person(trial, arm, "closed", reason))
    catch_up(trial)
    # If the trial had ended, no request for a slot will come to show that its last stage was whole.
    redraw_unissued(trial)
    if request.ended and not _has_ended(trial):
        close_trial(trial, CloseRequest(reason=reason))


def _has_ended(trial: LiveTrial) -> bool:
    return trial.row.finished or trial.ending != "open"


def _refuse_unconfirmed(request: Resumption, found: Recovery) -> None:
    faults = []
    if request.closed_arms is None:
        here = listed([quoted(name) for name in found.closed_arms], limits.ARMS) or "none"
        message = f"name every arm that was closed when the data was lost; those closed here are: {here}"
        faults.append(Fault(message, "closed_arms"))
    if request.ended is None and not found.ended:
        faults.append(Fault("say whether enrolment had ended when the data was lost", "ended"))
    if faults:
        raise Invalid(faults)


def _lost_closures(trial: LiveTrial, confirmed: list[str], closed: list[str]) -> list[str]:
    """The arms that are `confirmed` to have been closed, and that the restored trial has open."""
    named = {arm_named(trial, name, "closed_arms") for name in confirmed}
    lost, faults = [], []
    for arm, name in enumerate(trial.definition.arm_names):
        if (name in closed) == (arm in named):
            continue
        if name in closed:
            message = f"{quoted(name)} is closed; name it too, or first reopen it if it had been reopened"
            faults.append(Fault(message, "closed_arms"))
        elif trial.look.closed[arm] and not trial.row.finished:
            message = (
                f"a look has selected {quoted(name)}; leave it out, or first close it if it was withdrawn"
            )
            faults.append(Fault(message, "closed_arms"))
        else:
            lost.append(name)
    if faults:
        raise Conflict(faults)
    return lost
