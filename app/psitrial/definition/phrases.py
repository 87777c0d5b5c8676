"""Numbers and lists in a sentence."""

import math
from collections.abc import Mapping, Sequence
from typing import Any


def number(value: float, digits: int = 3) -> str:
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0.0:.{digits}g}"
    text = f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def timed_text(value: Mapping[str, Any]) -> str:
    return f"{'event at' if value['event'] else 'no event by'} {value['time']:.15g}"


def value_text(value: float | str | Mapping[str, Any] | None) -> str:
    """A participant's value, in full."""
    if isinstance(value, Mapping):
        return timed_text(value)
    return "missing" if value is None else value if isinstance(value, str) else f"{value:.15g}"


def pending_text(so_far: float | str | Mapping[str, Any] | None) -> str:
    """A value that has yet to come, with the time for which its event is known not to have happened."""
    return "pending" if so_far is None else f"{value_text(so_far)} so far"


def percent(share: float, digits: int = 3) -> str:
    return f"{number(100 * share, digits)}%"


def listed(items: Sequence[str], most: int = 6, word: str = "and") -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} others"]
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def after_look(look: int) -> str:
    return f"after look {look:,}" if look else "before the first look"
