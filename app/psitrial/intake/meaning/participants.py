"""Whom each row is about."""

import re
from collections.abc import Collection, Sequence

from psitrial import limits
from psitrial.definition.fields import clean_id, folded
from psitrial.errors import Invalid, Message, TooLarge, quoted
from psitrial.intake.formats.table import Cell, FileTable, Formatted, is_blank, is_unfilled, text_of
from psitrial.intake.meaning.layout import Selection
from psitrial.intake.rows import OutcomeRow

SPREADSHEET_ERROR = re.compile(r"#N/A|#NAME\?|#[A-Z/]+0?!")
# The participant of each of the table's rows. None where the row does not count, or names nobody.
Owners = list[OutcomeRow | None]


def participants_of(
    table: FileTable, columns: list[str], places: Sequence[int]
) -> tuple[Owners, list[OutcomeRow]]:
    """Each row's participant, and the participants in order of first appearance."""
    rows: dict[str, OutcomeRow] = {}
    owners: Owners = [None] * len(table.rows)
    id_cells = [table.columns[column] for column in columns]
    first_parts: dict[str, list[str]] = {}
    for place in places:
        parts: list[str] = []
        try:
            for cells in id_cells:
                parts.append(_id_of(cells[place]))
            participant = clean_id("-".join(parts))
            if len(parts) > 1 and first_parts.setdefault(participant, parts) != parts:
                raise ValueError(
                    f"joins into {quoted(participant)}, as other ids do in row {rows[participant].row}; "
                    "take the dashes out of one of these columns"
                )
        except ValueError as error:
            if not all(is_blank(table.columns[name][place]) for name in _telling(table)):
                column = columns[min(len(parts), len(columns) - 1)]
                heading, message = table.heading(column), str(error)
                if table.record not in (None, column) and is_unfilled(table.columns[column][place]):
                    message = Message(
                        "names no participant; if this record was never randomised, leave it out with "
                        '"where": {{"{heading}": {{"not": ""}}}} in the mapping',
                        code="no_participant",
                        heading=heading,
                    )
                table.refuse(message, table.rows[place], heading)
            continue
        if (owner := rows.get(participant)) is None:
            if len(rows) == limits.PARTICIPANTS:
                raise TooLarge(f"a trial may have {limits.PARTICIPANTS:,} participants; this file has more")
            owner = rows[participant] = OutcomeRow(participant, {}, row=table.rows[place])
        owners[place] = owner
    return owners, list(rows.values())


def _telling(table: FileTable) -> list[str]:
    """The columns in which a row without an id could have something to lose."""
    return [name for name in table.columns if name not in (*table.keys, table.record)]


def _id_of(cell: Cell) -> str:
    text = text_of(cell)
    if is_unfilled(text):
        raise ValueError(
            "names no participant; give the row its id, which a merged cell loses when it is saved as CSV. "
            "Remove the row only if it holds units or totals"
        )
    if SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError(f"holds the error {quoted(text)} in place of an id; mend it")
    is_number = not cell.text if isinstance(cell, Formatted) else isinstance(cell, float)
    if is_number and not text.isdigit():
        raise ValueError(
            f"the id {text} is stored as a number and may have lost digits; "
            "store it as text, typed again from its source"
        )
    return text


def refuse_cell(table: FileTable, owners: Owners, selection: Selection, place: int, message: str) -> None:
    who = owner.participant if (owner := owners[place]) else None
    table.refuse(message, table.rows[place], selection.heading, who)


def check_one_site(table: FileTable, owners: Owners, picked_by: Collection[str]) -> None:
    """An endpoint that picks its own study says that one person may be in several."""
    for heading, sites in table.sites.items():
        if folded(heading) in picked_by:
            continue
        first: dict[str, Cell] = {}
        for owner, site, line in zip(owners, sites, table.rows, strict=True):
            if owner and site and first.setdefault(owner.participant, site) != site:
                raise Invalid(
                    Message(
                        "line {line}: {first!r} and {second!r} share an id; if these are two people, set "
                        '"participant": ["{heading}", "SubjectKey"] in the mapping',
                        code="shared_id",
                        line=line,
                        first=str(first[owner.participant]),
                        second=str(site),
                        heading=heading,
                    )
                )
