"""Scenarios with visits. All participants are simulated."""

import numpy as np
import pytest

import psitrial
from psitrial.errors import Invalid
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import parse_request
from tests.visits.invented import design

MEANS = {"P": {"score": 40}, "A": {"score": {"w2": 48, "w8": 36}}}


def request(**scenario):
    return parse_request(
        {"trial": design("PA"), "scenarios": [{"name": "invented", "means": MEANS} | scenario]}
    )


def drawn(**scenario):
    """[arm, participant, visit], in the users' units."""
    study = request(**scenario)
    recruits = Recruits(population_of(study.trial, study.scenarios[0]), np.random.default_rng(0))
    return -recruits.outcomes(0, np.arange(2).repeat(10_000))[:, [1, 2, 0]].reshape(2, -1, 3)


def test_values_have_the_means_sds_and_correlations_of_their_visits():
    matrix = [[1, 0.7, 0.3], [0.7, 1, 0.5], [0.3, 0.5, 1]]
    values = drawn(visits={"score": {"correlation": matrix}}, sd={"score": 10, "score_w2": 5})[1]
    assert values.mean(axis=0) == pytest.approx([48, 36, 36], abs=0.3)
    assert values.std(axis=0) == pytest.approx([5, 10, 10], rel=0.03)
    assert np.corrcoef(values.T) == pytest.approx(np.array(matrix), abs=0.03)


def test_dropout_has_its_share_and_its_odds_ratio_and_no_one_returns():
    values = drawn(visits={"score": {"dropout": 0.3, "odds_ratio": 2}})
    gone = np.isnan(values)
    assert gone[..., 2].mean() == pytest.approx(0.3, abs=0.015) and (gone[..., :2] <= gone[..., 1:]).all()
    first, left = values[..., 0].ravel(), gone[..., 1].ravel()
    low, high = (left[np.abs(first - level) < 2].mean() for level in (40, 56))
    assert high / (1 - high) / (low / (1 - low)) == pytest.approx(4, rel=0.25)
    by_arm = drawn(visits={"score": {"dropout": {"A": 0.4}, "odds_ratio": 3}})
    assert np.isnan(by_arm[..., 2]).mean(axis=1) == pytest.approx([0, 0.4], abs=0.02)


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ({"means": MEANS | {"A": {"score": {"w3": 1, "w8": 1}}}}, "unknown visit 'w3'"),
        ({"means": MEANS | {"A": {"score": {"w2": 1}}}}, "lacks endpoint 'score'"),
        ({"visits": {"pulse": {}}}, "unknown endpoint"),
        ({"visits": {"score": {"correlation": [[1, 0], [0, 1]]}}}, "3 rows of 3 numbers"),
        ({"visits": {"score": {"dropout": {"Z": 0.1}}}}, "unknown arm"),
    ],
)
def test_a_scenario_that_cannot_be_is_refused(scenario, words):
    with pytest.raises(Invalid, match=words):
        request(**scenario)


def test_where_the_worst_leave_one_arm_the_estimates_have_no_bias_and_the_level_holds():
    """Complete cases would flatter A by about a quarter of an SD."""
    scenario = {
        "name": "null",
        "means": {arm: {"score": 40} for arm in "PA"},
        "visits": {"score": {"correlation": 0.8, "dropout": {"A": 0.4}, "odds_ratio": 8}},
        "delay": {"score": 8},
    }
    arm = psitrial.simulate(design("PA", looks=[100]), scenario, runs=300).scenarios[0].arms[1]
    assert arm.selected_rate < 0.08 and abs(arm.estimates["score"].bias) < 0.2
