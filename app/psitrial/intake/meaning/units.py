"""One endpoint's numbers must all be in one unit. None is ever converted."""

import re
from dataclasses import replace
from itertools import chain, pairwise

from psitrial.definition.fields import folded
from psitrial.errors import Fault, quoted
from psitrial.intake.formats.table import UNITS, Cell, FileTable, Formatted, heading_of
from psitrial.intake.meaning.cells import MISSING
from psitrial.intake.meaning.layout import Selection
from psitrial.intake.meaning.participants import Owners, refuse_cell
from psitrial.intake.unit_names import TIME_UNITS, USUAL_UNIT, plain_unit, unit_in

# SDTM gives its numeric and its textual standard result one column of units.
STANDARD_RESULT = re.compile(r"(.*stres)[nc]")
RESULTS = ("value", "result", "aval")
# A heading that does not say whose units it has. Spreadsheets, pandas and R number its repeats.
ANY_UNIT = re.compile(rf"(?:{'|'.join(UNITS)})(?:[ ._]*\d+)?")
# In a long layout, the columns that say what was measured, often with its unit.
PARAMETERS = ("param", "parameter", "test", "measure", "endpoint")


def helpful_to(column: str) -> list[str]:
    return [*map(re.escape, chain(*_unit_columns(column))), ANY_UNIT.pattern, *PARAMETERS]


def _unit_columns(column: str) -> tuple[list[str], list[str]]:
    """The names under which a column's units stand beside it, and those under which they may."""
    stem = match[1] if (match := STANDARD_RESULT.fullmatch(column)) else column
    endings = [gap + word for word in UNITS for gap in ("_", " ", ".", "")] + ["_un", "_u", "u"]

    def inside(word: str) -> list[str]:
        """As in weight_unit_w12, and OpenClinica's WEIGHT_UNIT_E1_C1."""
        return [f"{stem[: gap.end()]}{word}{stem[gap.start() :]}" for gap in re.finditer("[_ .]", stem)]

    sure = [*(stem + ending for ending in endings), *inside("unit"), *inside("uom")]
    return sure, [*inside("units"), *(f"{word}_{stem}" for word in UNITS)]


def _units_beside(table: FileTable, selection: Selection, stated: str | None) -> dict[int, str]:
    column, (sure, unsure) = selection.name, _unit_columns(selection.name)
    following = dict(pairwise(map(folded, table.header))).get(column, "")
    unnamed = [name for name in table.columns if ANY_UNIT.fullmatch(name)]
    next_one = [following] if following in unnamed and not table.is_odm else []
    if column in RESULTS:
        sure += next_one or unnamed[: len(unnamed) == 1]
    if (name := next((each for each in (*sure, *unsure, *next_one) if each in table.columns), None)) is None:
        return {}
    beside = table.beside(name)
    units = {at: unit for at in selection.places if (unit := heading_of(beside[at]))}
    # Blood and alcohol come in units, and a hospital has them.
    if name not in sure and not any(_is_usual(unit, stated) for unit in set(units.values())):
        return {}
    # A bare U is the standards' ending for a unit, but a column of numbers is then something else.
    if name.endswith(("u", "_un")) and not name.endswith("_u"):
        return {at: unit for at, unit in units.items() if _has_letter(unit)}
    return units


def _is_usual(unit: str, stated: str | None) -> bool:
    is_known = (len(unit) > 1 or unit == "%") and USUAL_UNIT.fullmatch(plain_unit(unit))
    return bool(is_known or (stated and plain_unit(unit) == plain_unit(stated)))


def in_one_unit(
    table: FileTable, selection: Selection, owners: Owners, stated: str | None, time_unit: str
) -> Selection:
    """Refuses the values that are not in a stated unit or, if there is none, a column that has two."""
    units = _units(table, selection, stated, is_time=bool(time_unit))

    def without(wrong: set[str], expected: str) -> Selection:
        others = {place: unit for place, unit in units.items() if unit in wrong}
        for place, unit in others.items():
            message = f"is in {quoted(unit)}, and {expected}; convert it"
            refuse_cell(table, owners, selection, place, message)
        return replace(selection, places=[place for place in selection.places if place not in others])

    named = set(units.values())
    if time_unit and (
        wrong := {unit for unit in named if plain_unit(unit) in TIME_UNITS.keys() - {time_unit}}
    ):
        return without(wrong, f"the endpoint's time_unit is {quoted(time_unit)}")
    if stated and not named and any(_has_digit(selection.column[at]) for at in selection.places):
        table.warnings.append(
            f"the file gives no unit for {quoted(selection.heading)}, so it is taken to be {quoted(stated)}"
        )
    if stated:
        wrong = {unit for unit in named if plain_unit(unit) != plain_unit(stated)}
        return without(wrong, f"the mapping's unit is {quoted(stated)}")
    first: dict[str, int] = {}
    for place, unit in units.items():
        first.setdefault(plain_unit(unit), place)
    if len(first) < 2:
        return selection
    one, other, *_ = first.values()
    message = (
        f"is in {quoted(units[other])}, and row {table.rows[one]} is in {quoted(units[one])}; "
        "units are not converted, so export every value in the unit of the trial's definition"
    )
    table.faults.append(Fault(message, row=table.rows[other], column=selection.heading))
    return replace(selection, places=[])


def _units(table: FileTable, selection: Selection, stated: str | None, *, is_time: bool) -> dict[int, str]:
    """The unit of each number that has one. What is said of the number itself comes before any name."""
    cells, found = selection.column, dict[int, str]()
    for name in (table.labels.get(selection.name, ""), selection.heading):
        if unit := unit_in(name, is_time=is_time):
            found = dict.fromkeys(selection.places, unit)
    if is_time or selection.name in (*RESULTS, "avalc", "chg", "base"):
        for names in (table.beside(column) for column in PARAMETERS if column in table.columns):
            named = ((at, unit_in(heading_of(names[at]), is_time=is_time)) for at in selection.places)
            found |= {at: unit for at, unit in named if unit}
    found |= {
        at: cell.unit for at in selection.places if isinstance(cell := cells[at], Formatted) and cell.unit
    }
    found |= _units_beside(table, selection, stated)
    if own := table.units.get(selection.name):
        found |= {at: own[at] for at in selection.places if own[at]}
    none = {unit for unit in set(found.values()) if MISSING.fullmatch(unit.lower())}
    return {at: unit for at, unit in found.items() if unit not in none and _has_digit(cells[at])}


def _has_letter(text: str) -> bool:
    return any(map(str.isalpha, text)) or "%" in text


def _has_digit(cell: Cell) -> bool:
    return any(map(str.isdigit, heading_of(cell)))
