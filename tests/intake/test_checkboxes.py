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
