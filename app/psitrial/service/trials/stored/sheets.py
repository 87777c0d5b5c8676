"""What was typed in a draft's workbench, scenarios and mistakes included."""

import json
from typing import Any

from sqlalchemy.orm import Session

from psitrial.definition.stored import digest
from psitrial.service.storage import tables
from psitrial.simulations.scenarios.renaming import Renaming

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


def discard_edits(session: Session, trial_id: str, renaming: Renaming | None = None) -> None:
    """The workbench then shows the trial's definition again. Its scenarios stay, and follow a `renaming`."""
    if sheet := stored_sheet(session, trial_id):
        if renaming:
            _rename_rows(sheet, renaming)
            rename_in_scenarios(sheet["values"], renaming)
        keep_sheet(session, trial_id, sheet | {"based_on": "", "pending": False})


def _rename_rows(sheet: Any, renaming: Renaming) -> None:
    """Each row keeps its key, and so its values in every scenario."""
    known = sheet.get("names") or {  # an earlier release kept none
        table: {key: sheet["values"].get(f"{table}.{key}.name", "").strip() for key in keys}
        for table, keys in sheet["rows"].items()
    }
    sheet["names"] = {}
    for table, new in renaming.names.items():
        # A row that has one of the new names was removed by an earlier replacement.
        now = dict.fromkeys(new.values(), "") | new
        sheet["names"][table] = {key: now.get(name, name) for key, name in known.get(table, {}).items()}


def rename_in_scenarios(values: dict[str, str], renaming: Renaming) -> None:
    """What a scenario keeps whole, such as pilot data, has names in it and not the keys of rows."""
    for cell, text in values.items():
        match cell.split("."):
            case ["scenarios", _, "data"] if text:
                values[cell] = json.dumps(renaming.in_scenario({"data": json.loads(text)})["data"])
            case ["scenarios", _, "recruiter", "favours"] if text:
                values[cell] = json.dumps([renaming.names["arms"].get(arm, arm) for arm in json.loads(text)])
