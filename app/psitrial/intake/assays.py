"""Results as laboratories write them: past a limit, or as a titre."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction

from psitrial.definition.fields import folded

# ND is left out, since it is "not done" as often as "not detected".
BELOW = r"bl?l?oq|blq|bql|bl?l?od|bld|bdl|(?:<=?|≤|below) ?(?:l?lo[qd]|lql)"
ABOVE = r"au?loq|alq|aql|(?:>=?|≥|above) ?(?:u?loq|uql)"
LIMIT_WORD = re.compile(rf"(?<![a-z])(?:({BELOW})|{ABOVE})(?![a-z])", re.IGNORECASE)
BRACKETS = re.compile(r"[()\[\]]")
SIGNS = dict.fromkeys("<≤⩽≦＜", "<") | dict.fromkeys(">≥⩾≧＞", ">")
# The sign stands before a titre's `1:` or after it.
_SIGN = rf"(?:([{''.join(SIGNS)}])=?\s*)?"
RESULT = re.compile(rf"{_SIGN}(1\s*[:/：]\s*)?{_SIGN}(.*)", re.DOTALL)
MINUTES_A_DAY = 24 * 60


def limit_sign(text: str) -> str:
    """Of a text that is only a word for a limit, such as BLQ."""
    return _sign_of(LIMIT_WORD.fullmatch(folded(text)))


def sign_among(text: str) -> str:
    """The first sign or word for a limit, wherever it stands."""
    return next((SIGNS[each] for each in text if each in SIGNS), "") or _sign_of(LIMIT_WORD.search(text))


def parts_of(text: str) -> tuple[str, bool, str]:
    """A result's sign, whether it is written as a titre, and what should be its number."""
    word = LIMIT_WORD.search(text)
    match = RESULT.fullmatch(BRACKETS.sub("", text.replace(word[0], "", 1)).strip() if word else text)
    assert match, "every part is optional"
    signs = {_sign_of(word), *(SIGNS[each] for each in (match[1], match[3]) if each)} - {""}
    return ("".join(signs), bool(match[2]), match[4]) if len(signs) < 2 else ("", False, "")


def _sign_of(word: re.Match[str] | None) -> str:
    return "" if word is None else "<" if word[1] else ">"


def titre_of(days: float, lower_limit: float | None) -> int | None:
    """A spreadsheet takes 1:80 for an hour and 80 minutes, and stores or saves that part of a day."""
    titre, is_sure = _AS_DAYS.get(days, (None, False))
    return titre if is_sure or (lower_limit or 0) > max(days, 1) else None


def _as_days() -> Iterator[tuple[float, tuple[int, bool]]]:
    for titre in (first * 2**step for first in (8, 10, 50) for step in range(10)):
        days = Fraction(60 + titre, MINUTES_A_DAY)
        if days.denominator % 3 == 0:
            exact = float(days)
            # A simple ratio, or a number of a few decimals, may well be a true value.
            yield from ((round(exact, places), (titre, False)) for places in (6, 7))
            forms = [math.nextafter(exact, 0), exact, math.nextafter(exact, math.inf), float(f"{exact:.15g}")]
            for form in (*forms, round(exact, 8), round(exact, 9)):
                yield form, (titre, days.denominator >= 24)


_AS_DAYS = dict(_as_days())
