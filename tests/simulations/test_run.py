import numpy as np
import pytest

from psitrial.engine.goals.registry import goals_of
from psitrial.engine.statuses import Status
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from tests.builders import binary, document, normal
from tests.simulations.invented import APART, one_run, result

TIED = [[0, 0]] * 3
SAFETY = {
    "endpoints": [normal("x"), binary("harm", better="lower")],
    "safety_rules": [{"endpoint": "harm", "at_most": 0.3, "probability": 0.9, "min_participants": 3}],
    "max_participants": 120,
}
HARMFUL_C = [[0, 0], [0, 0], [0, 1]]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_with_one_open_cohort_a_delay_changes_only_the_duration(algorithm):
    arms = [{"name": name, "features": row} for name, row in zip("ABC", np.eye(3).tolist(), strict=True)]
    trial = document(arms, algorithm=algorithm, goal=goals_of(ALGORITHMS[algorithm])[0], max_participants=120)
    if algorithm == "gege":
        trial |= {"max_participants": 20_000, "cohort_size": 2_000}
    at_once, delayed = one_run(trial, APART), one_run(trial, APART, delay={"x": 3, "y": 20})
    assert delayed.arms.tolist() == at_once.arms.tolist()
    assert delayed.look.status.tolist() == at_once.look.status.tolist()
    assert delayed.duration > at_once.duration


def test_a_trial_waits_for_each_cohort_unless_cohorts_may_overlap():
    trial = document(max_participants=30, cohort_size=6)
    slow = {"delay": {"x": 10}, "recruitment_rate": 2}
    # A cohort's last participant comes 2.5 after its first, and the trial's last 14.5 after its first.
    assert one_run(trial, TIED, **slow).duration == 5 * 12.5
    assert one_run(trial | {"max_open_cohorts": 5}, TIED, **slow).duration == 14.5 + 10


def test_those_enrolled_while_the_last_look_waited_count_in_the_sample_size():
    report = result(document(max_open_cohorts=5, max_participants=2_000), APART, {"delay": {"y": 30}})
    assert report.participants.mean == pytest.approx(report.analysed.mean + 29)


def test_a_safety_rule_closes_an_arm_after_the_cohort_that_trips_it():
    run = one_run(document(burn_in_per_arm=10, **SAFETY), HARMFUL_C)
    assert run.look.status[2] == Status.WITHDRAWN
    assert np.bincount(run.arms).tolist()[2] == 10


def test_a_safety_rule_acts_on_early_events_within_a_cohort_and_its_slots_are_redrawn():
    trial = document(burn_in_per_arm=10, **SAFETY)
    run = one_run(trial, HARMFUL_C, delay={"x": 50, "harm": 50}, event_delay={"harm": 0})
    assert np.bincount(run.arms)[2] == 3
    assert len(run.arms) == run.look.tally.participants == 120


@pytest.mark.parametrize("departures", [{}, {"delay": {"x": 5}}])
def test_a_trial_ends_when_safety_closes_every_arm(departures):
    # The burn-in gives each arm the three participants that the rule needs.
    report = result(document(burn_in_per_arm=3, **SAFETY), [[0, 1]] * 3, departures)
    assert report.inconclusive_rate == 1
    assert report.participants.max == 9


@pytest.mark.parametrize("departures", [{}, {"delay": {"x": 20}}])
def test_caps_and_the_controls_share_hold(departures):
    arms = [{"name": "A", "control": True}, {"name": "B", "max_participants": 9}, {"name": "C"}]
    trial = document(
        arms, control_share=0.5, randomisation="blocks", max_participants=102, max_open_cohorts=3
    )
    counts = np.bincount(one_run(trial, TIED, **departures).arms)
    assert (counts[1], counts.sum()) == (9, 102)
    assert counts[0] >= 2 + 96 / 2


def test_external_allocation_is_equal_and_never_waits():
    trial = document(allocation="external", max_participants=60)
    run = one_run(trial, [[0, 0], [0, 0], [-5, -5]], delay={"x": 100})
    assert (np.bincount(run.arms).tolist(), run.duration) == ([20, 20, 20], 159)
