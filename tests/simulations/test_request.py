import pytest

from psitrial.errors import Invalid, TooLarge
from psitrial.simulations.studies.request import parse_request
from tests.builders import binary, document, normal
from tests.simulations.invented import study

MIXED = document(endpoints=[normal("x", type="lognormal"), binary("y")])
MEANS = {arm: {"x": 1, "y": 0.5} for arm in "ABC"}
ROWS = [{"arm": arm, "values": {"x": 1, "y": 0}} for arm in "ABC"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"means": {"A": MEANS["A"], "B": MEANS["B"]}}, "means: lacks arm 'C'"),
        ({"means": MEANS | {"C": {"x": 1}}}, "means.C: lacks endpoint 'y'"),
        ({"means": MEANS | {"D": MEANS["A"]}}, "unknown arm 'D'"),
        ({"means": MEANS | {"C": {"x": 1, "y": 0, "z": 0}}}, "unknown endpoint 'z'"),
        ({"means": MEANS | {"C": {"x": 0, "y": 0}}}, "means.C.x: is a geometric mean"),
        ({"means": MEANS | {"C": {"x": 1, "y": 30}}}, "means.C.y: is a rate"),
        ({"means": None}, "one of means and data"),
        ({"sds": {}}, "unknown field 'sds'"),
        ({"sd": {"y": 1}}, "sd.y: a binary endpoint has none"),
        ({"missing": {"x": {"D": 0.1}}}, "missing.x: unknown arm 'D'"),
        ({"delay": {"z": 1}}, "delay: unknown endpoint 'z'"),
        ({"event_delay": {"x": 1}}, "only a binary endpoint has events"),
        ({"correlation": [[1]]}, "must be 2 rows"),
        ({"drift": {"change": {"y": 0.6}}}, "outside 0 to 1"),
        ({"drift": {"change": {"x": -1}}}, "is a ratio above 0"),
        ({"means": None, "data": ROWS[:2]}, "arm 'C' has no value of 'x'"),
        ({"means": None, "data": [*ROWS, {"arm": "A", "values": {"y": 2}}]}, "data[3].values.y: a binary"),
        ({"means": None, "data": ROWS, "sd": {"x": 1}}, "brings its own distribution"),
    ],
)
def test_a_faulty_scenario_is_refused_with_its_field(fields, message):
    with pytest.raises(Invalid) as refusal:
        parse_request({"trial": MIXED, "scenarios": [{"name": "faulty", "means": MEANS} | fields]})
    assert refusal.value.detail.startswith("scenarios[0]")
    assert message in refusal.value.detail


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"trial": document(max_participants=2)}, "trial.max_participants"),
        ({"compare": [MIXED | {"name": "other"}]}, "compare[0].endpoints"),
        ({"compare": [document()]}, "compare[0].name"),
        ({"compare": [document("ABCD", name="four arms")]}, "lacks arm 'D'"),
        ({"scenarios": study()["scenarios"] * 2}, "is there twice"),
        ({"calibrate": True, "runs": 58}, "takes at least 59"),
        ({"calibrate": True, "sizing": {"probability": 0.8}}, "holds for one size"),
        ({"sizing": {"probability": 0.8, "up_to": 5}}, "sizing.up_to: must be at least 6"),
        (
            {
                "trial": document(algorithm="uniform", stopping="published-heuristic"),
                "sizing": {"probability": 0.8},
            },
            "never certifies",
        ),
    ],
)
def test_a_study_with_no_sound_meaning_is_refused(fields, message):
    with pytest.raises(Invalid) as refusal:
        parse_request(study() | fields)
    assert message in refusal.value.detail


def test_a_study_that_is_too_large_is_told_how_many_runs_would_do():
    large = study(document(max_participants=1_000_000))
    with pytest.raises(TooLarge, match="at most 6,666 runs"):
        parse_request(large | {"runs": 10_000})
    assert parse_request(large | {"runs": 6_666}).runs == 6_666
    with pytest.raises(TooLarge):
        parse_request(large | {"runs": 6_666, "calibrate": True})
