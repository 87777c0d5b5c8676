"""Ordinal and time-to-event endpoints in invented scenarios."""

import math

import numpy as np
import pytest

from psitrial.errors import Invalid
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.api.test_families import GRADED, TIMED, design
from tests.builders import example
from tests.simulations.invented import recruits, result


def population(trial, **scenario):
    request = parse_request({"trial": trial, "scenarios": [{"name": "invented"} | scenario], "runs": 1})
    return population_of(request.trial, request.scenarios[0])


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_those_who_drop_out_are_censored_then_and_the_estimate_is_still_right(better):
    queue = recruits(design(TIMED | {"better": better}), [[60], [60]], dropout={"share": 0.5})
    arms, (window,) = np.zeros(20_000, np.int64), queue.population.timing.windows
    coming = queue.population.timing.arrivals(queue.outcomes(0, arms), queue.stays(0, arms))
    values, clock = coming.counted[:, 0], window.clock
    had_event, passed = clock.progress(values)
    assert coming.wait[:, 0] == pytest.approx(100 * passed, abs=1e-3)
    assert np.mean(~had_event & (passed < 1)) > 0.25
    area, variance = clock.curve(values).area(100)
    assert abs(area - 60) < 3 * math.sqrt(variance)


def test_the_truth_of_shares_and_of_resampled_rows_is_the_family_s_own():
    shares = {"grade": {"P": [0.5, 0.5, 0, 0], "A": [0, 0.5, 0, 0.5]}}
    assert population(design(GRADED), shares=shares).true_means(60)[:, 0] == pytest.approx([0.5, 1 - 0.875])
    times = [(20, True), (30, False), (60, True), (120, True)]
    rows = [{"arm": arm, "values": {"os": {"time": t, "event": e}}} for arm in "PA" for t, e in times]
    resampled = population(design(TIMED), data=rows)
    means = resampled.true_means(60)
    assert means[:, 0] == pytest.approx([20 + 0.75 * 40 + 0.375 * 40] * 2)
    assert resampled.estimates.event_rates(means)[:, 0] == pytest.approx([0.625] * 2)
    with pytest.raises(Invalid, match="4 shares that add up to 1"):
        population(design(GRADED), shares={"grade": {"P": [0.5, 0.5]}})


@pytest.mark.slow
@pytest.mark.parametrize(
    "goal",
    [
        {"goal": "pareto"},
        {"goal": "cover"},
        {"goal": "best-per-endpoint"},
        {"goal": "shortlist", "shortlist_size": 1},
        {"goal": "choose", "choose_by": {"endpoint": "os"}},
    ],
    ids=lambda goal: goal["goal"],
)
def test_every_goal_finds_the_arm_that_recovers_soonest(goal):
    endpoints = TIMED | {"better": "lower", "margin": 10}, GRADED | {"better": "neither"}
    limits = [{"endpoint": "grade", "at_most": 0.3, "versus": "control"}, {"endpoint": "os", "at_most": 90}]
    trial = design(*endpoints, arms="PAB", constraints=limits, looks=[30, 60], **goal)
    found = result(trial, [[70, 0.5], [70, 0.5], [30, 0.4]], runs=10)
    assert (found.correct_rate, found.false_claim_rate) == (1, 0)


@pytest.mark.slow
def test_the_manuals_scenario_shows_the_regimen_that_works():
    request = {"trial": example("survival"), "scenarios": [example("survival-active")], "runs": 20}
    (found,) = simulate(parse_request(request)).scenarios
    assert found.right_rate >= 0.6
