"""What was typed in a draft's workbench, scenarios and mistakes included."""

import json
from typing import Any

from sqlalchemy.orm import Session

from psitrial.definition.stored import digest
from psitrial.service.storage import tables

PENDING_EDITS = (
    "the design has unfinished edits, which are not in force; no one can be enrolled until a statistician "
    "finishes or discards them on the Design page"
)


def stored_sheet(session: Session, trial_id: str) -> Any:
    """None if the workbench was never opened."""
    row = session.get(tables.Sheet, trial_id)
    return None if row is None else json.loads(row.content)


def keep_sheet(session: Session, trial_id: str, content: Any) -> None:
    """Needs the trial's lock."""
    session.merge(tables.Sheet(trial_id=trial_id, content=json.dumps(content)))


def has_pending_edits(session: Session, row: tables.Trial) -> bool:
    """Whether a draft's workbench shows a design that the trial has not taken, since it has a fault."""
    sheet = stored_sheet(session, row.id) if row.locked_at is None else None
    return bool(sheet and sheet.get("pending") and sheet["based_on"] == digest(json.loads(row.definition)))


def discard_edits(session: Session, trial_id: str) -> None:
    """The workbench then shows the trial's definition again. Its scenarios stay."""
    if sheet := stored_sheet(session, trial_id):
        keep_sheet(session, trial_id, sheet | {"based_on": "", "pending": False})
