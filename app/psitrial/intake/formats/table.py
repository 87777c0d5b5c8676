"""What every format is read into: the wanted columns, cell by cell, before any has a meaning."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import islice

from psitrial import limits
from psitrial.definition.fields import folded
from psitrial.errors import Fault, Invalid, TooLarge, quoted
from psitrial.intake.formats import redcap
from psitrial.spreadsheet import unprotected

# A title may take this many rows above the header.
TITLE_ROWS = 100
# SAS's format for leading zeros.
ZERO_PADDED = re.compile(r"Z(\d{1,2})\.?0?")
# What a first column with no heading goes by. R and pandas write their row names there.
ROW_NAMES = "row.names"
UNITS = ("unit", "units", "uom")
# The columns that say where in an ODM subject a row is, outermost first.
LEVELS = ("studyeventoid", "formoid", "itemgroupoid")


@dataclass(frozen=True, slots=True)
class Formatted:
    """A number that is shown otherwise than it is stored."""

    number: float
    # As an id, such as 001017 for 1017.
    text: str | None
    # "<" or ">" before it, a unit after it, or words such as BLQ in its place.
    sign: str = ""
    unit: str = ""
    words: str = ""
    is_fraction: bool = False


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A cell that holds no value that can be trusted. It is a fault only if it is used."""

    reason: str
    # In ISO 8601, if the cell is a date: of use only where a date is wanted.
    moment: str | None = None


class Blank(str):
    """A blank with a history, told from other blanks by identity."""


class OrBlank(str):
    """Text that the format may have filled in, so that a mapping may also ask for a blank here."""


# Where a transaction made a value blank, where it took the item away, and where a group never had the item.
CLEARED, REMOVED, ABSENT = Blank(), Blank(), Blank()
Cell = str | float | Formatted | Unreadable
TEXT_OR_FLOAT = (str, float)
NumberedRow = tuple[int, Sequence[Cell]]


def native(value: object) -> Cell:
    """A value from a format that has types of its own."""
    if isinstance(value, TEXT_OR_FLOAT):
        return value
    if isinstance(value, int):
        return str(value).upper() if isinstance(value, bool) else float(value)
    return Unreadable(
        f"holds a date or a time ({value}), which a spreadsheet makes of 1:40, 1-2 or 1.5; "
        "format the column as text, then type the value again from its source",
        value.isoformat() if isinstance(value, date) else None,
    )


def with_zeros(number: float, sas_format: str | None) -> Cell:
    if sas_format and number.is_integer() and (padded := ZERO_PADDED.fullmatch(sas_format)):
        return Formatted(number, f"{number:0{padded[1]}.0f}")
    return number


def text_of(cell: Cell) -> str:
    """A cell as people see it. Raises ValueError if it is unreadable."""
    if isinstance(cell, str):
        text = cell.strip()
        if text[:1] not in "='":
            return text
        # How exporters keep a spreadsheet from dropping leading zeros, or from running a name as a formula.
        return text[2:-1] if text.startswith('="') and text.endswith('"') else unprotected(text)
    if isinstance(cell, Formatted):
        return cell.text or f"{cell.number:.15g}"
    if isinstance(cell, Unreadable):
        raise ValueError(cell.reason)
    return f"{cell:.15g}"


def heading_of(cell: Cell) -> str:
    # Files that were joined end to end have a byte order mark before each header.
    return "" if isinstance(cell, Unreadable) else text_of(cell).lstrip("\ufeff")


def is_blank(cell: Cell) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_unfilled(cell: Cell) -> bool:
    """Blank, or a blank as R and SAS write it."""
    return isinstance(cell, str) and cell.strip() in ("", "NA", ".")


def respaced(name: str, gap: str = "_") -> str:
    """R writes `pain score` as `pain.score`, and SAS as `pain_score`."""
    return re.sub("[ _.-]", gap, name)


@dataclass(frozen=True)
class Wanted:
    """The columns worth keeping, by their folded names."""

    # The columns that make up an id. With none, reading stops at `NoHeader`, which has the headings.
    participant: tuple[str, ...] = ()
    others: frozenset[str] = frozenset()
    # Those among them by which rows are picked.
    picking: frozenset[str] = frozenset()
    # Columns that may bear on another's meaning, such as its unit.
    helpful: re.Pattern[str] | None = None
    # The mapping's codes, folded. A workbook's error among them, such as #N/A, is read as text.
    codes: frozenset[str] = frozenset()

    @property
    def ids(self) -> tuple[str, ...]:
        """A file that the mapping does not describe may still have the plain name."""
        return (*self.participant, "participant") if self.participant else ()

    @cached_property
    def _respaced(self) -> set[str]:
        return set(map(respaced, self.others))

    def needs(self, name: str) -> bool:
        return name in self.ids or respaced(name) in self._respaced

    def __contains__(self, name: str) -> bool:
        spellings = (name, respaced(name), respaced(name, " "))
        return self.needs(name) or bool(self.helpful and any(map(self.helpful.fullmatch, spellings)))

    def header_in(self, rows: Iterable[NumberedRow]) -> NumberedRow | None:
        """The first row that names the participant and something else of use. Reads no further."""
        for number, cells in islice(rows, TITLE_ROWS + 1):
            if ROW_NAMES in self.participant and cells and is_blank(cells[0]):
                cells = [ROW_NAMES, *cells[1:]]
            names = {folded(heading_of(cell)) for cell in cells[: limits.FILE_COLUMNS] if cell != ""}
            if not names.isdisjoint(self.ids) and not self._respaced.isdisjoint(map(respaced, names)):
                return number, cells
        return None


class NoHeader(Exception):
    """No row names the columns. Carries what the top of the file holds instead."""

    def __init__(self, rows: Iterable[NumberedRow], labels: Mapping[str, str] | None = None) -> None:
        headings = (
            [heading for cell in cells[: limits.FILE_COLUMNS] if (heading := heading_of(cell))]
            for _, cells in islice(rows, TITLE_ROWS + 1)
        )
        self.likeliest: list[str] = max(headings, key=_words_among, default=[])
        self.likelihood = _words_among(self.likeliest)
        # What a format with metadata also calls each column.
        self.labels = labels or {}


def _words_among(headings: list[str]) -> int:
    return sum(any(map(str.isalpha, heading)) for heading in headings)


@dataclass(frozen=True)
class Removal:
    """An ODM transaction took away a subject, event, form or group, whose items the file need not list."""

    line: int
    # One of the subject's rows.
    place: int
    keys: Mapping[str, Cell]
    element: str
    # For each item that the file has or defines: the OIDs at each of `LEVELS` under which it is known.
    homes: Mapping[str, Sequence[set[str]]]
    defines_items: bool


@dataclass
class FileTable:
    # Every column's name as written, and the cells of the wanted ones by folded name.
    header: list[str]
    columns: dict[str, list[Cell]]
    rows: list[int] = field(default_factory=list)
    # Whether the format itself says that 1.234 is a little over one.
    has_decimal_points: bool = True
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # By place, the headings as written of the columns that were numbered to tell them apart.
    first_names: dict[int, str] = field(default_factory=dict)
    # What a format with metadata also calls each column.
    labels: dict[str, str] = field(default_factory=dict)
    # REDCap's: the column of record ids, where a record may have several rows.
    record: str | None = None
    # A workbook's: in each column, the rows whose cells are merged, and the first row of each merge.
    merged: dict[str, dict[int, int]] = field(default_factory=dict)
    # ODM's: the headings of attributes; and for each item its units, its form and its codes' meanings.
    keys: dict[str, str] = field(default_factory=dict)
    units: dict[str, list[str]] = field(default_factory=dict)
    forms: dict[str, str] = field(default_factory=dict)
    decodes: dict[str, dict[str, str]] = field(default_factory=dict)
    # An item's value as seen from the other rows of its form, event or subject.
    nearby: dict[str, list[Cell]] = field(default_factory=dict)
    removals: list[Removal] = field(default_factory=list)
    # By place, the groups that a transaction changed and need not have shown whole. True if one was not new.
    updates: dict[int, bool] = field(default_factory=dict)
    # Each row's site, under the heading of each key by which the file has several.
    sites: dict[str, list[Cell]] = field(default_factory=dict)
    # Codes for missing that come with the data.
    missing_codes: list[str] = field(default_factory=list)

    @property
    def is_odm(self) -> bool:
        """Only then may a blank have a history."""
        return bool(self.keys)

    def heading(self, name: str) -> str:
        return self._headings.get(name, name)

    @cached_property
    def _headings(self) -> dict[str, str]:
        return self.keys | {folded(heading): heading for heading in reversed(self.header)}

    def beside(self, name: str) -> list[Cell]:
        """What a column says about each row."""
        return self.nearby.get(name) or self.columns[name]

    def kept(self) -> list[tuple[int, list[Cell]]]:
        """The place in the header of each wanted column, and its cells."""
        names = enumerate(map(folded, self.header))
        return [(place, self.columns[name]) for place, name in names if name in self.columns]

    def refuse(self, message: str, row: int, column: str | None = None, who: str | None = None) -> None:
        self.faults.append(Fault(message, row=row, column=column, participant=who))
        if len(self.faults) >= limits.FILE_FAULTS:
            raise Invalid(self.faults)


def empty_table(header: NumberedRow, wanted: Wanted) -> FileTable:
    number, cells = header
    if len(cells) > limits.FILE_COLUMNS:
        raise TooLarge(f"a file may have {limits.FILE_COLUMNS:,} columns; export fewer")
    table, seen, times = FileTable([heading_of(cell) for cell in cells], {}), set(), Counter[str]()
    if not redcap.STRUCTURE.isdisjoint(map(folded, table.header[1:2])):
        table.record = folded(table.header[0])
    for place, heading in enumerate(table.header):
        times[name := folded(heading)] += 1
        # These speak of the columns before them, so a file may have many.
        if times[name] > 1 and (
            heading == redcap.LABELLED_STATUS or (name in UNITS and not wanted.needs(name))
        ):
            table.first_names[place] = heading
            name = folded(heading := f"{heading} {times[name]}")
            table.header[place] = heading
        if name not in wanted and name != table.record:
            continue
        if name not in seen:
            table.columns[name] = []
        elif wanted.needs(name):
            raise Invalid(Fault("two columns have this name; rename one", row=number or None, column=heading))
        else:
            table.columns.pop(name, None)
        seen.add(name)
    return table


def described_table(labels: Sequence[tuple[str, str | None]], wanted: Wanted, row: int) -> FileTable:
    """Of a format that gives each column a name and a label."""
    header = (row, [name for name, _ in labels])
    if not (found := wanted.header_in([header])):
        raise NoHeader([header], {name: label or "" for name, label in labels})
    table = empty_table(found, wanted)
    table.labels = {folded(name): label or "" for name, label in labels}
    return table


def fill(table: FileTable, rows: Iterable[NumberedRow]) -> FileTable:
    """Add rows that are as wide as the header. The header again, as in joined exports, is passed over."""
    kept = table.kept()
    first = kept[0][0]
    for number, cells in rows:
        if isinstance(cell := cells[first], str) and table.header[first] in cell and _is_header(cells, table):
            continue
        table.rows.append(number)
        for place, column in kept:
            column.append(cells[place])
    return table


def _is_header(cells: Sequence[Cell], table: FileTable) -> bool:
    return all(
        heading_of(cell) == table.first_names.get(place, heading)
        for place, (cell, heading) in enumerate(zip(cells, table.header, strict=False))
    )


def body_of(rows: Iterable[NumberedRow], table: FileTable) -> Iterator[NumberedRow]:
    """The rows below a header, less blank ones and a footnote: lone sentences after a gap at the end."""
    footer: list[NumberedRow] = []
    after_gap = False
    for number, cells in rows:
        check_row_count(number)
        if not cells or (is_blank(cells[0]) and all(map(is_blank, cells))):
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
        raise TooLarge(
            f"a file may have {limits.FILE_ROWS:,} rows; send it in parts, each of whole participants"
        )
