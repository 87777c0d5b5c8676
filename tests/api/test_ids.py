"""One person, one id: patterns, loose ids and near twins."""

import pytest

from psitrial.definition.ids import likeness, loose
from tests.api.trials import act, external, problem, slots
from tests.builders import document


@pytest.mark.parametrize(
    ("one", "other", "is_same", "is_twin"),
    [
        ("ab-04", "AB-04", True, True),
        ("AB-004", "ab - 4", True, True),
        ("007", "7", True, True),
        ("000", "0", True, True),
        ("ＡＢ－０４", "ab-4", True, True),
        ("ab–04", "ab-04", False, True),
        ("AB04", "ab-4", False, True),
        ("01/002", "1-2", False, True),
        ("1-12", "11-2", False, False),
        ("100", "10", False, False),
        ("101", "11", False, False),
    ],
)
def test_which_spellings_are_one_id_and_which_only_look_alike(one, other, is_same, is_twin):
    assert (loose(one) == loose(other), likeness(one) == likeness(other)) == (is_same, is_twin)


def test_by_default_a_near_twin_is_allocated_with_a_warning(api):
    trial = api.create(document())
    assert "warnings" not in api.allocate(trial, "ab-04")
    reply = api.allocate(trial, "AB-04", "cd-1", "CD-01")
    assert [slot["sequence"] for slot in reply["allocations"]] == [2, 3, 4]
    assert ["'ab-04'" in reply["warnings"][0], "'cd-1'" in reply["warnings"][1]] == [True, True]
    assert "warnings" not in api.allocate(trial, "AB-04")


def test_a_loose_id_is_one_person_on_every_route(api):
    trial = api.create(document(ids="loose"))
    first = slots(api, trial, "ab-04")
    assert slots(api, trial, "AB - 4") == first
    problem(api.post(f"{trial}/next-allocation", json={"participants": ["c1", "C01"]}), 422)
    api.report(trial, {"AB-004": {"x": 1}}).raise_for_status()
    problem(api.report(trial, {"ab-4": {"y": 1}, "AB-4": {"y": 2}}), 422)
    assert act(api, trial, "participants/withdraw", participant="Ab-4").json()["participant"] == "ab-04"
    record = api.ok("GET", f"{trial}/participants/record?participant=AB-4")
    assert (record["values"], api.ok("GET", trial)["participants"]) == ({"x": 1, "y": None}, 1)
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_a_pattern_is_held_against_the_whole_of_every_new_id(api):
    trial = api.create(document(id_pattern="[A-Z]{2}-[0-9]{2}|X"))
    for wrong in (["AB-041"], ["xAB-04"], ["AB-04", "XX"], None):
        problem(api.post(f"{trial}/next-allocation", json={"participants": wrong}), 422)
    assert api.ok("GET", trial)["participants"] == 0
    assert len(slots(api, trial, "AB-04", "X")) == 2

    outside = external(api, id_pattern="[0-9]+")
    outcomes = [{"participant": "one", "arm": "A", "sequence": 1}]
    assert "pattern" in problem(api.post(f"{outside}/outcomes", json={"outcomes": outcomes}), 422)["detail"]


@pytest.mark.parametrize("pattern", ["[A-Z", "a)|(b", "(?=a)b", ""])
def test_a_pattern_that_cannot_work_is_refused(api, pattern):
    assert (
        problem(api.post("/trials", json=document(id_pattern=pattern)), 422)["errors"][0]["field"]
        == "id_pattern"
    )
