"""Invented files in the formats that are not plain text."""

import csv
import io
import json
import math
import struct
import zipfile
from html import escape

from openpyxl import Workbook

# IBM floating point, and SAS's missing values.
ZERO, ONE, ONE_AND_A_HALF, SEVENTEEN = b"\x00", b"\x41\x10", b"\x41\x18", b"\x42\x11"
DOT, DOT_A = b".", b"A"


def cards(content):
    return content + b" " * (-len(content) % 80)


def header(kind, digits="0" * 30):
    return cards(f"HEADER RECORD*******{kind:<8}HEADER RECORD!!!!!!!{digits}".encode())


def transport(variables, *rows):
    """A version 5 file of invented data. A variable is its name and "$" for text, or its numeric format."""
    stamp = b"01JAN24:00:00:00"
    described = b"".join(
        struct.pack(
            ">4h8s40s8s3h2x8s2hl52x",
            *(2 if kind == "$" else 1, 0, 8, place + 1, name.encode().ljust(8), b" " * 40),
            *(kind.strip("$6").encode().ljust(8), 6 * kind.endswith("6"), 0, 0, b" " * 8, 0, 0, 8 * place),
        )
        for place, (name, kind) in enumerate(variables.items())
    )
    cells = (
        cell.encode("cp1252").ljust(8) if isinstance(cell, str) else cell.ljust(8, b"\0")
        for row in rows
        for cell in row
    )
    return b"".join(
        [
            header("LIBRARY") + b"SAS     SAS     SASLIB  9.4".ljust(64) + stamp + cards(stamp),
            header("MEMBER", "000000000000000001600000000140") + header("DSCRPTR"),
            b"SAS     DATA    SASDATA 9.4".ljust(64) + stamp + cards(stamp),
            header("NAMESTR", f"{len(variables):010}{0:020}") + cards(described),
            header("OBS") + cards(b"".join(cells)),
        ]
    )


def book(*rows, formats=(), **other_sheets):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    for cell, number_format in dict(formats).items():
        workbook.active[cell].number_format = number_format
    for name, sheet_rows in other_sheets.items():
        sheet = workbook.create_sheet(name)
        for row in sheet_rows:
            sheet.append(row)
    workbook.save(saved := io.BytesIO())
    return saved.getvalue()


def edited(body, old, new, more_parts=()):
    """The workbook with a change to its XML, as another program might have written it."""
    with zipfile.ZipFile(io.BytesIO(body)) as source:
        parts = {name: source.read(name) for name in source.namelist()} | dict(more_parts)
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target:
        for name, part in parts.items():
            target.writestr(name, part.replace(old, new))
    return saved.getvalue()


def merged(body, *ranges):
    cells = "".join(f'<mergeCell ref="{each}"/>' for each in ranges)
    return edited(body, b"</sheetData>", f"</sheetData><mergeCells>{cells}</mergeCells>".encode())


def odm(*subjects, kind="Snapshot", metadata=""):
    return (
        f'<ODM xmlns="http://www.cdisc.org/ns/odm/v1.3" FileType="{kind}">{metadata}'
        '<ClinicalData StudyOID="S">\n' + "\n".join(subjects) + "</ClinicalData></ODM>"
    )


def subject(key, *items, event="W12", repeat=1, transaction=None):
    transaction = f' TransactionType="{transaction}"' if transaction else ""
    return (
        f'<SubjectData SubjectKey="{key}"{transaction}><StudyEventData StudyEventOID="{event}">'
        f'<FormData FormOID="F"><ItemGroupData ItemGroupOID="G" ItemGroupRepeatKey="{repeat}">'
        f"{''.join(items)}</ItemGroupData></FormData></StudyEventData></SubjectData>"
    )


def item(oid, value=None, more=""):
    return f'<ItemData ItemOID="{oid}" {more}' + ("/>" if value is None else f' Value="{value}"/>')


def ibm(number):
    fraction, power = math.frexp(abs(number))
    digits = int(fraction * 2 ** (56 - -power % 4)).to_bytes(7)
    return bytes([128 * (number < 0) + 64 + math.ceil(power / 4)]) + digits if number else ZERO


def in_every_format(header, *rows):
    """One table's bytes by suffix. SAS's is left out if a name or a text has over eight characters."""
    csv.writer(text := io.StringIO(), delimiter=";").writerows([header, *rows])
    columns = [{"name": name, "dataType": "string"} for name in header]
    subjects = [
        subject(row[0], *map(item, header, (escape(str(cell)) for cell in row)), repeat=number)
        for number, row in enumerate(rows, 1)
    ]
    files = {
        "csv": text.getvalue().encode(),
        "xlsx": book(header, *rows),
        "json": json.dumps({"datasetJSONVersion": "1.1.0", "columns": columns, "rows": rows}).encode(),
        "xml": odm(*subjects).encode(),
    }
    if all(len(str(cell)) <= 8 for row in (header, *rows) for cell in row):
        is_text = [any(isinstance(cell, str) for cell in column) for column in zip(*rows, strict=True)]
        cells = [
            [str(cell) if t else ibm(cell) for cell, t in zip(row, is_text, strict=True)] for row in rows
        ]
        files["xpt"] = transport({name: "$" * t for name, t in zip(header, is_text, strict=True)}, *cells)
    return files
