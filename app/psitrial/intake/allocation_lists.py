"""An EDC's list of allocations, with the columns of `allocations.csv`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import factors_of
from psitrial.definition.fields import folded
from psitrial.errors import Invalid, some_of
from psitrial.intake.files import read_table
from psitrial.intake.formats.table import Cell, NoHeader, Wanted, text_of
from psitrial.intake.meaning.arm_lists import ARM_LISTS, arms_in, refuse_checkboxes
from psitrial.intake.meaning.cells import MISSING, PENDING, ArmReader, Nothing, sequence_of, time_of
from psitrial.intake.meaning.participants import participants_of


def _text(cell: Cell, *, may_be_missing: bool = True) -> str | Nothing:
    text = text_of(cell)
    return PENDING if not text or (may_be_missing and MISSING.fullmatch(text.lower())) else text


_READERS: dict[str, Callable[[Cell], Any]] = {
    "arm": partial(_text, may_be_missing=False),
    "site": _text,
    "code": _text,
    "state": _text,
    "sequence": sequence_of,
    "cohort": sequence_of,
    "enrolled_at": time_of,
}


def read_allocation_list(
    body: bytes, content_type: str, definition: TrialDefinition
) -> tuple[dict[int, dict[str, Any]], list[str]]:
    """The allocations by row number, as the API takes them in JSON; and the columns that were not read."""
    strata = [*definition.factors, *(each for each in factors_of(definition) if each.name != SITE)]
    readers = _READERS | dict.fromkeys(ARM_LISTS, partial(_arms, ArmReader(definition.arm_names, {})))
    # The level as allocated comes first, since the plain column may have been corrected since.
    homes = {each.name: [folded(prefix + each.name) for prefix in ("stratum_", "")] for each in strata}
    wanted = Wanted(("participant",), frozenset(readers).union(*homes.values()))
    try:
        table = read_table(body, content_type, wanted, None)
    except NoHeader as top:
        raise _lacks_columns(top.likeliest) from None
    if "arm" not in table.columns:
        raise _lacks_columns(table.header)
    for name in ARM_LISTS:
        refuse_checkboxes(table, name)
    owners, _ = participants_of(table, ["participant"], range(len(table.rows)))
    rows: dict[int, dict[str, Any]] = {
        place: {"participant": owner.participant, "baseline": {}}
        for place, owner in enumerate(owners)
        if owner is not None
    }

    def meanings(column: str, read: Callable[[Cell], Any]) -> dict[int, Any]:
        found = {}
        for place in rows:
            try:
                if (meaning := read(table.columns[column][place])) is not PENDING:
                    found[place] = meaning
            except ValueError as error:
                table.refuse(str(error), table.rows[place], table.heading(column))
        return found

    for name in readers.keys() & table.columns.keys():
        for place, meaning in meanings(name, readers[name]).items():
            rows[place][name] = meaning
    for covariate in strata:
        if column := next((name for name in homes[covariate.name] if name in table.columns), None):
            for place, level in meanings(column, partial(_level, covariate)).items():
                rows[place]["baseline"][covariate.name] = level
    if table.faults:
        raise Invalid(sorted(table.faults, key=lambda fault: (fault.row or 0, fault.column or "")))
    for row in rows.values():
        row["void"] = folded(row.pop("state", "")) in ("void", "voided")
    ignored = [heading for heading in table.header if heading and folded(heading) not in table.columns]
    return {table.rows[place]: row for place, row in rows.items()}, ignored


def _arms(read_arm: ArmReader, cell: Cell) -> list[str] | Nothing:
    try:
        arms = arms_in(read_arm, cell)
    except ValueError:
        # As in the column `arm`, an unknown name is refused later, with advice on a lost amendment.
        return [name.strip() for name in text_of(cell).split(";") if name.strip()]
    return PENDING if arms is PENDING else list(arms)


def _level(covariate: Covariate, cell: Cell) -> str | Nothing:
    text = text_of(cell)
    return text if folded(text) in map(folded, covariate.levels or ()) else _text(cell)


def _lacks_columns(header: list[str]) -> Invalid:
    found = some_of(list(filter(None, header))) or "none"
    return Invalid(f"the list needs the columns `participant` and `arm` (found {found}); rename them")
