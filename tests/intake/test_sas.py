import pytest

from psitrial.errors import Invalid
from psitrial.intake.files import XPORT
from tests.intake.samples import places, read, values
from tests.intake.writers import DOT, DOT_A, ONE, ONE_AND_A_HALF, SEVENTEEN, ZERO, transport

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


def test_a_file_from_proc_cport_is_named():
    with pytest.raises(Invalid, match="PROC CPORT"):
        read(b"**COMPRESSED** " * 5 + b"********LIB CONTROL", XPORT)
