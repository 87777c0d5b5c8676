"""What planned looks must do, and every algorithm under each of its stopping rules."""

import copy

import numpy as np
import pytest

from psitrial.engine.goals.registry import GOALS, goals_of
from psitrial.engine.statuses import Status
from psitrial.engine.truth import Truth
from psitrial.errors import Invalid
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.service.trials.stored.state import dump_look, dump_memory, load_look, load_memory
from tests.builders import binary, design_of, normal
from tests.engine.easy_trial import EVERY_RULE, MEANS, STAGED, Trial, arms_for, easy

pytestmark = pytest.mark.slow

every_rule = pytest.mark.parametrize(("algorithm", "stopping"), [*EVERY_RULE, STAGED])
# A stage has a fixed share for each arm, so planned looks take no cap on one.
every_rule_with_caps = pytest.mark.parametrize(("algorithm", "stopping"), EVERY_RULE)

# Too close to settle in the few cohorts that a test watches.
CLOSE_MEANS = MEANS / 2_000


def is_true(trial):
    look, truth = trial.look, Truth(trial.design, trial.means)
    return truth.answers_goal(look.selected, look.contender) and not truth.false_statuses(look.status).any()


def hard(algorithm, stopping, seed=0, **fields):
    return Trial(design_of(easy(algorithm, stopping, delta=0.01, **fields)), CLOSE_MEANS, seed)


def same_memory(first, second):
    return first.keys() == second.keys() and all(
        np.array_equal(first[name], second[name], equal_nan=True) for name in first
    )


@every_rule
def test_an_easy_instance_is_solved(algorithm, stopping):
    trial = Trial(design_of(easy(algorithm, stopping)))
    assert trial.finish().met
    assert trial.selected == "AB"
    assert is_true(trial)


@pytest.mark.parametrize(
    ("algorithm", "goal"),
    [(name, goal) for name in ALGORITHMS for goal in goals_of(ALGORITHMS[name]) if GOALS[goal].simultaneous],
)
def test_each_goal_is_answered(algorithm, goal):
    size = {"shortlist_size": 1} if goal == "shortlist" else {}
    trial = Trial(design_of(easy(algorithm, goal=goal, **size)))
    assert trial.finish().met
    assert trial.selected in (("A", "B", "AB") if size else ("AB",))


@pytest.mark.parametrize(
    ("algorithm", "stopping"), [*(pair for pair in EVERY_RULE if ALGORITHMS[pair[0]].constraints), STAGED]
)
def test_an_arm_that_breaks_a_constraint_is_not_selected(algorithm, stopping):
    limit = [{"endpoint": "x", "at_least": 20}]
    trial = Trial(design_of(easy(algorithm, stopping, constraints=limit)))
    assert trial.finish().met
    assert trial.selected == "A"
    assert is_true(trial)


@every_rule
def test_the_answer_does_not_depend_on_the_units(algorithm, stopping):
    usual = Trial(design_of(easy(algorithm, stopping)), MEANS / 20)
    endpoints = [normal("x", sd=1024), normal("y", sd=1 / 1024)]
    rescaled = Trial(design_of(easy(algorithm, stopping, endpoints=endpoints)), MEANS / 20 * [1024, 1 / 1024])
    assert usual.finish().status.tolist() == rescaled.finish().status.tolist()
    assert usual.enrolled.tolist() == rescaled.enrolled.tolist()


@every_rule
def test_cohorts_have_the_right_size_and_the_cap_holds(algorithm, stopping):
    trial = hard(algorithm, stopping)
    trial.missing = 0.2
    trial.finish()
    design, sizes = trial.design, [len(arms) for arms in trial.cohorts]
    full_sizes = [design.schedule.cohort_size(design, number) for number in range(1, len(sizes) + 1)]
    short = [(size, full) for size, full in zip(sizes, full_sizes, strict=True) if size != full]
    assert all(size < full for size, full in short)
    # Only the cap and the end of a round cut a cohort short.
    assert len(short) <= (1 if design.algorithm.burn_in else design.arms)
    assert sum(sizes) <= design.max_participants


@every_rule
def test_a_closed_arm_gets_no_one_and_the_answer_does_without_it(algorithm, stopping):
    trial = Trial(design_of(easy(algorithm, stopping)))
    trial.enrol()
    trial.close(0)
    before = trial.enrolled[0]
    trial.report()
    assert trial.finish().met
    assert trial.enrolled[0] == before
    assert trial.selected == "BC"
    assert is_true(trial)


@every_rule
def test_a_reopened_arm_is_a_candidate_again(algorithm, stopping):
    trial = Trial(design_of(easy(algorithm, stopping)))
    trial.close(0)
    issued = trial.enrol()
    assert 0 not in issued
    trial.close(0, closed=False)
    if trial.design.schedule.shrinks:
        # The arm still gets its share of the stage.
        assert set(trial.enrol(rest_of=issued)) == {0}
    trial.report()
    assert trial.finish().met
    assert trial.selected == "AB"


@every_rule_with_caps
def test_a_full_arm_gets_no_one(algorithm, stopping):
    trial = hard(algorithm, stopping, arms=arms_for(MEANS, A={"max_participants": 3}))
    trial.finish()
    assert trial.enrolled[0] <= 3
    assert trial.enrolled.sum() > 2 * trial.design.cohort_size


@every_rule_with_caps
def test_a_trial_whose_arms_all_fill_ends(algorithm, stopping):
    caps = {name: {"max_participants": 7} for name in "ABCD"}
    trial = hard(algorithm, stopping, arms=arms_for(MEANS, **caps))
    trial.finish()
    assert 0 < trial.enrolled.max() <= 7


def test_planned_looks_refuse_a_cap_on_one_arm():
    with pytest.raises(Invalid, match=r"arms\[0\].max_participants"):
        design_of(easy(*STAGED, arms=arms_for(MEANS, A={"max_participants": 3})))


@every_rule
def test_the_control_is_never_a_candidate(algorithm, stopping):
    trial = Trial(design_of(easy(algorithm, stopping, arms=arms_for(MEANS, A={"control": True}))))
    assert trial.finish().met
    assert trial.look.status[0] == Status.CONTROL
    assert trial.selected == "BC"


@every_rule
def test_overlapping_cohorts_count_their_pending_participants(algorithm, stopping):
    trial = Trial(design_of(easy(algorithm, stopping, max_open_cohorts=3)))
    while not trial.look.finished:
        opened = [len(trial.cohorts) for _ in range(3) if len(trial.enrol())]
        if not opened:
            trial.report(ending="now")
        # The earliest cohort's values come last, and no look may be taken before them.
        for cohort in reversed(opened):
            assert trial.look.cohorts < opened[0]
            trial.report(cohort)
    assert trial.enrolled.sum() <= trial.design.max_participants
    assert trial.look.met
    assert trial.selected == "AB"


@every_rule
def test_values_that_are_all_missing_give_no_answer(algorithm, stopping):
    trial = Trial(design_of(easy(algorithm, stopping)), missing=1.0)
    assert not trial.finish().met
    assert trial.selected == ""


# PSIPS's proven rule refuses binary endpoints.
@pytest.mark.parametrize(
    ("algorithm", "stopping"), [pair for pair in (*EVERY_RULE, STAGED) if pair != ("psips", "published")]
)
def test_rates_of_nought_and_one_are_handled(algorithm, stopping):
    rates = np.array([[1.0, 1.0], [0.0, 0.0], [0.0, 0.0], [0.0, 0.0]])
    trial = easy(algorithm, stopping, arms=arms_for(rates), endpoints=[binary("x"), binary("y")])
    trial = Trial(design_of(trial), rates)
    assert trial.finish().met
    assert trial.selected == "A"


@every_rule
def test_a_trial_that_is_closed_early_has_no_answer(algorithm, stopping):
    trial = hard(algorithm, stopping)
    trial.enrol()
    trial.report(ending="now")
    assert trial.look.finished
    assert not trial.look.met


@every_rule
def test_state_survives_storage_and_is_never_changed_in_place(algorithm, stopping):
    kept, stored = hard(algorithm, stopping), hard(algorithm, stopping)
    for _ in range(8):
        earlier = kept.memory, kept.look.memory
        copies = copy.deepcopy(earlier)
        kept.step()
        assert all(map(same_memory, earlier, copies))
        stored.design = hard(algorithm, stopping).design
        stored.memory = load_memory(dump_memory(stored.memory))
        stored.look = load_look(dump_look(stored.look))
        stored.step()
    assert kept.rows.arm.tolist() == stored.rows.arm.tolist()


@every_rule
def test_the_same_seed_gives_the_same_plan_and_another_seed_another(algorithm, stopping):
    plans = []
    for key in (b"one", b"one", b"two"):
        trial = hard(algorithm, stopping)
        trial.seed = key
        for _ in range(4):
            trial.step()
        plans.append(trial.rows.arm.tolist())
    assert plans[0] == plans[1] != plans[2]


@every_rule
def test_the_looks_replay_from_the_data_alone(algorithm, stopping):
    trial = Trial(design_of(easy(algorithm, stopping)), MEANS / 40, missing=0.1)
    trial.step()
    trial.close(3)
    look, again = trial.finish(), trial.replayed()
    assert (again.number, again.met, again.status.tolist()) == (look.number, look.met, look.status.tolist())
    assert again.selected.tolist() == look.selected.tolist()
    assert same_memory(again.memory, look.memory)


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if not ALGORITHMS[name].features])
@pytest.mark.parametrize("allocation", ["adaptive", "external"])
def test_features_do_not_excuse_a_cap_below_the_number_of_arms(algorithm, allocation):
    with pytest.raises(Invalid) as refusal:
        design_of(easy(algorithm, max_participants=3, allocation=allocation))
    assert "max_participants" in [fault.field for fault in refusal.value.faults]
