"""Ids that a spreadsheet, a statistics package or a typist has rewritten."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator

from app.design.fields import folded
from app.design.ids import likeness

WORD = re.compile(r"\d+|[^\W\d_]+")
NUMBER = re.compile(r"(\d{1,30})(?:[.,](\d{0,30}))?(?:e\+?(\d{1,2}))?", re.ASCII)
THOUSANDS = re.compile(r"\d{1,3}([.,' ]\d{3})+(\.0+)?", re.ASCII)
REWRITTEN = re.compile(r"(\d+-)*\d+\.0(-.*)?|\d(\.\d+)?[eE]\+\d+", re.ASCII)
# A site and a number that a spreadsheet takes for a month and a year.
MONTH_AND_YEAR = re.compile(
    r"(0?[1-9]|1[0-2])[-/](19\d\d|[2-9]\d{3})|(19\d\d|[2-9]\d{3})[-/](0?[1-9]|1[0-2])"
)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"((?:{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?)"
# Initials or a site's letters and a number, which a spreadsheet takes for a day or a year of that month.
NAMED_MONTH = re.compile(rf"{_MONTH}[-/ ]?(\d{{1,4}})|(\d{{1,2}})[-/ ]?{_MONTH}")
# The digits that a spreadsheet or R may keep of a long number.
MOST_DIGITS = 15


def respellings(new: Iterable[str], absent: Iterable[str]) -> dict[str, str]:
    """For each new id that looks like one of the absent ids, that id."""
    wanted = {new_id: [*_forms(new_id), *_damaged_forms(new_id)] for new_id in new}
    digits = {form[1] for forms in wanted.values() for form in forms if form[0] == "rounded"}
    known: dict[Hashable, str] = {}
    for known_id in absent:
        for form in [*_forms(known_id), *_rounded(known_id, digits), *_as_month(known_id)]:
            known.setdefault(form, known_id)
    matches = ((new_id, [known[form] for form in forms if form in known]) for new_id, forms in wanted.items())
    return {new_id: found[0] for new_id, found in matches if found}


def looks_rewritten(text: str) -> bool:
    """Whether an id has the marks of having been taken for a number."""
    return bool(REWRITTEN.fullmatch(text))


def _plain(text: str) -> str:
    """A spreadsheet reads the digits of any script, and writes them in ASCII."""
    text = folded(text)
    return text if text.isascii() else "".join(str(unicodedata.decimal(letter, letter)) for letter in text)


def _forms(text: str) -> Iterator[tuple[Hashable, ...]]:
    """What is left of an id without its case, its punctuation and its leading zeros; and its number."""
    text = _plain(text)
    yield "likeness", likeness(text) or text
    if (number := _number(text)) is not None:
        yield "number", number
    if THOUSANDS.fullmatch(text):
        yield "number", float(re.sub(r"\.0+$|\D", "", text) if "," in text else re.sub(r"\D", "", text))


def _damaged_forms(text: str) -> Iterator[tuple[Hashable, ...]]:
    """A long number that was rounded, as 1.23457E+11; or 1-2, which was taken for a date."""
    text = _plain(text)
    if (match := NUMBER.fullmatch(text)) and match[3]:
        yield from _rounded(text, [min(len(match[1] + (match[2] or "")), MOST_DIGITS)])
    words = [word.lstrip("0") for word in WORD.findall(text)]
    if len(words) == 2 and any(word in MONTHS for word in words):
        month, year = words if words[0] in MONTHS else reversed(words)
        yield "month", str(MONTHS.index(month) + 1), year
        day_and_month = [str(MONTHS.index(word) + 1) if word in MONTHS else word for word in words]
    elif len(words) == 3 and text.replace("-", "").replace("/", "").replace(".", "").isdecimal():
        yield "first of month", *sorted(words)
        day_and_month = [word for word in words if not re.fullmatch(r"20[2-9]\d", word)]
    else:
        return
    if len(day_and_month) == 2:
        yield "day", *sorted(day_and_month)
        yield "likeness", "-".join(day_and_month)
        yield "likeness", "-".join(reversed(day_and_month))


def _as_month(text: str) -> Iterator[tuple[Hashable, ...]]:
    """10-2001 is shown as Oct-01, or as the first day of that month. SEPT2 may be that, or a day."""
    if match := NAMED_MONTH.fullmatch(_plain(text)):
        month, number = str(MONTHS.index((match[1] or match[4])[:3]) + 1), (match[2] or match[3]).lstrip("0")
        yield "month", month, number[-2:].lstrip("0")
        yield "day", *sorted([month, number])
        for century in ("19", "20"):
            yield "first of month", *sorted(["1", month, f"{century}{number:0>2}"[-4:]])
    if match := MONTH_AND_YEAR.fullmatch(text):
        month, year = (match[1] or match[4]).lstrip("0"), match[2] or match[3]
        yield "month", month, year[2:].lstrip("0")
        yield "first of month", *sorted(["1", month, year])


def _rounded(text: str, digits: Iterable[Hashable]) -> Iterator[tuple[Hashable, ...]]:
    for count in digits:
        if (number := _number(_plain(text))) is not None:
            yield "rounded", count, f"{number:.{count}g}"


def _number(text: str) -> float | None:
    """As a float, so that it loses the digits that a spreadsheet would."""
    return float(f"{float(text.replace(',', '.')):.{MOST_DIGITS}g}") if NUMBER.fullmatch(text) else None
