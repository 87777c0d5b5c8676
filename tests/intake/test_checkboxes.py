"""An unticked box is an answer only on a form that someone has filled in."""

import pytest

from tests.intake.samples import places, read, values

RAW = """participant,site,intake_complete,seen,ae___1,ae___2,ae____99,safety_complete,end_complete
1,X,2,1,1,0,0,0,0
2,X,2,1,0,1,0,2,0
3,X,2,1,0,0,0,1,0
4,X,2,1,0,0,1,2,0
5,X,2,,0,0,0,0,2
6,X,2,,0,0,0,,2
"""
LABELLED = """participant,Complete?,AE (choice=Rash),AE (choice=Fever),Complete?
1,Incomplete,Unchecked,Checked,Complete
2,Complete,Checked,Unchecked,Complete
3,Complete,Unchecked,Unchecked,Incomplete
"""


def tox(**source):
    return {"endpoints": {"tox": {"column": "ae___1"} | source}, "missing": ["-99"]}


@pytest.mark.parametrize("source", [{}, {"labels": {"0": 0, "1": 1}}, {"where": {"site": "X"}}])
def test_only_the_boxes_of_unopened_forms_are_refused_with_the_where_that_mends_it(source):
    intake = read(RAW, **tox(**source))
    assert places(intake) == [(6, "ae___1"), (7, "ae___1")]
    assert '"where": {"safety_complete": "2"}' in intake.faults[0].message
    assert [row.values.get("tox", "pending") for row in intake.rows] == [1, 0, 0, None, "pending", "pending"]


def test_the_forms_status_or_another_of_its_fields_settles_it():
    assert values(RAW, **tox(where={"seen": {"not": ""}}))["5"] == {}
    assert values(RAW, **tox(where={"safety_complete": ["0", "2"]}))["5"] == {"tox": 0}
    assert list(values(RAW, **tox(), where={"safety_complete": "2"})) == ["2", "4"]


def test_without_a_status_only_another_ticked_box_shows_that_the_form_was_opened():
    intake = read("participant,ae___1,ae___2\n1,0,1\n2,0,0\n", **tox())
    assert places(intake) == [(3, "ae___1")] and "export the form's status" in intake.faults[0].message


@pytest.mark.parametrize(
    ("body", "labels"),
    [(LABELLED, {}), (LABELLED.replace("Unchecked", ""), {"": 0})],
    ids=["words", "blanks"],
)
def test_a_labelled_export_is_held_to_the_same(body, labels):
    source = {"column": "AE (choice=Rash)", "labels": labels}
    (fault,) = read(body, **tox(**source)).faults
    assert fault.row == 4 and '{"Complete? 2": "Complete"}' in fault.message
    mended = values(body, **tox(**source, where={"Complete? 2": "Complete"}))
    assert mended == {"1": {"tox": 0}, "2": {"tox": 1}, "3": {}}


@pytest.mark.parametrize(
    ("rash", "box", "code"),
    [
        ("ae___1", "ae___nask", "nask"),
        ("ae___1", "ae____99", "-99"),
        ("AE (choice=Rash)", "AE (choice=Not done)", "not done"),
    ],
)
def test_a_ticked_box_that_looks_like_a_code_for_missing_needs_a_meaning(rash, box, code):
    body = f"participant,{rash},{box},safety_complete\nA,0,1,2\nB,0,0,2\nC,1,0,2\n"
    (fault,) = read(body, endpoints={"tox": rash}).faults
    assert fault.row == 2 and f'"labels": {{"{code}": 0, "0": 0, "1": 1}}' in fault.message
    for meaning, expected in [({"missing": [code]}, None), ({"labels": {code: 0, "0": 0, "1": 1}}, 0)]:
        found = values(body, endpoints={"tox": {"column": rash} | meaning})
        assert [each["tox"] for each in found.values()] == [expected, 0, 1]


def test_a_blank_field_that_passes_a_where_does_not_show_that_the_form_was_opened():
    assert places(read(RAW, **tox(where={"seen": {"not": "9"}}))) == [(6, "ae___1"), (7, "ae___1")]


def test_with_no_status_the_field_that_is_trusted_is_named():
    intake = read("participant,intake_complete,ae___1\nA,2,0\n", **tox(where={"intake_complete": "2"}))
    assert intake.rows[0].values == {"tox": 0} and "so 'intake_complete' is taken" in intake.warnings[-1]


def test_a_yes_or_no_that_is_named_like_a_status_gives_way_to_the_status_that_is_named():
    body = "participant,ae___1,diary_complete,safety_complete\nA,0,0,2\nB,0,1,2\nC,0,,0\n"
    assert values(body, **tox(where={"safety_complete": "2"})) == {"A": {"tox": 0}, "B": {"tox": 0}, "C": {}}
    assert places(read(RAW, **tox(where={"end_complete": "2"}))) == [(6, "ae___1"), (7, "ae___1")]


def test_an_answer_on_an_unfinished_form_is_warned_of_and_is_not_a_dropouts_absence():
    intake = read(RAW, **tox(where={"safety_complete": "2"}))
    assert [row.participant for row in intake.rows if row.absent] == ["5", "6"]
    assert "'tox' is entered for '1' and '3'" in intake.warnings[-1]


@pytest.mark.parametrize(
    ("rows", "done", "absent"), [("A,2,5\nA,0,6\n", "2", []), ("A,1,5\nB,0,6\n", "1", ["B"])]
)
def test_nobody_waits_whose_other_repeat_was_read_or_whom_a_yes_or_no_left_out(rows, done, absent):
    intake = read(
        f"participant,v_complete,change\n{rows}", endpoints={"change": {"where": {"v_complete": done}}}
    )
    assert [row.participant for row in intake.rows if row.absent] == absent
    assert not any("is entered" in warning for warning in intake.warnings)
