"""A body that is nothing but faults is refused at the limit on them. `benchmarks.refusals` times it."""

import pytest

from psitrial.definition.fields import MOST_FAULTS
from tests.api.trials import LEVEL, external, problem
from tests.builders import document

ROWS = 20 * MOST_FAULTS


@pytest.mark.parametrize("row", [{}, 7, {"participant": "1", "arm": "Arm one"}])
def test_reading_stops_at_the_limit_and_faults_keep_their_places(api, row):
    sound = [{"participant": f"p{n}", "arm": "A", "sequence": n + 1, "values": LEVEL} for n in range(25)]
    refusal = problem(api.post(f"{external(api)}/outcomes", json={"outcomes": sound + [row] * ROWS}), 422)
    assert MOST_FAULTS <= refusal["error_count"] < MOST_FAULTS + 20
    assert refusal["errors"][0]["field"].startswith("outcomes[25]")


def test_a_few_faults_in_a_long_list_are_all_named(api):
    rows = [{"participant": 7 if n in (3, 41, 99) else str(n)} for n in range(100)]
    refusal = problem(api.post(f"{external(api)}/outcomes", json={"outcomes": rows}), 422)
    assert [error["field"] for error in refusal["errors"]] == [
        f"outcomes[{n}].participant" for n in (3, 41, 99)
    ]


def test_a_misspelt_arm_among_many_is_shown_the_nearest(api):
    trial = api.create(document([f"Arm {n}" for n in range(30)], allocation="external"))
    refusal = api.post(f"{trial}/outcomes", json={"outcomes": [{"participant": "1", "arm": "Amr 17"}]})
    assert "the nearest are 'Arm 17'" in problem(refusal, 422)["detail"]


def test_an_object_with_very_many_entries_is_one_fault(api):
    scenario = {"name": "invented", "means": {"A": dict.fromkeys(map(str, range(ROWS)), "wrong")}}
    refusal = problem(api.post("/simulations", json={"trial": document(), "scenarios": [scenario]}), 422)
    assert (refusal["error_count"], "at most 10,000 entries" in refusal["detail"]) == (1, True)
