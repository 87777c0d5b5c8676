"""What every format is read into: the wanted columns, cell by cell, before any has a meaning."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from app import limits
from app.design.fields import folded
from app.errors import Fault, Invalid, TooLarge, quoted
from app.spreadsheet import unprotected

# A title may take this many rows above the header.
TITLE_ROWS = 100


@dataclass(frozen=True, slots=True)
class Formatted:
    """A number that a spreadsheet shows otherwise than it stores it, such as 1017 shown as 001017."""

    number: float
    text: str


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A cell that holds no value that can be trusted. It is a fault only if it is used."""

    reason: str


class Blank(str):
    """A blank with a history, told from other blanks by identity."""


# Where a transaction took a value away, and where an item group does not have the item at all.
REMOVED, ABSENT = Blank(), Blank()
Cell = str | float | Formatted | Unreadable
TEXT_OR_FLOAT = (str, float)
NumberedRow = tuple[int, Sequence[Cell]]


def native(value: object) -> Cell:
    """A value from a format that has types of its own."""
    if isinstance(value, TEXT_OR_FLOAT):
        return value
    if isinstance(value, int):
        return str(value).upper() if isinstance(value, bool) else float(value)
    return Unreadable(f"holds a date or a time ({value}); format the cell as a number and type it again")


def text_of(cell: Cell) -> str:
    """A cell as people see it. Raises ValueError if it is unreadable."""
    if isinstance(cell, str):
        text = cell.strip()
        if text[:1] not in "='":
            return text
        # How exporters keep a spreadsheet from dropping leading zeros, or from running a name as a formula.
        return text[2:-1] if text.startswith('="') and text.endswith('"') else unprotected(text)
    if isinstance(cell, Formatted):
        return cell.text
    if isinstance(cell, Unreadable):
        raise ValueError(cell.reason)
    return f"{cell:.15g}"


def heading_of(cell: Cell) -> str:
    # Files that were joined end to end have a byte order mark before each header.
    return "" if isinstance(cell, Unreadable) else text_of(cell).lstrip("\ufeff")


def is_blank(cell: Cell) -> bool:
    return isinstance(cell, str) and not cell.strip()


@dataclass(frozen=True)
class Wanted:
    """The columns worth keeping, by their folded names."""

    # The names that the column of ids may have, best first.
    participant: tuple[str, ...]
    others: frozenset[str]

    def __contains__(self, name: str) -> bool:
        return name in self.others or name in self.participant

    def header_in(self, rows: Iterable[NumberedRow]) -> NumberedRow | None:
        """The first row that names the participant and something else of use. Reads no further."""
        for number, cells in islice(rows, TITLE_ROWS + 1):
            names = {folded(heading_of(cell)) for cell in cells[: limits.FILE_COLUMNS] if cell != ""}
            if not names.isdisjoint(self.participant) and not names.isdisjoint(self.others):
                return number, cells
        return None


class NoHeader(Exception):
    """No row names the columns. Carries what the top of the file holds instead."""

    def __init__(self, rows: Iterable[NumberedRow]) -> None:
        headings = (
            [heading for cell in cells[: limits.FILE_COLUMNS] if (heading := heading_of(cell))]
            for _, cells in islice(rows, TITLE_ROWS + 1)
        )
        self.likeliest: list[str] = max(headings, key=len, default=[])


@dataclass
class Table:
    # Every column's name as written, and the cells of the wanted ones by folded name.
    header: list[str]
    columns: dict[str, list[Cell]]
    rows: list[int] = field(default_factory=list)
    # Whether the format itself says that 1.234 is a little over one.
    has_decimal_points: bool = True
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def heading(self, name: str) -> str:
        return next((heading for heading in self.header if folded(heading) == name), name)

    def refuse(self, message: str, row: int, column: str | None = None) -> None:
        self.faults.append(Fault(message, row=row, column=column))
        if len(self.faults) >= limits.FILE_FAULTS:
            raise Invalid(self.faults)


def empty_table(header: NumberedRow, wanted: Wanted) -> Table:
    number, cells = header
    if len(cells) > limits.FILE_COLUMNS:
        raise TooLarge(f"a file may have {limits.FILE_COLUMNS:,} columns; export fewer")
    table = Table([heading_of(cell) for cell in cells], {})
    for heading in table.header:
        name = folded(heading)
        if name in table.columns:
            raise Invalid(Fault("two columns have this name; rename one", row=number, column=heading))
        if name in wanted:
            table.columns[name] = []
    return table


def fill(table: Table, rows: Iterable[NumberedRow]) -> Table:
    """Add rows that are as wide as the header. The header again, as in joined exports, is passed over."""
    names = [folded(heading) for heading in table.header]
    kept = [(place, table.columns[name]) for place, name in enumerate(names) if name in table.columns]
    first = kept[0][0]
    for number, cells in rows:
        if isinstance(cell := cells[first], str) and table.header[first] in cell and _is_header(cells, table):
            continue
        table.rows.append(number)
        for place, column in kept:
            column.append(cells[place])
    return table


def _is_header(cells: Sequence[Cell], table: Table) -> bool:
    return all(heading_of(cell) == heading for cell, heading in zip(cells, table.header, strict=False))


def body_of(rows: Iterable[NumberedRow], table: Table) -> Iterator[NumberedRow]:
    """The rows below a header, less blank ones and a footnote: lone sentences after a gap at the end."""
    footer: list[NumberedRow] = []
    after_gap = False
    for number, cells in rows:
        check_row_count(number)
        if all(map(is_blank, cells)):
            after_gap = True
        elif after_gap and " " in heading_of(cells[0]) and all(map(is_blank, cells[1:])):
            footer.append((number, cells))
        else:
            if after_gap:
                yield from footer
                footer, after_gap = [], False
            yield number, cells
    if footer:
        number, cells = footer[0]
        table.warnings.append(f"from row {number}, a footnote was ignored: {quoted(heading_of(cells[0]))}")


def check_row_count(rows: int) -> None:
    if rows > limits.FILE_ROWS:
        raise TooLarge(f"a file may have {limits.FILE_ROWS:,} rows; send it in parts")
