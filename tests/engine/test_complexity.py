import math

import numpy as np
import pytest

from psitrial import limits
from psitrial.engine.geometry.complexity import hardness
from psitrial.errors import TooLarge
from tests.builders import design_of, document, engine_means, example, normal

FIVE_ARMS = [[0.73, 1.20], [0.45, -0.63], [0.63, 1.28], [0.94, 2.31], [2.08, 1.48]]


def solve(means, **fields):
    endpoints = [normal(name) for name in "xyzuvw"[: len(means[0])]]
    trial = document(**{"arms": [f"arm {k}" for k in range(len(means))], "endpoints": endpoints} | fields)
    design = design_of(trial)
    sd = design.problem.sd[: design.endpoints]
    return hardness(design.problem, engine_means(trial, means), sd, design.correlation)


def test_cov_boost_has_the_published_characteristic_time():
    trial, truth = example("cov-boost"), example("cov-boost-truth")["means"]
    found = solve([list(arm.values()) for arm in truth.values()], endpoints=trial["endpoints"])
    assert found.characteristic_time == pytest.approx(2104, rel=0.002)
    assert [name for name, optimal in zip(truth, found.optimal, strict=True) if optimal] == [
        "BNT/BNT + m1273",
        "ChAd/ChAd + m1273",
    ]


@pytest.mark.parametrize("goal", ["pareto", "best-per-endpoint"])
def test_two_arms_on_one_endpoint_need_eight_over_the_squared_gap(goal):
    found = solve([[1.0], [0.0]], endpoints=[normal("x", sd=2)], goal=goal)
    assert 32 * 0.998 <= found.characteristic_time <= 32 + 1e-6
    assert found.allocation == pytest.approx([0.5, 0.5], abs=0.02)
    assert (found.gaps.tolist(), found.h) == ([0.5, 0.5], 8)
    assert found.lower_bound(0.05) == pytest.approx(32 * math.log(1 / 0.12), rel=0.002)
    assert found.lower_bound(0.5) == 0


def test_a_leader_over_equal_rivals_takes_the_square_root_rule():
    found = solve([[1, 2]] + [[0, 0]] * 9, goal="best-per-endpoint")
    assert found.characteristic_time == pytest.approx(2 * (1 + 3) ** 2, rel=0.002)
    assert found.allocation[0] == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("goal", ["pareto", "best-per-endpoint"])
def test_arms_that_only_a_limit_decides_each_need_two_over_the_squared_distance(goal):
    limit = [{"endpoint": "y", "at_most": 0}]
    one = solve([[0, -0.5], [100, 0.25]], constraints=limit, goal=goal)
    assert one.optimal.tolist() == [True, False]
    assert one.gaps.tolist() == pytest.approx([0.5, 0.25])
    assert one.characteristic_time == pytest.approx(8 + 32, rel=0.002)
    none = solve([[0, 0.5], [1, 0.25]], constraints=limit, goal=goal)
    assert not none.optimal.any()
    assert none.characteristic_time == pytest.approx(8 + 32, rel=0.002)


def test_an_arm_on_a_limit_is_easy_if_it_is_also_dominated():
    found = solve([[3, 3], [0.001, 0]], constraints=[{"endpoint": "x", "at_least": 0.002}])
    assert found.gaps == pytest.approx([2.998, 2.999])
    assert found.characteristic_time < 1


def test_the_control_is_allocated_only_if_a_constraint_refers_to_it():
    arms, versus = (
        [{"name": "P", "control": True}, "A"],
        [{"endpoint": "x", "at_least": 0, "versus": "control"}],
    )
    found = solve([[0], [1]], arms=arms, constraints=versus)
    assert found.characteristic_time == pytest.approx(8, rel=0.002)
    assert found.allocation == pytest.approx([0.5, 0.5], abs=0.02)
    assert solve([[0], [1], [2]], arms=[*arms, "B"]).allocation[0] == 0
    assert solve([[0], [1]], arms=arms).characteristic_time == 0


def test_negative_correlation_makes_the_thesis_five_arms_easier():
    times = [solve(FIVE_ARMS, correlation=[[1, r], [r, 1]]).characteristic_time for r in (-0.9, -0.5, 0)]
    assert times == sorted(times) and times[0] < 0.7 * times[2]


@pytest.mark.parametrize("goal", ["pareto", "best-per-endpoint"])
def test_a_tie_has_no_finite_characteristic_time(goal):
    found = solve([[1, 1], [1, 0], [-1, -1]], goal=goal)
    assert (found.characteristic_time, found.h, found.allocation) == (math.inf, math.inf, None)


def test_gaps_of_very_different_sizes_are_solved():
    assert solve([[1e-4], [0], [-1e9]]).characteristic_time == pytest.approx(8e8, rel=0.002)
    assert solve([[1e9], [0]]).characteristic_time == pytest.approx(8e-18, rel=0.002)


def test_too_many_optimal_arms_are_refused_with_the_limit():
    with pytest.raises(TooLarge, match=f"limit is {limits.COMPLEXITY_CASES:,}"):
        solve(np.random.default_rng(0).normal(size=(100, 6)))


@pytest.mark.parametrize("goal", ["pareto", "best-per-endpoint"])
def test_running_out_of_programs_is_a_refusal_and_not_a_rough_answer(goal, monkeypatch):
    monkeypatch.setattr(limits, "COMPLEXITY_PROGRAMS", 10)
    with pytest.raises(TooLarge, match="limit of 10 quadratic programs"):
        solve(FIVE_ARMS, goal=goal)
