"""Numbers as people write them. `1,234` and `1.234` are read only on evidence of which mark is which."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from psitrial import limits
from psitrial.errors import Message, quoted

LONGEST = 100
MARKS = {".": "point", ",": "comma"}
OTHER = {".": ",", ",": "."}
# Minus signs and dashes, no-break and thin spaces, the Swiss apostrophe, and full-width forms.
PLAIN_FORMS = str.maketrans("−–\u00a0\u202f\u2009’", "--   '") | {
    code + 0xFEE0: code for code in b"0123456789+-.,"
}

UNGROUPED = re.compile(r"[+-]?(?:\d+(?:([.,])\d*)?|([.,])\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?", re.ASCII)
# Most numbers: whole, or with a point that cannot be for thousands. Python's float reads them as they are.
PLAIN = re.compile(r"-?(?:0\.\d+|\d+(?:\.(?!\d{3}$)\d+)?)", re.ASCII)
TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)


class Written(NamedTuple):
    """A number and its marks. If it can be read two ways, its one mark is given as both."""

    text: str
    decimal: str | None
    thousands: str | None

    @property
    def is_ambiguous(self) -> bool:
        return self.decimal is not None and self.decimal == self.thousands

    def value(self, decimal: str | None) -> float:
        text = self.text
        if self.thousands and self.thousands != decimal:
            text = text.replace(self.thousands, "")
        return float(text.replace(",", "."))


def written(text: str) -> Written | None:
    if len(text) > LONGEST:
        return None
    if not text.isascii():
        text = text.translate(PLAIN_FORMS)
    if match := TWO_WAYS.fullmatch(text):
        return Written(text, match[1], match[1])
    if match := UNGROUPED.fullmatch(text):
        return Written(text, match[1] or match[2], None)
    if match := GROUPED.fullmatch(text):
        return Written(text, match[2], match[1])
    return None


@dataclass(frozen=True)
class Evidence:
    """The marks that stand, beyond doubt, for decimals and for thousands in some numbers."""

    decimal: frozenset[str] = frozenset()
    thousands: frozenset[str] = frozenset()

    @classmethod
    def of(cls, numbers: Iterable[Written | None]) -> "Evidence":
        marks = {(each.decimal, each.thousands) for each in numbers if each and not each.is_ambiguous}
        return cls(
            frozenset(decimal for decimal, _ in marks if decimal),
            frozenset(thousands for _, thousands in marks if thousands in MARKS and thousands),
        )

    def __or__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.decimal | other.decimal, self.thousands | other.thousands)

    def __bool__(self) -> bool:
        return bool(self.decimal or self.thousands)

    def decimal_mark_beside(self, mark: str) -> str | None:
        """The decimal mark of a number whose only mark is `mark`, if all the evidence agrees."""
        if self.decimal | {OTHER[each] for each in self.thousands} == {mark}:
            return mark
        # That the other mark is decimal is not enough: one value may have been typed in another habit.
        if self.thousands == {mark} and mark not in self.decimal:
            return OTHER[mark]
        return None


def value_of(number: Written, evidence: Evidence, declared: str | None) -> float:
    """Raises ValueError if the number can be read two ways, or goes against the declared mark."""
    if not number.is_ambiguous:
        if declared and (number.decimal == OTHER[declared] or number.thousands == declared):
            raise ValueError(f"{quoted(number.text)} goes against the mapping's decimal {MARKS[declared]}")
        return number.value(number.decimal)
    assert number.decimal
    decimal = declared or evidence.decimal_mark_beside(number.decimal)
    if decimal is None:
        small, large = number.value(number.decimal), number.value(None)
        raise ValueError(
            Message(
                '{text!r} is ambiguous: it could be {small:g} or {large:g}; set "decimal" in the mapping '
                'to "." or ","',
                code="ambiguous_number",
                text=number.text,
                small=small,
                large=large,
            )
        )
    return number.value(decimal)


def typed_number(text: str, *, whole: bool = False) -> float:
    """One number by itself. A point is decimal, and so is a comma that cannot be for thousands.

    Raises ValueError with what would work.
    """
    if (number := written(text.strip())) is None:
        raise ValueError("write a number, in figures")
    if number.is_ambiguous and number.decimal == "," and not whole:
        either = f"{number.value(','):g} or {number.value(None):g}"
        raise ValueError(f"{quoted(text)} could be {either}; write the one that you mean")
    if number.is_ambiguous and number.decimal == "." and whole:
        raise ValueError(f"write a whole number without a point, such as {number.value(None):g}")
    value = number.value(None if number.is_ambiguous and whole else number.decimal)
    if abs(value) > 10 * limits.MAGNITUDE:
        raise ValueError("write a smaller number")
    if whole and not value.is_integer():
        raise ValueError("write a whole number")
    return value
