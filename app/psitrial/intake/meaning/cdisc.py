"""What SDTM and ADaM say about a result in the columns beside it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from psitrial.definition.fields import folded
from psitrial.errors import quoted
from psitrial.intake.assays import sign_among
from psitrial.intake.formats.table import Table, heading_of, is_unfilled
from psitrial.intake.meaning.layout import Selection
from psitrial.intake.meaning.participants import Owners, refuse_cell

# ADaM names the method of each row that it made up or computed, and leaves observed rows blank.
DERIVATION = "dtype"
IMPUTED = re.compile(r"[lwb]ocf|[wb]c|[wb]oc|mi|ml|mcmc|nri|phantom")
# The columns of such a row that were made up. Those such as AGE and BASE were not.
ANALYSED = re.compile(r"avalc?|avalcat\d|p?chg|r2base|crit\d+fl")


def text_column(column: str) -> str | None:
    """The column that has the same results as text, and so has those like `<10` too."""
    return "avalc" if column == "aval" else column[:-1] + "c" if column.endswith("stresn") else None


def helpful_to(column: str) -> list[str]:
    twins = [re.escape(twin)] if (twin := text_column(column)) else []
    return [*twins, DERIVATION] if ANALYSED.fullmatch(column) else twins


def whole_results(table: Table, selection: Selection, owners: Owners, *, blanks_count: bool) -> Selection:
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


def imputations(table: Table, column: str, places: Sequence[int]) -> list[str]:
    """The methods by which some of these rows were made up."""
    cells = table.beside(DERIVATION) if DERIVATION in table.columns and ANALYSED.fullmatch(column) else None
    methods = set(map(heading_of, {cells[at] for at in places})) if cells else set()
    return sorted(method for method in methods if IMPUTED.fullmatch(folded(method)))


def warn_of_imputed(table: Table, selection: Selection) -> None:
    if methods := imputations(table, selection.name, selection.places):
        table.warnings.append(
            f"{quoted(selection.heading)} has values that were imputed by {quoted(methods[0])}, and they "
            "count as observed; to leave them out, give the endpoint "
            f'"where": {{"DTYPE": {{"not": "{methods[0]}"}}}}'
        )
