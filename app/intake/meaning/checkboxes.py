"""REDCap's checkboxes, which export as unticked on a form that nobody has opened."""

import re
from dataclasses import replace

from app.design.fields import folded
from app.errors import quoted
from app.intake.formats import redcap
from app.intake.formats.table import Cell, Table, heading_of
from app.intake.mapping import Condition
from app.intake.meaning.layout import EVENT_COLUMNS, Selection
from app.intake.meaning.participants import Owners

UNTICKED = ("0", "0.0", "0,0", "unchecked", "false", "f", "no", "n")
# Columns that say where a row is, and nothing of whether its form was filled in.
STRUCTURE = (*EVENT_COLUMNS, redcap.INSTRUMENT, redcap.INSTANCE, "repeat instrument", "repeat instance")


def helpful_to(column: str) -> list[str]:
    """Patterns for the columns that say whether this one was answered."""
    if not (box := redcap.checkbox_of(column)):
        return []
    return [redcap.STATUS.pattern, rf"{re.escape(box[0])}(___\w+| \(choice=.*\))"]


def answered(
    table: Table,
    selection: Selection,
    owners: Owners,
    where: dict[str, Condition],
    file_where: dict[str, Condition],
    missing: list[str],
    *,
    blanks_count: bool,
) -> Selection:
    """Refuses each unticked box that may not be an answer. A ticked code for missing makes its field NA."""
    if not (box := redcap.checkbox_of(selection.name)):
        return selection
    boxes = {
        each[1]: name for name in table.columns if (each := redcap.checkbox_of(name)) and each[0] == box[0]
    }
    codes = {redcap.as_choice(code) for code in ("UNK", *missing, *table.missing_codes)}
    for_missing = [table.beside(name) for choice, name in boxes.items() if choice in codes]
    status, form = _form_of(table, selection.name)
    # Whoever picks rows by the form's status, or by another of its fields, has said which were assessed.
    picked_by = {folded(name) for name in where if folded(name) not in (*STRUCTURE, *table.keys)}
    is_settled = status in set(map(folded, file_where)) or bool(picked_by & form if status else picked_by)
    cells, places = list(selection.column), []
    for place in selection.places:
        text = folded(heading_of(cells[place]))
        if text in UNTICKED or (blanks_count and not text):
            if any(_is_ticked(column[place]) for column in for_missing):
                cells[place] = "NA"
            elif not (is_settled or _was_opened(table, place, status, list(boxes.values()))):
                who = owner.participant if (owner := owners[place]) else None
                table.refuse(_advice(table, status), table.rows[place], selection.heading, who)
                continue
        places.append(place)
    return replace(selection, column=cells, places=places)


def status_of(table: Table, column: str) -> str | None:
    return _form_of(table, column)[0]


def _form_of(table: Table, column: str) -> tuple[str | None, set[str]]:
    """The column of the form's status, if the file has it, and all the form's columns."""
    if form := table.forms.get(column):
        status = f"{form}_complete"
        return status if status in table.columns else None, {c for c, f in table.forms.items() if f == form}
    columns = set[str]()
    for name in map(folded, table.header):
        columns.add(name)
        if redcap.STATUS.fullmatch(name) and not redcap.checkbox_of(name) and name in table.columns:
            if column in columns:
                return name, columns
            columns = set()
    return None, columns


def _is_ticked(cell: Cell) -> bool:
    return folded(heading_of(cell)) not in ("", "na", *UNTICKED)


def _was_opened(table: Table, place: int, status: str | None, boxes: list[str]) -> bool:
    if status:
        return folded(heading_of(table.beside(status)[place])).removesuffix(".0") in redcap.FILLED_IN
    return any(_is_ticked(table.beside(name)[place]) for name in boxes)


def _advice(table: Table, status: str | None) -> str:
    cause = "REDCap exports a checkbox as unticked on a form that nobody has opened"
    if status is None:
        return (
            f"{cause}, and the file does not show whether this one was; export the form's status too, and "
            'give the endpoint "where": {"FORM_complete": "2"} in the mapping'
        )
    heading, done = table.heading(status), "2" if status.endswith("_complete") else "Complete"
    return (
        f"{cause}, and {quoted(heading)} does not show this one as filled in; to leave it pending until "
        f'then, give the endpoint "where": {{"{heading}": "{done}"}} in the mapping'
    )
