"""The sampling rules of PSIPS, Game-cPSI and MO-BAI. Their stops are in test_game_stops."""

import math

import numpy as np
import pytest

from psitrial.engine.cohorts import plan_cohort
from psitrial.engine.geometry.complexity import hardness
from psitrial.engine.looks import advance
from psitrial.engine.parts import Look
from psitrial.engine.tally import Rows
from psitrial.engine.truth import Truth
from psitrial.methods.anytime.sampling.learners import hedge, learn, track
from psitrial.methods.anytime.sampling.mo_bai import surrogate
from tests.builders import binary, complete_rows, design_of, document, normal, run

GOALS = {"psips": "pareto", "game-cpsi": "pareto", "mo-bai": "best-per-endpoint"}


def design_for(algorithm, **fields):
    return design_of(document(algorithm=algorithm, goal=GOALS[algorithm], **fields))


def noiseless_look(design, means, each):
    arms = np.repeat(np.arange(design.arms), each)
    return next(advance(design, Look.start(design), complete_rows(arms, np.array(means)[arms]), 1, seed=b"s"))


def noiseless_shares(design, means, cohorts):
    """Cohort after cohort at the true means, with no look to stop them."""
    look, memory = noiseless_look(design, means, 2), {}
    for cohort in range(2, cohorts + 2):
        arms, memory = plan_cohort(design, look, Rows.none(design), memory, cohort, seed=b"s")
        look = look._replace(tally=look.tally.adding(design, arms, np.array(means)[arms]))
    return look.tally.enrolled / look.tally.participants


def test_adahedge_keeps_its_regret_bound_where_following_the_leader_fails():
    state, playing, weights, earned = np.zeros(3), np.ones(2, bool), np.empty(2), 0.0
    for gains in np.array([[0.5, 0]] + [[0, 1], [1, 0]] * 500):
        before = hedge(state, playing, weights)
        earned += weights @ gains
        learn(state, playing, weights, before, gains)
    assert 0 < state[:2].max() - earned <= 2 * state[-1] < math.sqrt(1001 * math.log(2)) + 3


def test_the_buffer_follows_the_example_in_the_slides():
    target, n, wanted, room = np.zeros(2), np.zeros(2), np.ones(2, bool), np.array([9, 9])
    assert track(target, n, np.array([0.1, 0.9]), wanted, room, 1) == [1]
    assert target - n == pytest.approx([0.1, -0.1])
    assert track(target, n, np.array([0.5, 0.5]), wanted, room, 1) == [0]
    assert target - n == pytest.approx([-0.4, 0.4])


def test_the_surrogate_beats_every_point_of_a_grid():
    means, at, everyone = (
        np.array([[1, 0.2], [0.4, 0.9], [0.7, 0]]),
        np.array([0.5, 0.2, 0.3]),
        np.ones(3, bool),
    )

    def least_tangent(shares):
        def rate(w):
            pairs = ((0, 1, 0.6), (0, 2, 0.3), (1, 0, 0.7), (1, 2, 0.9))
            return np.array([w[i] * w[j] * gap**2 / (2 * (w[i] + w[j])) for i, j, gap in pairs])

        return (rate(at) + (rate(at + 1e-7 * (shares - at)) - rate(at)) / 1e-7).min()

    floor, shares = 0.1 / 3.3, surrogate(means, np.zeros(2), everyone, at, everyone)
    grid = [
        floor + (1 - 3 * floor) * np.array([a, b, 40 - a - b]) / 40 for a in range(41) for b in range(41 - a)
    ]
    assert shares.sum() == pytest.approx(1) and shares.min() >= floor - 1e-9
    assert least_tangent(shares) >= max(map(least_tangent, grid)) - 1e-7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "constraints", "cohorts"),
    [
        ("game-cpsi", [{"weights": {"x": 1, "y": 1}, "at_most": 1.9}], 15),
        ("mo-bai", [], 8),
        ("psips", [], 400),
    ],
)
def test_the_shares_approach_the_best_allocation(algorithm, constraints, cohorts):
    means = np.array([[1, 0.5], [0.4, 0.9], [0.7, 0.1], [-1, -1], [2, 0.3]])
    design = design_for(
        algorithm, arms="ABCDE", constraints=constraints, cohort_size=50, max_participants=10**5
    )
    best = hardness(design.problem, means, np.ones(2), np.eye(2)).allocation
    assert np.abs(best - 0.2).sum() > 0.4
    assert np.abs(noiseless_shares(design, means, cohorts) - best).sum() < 0.2


@pytest.mark.parametrize("algorithm", GOALS)
def test_a_tie_within_the_margins_does_not_starve_the_other_claims(algorithm):
    endpoints, means = [normal(name, margin=1.2) for name in "xy"], np.array([[0, 0], [0, 0], [-0.9, -0.9]])
    design = design_for(algorithm, endpoints=endpoints, cohort_size=40, max_participants=1500)
    look = run(design, means)[-1][1]
    assert look.met and Truth(design, means).answers_goal(look.selected, look.contender)


def test_game_cpsi_settles_an_arm_on_a_limit_versus_the_control_through_its_tolerance():
    constraint = {"endpoint": "x", "at_least": 0.5, "versus": "control", "tolerance": 1}
    arms = [{"name": "P", "control": True}, "A", "B"]
    design = design_for(
        "game-cpsi", arms=arms, constraints=[constraint], cohort_size=40, max_participants=900
    )
    look = run(design, [[0, 0], [0.6, 1], [-2, 3]])[-1][1]
    assert look.met and look.selected.tolist() == [False, True, False]
    assert look.tally.enrolled[0] > 20


@pytest.mark.parametrize("algorithm", ["game-cpsi", "mo-bai"])
def test_an_exact_tie_has_no_gradient_and_still_draws_the_participants(algorithm):
    design = design_for(algorithm, endpoints=[binary("x"), binary("y")], cohort_size=50)
    look = noiseless_look(design, [[1.0, 1.0], [1.0, 1.0], [0.0, 0.0]], 20)
    arms, _ = plan_cohort(design, look, Rows.none(design), {}, 2, seed=b"s")
    assert np.count_nonzero(arms == 2) <= 6


@pytest.mark.parametrize("algorithm", GOALS)
def test_slots_pass_to_other_arms_and_then_to_the_control_as_arms_fill(algorithm):
    arms = [{"name": "P", "control": True}] + [{"name": name, "max_participants": 10} for name in "AB"]
    design = design_for(algorithm, arms=arms, cohort_size=20, randomisation="blocks")
    look = noiseless_look(design, [[0, 0], [1, 1], [0.5, 0.5]], 2)
    slots, _ = plan_cohort(design, look, Rows.none(design), {}, 2, seed=b"s")
    assert np.bincount(slots).tolist() == [4, 8, 8]


@pytest.mark.parametrize("algorithm", GOALS)
def test_a_lone_contender_takes_the_whole_cohort(algorithm):
    design = design_for(algorithm, arms=[{"name": "P", "control": True}, "A"])
    look = Look.start(design)
    look = look._replace(tally=look.tally.adding(design, np.arange(2), np.zeros((2, 2))))
    assert plan_cohort(design, look, Rows.none(design), {}, 2, seed=b"s")[0].tolist() == [1] * 12
