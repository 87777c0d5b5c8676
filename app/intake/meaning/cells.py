"""What a cell means as an arm, a sequence number or an endpoint's value."""

import enum
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Generic, TypeVar

from app import limits
from app.design.definition import Endpoint
from app.design.families.registry import family_of
from app.design.fields import clean_name, folded
from app.design.values import Value, accepted
from app.errors import quoted, unknown
from app.intake.formats.table import Cell, Formatted, text_of
from app.intake.mapping import EndpointSource, OutcomeMapping
from app.intake.meaning.numbers import PLAIN, Evidence, Written, value_of, written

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
            number: meaning for code, meaning in self.by_text.items() if (number := _number(code)) is not None
        }

    def find(self, text: str) -> Meaning | Nothing:
        text = folded(text)
        if text in self.by_text:
            return self.by_text[text]
        number = _number(text) if self.by_number else None
        return PENDING if number is None else self.by_number.get(number, PENDING)


def _number(text: str) -> float | None:
    number = written(text)
    return None if number is None or number.is_ambiguous else number.value(number.decimal)


def participant_of(cell: Cell) -> str:
    text = text_of(cell)
    if text in ("", "NA", "."):
        raise ValueError("names no participant; give the row its id, or delete it if it is not data")
    if isinstance(cell, float) and not text.isdigit():
        raise ValueError(f"the id {text} is stored as a number and may have lost digits; store it as text")
    return clean_name(text)


def sequence_of(cell: Cell) -> int | Nothing:
    text = text_of(cell)
    if (match := WHOLE.fullmatch(text)) and 1 <= int(match[1]) <= limits.PARTICIPANTS:
        return int(match[1])
    if not text or MISSING.fullmatch(text.lower()):
        return PENDING
    raise ValueError(f"{quoted(text)} is not a whole number from 1 to {limits.PARTICIPANTS:,}")


class Unknown:
    """Messages for unknown names. Finding the nearest is slow, so only faults that are listed get it."""

    def __init__(self, kind: str, known: list[str]) -> None:
        self.kind, self.known, self.left = kind, known, limits.LISTED_FAULTS

    def __call__(self, name: str) -> str:
        self.left -= 1
        return (
            unknown(self.kind, name, self.known) if self.left >= 0 else f"unknown {self.kind} {quoted(name)}"
        )


class ArmReader:
    def __init__(self, arms: list[str], labels: Mapping[str, str]) -> None:
        self.by_name = {folded(arm): arm for arm in arms}
        self.labels = Codes({code: self.by_name[folded(arm)] for code, arm in labels.items()})
        self.unknown = Unknown("arm", arms)

    def __call__(self, cell: Cell) -> str | Nothing:
        text = text_of(cell)
        arm = self.labels.find(text)
        if arm is PENDING:
            arm = self.by_name.get(folded(text), PENDING)
        if arm is not PENDING or not text or MISSING.fullmatch(text.lower()):
            return arm
        raise ValueError(self.unknown(text))


class ValueReader:
    """Reads one endpoint's cells. All of them are surveyed first, for evidence of the decimal mark."""

    def __init__(self, endpoint: Endpoint, source: EndpointSource, mapping: OutcomeMapping) -> None:
        self.endpoint, self._family = endpoint, family_of(endpoint)
        self.decimal = source.decimal or mapping.decimal
        labels = {code: accepted(endpoint, value) for code, value in source.labels.items()}
        self.codes = Codes[Value](dict.fromkeys([*mapping.missing, *source.missing]) | labels)
        # Where 1 and 2 stand for no and yes, a 0 is a slip and not a no.
        self.labels_only = bool(self._family.words) and any(
            value is not None and _number(code) not in (None, value) for code, value in labels.items()
        )
        self._reads_plainly = self.decimal != "," and not any(map(written, self.codes.by_text))
        self.evidence = Evidence()

    def survey(self, cells: Iterable[Cell]) -> Evidence:
        marked = {cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)}
        if self.codes.by_text:
            marked = {cell for cell in marked if self._code(text_of(cell)) is PENDING}
        # One plain number says all that they can say.
        plain = set(filter(PLAIN.fullmatch, marked))
        texts = map(text_of, [*islice(plain, 1), *(marked - plain)])
        self.evidence = Evidence.of(map(_written, texts))
        return self.evidence

    def __call__(self, cell: Cell) -> Value | Nothing:
        if self._reads_plainly and (
            isinstance(cell, float) or (isinstance(cell, str) and PLAIN.fullmatch(cell))
        ):
            return accepted(self.endpoint, float(cell))
        cell = cell.number if isinstance(cell, Formatted) else cell
        text = text_of(cell)
        code = self._code(text)
        if code is not PENDING or not text:
            return code
        if MISSING.fullmatch(text.lower()):
            return None
        if self.labels_only:
            raise ValueError(f"{quoted(text)} is not among the mapping's labels for this endpoint")
        return accepted(self.endpoint, cell if isinstance(cell, float) else self._typed(text))

    def _code(self, text: str) -> Value | Nothing:
        return self.codes.find(text) if self.codes.by_text else PENDING

    def _typed(self, text: str) -> Value:
        if number := _written(text):
            value = value_of(number, self.evidence, self.decimal)
            return f"<{value!r}" if text.startswith("<") else self.codes.by_number.get(value, value)
        if text.lower() in self._family.words:
            return self._family.words[text.lower()]
        if text.endswith("%"):
            raise ValueError(f"{quoted(text)} could be a percentage or a fraction; give a plain number")
        raise ValueError(
            f"{quoted(text)} is not {self._family.expected}; leave the cell blank if pending, "
            "write NA if missing, or give the code a meaning in the mapping"
        )


def _written(text: str) -> Written | None:
    return written(text.removeprefix("<").lstrip())
