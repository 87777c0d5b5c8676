"""Numbers and lists in a sentence."""

import math
from collections.abc import Sequence


def number(value: float, digits: int = 3) -> str:
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0.0:.{digits}g}"
    text = f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def plain_text(value: object) -> str:
    """One cell of a participant's value, in full, since it may be checked against its source."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "missing" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def no_event_by(time: float) -> str:
    return f"no event by {time:.15g}"


def pending_text(so_far: str | None) -> str:
    """A value that has yet to come, with what is known of it."""
    return f"{so_far} so far" if so_far else "pending"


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
