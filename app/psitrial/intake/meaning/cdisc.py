"""What SDTM and ADaM say about a result in the columns beside it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from psitrial.definition.fields import folded
from psitrial.errors import quoted
from psitrial.intake.assays import sign_among
from psitrial.intake.formats.table import FileTable, heading_of, is_unfilled
from psitrial.intake.mapping import Condition
from psitrial.intake.meaning.layout import Selection
from psitrial.intake.meaning.participants import Owners, refuse_cell

# ADaM names the method of each row that it made up or computed, and leaves observed rows blank.
DERIVATION = "dtype"
# These summarise observed values, or stand for one that was observed past an assay's limit.
OBSERVED = re.compile(r"average|m(in|ax)imum|halflloq|[lu]lo[qd]")
# The columns of such a row that were made up. Those such as AGE and BASE were not.
ANALYSED = re.compile(r"(aval|p?chg)(c|cat?\d+n?)?|r2\w+|m?crit\d+(f[ln]|m[ln])|atoxgrn?")


def text_column(column: str) -> str | None:
    """The column that has the same results as text, and so has those like `<10` too."""
    return "avalc" if column == "aval" else column[:-1] + "c" if column.endswith("stresn") else None


def helpful_to(column: str) -> list[str]:
    twins = [re.escape(twin)] if (twin := text_column(column)) else []
    return [*twins, DERIVATION] if ANALYSED.fullmatch(column) else twins


def whole_results(table: FileTable, selection: Selection, owners: Owners, *, blanks_count: bool) -> Selection:
    """A result past a limit has no number. To take that blank for missing would drop the extremes alone."""
    if (twin := text_column(selection.name)) not in table.columns:
        return selection
    texts, cells = table.beside(twin), selection.column
    lost = [at for at in selection.places if is_unfilled(cells[at]) and sign_among(heading_of(texts[at]))]
    pending = [] if blanks_count else [at for at in lost if heading_of(cells[at]) == ""]

    def cause(place: int) -> str:
        heading = quoted(table.heading(twin))
        return (
            f"has no number for the {quoted(heading_of(texts[place]))} in {heading}; "
            f"map the endpoint to {heading}"
        )

    if pending:
        table.warnings.append(
            f"{quoted(selection.heading)} {cause(pending[0])}. Until then {len(pending):,} such stay pending"
        )
    for place in sorted(set(lost).difference(pending)):
        refuse_cell(table, owners, selection, place, cause(place))
    return replace(selection, places=sorted(set(selection.places).difference(lost))) if lost else selection


def imputations(table: FileTable, column: str, places: Sequence[int]) -> list[str]:
    """The methods by which some of these rows were made up."""
    cells = table.beside(DERIVATION) if DERIVATION in table.columns and ANALYSED.fullmatch(column) else None
    methods = (
        {heading_of(cell) for cell in {cells[at] for at in places} if not is_unfilled(cell)} if cells else ()
    )
    return sorted(method for method in methods if not OBSERVED.fullmatch(folded(method)))


def without_imputed(
    table: FileTable, selection: Selection, owners: Owners, wheres: Iterable[dict[str, Condition]]
) -> Selection:
    """Refuses imputed values, unless a `where` has picked their method by name."""
    conditions = [each for where in wheres for name, each in where.items() if folded(name) == DERIVATION]
    methods = imputations(table, selection.name, selection.places)
    if not methods or any(not isinstance(condition, dict) for condition in conditions):
        return selection
    beside, refused = table.beside(DERIVATION), set()
    for place in selection.places:
        if (method := heading_of(beside[place])) in methods and not is_unfilled(selection.column[place]):
            message = (
                f"was imputed by {quoted(method)}, and would count as observed; in the mapping's where, "
                f'"DTYPE": {{"not": "{method}"}} leaves such rows out, and ["", "{method}"] takes them'
            )
            refuse_cell(table, owners, selection, place, message)
            refused.add(place)
    return replace(selection, places=[place for place in selection.places if place not in refused])
