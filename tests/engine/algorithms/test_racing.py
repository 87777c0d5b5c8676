import numpy as np
import pytest

from psitrial.engine.truth import Truth
from tests.builders import design_of, document
from tests.engine.easy_trial import Trial


def race(means, seed=0, arms="ABCD", **fields):
    trial = Trial(
        design_of(document(arms, algorithm="racing", randomisation="blocks", **fields)), means, seed
    )
    trial.finish()
    return trial


def test_settled_arms_leave_and_the_rest_are_sampled_equally():
    trial = race([[0, 0], [0, 0], [-9, -9], [9, -20]])
    assert trial.enrolled[0] == trial.enrolled[1] > 250
    assert trial.enrolled[2:].max() < 10


def test_an_optimal_arm_stays_while_it_may_dominate_an_undecided_one():
    trial = race([[0, 9], [0, 0], [-9, -9], [9, -20]])
    assert trial.selected == "AD"
    assert trial.enrolled[0] == trial.enrolled[1] > 250


def test_no_arm_leaves_on_account_of_one_that_is_not_shown_feasible():
    limit = [{"endpoint": "x", "at_most": 9}]
    trial = race([[9, 9], [0, 1], [1, 0], [20, 0]], constraints=limit)
    assert trial.enrolled[3] < 10
    assert trial.enrolled[0] == pytest.approx(trial.enrolled[1], abs=1)
    assert trial.enrolled[1] > 150


def test_the_control_races_until_the_comparisons_with_it_are_settled():
    arms = [{"name": "A", "control": True}, "B", "C"]
    versus = [{"endpoint": "x", "at_least": 0, "versus": "control"}]
    assert race([[0, 0], [0, 9], [9, 0]], arms=arms, constraints=versus).enrolled[0] > 150
    assert race([[0, 0], [9, 9], [9, 9]], arms=arms, constraints=versus).enrolled[0] < 10


@pytest.mark.slow
@pytest.mark.parametrize("stopping", ["mixture", "published"])
def test_tied_arms_on_a_limit_rarely_get_a_false_status(stopping):
    ladder = np.column_stack([np.zeros(4), 2 * np.arange(4)])
    fields = {"stopping": stopping, "delta": 0.1, "constraints": [{"endpoint": "x", "at_least": 0}]}
    design = design_of(document("ABCD", algorithm="racing", max_participants=400, cohort_size=20, **fields))
    truth = Truth(design, ladder)
    runs = [Trial(design, ladder, seed).finish() for seed in range(100)]
    assert sum(truth.false_statuses(look.status).any() for look in runs) <= 10
