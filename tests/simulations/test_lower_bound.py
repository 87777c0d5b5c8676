import math

import pytest

from psitrial.errors import Invalid
from psitrial.simulations.studies.complexity import ComplexityRequest, complexity
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import binary, document, normal


def scenario(*rows, **fields):
    means = {arm: dict(zip("xy", row, strict=False)) for arm, row in zip("ABC", rows, strict=False)}
    return {"name": "invented", "means": means} | fields


def solve(trial, truth):
    return complexity(ComplexityRequest.model_validate({"trial": trial, "scenario": truth}))


def test_the_figures_are_in_sds_of_the_scenario_whatever_the_endpoints_units():
    trial = document("AB", endpoints=[normal("x", type="lognormal", better="lower", sd=9)])
    found = solve(trial, scenario([10 * math.e], [10], sd={"x": 2}))
    assert (found.problem, found.applies, found.notes) == ("pareto", True, [])
    assert [(arm.optimal, arm.gap) for arm in found.arms] == [
        (False, pytest.approx(0.5)),
        (True, pytest.approx(0.5)),
    ]
    assert found.lower_bound == pytest.approx(32 * math.log(1 / 0.12), rel=0.002)


def test_a_correlation_is_turned_round_with_an_endpoint_where_lower_is_better():
    def time(better, sign, r):
        trial = document(endpoints=[normal("x"), normal("y", better=better)])
        truth = scenario([1, 0.2 * sign], [0.2, sign], [0.1, 0.1 * sign], correlation=[[1, r], [r, 1]])
        return solve(trial, truth).characteristic_time

    assert time("lower", -1, 0.8) == pytest.approx(time("higher", 1, -0.8), rel=0.002)
    assert time("higher", 1, -0.8) < 0.7 * time("higher", 1, 0.8)


@pytest.mark.parametrize(
    ("fields", "departures", "cause"),
    [
        ({"endpoints": [normal("x", margin=0.1), normal("y")]}, {}, "margins"),
        ({"constraints": [{"endpoint": "x", "at_least": 0, "tolerance": 0.1}]}, {}, "tolerances"),
        ({"goal": "shortlist", "shortlist_size": 1}, {}, "shortlist"),
        ({"endpoints": [normal("x"), binary("y")]}, {}, "binary"),
        ({"endpoints": [normal("x", lower_limit=0.1), normal("y")]}, {}, "not Gaussian"),
        ({}, {"degrees_of_freedom": 5}, "not Gaussian"),
        ({}, {"sd": {"x": {"A": 0.5}}}, "differ between arms"),
        (
            {
                "algorithm": "gege-fixed-budget",
                "arms": [{"name": a, "features": [k + 1]} for k, a in enumerate("AB")],
            },
            {},
            "linear",
        ),
    ],
)
def test_a_bound_that_is_not_for_this_design_says_why_and_stays_out_of_reports(fields, departures, cause):
    trial, truth = document(**{"arms": "AB"} | fields), scenario([3, 0.9], [0.5, 0.1], **departures)
    found = solve(trial, truth)
    assert found.lower_bound > 0 and not found.applies
    assert [cause in note for note in found.notes] == [True]
    report = simulate(parse_request({"trial": trial, "scenarios": [truth], "runs": 1}))
    assert report.scenarios[0].lower_bound is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({}, "pareto"),
        ({"constraints": [{"endpoint": "x", "at_most": 1.5}]}, "constrained"),
        ({"goal": "best-per-endpoint"}, "best-per-endpoint"),
    ],
)
def test_a_report_shows_the_bound_below_its_mean_sample_size(fields, problem):
    trial, truth = document(max_participants=3000, **fields), scenario([2.5, 0], [0.5, 1], [-0.5, -1])
    found = solve(trial, truth)
    (report,) = simulate(parse_request({"trial": trial, "scenarios": [truth], "runs": 10})).scenarios
    assert found.problem == problem and report.certified_rate == 1
    assert 5 < report.lower_bound == found.lower_bound < report.participants.mean


def test_a_tie_gives_no_figures_and_says_so():
    found = solve(document("AB"), scenario([1, 1], [1, 0]))
    assert (found.h, found.characteristic_time, found.lower_bound, found.arms[0].share) == (None,) * 4
    assert "tie" in found.notes[0]


def test_a_scenario_that_lacks_an_arm_is_refused_by_field():
    with pytest.raises(Invalid, match=r"scenario\.means: lacks arm 'C'"):
        solve(document(), scenario([1, 1], [0, 0]))
