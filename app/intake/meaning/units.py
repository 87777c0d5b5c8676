"""One endpoint's numbers must all be in one unit. None is ever converted."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from app.design.fields import folded
from app.errors import Fault, quoted
from app.intake.formats.table import UNITS, Cell, Formatted, Table, heading_of
from app.intake.meaning.layout import Selection
from app.intake.meaning.participants import Owners

# SDTM gives its numeric and its textual standard result one column of units.
STANDARD_RESULT = re.compile(r"(.*stres)[nc]")
RESULTS = ("value", "result", "aval")
# A heading that does not say whose units it has. Spreadsheets, pandas and R number its repeats.
ANY_UNIT = re.compile(rf"(?:{'|'.join(UNITS)})(?:[ ._]*\d+)?")
USUAL_UNIT = re.compile(
    r"\w+/[\w/.^]+|%|[kmunpdc]?(g|l|m|mol|iu|s)|lbs?|oz|st|in|ft|mmhg|kpa|°?[cf]|min|bpm|hours|days|weeks|months|years"
)
# A laboratory writes micro in three ways.
MICRO = str.maketrans("μ", "u")
TIME_UNITS = {
    "hours": re.compile(r"h|hrs?|hours?"),
    "days": re.compile(r"d|days?"),
    "weeks": re.compile(r"w|wks?|weeks?"),
    "months": re.compile(r"mos?|mths?|months?"),
    "years": re.compile(r"y|yrs?|years?"),
}


def helpful_to(column: str) -> list[str]:
    return [*map(re.escape, _unit_columns(column)), ANY_UNIT.pattern]


def _unit_columns(column: str) -> list[str]:
    """The names under which a column's units may stand beside it, likeliest first."""
    stem = match[1] if (match := STANDARD_RESULT.fullmatch(column)) else column
    endings = [gap + word for word in UNITS for gap in ("_", " ", ".", "")] + ["_un", "_u", "u"]
    # As in weight_unit_w12, OpenClinica's WEIGHT_UNIT_E1_C1, and unit_weight.
    gaps = [match.start() for match in re.finditer("[_ .]", stem)]
    inside = [f"{stem[: at + 1]}{word}{stem[at:]}" for at in gaps for word in UNITS]
    before = [f"{word}_{stem}" for word in UNITS]
    return [*(stem + ending for ending in endings), *inside, *before]


def _unit_column(table: Table, column: str) -> tuple[str, Callable[[str], object]] | None:
    """With a test of its cells, where its name alone does not show that it has units."""
    if name := next((name for name in _unit_columns(column) if name in table.columns), None):
        # A bare U is the standards' ending for a unit, but a column of numbers is then something else.
        return name, _has_letter if name.endswith(("u", "_un")) and not name.endswith("_u") else bool
    following = dict(pairwise(map(folded, table.header))).get(column, "")
    unnamed = [name for name in table.columns if ANY_UNIT.fullmatch(name)]
    if column in RESULTS and (following in unnamed or len(unnamed) == 1):
        return following if following in unnamed else unnamed[0], bool
    if following in unnamed and not table.is_odm:
        # A hospital has units too.
        return following, lambda unit: USUAL_UNIT.fullmatch(_plain(unit))
    return None


def in_one_unit(
    table: Table, selection: Selection, owners: Owners, stated: str | None, time_unit: str | None = None
) -> Selection:
    """Refuses the values that are not in a stated unit or, if there is none, a column that has two."""
    units = _units(table, selection)

    def without(wrong: set[str], expected: str) -> Selection:
        others = {place: unit for place, unit in units.items() if unit in wrong}
        for place, unit in others.items():
            message = f"is in {quoted(unit)}, and {expected}; convert it"
            who = owner.participant if (owner := owners[place]) else None
            table.refuse(message, table.rows[place], selection.heading, who)
        return replace(selection, places=[place for place in selection.places if place not in others])

    named = set(units.values())
    if time_unit and (wrong := {unit for unit in named if _plain(unit) in TIME_UNITS.keys() - {time_unit}}):
        return without(wrong, f"the endpoint's time_unit is {quoted(time_unit)}")
    if stated and not named and any(_has_digit(selection.column[at]) for at in selection.places):
        table.warnings.append(
            f"the file gives no unit for {quoted(selection.heading)}, so it is taken to be {quoted(stated)}"
        )
    if stated:
        wrong = {unit for unit in named if _plain(unit) != _plain(stated)}
        return without(wrong, f"the mapping's unit is {quoted(stated)}")
    first: dict[str, int] = {}
    for place, unit in units.items():
        first.setdefault(_plain(unit), place)
    if len(first) < 2:
        return selection
    one, other, *_ = first.values()
    message = (
        f"is in {quoted(units[other])}, and row {table.rows[one]} is in {quoted(units[one])}; "
        "units are not converted, so export every value in the unit of the trial's definition"
    )
    table.faults.append(Fault(message, row=table.rows[other], column=selection.heading))
    return replace(selection, places=[])


def _units(table: Table, selection: Selection) -> dict[int, str]:
    """The unit of each number that has one."""
    cells = selection.column
    found = {
        at: cell.unit for at in selection.places if isinstance(cell := cells[at], Formatted) and cell.unit
    }
    if column := _unit_column(table, selection.name):
        beside, is_unit = table.beside(column[0]), column[1]
        found |= {at: unit for at in selection.places if is_unit(unit := heading_of(beside[at]))}
    if own := table.units.get(selection.name):
        found |= {at: own[at] for at in selection.places if own[at]}
    return {at: unit for at, unit in found.items() if unit != "NA" and _has_digit(cells[at])}


def _has_letter(text: str) -> bool:
    return any(map(str.isalpha, text)) or "%" in text


def _has_digit(cell: Cell) -> bool:
    return any(map(str.isdigit, heading_of(cell)))


@lru_cache(maxsize=256)
def _plain(unit: str) -> str:
    text = folded(unit).translate(MICRO).replace(" ", "").replace("mcg", "ug")
    return next((name for name, spellings in TIME_UNITS.items() if spellings.fullmatch(text)), text)
