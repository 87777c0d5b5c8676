"""Excel workbooks (xlsx), read by Calamine."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain, repeat
from typing import TYPE_CHECKING

from app.design.fields import folded
from app.errors import Invalid, quoted, unknown
from app.intake.formats.table import (
    TEXT_OR_FLOAT,
    Cell,
    Formatted,
    NoHeader,
    NumberedRow,
    Table,
    Unreadable,
    Wanted,
    body_of,
    empty_table,
    fill,
    native,
)
from app.intake.formats.workbook_survey import SheetSurvey, Survey, shown

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

# What zipfile and the survey raise on a damaged or encrypted archive.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, ValueError)


def read_workbook(body: bytes, wanted: Wanted, sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            survey = Survey(archive)
            with CalamineWorkbook.from_filelike(io.BytesIO(body)) as workbook:
                return _only_table(workbook, survey, _candidates(workbook, sheet), wanted)
    except (CalamineError, *DAMAGE):
        raise Invalid("the file is not a readable xlsx workbook; save it as xlsx, with no password") from None


def _candidates(workbook: "CalamineWorkbook", sheet: str | None) -> list[str]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    if named := [each.name for each in sheets if folded(each.name) == folded(sheet)]:
        return named
    raise Invalid(f"the mapping names an {unknown('sheet', sheet, [each.name for each in sheets])}")


def _only_table(workbook: "CalamineWorkbook", survey: Survey, names: list[str], wanted: Wanted) -> Table:
    tables: dict[str, Table] = {}
    failures = [NoHeader([])]
    for name in names:
        extent = survey.sheet(name)
        sheet = workbook.get_sheet_by_name(name)
        rows = _rows(sheet, extent)
        if header := wanted.header_in(rows):
            table = empty_table(header, wanted)
            tables[name] = fill(table, body_of(rows, table))
        else:
            failures.append(NoHeader(_rows(sheet, extent)))
    if not tables:
        raise max(failures, key=lambda failure: len(failure.likeliest))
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
    for number, values in zip(range(1, survey.height + 1), rows, strict=False):
        cells = margin + [value if isinstance(value, TEXT_OR_FLOAT) else native(value) for value in values]
        cells += [""] * (survey.width - len(cells))
        for column, oddity in survey.oddities.get(number, {}).items():
            cell = cells[column - 1]
            if isinstance(oddity, Unreadable):
                cells[column - 1] = oddity
            elif isinstance(cell, float) and cell.is_integer() and cell >= 0:
                cells[column - 1] = Formatted(cell, shown(int(cell), oddity))
        yield number, cells
