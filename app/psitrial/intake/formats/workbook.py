"""Excel workbooks (xlsx), read by Calamine."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice, repeat
from typing import TYPE_CHECKING

from psitrial.definition.fields import folded
from psitrial.errors import Invalid, quoted, unknown
from psitrial.intake.formats.number_formats import NumberFormat
from psitrial.intake.formats.table import (
    TEXT_OR_FLOAT,
    Cell,
    FileTable,
    NoHeader,
    NumberedRow,
    Wanted,
    body_of,
    empty_table,
    fill,
    heading_of,
    native,
)
from psitrial.intake.formats.workbook_survey import SheetSurvey, Survey

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

# What zipfile and the survey raise on a damaged or encrypted archive.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, ValueError)
DIMENSION = re.compile(rb"""(<(?:\w{1,40}:)?dimension\s+ref\s*=\s*)(["'])[^"']{0,40}\2""")


def read_workbook(body: bytes, wanted: Wanted, sheet: str | None) -> FileTable:
    with _opened(body, wanted) as (archive, survey, workbook):
        sheets = {name: survey.sheet(name) for name in _candidates(workbook, sheet)}
        if not (odd := {each.part for each in sheets.values() if each.has_odd_dimension}):
            return _only_table(workbook, sheets, wanted)
        with workbook.from_filelike(_with_plain_dimensions(archive, odd)) as mended:
            return _only_table(mended, sheets, wanted)


def visible_sheets(body: bytes) -> list[str]:
    with _opened(body, Wanted()) as (_, _, workbook):
        return _candidates(workbook, None)


@contextmanager
def _opened(body: bytes, wanted: Wanted) -> Iterator[tuple[zipfile.ZipFile, Survey, "CalamineWorkbook"]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            survey = Survey(archive, wanted.codes)
            with CalamineWorkbook.from_filelike(io.BytesIO(body)) as workbook:
                yield archive, survey, workbook
    except (CalamineError, *DAMAGE):
        raise Invalid("the file is not a readable xlsx workbook; save it as xlsx, with no password") from None


def _with_plain_dimensions(archive: zipfile.ZipFile, sheets: set[str]) -> io.BytesIO:
    """Calamine refuses an extent such as `1:3`, which Excel takes, though it has no need of any."""
    with zipfile.ZipFile(mended := io.BytesIO(), "w") as target:
        for name in archive.namelist():
            part = archive.read(name)
            target.writestr(name, DIMENSION.sub(rb'\1"A1"', part, count=1) if name in sheets else part)
    mended.seek(0)
    return mended


def _candidates(workbook: "CalamineWorkbook", sheet: str | None) -> list[str]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    if named := [each.name for each in sheets if folded(each.name) == folded(sheet)]:
        return named
    raise Invalid(f"the mapping names an {unknown('sheet', sheet, [each.name for each in sheets])}")


def _only_table(workbook: "CalamineWorkbook", sheets: dict[str, SheetSurvey], wanted: Wanted) -> FileTable:
    tables: dict[str, FileTable] = {}
    failures = [NoHeader([])]
    for name, extent in sheets.items():
        sheet = workbook.get_sheet_by_name(name)
        rows = _rows(sheet, extent)
        if header := wanted.header_in(rows):
            # Where the heading of the ids is merged downwards, the header's last row names the columns.
            for column, merged in extent.merges:
                if header[0] in merged and folded(heading_of(header[1][column - 1])) in wanted.ids:
                    header = [header, *islice(rows, merged[-1] - header[0])][-1]
            table = empty_table(header, wanted)
            tables[name] = fill(table, body_of(rows, table))
            for column, merged in extent.merges:
                table.merged.setdefault(folded(table.header[column - 1]), {}).update(
                    dict.fromkeys(merged, merged[0])
                )
        else:
            failures.append(NoHeader(_rows(sheet, extent)))
    if not tables:
        raise max(failures, key=lambda failure: failure.likelihood)
    filled = [name for name, table in tables.items() if table.rows] or list(tables)[:1]
    if len(filled) > 1:
        raise Invalid(
            f"sheets {quoted(filled[0])} and {quoted(filled[1])} both hold outcomes; "
            'send one at a time, or name the "sheet" in the mapping'
        )
    table = tables[filled[0]]
    if others := [quoted(name) for name in workbook.sheet_names if name != filled[0]]:
        table.warnings.append(f"read sheet {quoted(filled[0])}, and not {', '.join(others[:8])}")
    return table


def _rows(sheet: "CalamineSheet", survey: SheetSurvey) -> Iterator[NumberedRow]:
    """Every row from A1, at the sheet's full width, with its odd cells put back."""
    # Calamine gives the blank rows above its first value, but not the blank columns to the left.
    margin: list[Cell] = [""] * (sheet.start[1] if sheet.start else 0)
    rows = chain(sheet.iter_rows() if sheet.start else (), repeat(()))
    merged_upwards, above = defaultdict(list), list[Cell]()
    for column, merged in survey.merges:
        for number in merged[1:]:
            merged_upwards[number].append(column - 1)
    for number, values in zip(range(1, survey.height + 1), rows, strict=False):
        cells = margin + [value if isinstance(value, TEXT_OR_FLOAT) else native(value) for value in values]
        cells += [""] * (survey.width - len(cells))
        for column, oddity in survey.oddities.get(number, {}).items():
            cells[column - 1] = (
                oddity.apply(cells[column - 1]) if isinstance(oddity, NumberFormat) else oddity
            )
        for place in merged_upwards.get(number, ()):
            cells[place] = above[place]
        above = cells
        yield number, cells
