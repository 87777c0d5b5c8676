import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psitrial.intake.assays import titre_of
from tests.intake.samples import places, read, values


def column(cells, separator=";", name="change"):
    return f"participant{separator}{name}\n" + "".join(
        f'P{number}{separator}"{cell}"\n' for number, cell in enumerate(cells)
    )


def numbers(cells, separator=";", name="change", **mapping):
    return [row[name] for row in values(column(cells, separator, name), **mapping).values()]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1.5", "+2", "1e-3", "1,5E2", "5."], [1.5, 1.5, 2, 0.001, 150, 5]),
        (["－０．３４"], [-0.34]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1.234", "1.234.567", "1,234"], [1234, 1234567, 1.234]),
        (["1 234,5", "1\u202f234", "1'234.5"], [1234.5, 1234, 1234.5]),
    ],
)
def test_a_column_shows_its_own_decimal_mark(cells, expected):
    assert numbers(cells) == expected


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["1,234", "812"], ","),
        (["1,234", "812"], ";"),
        (["1.234", "812"], ";"),
        (["1.234", "812"], "\t"),
        (["1,234", "2.5"], ","),
        (["1.234", "2,5"], ","),
        (["1,234", "2,5", "2.5"], ";"),
    ],
)
def test_a_number_that_could_be_read_two_ways_is_refused(cells, separator):
    intake = read(column(cells, separator))
    assert places(intake) == [(2, "change")]
    assert "1.234 or 1234" in intake.faults[0].message


def test_commas_between_cells_or_another_endpoint_settle_the_mark():
    assert numbers(["1.234"], ",") == [1.234]
    assert values("participant;change;igg\nA;1,234;20,5")["A"]["change"] == 1.234


def test_the_mapping_settles_the_mark_and_a_file_may_not_go_against_it():
    assert numbers(["1,234", "1.234"], decimal=",") == [1.234, 1234]
    assert numbers(["1,234"], decimal=",", endpoints={"change": {"decimal": "."}}) == [1234]
    assert places(read(column(["22.1"]), decimal=",")) == [(2, "change")]


@pytest.mark.parametrize(
    "cell",
    ["1,2,3", "12,34.5", "1 5", "1_000", "nan", "inf", "1e999", "12%", "5 mg", ">9", "yes", "2²", "<3"],
)
def test_what_is_not_plainly_a_number_is_refused(cell):
    assert places(read(column([cell]))) == [(2, "change")]


def test_results_below_an_assays_limit_keep_their_sign():
    assert numbers(["<10", "< 0,5", "12"], name="igg") == ["<10", "<0.5", 12]
    assert places(read(column(["<20"], name="igg"))) == [(2, "igg")]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(-(10**7), 10**7), min_size=1, max_size=4),
    st.integers(0, 4),
    st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")]),
    st.sampled_from(";\t"),
)
def test_in_any_one_habit_a_number_is_right_or_refused(integers, decimals, marks, separator):
    truth = [integer / 10**decimals for integer in integers]
    habit = str.maketrans({".": marks[0], ",": marks[1]})
    intake = read(column([f"{number:,.{decimals}f}".translate(habit) for number in truth], separator))
    refused = {fault.row for fault in intake.faults if "ambiguous" in fault.message}
    for row, number in zip(intake.rows, truth, strict=True):
        assert row.values == ({} if row.row in refused else {"change": number})


def test_a_missing_code_is_known_however_the_number_is_written():
    cells = ["9999", "9,999", "9,999.0", "9999.00", "9.999", "1,250.5"]
    assert numbers(cells, missing=["9999", "9.999"]) == [None] * 5 + [1250.5]


@pytest.mark.parametrize(
    ("expected", "cells"),
    [
        (40, ["1:40", "1 : 40", "1/40"]),
        (1280, ["1:1280", "1:1 280", "1:1,280", "1:1.280"]),
        ("<10", ["<1:10", "≤10", "<= 10", "BLQ", "bql", "BLOQ", "<LLOQ", "< LOD", "below LLOQ"]),
        (">1280", [">1280", "≥1280", ">= 1:1280", ">1,280", ">ULOQ", "ALQ"]),
    ],
)
def test_a_titre_is_read_as_laboratories_write_it(expected, cells):
    assert numbers(cells, name="igg") == [expected] * len(cells)


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("igg", "ND", '"labels" or "missing"'),
        ("igg", "01:40:00", "looks like a time"),
        ("igg", ">640", "'>1280'"),
        ("igg", "-99", "code for missing"),
        ("change", "1:40", "only for a lognormal"),
        ("change", "BLQ", "It is not missing"),
        ("change", "5 mg", "the number alone"),
        ("tox", "9", "code for missing"),
        ("tox", "2", '"labels"'),
    ],
)
def test_a_refusal_gives_the_advice_that_fits_it(name, cell, message):
    assert message in read(column([cell], name=name)).faults[0].message


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(
            (cell, "<10")
            for cell in ("BLQ<10", "BLQ<(10.0)", "<LLOQ (10)", "BLQ (<10)", "<10 (BLQ)", "1:<10")
        ),
        *((cell, ">1280") for cell in ("1:>1280", ">ULOQ (1280)", "ALQ >1:1280", "1: ≥ 1280")),
        *((cell, "refused") for cell in ("BLQ (20)", "BLQ >1280", "<1:>10", "(10)", "BLQ x", "Oblique 10")),
    ],
)
def test_a_limit_may_be_given_with_its_word_or_inside_its_titre(cell, expected):
    assert read(f"participant,igg\nA,{cell}\n").rows[0].values.get("igg", "refused") == expected


@pytest.mark.parametrize(
    ("cell", "titre"), [("0.097222222", 80), ("0,152777778", 160), (repr(1340 / 1440), 1280)]
)
def test_a_titre_that_a_spreadsheet_made_part_of_a_day_is_refused(cell, titre):
    intake = read(f"participant;igg;change\nA;{cell};{cell}\nB;0.0972;0\n")
    (fault,) = intake.faults
    assert (fault.row, fault.column) == (2, "igg") and f"the titre 1:{titre}," in fault.message


@pytest.mark.parametrize(("days", "titre"), [(0.111111111, 100), (1 / 18, 20), (0.097222, 80)])
def test_a_simple_ratio_is_such_a_titre_only_below_a_titres_limit(days, titre):
    assert [titre_of(days, limit) for limit in (10, 0.5, None)] == [titre, None, None]
