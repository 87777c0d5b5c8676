import csv
import io
import math

import numpy as np
import pytest
from scipy.stats import binomtest

from psitrial.simulations.runs.summary import upper_bound
from psitrial.simulations.studies.per_run import RunWriter
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import binary, document, example, normal
from tests.simulations.invented import APART, result, scenario, study

pytestmark = pytest.mark.slow


def on_example(name, runs, **changes):
    request = {"trial": example(name) | changes, "scenarios": [example(f"{name}-truth")], "runs": runs}
    return simulate(parse_request(request)).scenarios[0]


def test_cov_boost_needs_at_most_1900_participants_on_average():
    report = on_example("cov-boost", 200)
    assert report.participants.mean <= 1_900
    assert min(report.certified_rate, report.correct_rate) > 0.95


def test_on_ties_the_proven_rule_keeps_delta_and_the_published_heuristic_does_not():
    assert on_example("tie-ladder", 60).false_claim_ever_bound <= 0.1
    heuristic = on_example("tie-ladder", 200, algorithm="uniform", stopping="published-heuristic")
    assert heuristic.false_claim_ever_rate - 2 * heuristic.false_claim_ever_rate_error > 0.1
    assert heuristic.certified_rate == 0


def test_a_rule_without_a_guarantee_recommends_and_never_certifies():
    trial = document(algorithm="uniform", stopping="published-heuristic")
    report = result(trial, [[0, 0], [2, 2], [4, 4]])
    assert (report.certified_rate, report.recommended_rate) == (0, 1)


def test_binary_endpoints_on_a_limit_keep_delta():
    trial = document(
        endpoints=[binary("response"), binary("toxicity", better="lower")],
        constraints=[{"endpoint": "toxicity", "at_most": 0.3}],
        delta=0.1,
        cohort_size=30,
    )
    assert result(trial, [[0.2, 0.3], [0.5, 0.3], [0.8, 0.3]], runs=200).false_claim_bound <= 0.1


def test_under_drift_the_truth_is_the_mean_over_the_time_that_the_trial_ran():
    trial = document("AB", endpoints=[normal("x")], algorithm="uniform")
    report = result(trial, [[0], [3]], {"drift": {"change": {"x": 12}}}, runs=100)
    estimate = report.arms[0].estimates["x"]
    assert report.participants.mean < 30
    assert estimate.true_mean == pytest.approx(6)
    assert abs(estimate.bias) < 0.2


def test_the_report_agrees_with_the_rows_of_its_runs():
    trial = document(
        name="=1+1", constraints=[{"weights": {"x": 1, "y": 1}, "at_least": 1}], max_participants=150
    )
    request, file = parse_request(study(trial, APART, {"missing": {"y": 0.2}}, runs=120)), io.StringIO()
    report = simulate(request, recorder=RunWriter(file, request)).scenarios[0]
    rows = list(csv.DictReader(io.StringIO(file.getvalue())))

    def column(name):
        return np.array([int(row[name]) for row in rows])

    sizes, certified = column("participants"), np.array([row["conclusion"] == "certified" for row in rows])
    assert column("run").tolist() == list(range(1, 121))
    assert rows[0]["design"] == "'=1+1"
    assert report.participants.mean == pytest.approx(sizes.mean())
    assert report.participants.mean_error == pytest.approx(sizes.std(ddof=1) / math.sqrt(120))
    quantiles = [getattr(report.participants, name) for name in ("min", "p25", "median", "max")]
    assert quantiles == np.quantile(sizes, [0, 0.25, 0.5, 1], method="inverted_cdf").tolist()
    assert 0 < report.certified_rate == certified.mean() < 1
    assert report.certified_rate_error == pytest.approx(certified.std() / math.sqrt(120))
    assert [arm.feasible for arm in report.arms] == [False, True, True]
    assert report.given_infeasible.mean == pytest.approx(column("participants: A").mean())
    assert report.arms[1].share == pytest.approx((column("participants: B") / sizes).mean())
    assert report.arms[1].status_rates["optimal"] == np.mean([row["status: B"] == "optimal" for row in rows])
    for look in report.looks:
        assert look.stopped_rate == (column("looks") <= look.look).mean()
        assert look.concluded_rate == ((column("looks") <= look.look) & certified).mean()


def test_bias_is_in_the_users_units_and_absent_without_adaptation():
    endpoints = [normal("x", type="lognormal"), binary("y", better="lower")]
    trial = document(endpoints=endpoints, algorithm="uniform", max_participants=30)
    estimates = result(trial, [[100, 0.2]] * 3, runs=300).arms[0].estimates
    assert [estimates["x"].true_mean, estimates["y"].true_mean] == pytest.approx([100, 0.2])
    assert estimates["x"].bias_error == pytest.approx(1 / math.sqrt(10 * 300), rel=0.15)
    assert abs(estimates["x"].bias - 1) < 3 * estimates["x"].bias_error
    assert abs(estimates["y"].bias) < 3 * estimates["y"].bias_error


def test_stopping_early_flatters_the_winner_even_where_lower_is_better():
    trial = document("AB", endpoints=[normal("x", better="lower")], cohort_size=2)
    winner = result(trial, [[0], [2]], runs=2_000).arms[0].estimates["x"]
    assert winner.bias < -3 * winner.bias_error


def test_an_endpoint_that_is_always_missing_has_no_estimate():
    report = result(document(max_participants=30), APART, {"missing": {"y": 1}})
    assert (report.inconclusive_rate, report.arms[0].estimates["y"].bias) == (1, None)


def test_compared_designs_meet_the_same_participants_with_equal_allocation_beside_them():
    wider = document(name="wider", endpoints=[normal("x", sd=2), normal("y", sd=2)])
    others = [document(name="twin"), document("AB", name="two arms"), wider]
    report = simulate(parse_request(study(compare=others)))
    twin, two_arms, cautious, equal = report.comparisons
    assert twin.scenarios == report.scenarios
    assert len(two_arms.scenarios[0].arms) == 2
    assert cautious.scenarios[0].arms[0].estimates["x"].bias_error < 0.05
    assert (equal.design.algorithm, equal.scenarios[0].arms[0].share) == (
        "uniform",
        pytest.approx(1 / 3, abs=0.01),
    )


def test_a_scenarios_numbers_depend_on_the_seed_and_not_on_the_other_scenarios():
    alone = study()
    together = alone | {"scenarios": [scenario(document(), APART, "first"), *alone["scenarios"]]}
    assert simulate(parse_request(together)).scenarios[1] == result() != result(seed=1)


@pytest.mark.parametrize(("events", "runs"), [(0, 59), (7, 200), (20, 20)])
def test_the_upper_bound_is_clopper_and_pearsons(events, runs):
    exact = binomtest(events, runs, alternative="less").proportion_ci(0.95).high
    assert upper_bound(events, runs) == pytest.approx(exact)
