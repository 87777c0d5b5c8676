"""An EDC's list of allocations, with the columns of `allocations.csv`."""

from collections.abc import Sequence
from typing import Any

from app.design.fields import folded
from app.errors import Invalid
from app.intake.files import read_table
from app.intake.formats.table import NoHeader, Wanted, text_of
from app.intake.meaning.participants import participants_of

_TEXTS, _NUMBERS = ("arm", "site", "code", "enrolled_at"), ("sequence", "cohort")


def read_allocation_list(body: bytes, content_type: str, strata: Sequence[str]) -> dict[int, dict[str, Any]]:
    """By the file's row numbers, as the API takes them in JSON."""
    levels = {folded(prefix + name): name for name in strata for prefix in ("", "stratum_")}
    try:
        table = read_table(
            body, content_type, Wanted(("participant",), frozenset([*_TEXTS, *_NUMBERS, *levels])), None
        )
    except NoHeader:
        raise Invalid("the list needs the columns `participant` and `arm`") from None
    owners, _ = participants_of(table, ["participant"], range(len(table.rows)))
    if table.faults:
        raise Invalid(table.faults)
    rows = {}
    for place, owner in enumerate(owners):
        if owner is not None:
            cells = {name: text for name, column in table.columns.items() if (text := text_of(column[place]))}
            rows[table.rows[place]] = {
                "participant": owner.participant,
                "baseline": {name: cells[column] for column, name in levels.items() if column in cells},
                **{name: cells[name] for name in _TEXTS if name in cells},
                **{name: _whole(cells[name]) for name in _NUMBERS if name in cells},
            }
    return rows


def _whole(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) < 10 else text
