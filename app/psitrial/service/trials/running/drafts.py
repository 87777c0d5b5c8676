"""Copying a trial, and deleting a draft."""

import json

from pydantic import BaseModel
from sqlalchemy import delete
from sqlalchemy.orm import Session

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.errors import Conflict
from psitrial.service.access import teams
from psitrial.service.access.roles import Permit
from psitrial.service.audit.trail import record_event
from psitrial.service.jobs.attached import discard_studies
from psitrial.service.storage import tables
from psitrial.service.trials.running.lifecycle import TrialView, create_trial
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.stored.sheets import has_pending_edits, keep_sheet, stored_sheet

_COPY, _REHEARSAL = " (copy)", " (rehearsal)"


class DeletedTrial(BaseModel):
    id: str
    name: str


def copy_trial(service: Service, session: Session, permit: Permit, *, rehearsal: bool = False) -> TrialView:
    """A new draft with its definition unamended, its scenarios and its edits. Needs the service's lock.

    It is a real trial unless a `rehearsal` is asked for, whatever its source is.
    """
    source = service.opened(session, permit, {}).row
    definition = TrialDefinition.restored(
        json.loads(source.definition) | {"name": _copy_of(source.name, rehearsal), "rehearsal": rehearsal}
    )
    copy = create_trial(service, session, permit.actor, definition)
    if sheet := stored_sheet(session, source.id):
        if has_pending_edits(session, source):
            typed = sheet["values"].get("trial.name", "").strip()
            sheet["values"]["trial.name"] = typed and _copy_of(typed, rehearsal)
            sheet["values"]["trial.rehearsal"] = "true" if rehearsal else ""
            sheet["based_on"], copy.pending_edits = copy.definition_hash, True
        keep_sheet(session, copy.id, sheet)
    return copy


def _copy_of(name: str, rehearsal: bool) -> str:
    end = _REHEARSAL if rehearsal else _COPY
    return name.removesuffix(_REHEARSAL)[: limits.NAME_LENGTH - len(end)] + end


def delete_draft(service: Service, session: Session, permit: Permit) -> DeletedTrial:
    """Needs the service's lock. Its audit trail stays, as every trail does, and the service's names it."""
    row = service.opened(session, permit, {}, lock=True).row
    if row.locked_at is not None:
        raise Conflict("a trial that has locked is kept for good; end its enrolment instead")
    discard_studies(session, row.id)
    teams.disband(session, row.id)
    for table in (tables.Sheet, tables.Closure, tables.Cohort):
        session.execute(delete(table).where(table.trial_id == row.id))
    details = {"trial": row.id, "name": row.name, "events": row.audit_length, "head": row.audit_head}
    session.delete(row)
    chain = session.get_one(tables.Service, tables.SERVICE)
    record_event(session, chain, permit.actor.author, "trial.deleted", details)
    return DeletedTrial(id=row.id, name=row.name)
