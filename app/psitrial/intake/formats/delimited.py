"""CSV and TSV, with whichever separator the header shows."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from psitrial.errors import Fault, Invalid, Message, UnsupportedType, quoted
from psitrial.intake.formats.table import (
    FileTable,
    NoHeader,
    NumberedRow,
    Wanted,
    body_of,
    empty_table,
    fill,
    is_blank,
)

SEPARATORS = ",;\t|"
# Python codecs that are not character sets.
NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
# The header is looked for in this many characters.
TOP = 1_000_000
SPLIT_NUMBER = re.compile(r"[<\s+−-]*\d+,\d+(\.\d+)?\s*")


def known_charset(charset: str) -> str:
    with suppress(LookupError, ValueError):
        if codecs.lookup(charset).name not in NOT_CHARSETS and "a".encode(charset):
            return charset
    raise UnsupportedType(f"unknown charset {quoted(charset)}; use one like utf-8, windows-1252 or utf-16")


def decoded(body: bytes, charset: str) -> str:
    advice = Message("save the file as UTF-8, or {name its charset (such as windows-1252 or utf-16)}")
    try:
        text = body.decode(charset)
    except UnicodeError as error:
        line = body.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Invalid(
            Message(
                "line {line} has bytes that do not decode as {charset}; {advice}",
                code="not_decoded",
                line=line,
                charset=charset,
                advice=advice,
            )
        ) from None
    if "\x00" in text:
        raise Invalid(
            Message(
                "the file has NUL bytes, so it is damaged or does not decode as {charset} text; {advice}",
                code="nul_bytes",
                charset=charset,
                advice=advice,
            )
        )
    return text.removeprefix("\ufeff")


def read_delimited(text: str, wanted: Wanted) -> FileTable:
    top = text[:TOP]
    for separator in SEPARATORS:
        if header := wanted.header_in(_lines(top, separator)):
            break
    else:
        guesses = (NoHeader(_lines(top, separator)) for separator in SEPARATORS)
        raise max(guesses, key=lambda guess: guess.likelihood)
    table = empty_table(header, wanted)
    table.has_decimal_points = separator == ","
    rows = body_of(_records(text, separator, after=header[0]), table)
    return fill(table, _aligned(rows, table, separator))


def _lines(text: str, separator: str) -> Iterator[NumberedRow]:
    """Rows read forgivingly, since a title follows no rules and the separator is still a guess."""
    with suppress(csv.Error):
        yield from enumerate(_reader(io.StringIO(text, newline=""), separator, strict=False), 1)


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _records(text: str, separator: str, *, after: int) -> Iterator[NumberedRow]:
    lines = io.StringIO(text, newline="")
    number = after
    try:
        for _ in zip(range(after), _reader(lines, separator, strict=False), strict=False):
            pass
        for number, cells in enumerate(_reader(lines, separator, strict=True), after + 1):
            yield number, cells
    except csv.Error as error:
        message = f'a quotation mark is out of place or never closed ({error}); write one in a cell as ""'
        raise Invalid(Fault(message, row=number + 1)) from None


def _aligned(rows: Iterable[NumberedRow], table: FileTable, separator: str) -> Iterator[NumberedRow]:
    """Only the rows whose cells are surely under their headings."""
    full = len(table.header)
    named = max(place for place, heading in enumerate(table.header, 1) if heading)
    for number, cells in rows:
        if len(cells) == named:
            yield number, cells
        elif len(cells) < named:
            message = (
                f"has {len(cells)} cells where the header has {named}; keep the separators of blank cells"
            )
            table.refuse(
                message + (", or remove the line if it is a note" if len(cells) == 1 else ""), number
            )
        elif all(map(is_blank, cells[named:])) and (
            len(cells) == full or separator != "," or not _may_be_split(cells)
        ):
            yield number, cells
        else:
            message = (
                f"has {len(cells)} cells where the header names {named}; "
                f"name every column, and put quotation marks around a value with {separator!r} in it"
            )
            table.refuse(message, number)


def _may_be_split(cells: Iterable[object]) -> bool:
    return any(SPLIT_NUMBER.fullmatch(f"{left},{right}") for left, right in pairwise(cells))
