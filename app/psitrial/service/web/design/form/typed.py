"""Numbers and lists as people type them. A ValueError says what would work."""

import re
from decimal import Decimal, InvalidOperation
from typing import Any

from psitrial import limits

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def number(text: str, *, whole: bool = False) -> int | float:
    """With a decimal point or comma, or as a percentage."""
    plain = text.replace("−", "-").removesuffix("%").strip()
    if _GROUPED.fullmatch(plain):
        if not (whole or "." in plain or plain.count(",") > 1):
            raise ValueError(
                f"write {plain.replace(',', '')} or {plain.replace(',', '.')}, whichever you mean"
            )
        plain = plain.replace(",", "")
    elif whole and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", plain):
        raise ValueError(f"write a whole number without a point, such as {plain.replace('.', '')}")
    try:
        value = Decimal(plain.replace(",", "."))
    except InvalidOperation:
        raise ValueError("write a number, in figures") from None
    if not value.is_finite() or value.copy_abs() > 10 * limits.MAGNITUDE:
        raise ValueError("write a smaller number")
    found = float(value.scaleb(-2) if text.endswith("%") else value)
    if whole and not found.is_integer():
        raise ValueError("write a whole number")
    return int(found) if found.is_integer() else found


def whole_number(text: str) -> int | float:
    return number(text, whole=True)


def numbers(text: str) -> list[int | float]:
    """Between commas, semicolons or spaces. Beside either of the others, a bare comma is a decimal one."""
    parts = re.split(r"\s*;\s*|\s*,\s+|\s+(?!%)", text.rstrip(",; "))
    return [number(part) for part in (parts if len(parts) > 1 else parts[0].split(","))]


def words(text: str) -> list[str]:
    """Between semicolons if there are any, and else between commas."""
    return [part.strip() for part in text.split(";" if ";" in text else ",") if part.strip()]


def levels(text: str) -> list[str | int | float]:
    """Names, or numbers where they are written as such."""
    return [number(word) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", word) else word for word in words(text)]


def text_of(value: Any) -> str:
    """What reads back as `value`."""
    if isinstance(value, list):
        parts = list(map(text_of, value))
        return "; ".join(parts) + ";" if any("," in part for part in parts) else ", ".join(parts)
    if isinstance(value, bool):
        return "on" if value else ""
    return value if isinstance(value, str) else repr(value).removesuffix(".0")
