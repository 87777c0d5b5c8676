import datetime

import pytest

from psitrial import limits
from psitrial.definition.checks import parse_definition
from psitrial.definition.times import moment_of
from psitrial.errors import Invalid, TooLarge
from psitrial.intake.files import XLSX, read_file
from psitrial.intake.mapping import OutcomeMapping
from tests.builders import binary, document
from tests.intake.samples import places, read, values
from tests.intake.writers import book, edited, merged

HEADER = ["participant", "change", "tox"]


def test_numbers_text_and_booleans_are_read_wherever_the_table_stands():
    rows = [HEADER, [1017, 1.234, True], [], ["001017", "1,5", "no"], ["C", None, "NA"], ["D", "x"]]
    intake = read(book([], [None, "A title"], *([None, None, *row] for row in rows)), XLSX)
    assert [(row.participant, row.values) for row in intake.rows[:3]] == [
        ("1017", {"change": 1.234, "tox": 1}),
        ("001017", {"change": 1.5, "tox": 0}),
        ("C", {"tox": None}),
    ]
    assert places(intake) == [(8, "change")]


def test_an_id_is_what_the_sheet_shows_and_a_value_is_what_it_stores():
    formats = {"A2": "000000", "A4": '"P"-000', "A5": "00", "B2": "0.0", "B3": '0" mg"', "B4": '0" mg"'}
    body = book(HEADER, [1017, 1.26], [1017, 5], [7, -99], [123, 0], formats=formats)
    assert values(body, XLSX, missing=["-99"]) == {
        "001017": {"change": 1.26},
        "1017": {"change": 5},
        "P-007": {"change": None},
        "123": {"change": 0},
    }


@pytest.mark.parametrize(
    ("row", "number_format", "message"),
    [
        (["A", 0.12], "0%", "percentage"),
        (["A", 0.12], "0.0 %", "percentage"),
        (["A", datetime.date(2024, 5, 1)], "d-mmm", "date"),
        (["A", "#DIV/0!"], "General", "#DIV/0!"),
        (["A", "=1+1"], "General", "formula"),
        ([101.010, 1], "General", "store it as text"),
    ],
)
def test_a_cell_with_no_sure_value_is_refused_only_where_it_is_used(row, number_format, message):
    (fault,) = read(book(HEADER, row, formats={"B2": number_format}), XLSX).faults
    assert (fault.row, message in fault.message) == (2, True)
    unused = book(["participant", "note", "tox"], ["A", row[1], 1], formats={"B2": number_format})
    assert values(unused, XLSX) == {"A": {"tox": 1}}


def test_a_formula_gives_its_stored_result_but_not_a_placeholder():
    body = edited(book(HEADER, ["A", 2]), b"<v>2</v>", b"<f>1+1</f><v>2</v>")
    assert values(body, XLSX) == {"A": {"change": 2}}
    zero = edited(body, b"<v>2</v>", b"<v>0</v>")
    assert places(read(zero, XLSX)) == [(2, "change")]
    assert values(edited(zero, b' fullCalcOnLoad="1"', b""), XLSX) == {"A": {"change": 0}}


def test_the_sheet_with_outcomes_is_found_and_two_need_a_choice():
    assert values(book(["Notes"], Empty=[], Data=[HEADER, ["A", 1]]), XLSX) == {"A": {"change": 1}}
    both = book(HEADER, ["A", 1], Later=[HEADER, ["A", 2]])
    with pytest.raises(Invalid, match="'Sheet' and 'Later' both hold outcomes"):
        read(both, XLSX)
    assert values(both, XLSX, sheet="later") == {"A": {"change": 2}}
    with pytest.raises(Invalid, match="unknown sheet 'Final'"):
        read(both, XLSX, sheet="Final")


def test_a_stray_cell_far_away_is_refused_before_memory_is_taken_for_the_gap():
    with pytest.raises(TooLarge, match="row 1,048,576 and column 16,384"):
        read(edited(book(HEADER, ["A", 1]), b'r="B2"', b'r="XFD1048576"'), XLSX)


def test_a_wrong_declared_dimension_does_no_harm():
    assert values(edited(book(HEADER, ["A", 1]), b"A1:C2", b"A1:XFD1048576"), XLSX) == {"A": {"change": 1}}


def test_a_workbook_that_unpacks_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(TooLarge, match="unpacks"):
        read(edited(book(HEADER), b"<sheetData>", b"<sheetData>" + b" " * 1_000_000), XLSX)


@pytest.mark.parametrize("body", [b"participant,change\n", book(HEADER)[:-40]], ids=["text", "cut short"])
def test_what_is_not_a_workbook_is_refused(body):
    with pytest.raises(Invalid, match="not a readable xlsx"):
        read(body, XLSX)


def test_a_shared_string_counts_towards_the_limit_each_time_it_is_used(monkeypatch):
    strings = {"xl/sharedStrings.xml": b"<sst><si><t>no" + b" " * 10_000 + b"</t></si></sst>"}
    body = book(HEADER, *([f"P{number}", None, 7] for number in range(200)))
    body = edited(body, b't="n"><v>7<', b't="s"><v>0<', strings)
    assert values(body, XLSX)["P199"] == {"tox": 0}
    monkeypatch.setattr(limits, "WORKBOOK_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(TooLarge, match="unpacks"):
        read(body, XLSX)


@pytest.mark.parametrize(
    ("stored", "number_format", "expected"),
    [
        (10, '"<"0', "<10"),
        (10, r"\<\ 0.0", "<10"),
        (7.5, '[Red]"≤ "General', "<7.5"),
        ("10", '"<"@', "<10"),
        (10, '[<=10]"<10";0', "<10"),
        (80, '[<=10]"<10";0', 80),
        (10, '[>1000]0;[<11]"<"0;0', "<10"),
        (0, '0;-0;"BLQ"', "<10"),
        (-1, '0;"NA"', None),
        (40, '"1:"0', 40),
        (0, '_(* #,##0_);_(* (#,##0);_(* "-"_);_(@_)', 0),
        (80, "[<10]0.0;0", 80),
    ],
)
def test_a_format_that_shows_a_limit_is_part_of_the_value(stored, number_format, expected):
    body = book(["participant", "igg"], ["A", stored], formats={"B2": number_format})
    assert values(body, XLSX) == {"A": {"igg": expected}}


def test_words_in_place_of_a_number_and_two_units_in_formats_are_refused():
    hidden = book(HEADER, ["A", 0], formats={"B2": '0;-0;"ND"'})
    assert "'ND' is not a number" in read(hidden, XLSX).faults[0].message
    assert values(hidden, XLSX, missing=["ND"]) == {"A": {"change": None}}
    as_text = book(["participant", "igg"], ["A", "10"], formats={"B2": '"<"0'})
    assert "would show '<10'" in read(as_text, XLSX).faults[0].message
    mixed = book(HEADER, ["A", 70.5], ["B", 88], formats={"B2": '0.0" kg"', "B3": r"0\ \l\b"})
    assert "is in 'lb', and row 2 is in 'kg'" in read(mixed, XLSX).faults[0].message


def test_cells_merged_downwards_fill_ids_arms_visits_and_a_header_of_two_rows():
    rows = [
        ["Results"],
        ["participant", "arm", "week", "Outcomes"],
        [None, None, None, "change", "tox"],
        ["A", "Low dose", 0, 1, "no"],
        ["hidden", None, 12, 2],
        ["B", None, None, 3, "yes"],
    ]
    body = merged(
        book(*rows), "A1:E1", "A2:A3", "B2:B3", "C2:C3", "D2:E2", "A4:A5", "B4:B1048576", "C5:C6", "E4:E5"
    )
    intake = read(body, XLSX, where={"week": "12"})
    assert [(row.participant, row.arm, row.values) for row in intake.rows] == [
        ("A", "Low dose", {"change": 2, "tox": 0}),
        ("B", "Low dose", {"change": 3, "tox": 1}),
    ]
    assert intake.faults == []


def test_one_value_merged_over_two_participants_is_refused():
    assert places(read(merged(book(HEADER, ["A", 1], ["B"]), "B2:B3"), XLSX)) == [(3, "change")]


@pytest.mark.parametrize("dimension", [b"1:2", b"A:C", b"$A$1:$C$2", b"A1:", b""])
def test_an_odd_declared_dimension_does_no_harm(dimension):
    assert values(edited(book(HEADER, ["A", 1]), b"A1:C2", dimension), XLSX) == {"A": {"change": 1}}


def test_a_time_of_enrolment_is_a_workbooks_date_or_iso_text_and_never_a_guess():
    endpoints = [binary("tox", window=28)]
    definition = parse_definition(document(endpoints=endpoints, allocation="external"))
    times = [
        datetime.date(2025, 2, 1),
        datetime.datetime.fromisoformat("2025-02-01"),
        "2025-02-01 00:00",
        None,
        "01/02/2025",
    ]
    body = book(["participant", "tox", "rand_date"], *([n, 0, time] for n, time in enumerate(times, 1)))
    intake = read_file(body, XLSX, definition, OutcomeMapping(enrolled_at="rand_date"))
    assert [row.enrolled_at for row in intake.rows] == [moment_of("2025-02-01")] * 3 + [None, None]
    assert places(intake) == [(6, "rand_date")]


@pytest.mark.parametrize("number_format", ["[$<]0", "[$<-409]General", '"BLQ "0', '0" (BLQ)"'])
def test_a_limit_in_a_format_may_be_a_symbol_or_a_word(number_format):
    body = book(["participant", "igg"], ["A", 10], ["B", 40], formats={"B2": number_format, "B3": '0" IU"'})
    assert values(body, XLSX) == {"A": {"igg": "<10"}, "B": {"igg": 40}}


@pytest.mark.parametrize("number_format", ["# ?/?", "# ??/??", "?/???"])
def test_a_titre_that_became_a_fraction_is_refused(number_format):
    (fault,) = read(book(["participant", "igg"], ["A", 1 / 40], formats={"B2": number_format}), XLSX).faults
    assert "fraction" in fault.message
    assert values(book(HEADER, ["A", 0.5], formats={"B2": number_format}), XLSX) == {"A": {"change": 0.5}}


@pytest.mark.parametrize(
    ("number_format", "shown"),
    [
        ("\\P###", "P1017"),
        ("###\\-###", "1-017"),
        ('"S-"General', "S-1017"),
        ("#00000", "01017"),
        ("#####", "1017"),
        ("#\\ ##0", "1017"),
    ],
)
def test_an_id_has_the_letters_and_dashes_of_its_format(number_format, shown):
    assert list(values(book(HEADER, [1017, 1], formats={"A2": number_format}), XLSX)) == [shown]


@pytest.mark.parametrize(("week", "dose"), [("12", "5"), ("Week 12", "5 mg")])
def test_a_code_is_what_the_cell_shows_or_what_it_stores(week, dose):
    formats = {"B2": '"Week "0', "C2": 'General" mg"'}
    body = book(["participant", "week", "arm", "tox"], ["A", 12, 5, 1], formats=formats)
    intake = read(body, XLSX, where={"week": week}, arm={"labels": {dose: "Low dose"}})
    assert [(row.arm, row.values) for row in intake.rows] == [("Low dose", {"tox": 1})]
