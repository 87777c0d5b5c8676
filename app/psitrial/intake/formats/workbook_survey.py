"""What Calamine would hide or choke on, found by walking a workbook's XML first.

Calamine gives error cells and uncalculated formulas as blanks, drops number formats, and takes memory for
the whole rectangle around a sheet's cells, with a copy of a shared string in each cell that uses it.
"""

import posixpath
import re
import zipfile
from collections import defaultdict
from functools import cache

from psitrial import limits
from psitrial.definition.fields import folded
from psitrial.errors import Invalid, Message, TooLarge, quoted
from psitrial.intake.formats.markup import DEPTH, TOO_DEEP, Walker
from psitrial.intake.formats.number_formats import BUILT_IN, NumberFormat
from psitrial.intake.formats.table import Unreadable

UNCALCULATED = Unreadable("has a formula with no stored result; open the workbook and save it again")
RANGE = re.compile(r"([A-Z]{1,3})(\d{1,7})(?::([A-Z]{1,3})(\d{1,7}))?", re.ASCII)

# A cell's fault, an error that is a code, or a format that bears on its meaning.
Oddity = Unreadable | str | NumberFormat


class Survey(Walker):
    """The parts of a workbook that all its sheets share."""

    def __init__(self, archive: zipfile.ZipFile, codes: frozenset[str]) -> None:
        super().__init__()
        self.archive, self.codes = archive, codes
        self.parts = {name.lower(): name for name in archive.namelist()}
        # No part yields more than the size that it declares.
        self.bytes_left = limits.WORKBOOK_UNPACKED_BYTES
        self.spend(sum(part.file_size for part in archive.infolist()))
        self.cells_left = limits.WORKBOOK_CELLS
        if "xl/workbook.xml" not in self.parts or len(self.parts) < len(archive.namelist()):
            raise zipfile.BadZipFile
        self.sheet_ids: dict[str, str] = {}
        self.targets: dict[str, str] = {}
        self.formats = dict(BUILT_IN)
        self.styles: list[NumberFormat] = []
        self.string_lengths: list[int] = []
        self.awaits_calculation = self._in_styles = False
        self._parsed = cache(NumberFormat)
        for name in ("workbook.xml", "_rels/workbook.xml.rels", "styles.xml", "sharedstrings.xml"):
            if part := self.parts.get(f"xl/{name}"):
                with archive.open(part) as source:
                    self.walk(source)

    def start(self, namespace: str, name: str, attributes: dict[str, str]) -> None:
        if name == "si":
            self.listen()
        elif name == "sst" and int(attributes.get("uniqueCount", 0)) > limits.WORKBOOK_CELLS:
            raise zipfile.BadZipFile
        elif name == "sheet":
            ids = [value for key, value in attributes.items() if key.endswith(" id")]
            self.sheet_ids.setdefault(attributes["name"], ids[0])
        elif name == "Relationship":
            self.targets[attributes["Id"]] = posixpath.join("/xl", attributes["Target"])[1:].lower()
        elif name == "calcPr":
            self.awaits_calculation = attributes.get("fullCalcOnLoad") in ("1", "true")
        elif name == "numFmt":
            self.formats[attributes["numFmtId"]] = attributes["formatCode"]
        elif name == "cellXfs":
            self._in_styles = True
        elif name == "xf" and self._in_styles:
            self.styles.append(self._parsed(self.formats.get(attributes.get("numFmtId", ""), "")))

    def end(self, namespace: str, name: str) -> None:
        if name == "si":
            self.string_lengths.append(len(self.heard()))
        elif name == "cellXfs":
            self._in_styles = False

    def spend(self, size: int) -> None:
        self.bytes_left -= size
        if self.bytes_left < 0:
            megabytes = limits.WORKBOOK_UNPACKED_BYTES // 1_000_000
            raise TooLarge(f"the workbook unpacks to more than {megabytes} MB; save its outcomes as CSV")

    def sheet(self, name: str) -> "SheetSurvey":
        # Each part is read once, however many sheets point to it.
        sheet = SheetSurvey(self, self.parts.pop(self.targets[self.sheet_ids[name]]))
        with self.archive.open(sheet.part) as source:
            sheet.walk(source)
        self.spend(sheet.characters)
        self.cells_left -= max(sheet.height * sheet.width, sum(len(rows) for _, rows in sheet.merges))
        if self.cells_left < 0:
            raise TooLarge(
                f"sheet {quoted(name)} reaches row {sheet.height:,} and column {sheet.width:,}, but a "
                f"workbook may span {limits.WORKBOOK_CELLS:,} cells; copy the table alone to a new workbook"
            )
        return sheet


class SheetSurvey(Walker):
    """A sheet's extent, and its odd cells by row and column, both counted from 1.

    Most of a large upload's time is spent here, so it takes Expat's events at first hand.
    """

    def __init__(self, workbook: Survey, part: str) -> None:
        super().__init__()
        self.workbook, self.part = workbook, part
        # Cells that are merged downwards: their first column, and their rows.
        self.merges: list[tuple[int, range]] = []
        self.has_odd_dimension = False
        self.oddities: defaultdict[int, dict[int, Oddity]] = defaultdict(dict)
        self.height = self.width = self.characters = self._row = self._column = 0
        self._cell: dict[str, str] = {}
        self._odd_styles = {str(at): style for at, style in enumerate(workbook.styles) if not style.is_plain}
        self._has_formula = self._is_notable = False

    def opened(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > DEPTH:
            raise Invalid(TOO_DEEP)
        name = tag[tag.rfind(" ") + 1 :]
        if name == "c":
            self._cell = attributes
            self._column += 1
            if reference := attributes.get("r"):
                letters = reference.rstrip("0123456789")
                self._column, self._row = _column_number(letters), int(reference[len(letters) :])
        elif name in ("v", "is", "f"):
            if self._row > self.height:
                self.height = self._row
            if self._column > self.width:
                self.width = self._column
            self._has_formula |= name == "f"
            cell = self._cell
            if self._has_formula or cell.get("t") in ("s", "e") or cell.get("s", "0") in self._odd_styles:
                self._is_notable = True
                self.listen()
        elif name == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif name == "dimension":
            self.has_odd_dimension = not RANGE.fullmatch(attributes.get("ref", ""))
        elif name == "mergeCell" and (match := RANGE.fullmatch(attributes.get("ref", ""))):
            rows = range(int(match[2]), min(int(match[4] or 0), self.height) + 1)
            if len(rows) > 1 and (column := _column_number(match[1])) <= self.width:
                self.merges.append((column, rows))

    def closed(self, tag: str) -> None:
        self.depth -= 1
        if not self._is_notable:
            return
        name = tag[tag.rfind(" ") + 1 :]
        if name == "f":
            # The formula's own text is not its result.
            self.listen()
        elif name == "c":
            if oddity := self._oddity(self.heard().strip()):
                self.oddities[self._row][self._column] = oddity
            self._has_formula = self._is_notable = False

    def _oddity(self, value: str) -> Oddity | None:
        kind = self._cell.get("t", "n")
        if kind == "e":
            advice = Message('mend it, clear it if pending, or {add it to "missing" in the mapping}')
            is_code = value and folded(value) in self.workbook.codes
            return (
                value
                if is_code
                else Unreadable(
                    Message(
                        "holds the error {value!r}; {advice}", code="cell_error", value=value, advice=advice
                    )
                )
            )
        if kind == "s" and value:
            self.characters += self.workbook.string_lengths[int(value)]
        # Libraries that cannot calculate store nothing, or a zero and a request to calculate on opening.
        if (
            kind == "n"
            and self._has_formula
            and (not value or (value == "0" and self.workbook.awaits_calculation))
        ):
            return UNCALCULATED
        return self._odd_styles.get(self._cell.get("s", "0")) if value else None


@cache
def _column_number(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise Invalid(f"the workbook is damaged: it has a column named {quoted(letters)}")
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))
