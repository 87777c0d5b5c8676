"""Ids that a spreadsheet, a statistics package or a typist has rewritten."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from datetime import date, timedelta

from psitrial.definition.fields import folded
from psitrial.definition.ids import likeness

WORD = re.compile(r"\d+|[^\W\d_]+")
NUMBER = re.compile(r"(\d{1,30})(?:[.,](\d{0,30}))?(?:e\+?(\d{1,2}))?", re.ASCII)
THOUSANDS = re.compile(r"\d{1,3}([.,' ]\d{3})+(\.0+)?", re.ASCII)
POINT_ZERO = re.compile(r"(?<=\d)\.0(?=-|$)")
REWRITTEN = re.compile(r"(\d+-)*\d+\.0(-.*)?|\d(\.\d+)?[eE]\+\d+", re.ASCII)
# A site and a number that a spreadsheet takes for a month and a year.
MONTH_AND_YEAR = re.compile(
    r"(0?[1-9]|1[0-2])[-/](19\d\d|[2-9]\d{3}|[3-9]\d)|(19\d\d|[2-9]\d{3})[-/](0?[1-9]|1[0-2])"
)
# As spreadsheets abbreviate them in English, German, French, Spanish, Italian, Portuguese, Dutch and Swedish.
_MONTH_NAMES = (
    "jan january jän janv ene gen",
    "feb february févr fév fev",
    "mar march mrz mär märz mars mrt",
    "apr april avr abr",
    "may mai mag mei maj",
    "jun june juni juin giu",
    "jul july juli juil lug",
    "aug august août ago",
    "sep sept september set",
    "oct october okt ott out",
    "nov november",
    "dec december dez déc dic",
)
MONTHS = {name: str(number) for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_MONTH = (
    rf"((?:{'|'.join(names[:3] for names in _MONTH_NAMES)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?)"
)
MIDNIGHT = re.compile(r"[ t](0?0|12):00(:00)?( am)?$")
# A spreadsheet stores a date as its number of days from this one.
EPOCH = date(1899, 12, 30)
# Initials or a site's letters and a number, which a spreadsheet takes for a day or a year of that month.
NAMED_MONTH = re.compile(rf"{_MONTH}[-/ ]?(\d{{1,4}})|(\d{{1,2}})[-/ ]?{_MONTH}")
# The digits that a spreadsheet or R may keep of a long number.
MOST_DIGITS = 15


def respellings(new: Iterable[str], absent: Iterable[str]) -> dict[str, str]:
    """For each new id that looks like one of the absent ids, that id."""
    wanted = {}
    for new_id in new:
        text = _plain(new_id)
        wanted[new_id] = [*_forms(text), *_in_short(text), *_from_date(text), *_digits(text, is_new=True)]
    digits = {form[1] for forms in wanted.values() for form in forms if form[0] == "rounded"}
    known: dict[Hashable, str] = {}
    for known_id in absent:
        text = _plain(known_id)
        for form in [
            *_forms(text),
            *_rounded(text, digits),
            *_as_named_month(text),
            *_as_month(known_id),
            *_digits(text, is_new=False),
        ]:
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
    yield "likeness", likeness(text) or text
    if (whole := POINT_ZERO.sub("", text)) != text:
        yield "likeness", likeness(whole)
    if (number := _number(text)) is not None:
        yield "number", number
    if len(text) > MOST_DIGITS and text.isdecimal():
        yield "cut", text[:MOST_DIGITS], len(text)
    if THOUSANDS.fullmatch(text):
        yield "number", float(re.sub(r"\.0+$|\D", "", text) if "," in text else re.sub(r"\D", "", text))


def _digits(text: str, *, is_new: bool) -> Iterator[tuple[Hashable, ...]]:
    """A number format shows 101001 as 101-001, or 7 as P-007, and not every program that reads it does."""
    if digits := "".join(filter(str.isdecimal, text)).lstrip("0"):
        yield "digits", digits, text.isdecimal() == is_new


def _in_short(text: str) -> Iterator[tuple[Hashable, ...]]:
    """A long number that was rounded, as 1.23457E+11."""
    if (match := NUMBER.fullmatch(text)) and match[3]:
        yield from _rounded(text, [min(len(match[1] + (match[2] or "")), MOST_DIGITS)])


def _from_date(text: str) -> Iterator[tuple[Hashable, ...]]:
    """What may have been typed, if this is a date in any of a spreadsheet's ways."""
    text = MIDNIGHT.sub("", text)
    if len(text) == 5 and text.isdecimal():
        text = str(EPOCH + timedelta(int(text)))
    words = WORD.findall(text)
    if not all(word in MONTHS or (word.isdecimal() and len(word) in (1, 2, 4)) for word in words):
        return
    words = [word.lstrip("0") for word in words]
    numbers = [MONTHS.get(word, word) for word in words]
    if len(words) == 2 and numbers != words:
        yield "month", *(numbers if words[0] in MONTHS else reversed(numbers))
    elif len(words) == 3:
        yield "first of month", *sorted(numbers)
        # The year in which it was typed.
        if re.fullmatch(r"(20)?[2-9]\d", numbers[year := 0 if len(numbers[0]) == 4 else 2]):
            del numbers[year]
    else:
        return
    if len(numbers) == 2:
        yield "day", *sorted(numbers)
        yield "likeness", "-".join(numbers)
        yield "likeness", "-".join(reversed(numbers))


def _as_named_month(text: str) -> Iterator[tuple[Hashable, ...]]:
    """SEPT2 may be taken for a day of that month, or for that month of a year."""
    if match := NAMED_MONTH.fullmatch(text):
        month, number = MONTHS[(match[1] or match[4])[:3]], (match[2] or match[3]).lstrip("0")
        yield "day", *sorted([month, number])
        yield from _in_month(month, number)


def _as_month(text: str) -> Iterator[tuple[Hashable, ...]]:
    """10-2001 is shown as Oct-01, or as the first day of that month."""
    if match := MONTH_AND_YEAR.fullmatch(text):
        yield from _in_month((match[1] or match[4]).lstrip("0"), match[2] or match[3])


def _in_month(month: str, year: str) -> Iterator[tuple[Hashable, ...]]:
    yield "month", month, year[-2:].lstrip("0")
    for century in ("19", "20", ""):
        yield "first of month", *sorted(["1", month, f"{century}{year:0>2}"[-4:].lstrip("0")])


def _rounded(text: str, digits: Iterable[Hashable]) -> Iterator[tuple[Hashable, ...]]:
    for count in digits:
        if (number := _number(text)) is not None:
            yield "rounded", count, f"{number:.{count}g}"


def _number(text: str) -> float | None:
    """As a float, so that it loses the digits that a spreadsheet would."""
    return float(f"{float(text.replace(',', '.')):.{MOST_DIGITS}g}") if NUMBER.fullmatch(text) else None
