"""Studies of planned looks, and of the goals `screen` and `choose`, on invented scenarios."""

import json
import math

import pytest
from typer.testing import CliRunner

from psitrial.cli.main import cli
from psitrial.engine.claims.evidence import meets
from psitrial.engine.parts import Look
from psitrial.errors import Invalid
from psitrial.resources import EXAMPLES
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import complete_rows, design_of, document, example, normal
from tests.simulations.invented import result

FLOOR = [{"endpoint": "x", "at_least": 0, "tolerance": 0.3}]
ONE_ENDPOINT = {"endpoints": [normal("x", margin=0.5)], "constraints": FLOOR}


def study_of(trial, *scenarios, **fields):
    return simulate(parse_request({"trial": trial, "scenarios": list(map(example, scenarios))} | fields))


@pytest.mark.slow
def test_three_doses_of_forty_are_answered_three_times_in_four():
    (found,) = study_of(example("three-dose"), "three-dose-rising", runs=1_500).scenarios
    assert found.certified_rate == pytest.approx(0.76, abs=3 * found.certified_rate_error)
    low, middle, high = (arm.selected_rate for arm in found.arms)
    assert low < 0.01 < middle < 0.1 < 0.7 < high
    assert sum(look.here_rate for look in found.looks) == pytest.approx(1)
    assert found.looks[0].here_rate == found.looks[0].stopped_rate < 0.05
    assert 100 < found.participants.mean < 115


def test_a_delay_gives_a_duration_and_those_enrolled_meanwhile_are_counted():
    slow = example("three-dose-flat") | {"delay": {"response": 8, "toxicity": 4}, "recruitment_rate": 2}
    runs_on, pauses = (
        simulate(
            parse_request({"trial": example("three-dose") | fields, "scenarios": [slow], "runs": 30})
        ).scenarios[0]
        for fields in ({}, {"max_open_cohorts": 1})
    )
    assert runs_on.duration.mean < pauses.duration.mean
    assert runs_on.participants.mean > pauses.participants.mean


@pytest.mark.slow
def test_sizing_scales_the_looks():
    report = study_of(
        example("three-dose"), "three-dose-rising", runs=150, sizing={"probability": 0.9, "up_to": 240}
    )
    (sized,) = report.comparisons
    assert 135 <= report.sizing.max_participants == sized.design.max_participants <= 180
    assert sized.scenarios[0].certified_rate > 0.8
    assert {look.look for look in sized.scenarios[0].looks} == {1, 2}


def test_a_design_with_no_sd_needs_one_from_its_scenario():
    trial = example("dose-ranging") | {"endpoints": [{"name": "fev1", "type": "normal", "better": "higher"}]}
    with pytest.raises(Invalid, match=r"sd\.fev1: the design declares none"):
        study_of(trial, "dose-ranging-active")
    sharp = example("dose-ranging-active") | {"sd": {"fev1": 0.05}}
    (found,) = simulate(parse_request({"trial": trial, "scenarios": [sharp], "runs": 5})).scenarios
    assert (found.certified_rate, found.participants.mean) == (1, 128)


@pytest.mark.parametrize(
    "rule", [{}, {"stopping": "concurrent"}, {"algorithm": "uniform", "stopping": "published"}]
)
@pytest.mark.parametrize(
    ("goal", "statuses"),
    [
        ({"goal": "screen"}, ["not-selected", "acceptable", "acceptable"]),
        ({"goal": "choose", "choose_by": {"endpoint": "x"}}, ["not-selected", "not-selected", "optimal"]),
    ],
)
def test_both_goals_are_answered_under_the_rules_that_look_at_any_time(rule, goal, statuses):
    found = result(document(**ONE_ENDPOINT, **rule, **goal), [[-4], [4], [8]], runs=5)
    assert [max(arm.status_rates, key=arm.status_rates.get) for arm in found.arms] == statuses
    assert (found.certified_rate, found.correct_rate) == (1, 1)


@pytest.mark.slow
def test_weakest_link_needs_fewer_than_equal_allocation_to_choose():
    trial = document(
        "ABCDEF", **ONE_ENDPOINT, goal="choose", choose_by={"endpoint": "x"}, max_participants=3_000
    )
    means = [[0.4], [0.4], [0.4], [0.4], [0.8], [1]]
    adaptive, equal = (
        result(trial | {"algorithm": name}, means, runs=40) for name in ("weakest-link", "uniform")
    )
    assert adaptive.participants.mean < 0.9 * equal.participants.mean


def test_under_the_mixture_each_arms_threshold_is_that_of_its_share():
    arms = [{"name": "A"}, {"name": "B"}, {"name": "C", "error_share": 8}]
    design = design_of(document(arms, **ONE_ENDPOINT, goal="screen", stopping="mixture"))
    look, rows = Look.start(design), complete_rows([0, 1, 2], [[1], [1], [1]])
    evidence = design.rule.weigh(
        design, look._replace(tally=look.tally.adding(design, rows.arm, rows.values))
    )
    thresholds = [evidence.examine(meets(design.problem, arm, 0)).threshold for arm in range(3)]
    assert thresholds == pytest.approx([math.log(1 / share) for share in (0.005, 0.005, 0.04)])
    with pytest.raises(Invalid, match="share δ out equally"):
        design_of(document(arms, **ONE_ENDPOINT, goal="screen", algorithm="uniform", stopping="published"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "goal", [{"goal": "screen"}, {"goal": "choose", "choose_by": {"weights": {"x": 2}, "margin": 1}}]
)
def test_both_goals_can_be_calibrated(goal):
    trial = document("AB", **ONE_ENDPOINT, **goal, max_participants=44, cohort_size=40, delta=0.3)
    scenario = {"name": "invented", "means": {"A": {"x": 0.5}, "B": {"x": 1}}}
    found = simulate(parse_request({"trial": trial, "scenarios": [scenario], "runs": 40, "calibrate": True}))
    assert found.calibration.calibration.threshold <= found.calibration.proven_threshold
    gaps = {
        round(abs(means["A"]["x"] - means["B"]["x"]), 6)
        for means in found.calibration.hard_scenarios.values()
    }
    assert goal["goal"] == "screen" or 0.5 in gaps


def test_the_command_prints_the_table_of_boundaries():
    file = str(EXAMPLES / "three-dose.json")
    table = json.loads(CliRunner().invoke(cli, ["boundaries", file, "--json"]).output)
    assert [(look["per_arm"], look["claims"][0]["events"]) for look in table["looks"]] == [(20, 9), (40, 13)]
    assert "at least 13 of 40" in CliRunner().invoke(cli, ["boundaries", file]).output
