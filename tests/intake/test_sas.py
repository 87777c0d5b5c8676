import struct

import pytest

from app.errors import Invalid
from app.intake.files import XPORT
from tests.intake.samples import places, read, values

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


FILE = transport(
    {"ID": "$", "CHANGE": "", "TOX": ""}, ["007", ONE_AND_A_HALF, ZERO], ["7", ZERO, DOT], ["8", DOT_A, ONE]
)


def test_padded_text_zeros_and_both_kinds_of_missing_value_are_read():
    assert values(FILE, XPORT, participant="id") == {
        "007": {"change": 1.5, "tox": 0},
        "7": {"change": 0},
        "8": {"change": None, "tox": 1},
    }


def test_the_mapping_can_make_a_plain_dot_missing_for_good():
    assert values(FILE, XPORT, participant="id", missing=[""])["7"] == {"change": 0, "tox": None}


def test_a_numeric_id_keeps_the_zeros_of_its_format_and_a_date_is_not_a_number():
    intake = read(transport({"ID": "Z6", "CHANGE": "DATE"}, [SEVENTEEN, ONE]), XPORT, participant="id")
    assert (intake.rows[0].participant, places(intake)) == ("000017", [(1, "CHANGE")])


def test_text_in_another_charset_is_read_only_when_it_is_named():
    body = transport({"ID": "$", "TOX": ""}, ["Zoë", ONE], ["Zoé", ZERO])
    assert list(values(body, f"{XPORT}; charset=windows-1252", participant="id")) == ["Zoë", "Zoé"]
    with pytest.raises(Invalid, match="does not decode"):
        read(body, XPORT, participant="id")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (FILE[:-20], "cut short"),
        (FILE + FILE[240:], "several data sets"),
        (b"id,tox\n" * 80, "SAS transport"),
    ],
    ids=["cut short", "two data sets", "text"],
)
def test_a_damaged_file_is_refused_and_not_read_in_part(body, message):
    with pytest.raises(Invalid, match=message):
        read(body, XPORT, participant="id")


@pytest.mark.parametrize("more", [0, 80, 304])
def test_nuls_that_pad_the_last_record_or_a_block_are_not_observations(more):
    body = transport({"ID": "", "CHANGE": ""}, [ONE, ONE], [SEVENTEEN, ZERO])
    padded = body.rstrip(b" ").ljust(len(body) + more, b"\0")
    assert values(padded, XPORT, participant="id") == {"1": {"change": 1}, "17": {"change": 0}}


def test_a_last_observation_of_zeros_before_blank_padding_is_one():
    body = transport({"ID": "", "CHANGE": ""}, [ONE, ONE], [ZERO, ZERO])
    assert values(body, XPORT, participant="id") == {"1": {"change": 1}, "0": {"change": 0}}
