"""What a spreadsheet's number format adds to a number: an id's zeros, a `<`, a unit, or words instead."""

import operator
import re
from dataclasses import dataclass

from psitrial.intake.assays import sign_among
from psitrial.intake.formats.table import Cell, Formatted, Unreadable

PERCENTAGE = Unreadable(
    "is formatted as a percentage, so 12% could be 12 or 0.12; "
    "format it as a number, and see that it is then in the endpoint's units"
)
BUILT_IN = {"9": "0%", "10": "0.00%", "12": "# ?/?", "13": "# ??/??"}
# Quoted text; an escaped, padding or filling character; a condition or a colour; or any other character.
PIECE = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|(?i:general)|.')
CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d*\.?\d+)\]")
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
DIGITS_ALONE = re.compile(r"\d{1,20}([.,]\d{1,20})?")
DIGITS = ("0", "#", "?", "general", "@")
# Any text may stand where a currency's symbol does.
CURRENCY = re.compile(r"\[\$([^-\]]+)(-[^\]]*)?\]")


@dataclass(frozen=True)
class Section:
    """One of a format's parts between semicolons."""

    condition: tuple[str, float] | None
    is_percentage: bool
    is_fraction: bool
    is_for_text: bool
    sign: str
    unit: str
    words: str
    # Those of a format that pads or decorates whole numbers, such as `000000` or `"P"-000`.
    id_pieces: list[str]

    @classmethod
    def of(cls, pieces: list[str]) -> "Section":
        match = next(filter(None, map(CONDITION.fullmatch, pieces)), None)
        pieces = [f'"{symbol[1]}"' if (symbol := CURRENCY.fullmatch(piece)) else piece for piece in pieces]
        shown = [piece for piece in pieces if piece[0] not in "[_*"]
        digits = [place for place, piece in enumerate(shown) if piece.lower() in DIGITS]
        text = "".join(map(_literal, shown)).strip()
        after = "".join(map(_literal, shown[digits[-1] + 1 :])).strip() if digits else ""
        around = _around(shown, digits)
        is_whole = bool(digits) and all(len(piece) > 1 or piece in "0#- " for piece in shown)
        # A space alone only groups thousands.
        is_for_ids = is_whole and (bool(around.strip()) or shown.count("0") > 1)
        return cls(
            condition=match and (match[1], float(match[2])),
            is_percentage="%" in shown,
            is_fraction="/" in shown and "?" in shown,
            is_for_text="@" in shown,
            sign=sign_among(around) if digits else "",
            unit=after if any(map(str.isalpha, after)) and not sign_among(after) else "",
            words=text if not digits and any(map(str.isalnum, text)) else "",
            id_pieces=shown if is_for_ids else [],
        )

    @property
    def is_plain(self) -> bool:
        return not any(
            (self.is_percentage, self.is_fraction, self.sign, self.unit, self.words, self.id_pieces)
        )

    def cell(self, number: float) -> Cell:
        if self.is_percentage:
            return PERCENTAGE
        if self.is_plain:
            return number
        is_id = self.id_pieces and number.is_integer() and number >= 0
        text = _padded(int(number), self.id_pieces) if is_id else None
        return Formatted(number, text, self.sign, self.unit, self.words, self.is_fraction)


class NumberFormat:
    def __init__(self, code: str) -> None:
        parts: list[list[str]] = [[]]
        for piece in PIECE.findall(code[:255]):
            if piece == ";":
                parts.append([])
            else:
                parts[-1].append(piece)
        sections = [Section.of(pieces) for pieces in parts]
        self.for_numbers = [each for each in sections[:3] if not each.is_for_text] or sections[:1]
        self.text_sign = next((each.sign for each in sections if each.is_for_text), "")
        self.is_plain = not self.text_sign and all(each.is_plain for each in self.for_numbers)

    def apply(self, stored: Cell) -> Cell:
        if isinstance(stored, float):
            return self._section(stored).cell(stored)
        if not isinstance(stored, str):
            return stored
        if not self.text_sign and DIGITS_ALONE.fullmatch(stored):
            shown = self._section(float(stored.replace(",", ".")))
            if shown.sign or shown.words:
                return Unreadable(
                    f"is text, under a number format that would show {shown.words or shown.sign + stored!r}; "
                    "type it again as it is meant, in a cell formatted as text"
                )
        return self.text_sign + stored

    def _section(self, number: float) -> Section:
        # Without conditions, the sections are for numbers above zero, below it, and for the rest.
        usual = [(">" if len(self.for_numbers) > 2 else ">=", 0.0), ("<", 0.0)]
        for section, default in zip(self.for_numbers[:-1], usual, strict=False):
            comparison, bound = section.condition or default
            if COMPARISONS[comparison](number, bound):
                return section
        last = self.for_numbers[-1]
        if last.condition and not COMPARISONS[last.condition[0]](number, last.condition[1]):
            return Section.of(["General"])
        return last


def _literal(piece: str) -> str:
    return piece[1:-1] if piece[0] == '"' else piece.removeprefix("\\")


def _around(pieces: list[str], digits: list[int]) -> str:
    return "".join(" " if place in digits else _literal(piece) for place, piece in enumerate(pieces))


def _padded(number: int, pieces: list[str]) -> str:
    """Digits fill their places from the right, and the first place takes all that are left."""
    places = [place for place, piece in enumerate(pieces) if piece.lower() in DIGITS]
    shown, digits = list(map(_literal, pieces)), str(number)
    for place in reversed(places):
        digits, own = ("", digits) if place == places[0] else (digits[:-1], digits[-1:])
        shown[place] = own or "0" * (pieces[place] == "0")
    return "".join(shown).strip()
