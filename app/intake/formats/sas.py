"""SAS transport files (XPORT), read by ReadStat."""

import io
import re
from itertools import accumulate
from typing import Any

from app.design.fields import folded
from app.errors import Invalid
from app.intake.formats.table import (
    Cell,
    Formatted,
    NoHeader,
    Table,
    Wanted,
    check_row_count,
    empty_table,
    native,
)

CARD = 80
MEMBER = b"HEADER RECORD*******MEMB"
OBSERVATIONS = b"HEADER RECORD*******OBS"
ZERO_PADDED = re.compile(r"Z(\d{1,2})\.?0?")
SPECIAL_MISSING = b"_ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def read_transport(body: bytes, wanted: Wanted, charset: str) -> Table:
    # ReadStat would take a second data set for more rows of the first.
    if body.count(MEMBER) > 1:
        raise Invalid("the transport file holds several data sets; export one to a file")
    _, about = _read(body, charset, metadataonly=True)
    header = (1, about.column_names)
    if not wanted.header_in([header]):
        raise NoHeader([header])
    table = empty_table(header, wanted)

    widths = [about.variable_storage_width[name] for name in about.column_names]
    start, length = body.find(OBSERVATIONS) + CARD, max(sum(widths), 1)
    count, left_over = divmod(len(body) - start, length)
    check_row_count(count)
    # ReadStat would drop a partial last row without a word.
    if len(body) % CARD or body[len(body) - left_over :].strip(b" \x00"):
        raise Invalid("the transport file is cut short or damaged; export it again, and copy it as binary")

    data, _ = _read(body, charset, usecols=[name for name in about.column_names if folded(name) in wanted])
    for name, offset in zip(about.column_names, accumulate(widths, initial=start), strict=False):
        if name in data:
            padded = ZERO_PADDED.fullmatch(about.original_variable_types[name] or "")
            table.columns[folded(name)] = [
                _cell(value, first_byte, int(padded[1]) if padded else 0)
                for value, first_byte in zip(data[name], body[offset::length], strict=False)
            ]
            table.rows = list(range(1, len(data[name]) + 1))
    return table


def _cell(value: object, first_byte: int, digits: int) -> Cell:
    if value is None:
        # ReadStat gives None for all of these. A plain dot is SAS's only way to leave a number blank.
        return f".{chr(first_byte)}" if first_byte in SPECIAL_MISSING else ""
    if digits and isinstance(value, float) and value.is_integer():
        return Formatted(value, f"{value:0{digits}.0f}")
    return native(value)


def _read(body: bytes, charset: str, **options: Any) -> tuple[dict[str, list[object]], Any]:
    import pyreadstat

    try:
        data, about = pyreadstat.read_xport(
            io.BytesIO(body), output_format="dict", encoding=charset, **options
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise Invalid(
            f"the file does not decode as a SAS transport (XPORT) file in {charset}: {error}; "
            "if its text is in another charset, name that"
        ) from None
    return data, about
