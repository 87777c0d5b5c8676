"""SAS transport files (XPORT), read by ReadStat."""

import io
from itertools import accumulate
from typing import Any

from psitrial.definition.fields import folded
from psitrial.errors import Invalid, Message
from psitrial.intake.formats.table import (
    Cell,
    FileTable,
    Wanted,
    check_row_count,
    described_table,
    native,
    with_zeros,
)

CARD = 80
CPORT = (b"**COMPRESSED**", b"LIB CONTROL")
MEMBER = b"HEADER RECORD*******MEMB"
OBSERVATIONS = b"HEADER RECORD*******OBS"
SPECIAL_MISSING = b"_ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def read_transport(body: bytes, wanted: Wanted, charset: str) -> FileTable:
    if body.startswith(CPORT):
        raise Invalid(
            "the file was made by PROC CPORT, which only SAS reads; export it with the XPORT engine"
        )
    # ReadStat would take a second data set for more rows of the first.
    if body.count(MEMBER) > 1:
        raise Invalid("the transport file holds several data sets; export one to a file")
    _, about = _read(body, charset, metadataonly=True)
    table = described_table(list(zip(about.column_names, about.column_labels, strict=True)), wanted, 1)

    widths = [about.variable_storage_width[name] for name in about.column_names]
    start, length = body.find(OBSERVATIONS) + CARD, max(sum(widths), 1)
    # The last record is padded with blanks or, by some programs, with NULs, which would read as zeros.
    count = max(-((start - len(body.rstrip(b"\x00").rstrip(b" "))) // length), 0)
    check_row_count(count)
    end = start + count * length
    # ReadStat would drop a partial last row without a word.
    if len(body) < end + -end % CARD:
        raise Invalid("the transport file is cut short or damaged; export it again, and copy it as binary")
    body = body[:end] + b" " * (-end % CARD)

    data, _ = _read(
        body, charset, usecols=[name for name in about.column_names if folded(name) in table.columns]
    )
    for name, offset in zip(about.column_names, accumulate(widths, initial=start), strict=False):
        if name in data and folded(name) in table.columns:
            table.columns[folded(name)] = [
                _cell(value, first_byte, about.original_variable_types[name])
                for value, first_byte in zip(data[name], body[offset::length], strict=False)
            ]
            table.rows = list(range(1, len(data[name]) + 1))
    return table


def _cell(value: object, first_byte: int, sas_format: str | None) -> Cell:
    if value is None:
        # ReadStat gives None for all of these. A plain dot is SAS's only way to leave a number blank.
        return f".{chr(first_byte)}" if first_byte in SPECIAL_MISSING else ""
    return with_zeros(value, sas_format) if isinstance(value, float) else native(value)


def _read(body: bytes, charset: str, **options: Any) -> tuple[dict[str, list[object]], Any]:
    import pyreadstat

    try:
        data, about = pyreadstat.read_xport(
            io.BytesIO(body), output_format="dict", encoding=charset, **options
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise Invalid(
            Message(
                "the file does not decode as a SAS transport (XPORT) file in {charset}: {cause}; if its "
                "text is in another charset, name that",
                code="sas_not_decoded",
                charset=charset,
                cause=str(error),
            )
        ) from None
    return data, about
