"""Whether a cell meets a condition of a `where`."""

from psitrial.intake.formats.table import Cell, OrBlank, Unreadable, heading_of, is_blank, is_unfilled
from psitrial.intake.mapping import Condition, codes_of
from psitrial.intake.meaning.cells import PENDING, Codes, spellings


class Test:
    def __init__(self, condition: Condition, cells: list[Cell] | None = None) -> None:
        """`cells` are its whole column. Without them, only a true blank is a blank."""
        self.excludes = isinstance(condition, dict)
        self.codes = Codes(dict.fromkeys(map(_whole, codes_of(condition))))
        self.names_blank = "" in self.codes.by_text
        self.is_of_blanks = self.names_blank and len(self.codes.by_text) == 1
        # NA is R's blank, but beside true blanks it is a code, such as sodium's or North America's.
        self._is_blank = is_blank if cells is None or "" in cells else is_unfilled

    def is_blank(self, cell: Cell) -> bool:
        return is_blank(cell) or (self._is_blank(cell) and self.codes.find(heading_of(cell)) is PENDING)

    def passes(self, cell: Cell) -> bool:
        if isinstance(cell, Unreadable):
            return self.excludes
        is_named = any(self.codes.find(_whole(text)) is not PENDING for text in spellings(cell))
        may_be_blank = isinstance(cell, OrBlank) or self._is_blank(cell)
        return (is_named or (self.names_blank and may_be_blank)) != self.excludes


def _whole(code: str) -> str:
    """SAS writes week 12 as 12.000, which as a measurement could be twelve thousand."""
    return whole if (whole := code.removesuffix(".000")).isdecimal() else code
