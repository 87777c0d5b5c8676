"""Numbers and lists as people type them. A ValueError says what would work."""

import re
from decimal import Decimal
from typing import Any

from psitrial.numerals import typed_number
from psitrial.service.web.frame.lists import words as words
from psitrial.service.web.frame.lists import words_text


def number(text: str) -> int | float:
    """Read a number that has a decimal point or comma, or is a percentage."""
    found = typed_number(text.removesuffix("%"))
    if text.endswith("%"):
        # In decimal, so that 0.7% is exactly what 0.007 is.
        found = float(Decimal(repr(found)).scaleb(-2))
    return int(found) if found.is_integer() else found


def whole_number(text: str) -> int:
    return int(typed_number(text, whole=True))


def numbers(text: str) -> list[int | float]:
    """Between commas, semicolons or spaces. Beside either of the others, a bare comma is a decimal one."""
    parts = re.split(r"\s*;\s*|\s*,\s+|\s+(?!%)", text.rstrip(",; "))
    return [number(part) for part in (parts if len(parts) > 1 else parts[0].split(","))]


def levels(text: str) -> list[str | int | float]:
    """Names, or numbers where they are written as such."""
    return [number(word) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", word) else word for word in words(text)]


def text_of(value: Any) -> str:
    """The text to show in an input, which reads back as `value`."""
    if isinstance(value, list):
        return words_text(list(map(text_of, value)))
    if isinstance(value, bool):
        return "on" if value else ""
    return value if isinstance(value, str) else repr(value).removesuffix(".0")
