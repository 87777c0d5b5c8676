"""A record that has a row for each visit and repeat, as in REDCap's CSV, and the fields that it has once."""

import re
from collections import defaultdict

from psitrial.definition.fields import folded
from psitrial.errors import quoted
from psitrial.intake.formats import redcap
from psitrial.intake.formats.table import Cell, FileTable, heading_of, is_unfilled
from psitrial.intake.meaning.conditions import Test

# REDCap's raw and labelled exports, and ODM.
EVENT_COLUMNS = (redcap.EVENT, "event name", "studyeventoid")
# Columns that say where a row is, and nothing of what was entered there.
STRUCTURE = redcap.STRUCTURE.union(EVENT_COLUMNS)
# REDCap gives one visit another event name in each of its arms.
REDCAP_ARM = re.compile(r"_arm_\d+$| \(arm \d+: .*$")


def visit_of(event: Cell) -> str:
    return REDCAP_ARM.sub("", folded(heading_of(event)))


def fill_ids(table: FileTable, column: str) -> bool:
    """A site or a randomisation number is on only one of a record's rows. Says if any other now has it."""
    if table.record not in table.columns or column == table.record:
        return False
    records, cells = table.columns[table.record], table.columns[column]
    own: defaultdict[Cell, set[Cell]] = defaultdict(set)
    for who, cell in zip(records, cells, strict=True):
        if not (is_unfilled(cell) or is_unfilled(who)):
            own[who].add(cell)
    lacking = [at for at, who in enumerate(records) if len(own[who]) == 1 and is_unfilled(cells[at])]
    for place in lacking:
        (cells[place],) = own[records[place]]
    return bool(lacking)


def entered_once(table: FileTable, column: str, test: Test, id_columns: list[str]) -> list[Cell] | None:
    """If this is a field of one visit, such as `randomised`, what it says for each of its record's rows."""
    scopes = [table.columns[name] for name in (*EVENT_COLUMNS, redcap.INSTRUMENT) if name in table.columns]
    if table.is_odm or not scopes or column not in table.columns:
        return None
    if column.startswith("redcap_") or column in STRUCTURE or redcap.STATUS.fullmatch(column):
        return None
    cells, keys = table.columns[column], [table.record, *map(folded, id_columns)]
    ids = list(zip(*(table.columns[name] for name in keys if name in table.columns), strict=True))
    filled = [place for place, cell in enumerate(cells) if not test.is_blank(cell)]
    by_record = {ids[place]: cells[place] for place in filled}
    visits = {tuple(map(visit_of, scope)) for scope in {tuple(each[at] for each in scopes) for at in filled}}
    if len(visits) != 1 or len(by_record) < len(filled):
        return None
    spread = [by_record.get(who, "") for who in ids]
    # Such a field may be meant of its own visit alone.
    carried = {cell for cell, own in zip(spread, cells, strict=True) if cell is not own}
    if test.passes("") and not all(map(test.passes, carried)):
        table.warnings.append(
            f"{quoted(table.heading(column))} is filled in at one visit, so it left out whole records; "
            'to leave out only its own rows, put it in each endpoint\'s "where"'
        )
    return spread
