"""Codes, and what a cell means as an arm or a sequence number."""

import enum
import re
from collections.abc import Mapping
from typing import Generic, Literal, TypeVar

from psitrial import limits
from psitrial.definition.fields import clean_name, folded
from psitrial.definition.times import moment_of
from psitrial.errors import Message, quoted, unknown
from psitrial.intake.formats.table import Cell, Formatted, Unreadable, text_of
from psitrial.numerals import written
from psitrial.text import visible

Meaning = TypeVar("Meaning")

# With SAS's special missing values, .A to .Z and ._
MISSING = re.compile(r"na|n/a|unk|\.[a-z_]?")
WHOLE = re.compile(r"(\d{1,20})(?:[.,]00?)?", re.ASCII)


class Nothing(enum.Enum):
    """A cell that says nothing yet, as against None, which is missing for good."""

    PENDING = enum.auto()


PENDING = Nothing.PENDING


class Codes(Generic[Meaning]):
    """Looks cells up whatever their letter case or spacing. The code -99 also matches `-99.0`."""

    def __init__(self, meanings: Mapping[str, Meaning]) -> None:
        self.by_text = {folded(code): meaning for code, meaning in meanings.items()}
        self.by_number = {
            number: meaning
            for code, meaning in self.by_text.items()
            if (number := plain_number(code)) is not None
        }

    def find(self, text: str) -> Meaning | Nothing:
        text = folded(text)
        if text in self.by_text:
            return self.by_text[text]
        number = plain_number(text) if self.by_number else None
        return PENDING if number is None else self.by_number.get(number, PENDING)


def seen_text(cell: Cell) -> str:
    """Without what cannot be seen, such as the direction mark before a minus sign."""
    text = text_of(cell)
    return text if text.isascii() else visible(text).strip()


def spellings(cell: Cell) -> list[str]:
    """As a code: what a formatted number shows, such as `Week 12`, and then what it stores."""
    if isinstance(cell, Formatted):
        return [*filter(None, (cell.words, cell.text)), text_of(cell.number)]
    return [seen_text(cell)]


def plain_number(text: str) -> float | None:
    number = written(text)
    return None if number is None or number.is_ambiguous else number.value(number.decimal)


def sequence_of(cell: Cell) -> int | Nothing:
    text = spellings(cell)[-1]
    if (match := WHOLE.fullmatch(text)) and 1 <= (sequence := int(match[1])) <= limits.PARTICIPANTS:
        return sequence
    if not text or MISSING.fullmatch(text.lower()):
        return PENDING
    raise ValueError(f"{quoted(text)} is not a whole number from 1 to {limits.PARTICIPANTS:,}")


def time_of(cell: Cell) -> str | Nothing:
    text = cell.moment if isinstance(cell, Unreadable) and cell.moment else seen_text(cell)
    return PENDING if not text or MISSING.fullmatch(text.lower()) else moment_of(text)


def site_of(cell: Cell) -> str | Nothing:
    text = spellings(cell)[0]
    return PENDING if not text or MISSING.fullmatch(text.lower()) else clean_name(text)


Worst = Literal["major", "minor", "none"]
_DEVIATIONS: dict[str, Worst] = {"major": "major", "minor": "minor", "none": "none", "no": "none"}


def deviation_of(labels: Codes[Worst], cell: Cell) -> Worst | Nothing:
    for text in spellings(cell):
        if (kind := labels.find(text)) is not PENDING:
            return kind
    if not (text := seen_text(cell)) or MISSING.fullmatch(text.lower()):
        return PENDING
    if folded(text) not in _DEVIATIONS:
        raise ValueError(
            f'{quoted(text)} is not major, minor or none; say which it is under the mapping\'s "deviation", '
            'with "labels"'
        )
    return _DEVIATIONS[folded(text)]


class ArmReader:
    def __init__(self, arms: list[str], labels: Mapping[str, str]) -> None:
        self.by_name = {folded(arm): arm for arm in arms}
        self.labels = Codes({code: self.by_name[folded(arm)] for code, arm in labels.items()})

    def find(self, text: str) -> str | Nothing:
        arm = self.labels.find(text)
        return self.by_name.get(folded(text), PENDING) if arm is PENDING else arm

    def __call__(self, cell: Cell) -> str | Nothing:
        for text in spellings(cell):
            if (arm := self.find(text)) is not PENDING:
                return arm
        if not (text := seen_text(cell)) or MISSING.fullmatch(text.lower()):
            return PENDING
        raise ValueError(
            Message(
                '{cause}. In the mapping, "labels" says which arm a code is, and a "where" leaves out '
                "those who were never randomised",
                code="unknown_arm",
                cause=unknown("arm", text, list(self.by_name.values())),
            )
        )
