import numpy as np
import pytest

from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.studies.request import parse_request
from tests.builders import binary, document, normal
from tests.simulations.invented import APART, recruits

MANY = 100_000
ARM_A = np.zeros(MANY, np.int64)


def test_sds_follow_the_design_unless_the_scenario_gives_them_by_arm():
    queue = recruits(document(), APART, sd={"y": {"A": 3}})
    assert queue.outcomes(0, ARM_A).std(axis=0) == pytest.approx([1, 3], rel=0.01)
    assert queue.outcomes(MANY, ARM_A + 1).std(axis=0) == pytest.approx([1, 1], rel=0.01)


def test_correlation_is_in_the_users_direction_and_keeps_binary_rates():
    trial = document(endpoints=[binary("response"), binary("toxicity", better="lower")])
    values = recruits(trial, [[0.5, 0.5]] * 3, correlation=[[1, 0.5], [0.5, 1]]).outcomes(0, ARM_A)
    response, toxicity = values[:, 0], 1 - values[:, 1]
    # Sheppard's formula: both are 1 with probability 1/4 + arcsin(r) / 2π.
    assert [response.mean(), toxicity.mean(), (response * toxicity).mean()] == pytest.approx(
        [0.5, 0.5, 1 / 3], abs=0.005
    )


def test_rates_of_zero_and_one_are_exact():
    trial = document(endpoints=[binary("x"), binary("y")])
    assert recruits(trial, [[0, 1]] * 3).outcomes(0, ARM_A).mean(axis=0).tolist() == [0, 1]


def test_heavy_tails_keep_the_sd():
    values = recruits(document(), APART, degrees_of_freedom=5).outcomes(0, ARM_A)
    assert values.std() == pytest.approx(1, rel=0.02)
    assert (abs(values) > 4).mean() == pytest.approx(0.0036, rel=0.2)


@pytest.mark.parametrize(
    "departures", [{}, {"degrees_of_freedom": 4}, {"drift": {"change": {"x": 2, "y": 3}}}]
)
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_the_truth_is_the_mean_of_what_is_analysed_below_an_assays_limit(better, departures):
    endpoints = [normal("x", type="lognormal", better=better, lower_limit=10), normal("y", lower_limit=4)]
    queue = recruits(document(endpoints=endpoints, max_participants=MANY), [[12, 4.5]] * 3, **departures)
    values = queue.outcomes(0, ARM_A)
    assert [abs(values[:, 0]).min(), values[:, 1].min()] == pytest.approx([np.log(5), 2])
    assert values.mean(axis=0) == pytest.approx(queue.population.true_means(MANY)[0], abs=0.015)


def test_drift_builds_up_and_then_stays():
    trial = document(endpoints=[normal("x"), binary("y", better="lower")])
    drift = {"change": {"x": {"A": 2}, "y": 0.4}, "over": MANY}
    queue = recruits(trial, [[0, 0.1]] * 3, drift=drift)
    assert queue.outcomes(0, ARM_A).mean(axis=0) == pytest.approx([1, 0.7], abs=0.01)
    assert queue.outcomes(MANY, ARM_A).mean(axis=0) == pytest.approx([2, 0.5], abs=0.01)
    assert queue.population.true_means(2 * MANY)[:2] == pytest.approx(np.array([[1.5, 0.6], [0, 0.6]]))


def test_values_go_missing_at_the_given_rates():
    values = recruits(document(), APART, missing={"x": {"A": 0.3}}).outcomes(0, ARM_A)
    assert np.isnan(values).mean(axis=0) == pytest.approx([0.3, 0], abs=0.005)


def test_a_participants_luck_does_not_depend_on_the_size_of_the_cohorts():
    whole, parts = (recruits(document(), APART, missing={"x": 0.2}) for _ in range(2))
    cohorts = [parts.outcomes(first, ARM_A[:100]) for first in range(0, 1_500, 100)]
    np.testing.assert_array_equal(whole.outcomes(0, ARM_A[:1_500]), np.concatenate(cohorts))


def test_resampling_draws_whole_rows_within_the_arm_and_takes_their_means_as_true():
    rows = [("A", 1, 10), ("B", 7, 7), ("A", "<1", 30), ("A", 3, None)]
    data = [{"arm": arm, "values": {"x": x, "y": y}} for arm, x, y in rows]
    trial = document("AB", endpoints=[normal("x", lower_limit=1), normal("y")])
    request = parse_request({"trial": trial, "scenarios": [{"name": "rows", "data": data}]})
    population = population_of(request.trial, request.scenarios[0])
    values = population.values(population.noise(100, np.random.default_rng(0)), ARM_A[:100], 0)
    assert set(map(tuple, np.nan_to_num(values).tolist())) == {(1, 10), (0.5, 30), (3, 0)}
    assert population.true_means(100).tolist() == [[1.5, 20], [7, 7]]
