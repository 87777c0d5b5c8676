import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.cohorts import plan_cohort
from psitrial.engine.course import Course
from psitrial.engine.looks import Closure, advance
from psitrial.engine.parts import Look
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Rows
from tests.builders import complete_rows, design_of, document, engine_means, example, normal, run

TIED = np.zeros((3, 2))


def counts(arms):
    return np.bincount(arms, minlength=3).tolist()


def test_the_first_cohort_is_the_burn_in_in_shuffled_blocks():
    design = design_of(document(burn_in_per_arm=20, stopping="mixture", randomisation="blocks"))
    orders = [
        plan_cohort(design, Look.start(design), Rows.none(design), {}, 1, seed=seed)[0]
        for seed in (b"a", b"b")
    ]
    assert all(sorted(block) == [0, 1, 2] for block in orders[0].reshape(20, 3).tolist())
    assert orders[0].tolist() != orders[1].tolist()


def test_allocation_stays_equal_until_every_open_arm_has_a_value_on_every_endpoint():
    design = design_of(document(randomisation="blocks"))
    rows = complete_rows([0, 1, 2], [[9, 9], [8.9, 9], [-9, np.nan]])
    (look,) = advance(design, Look.start(design), rows, 1, seed=b"")
    assert counts(plan_cohort(design, look, Rows.none(design), {}, 2, seed=b"")[0]) == [4, 4, 4]


def test_pending_participants_count_toward_their_arm():
    design = design_of(document("AB", cohort_size=20, stopping="mixture"))
    (look,) = advance(design, Look.start(design), complete_rows([0, 1], [[0.3, 0.3], [0, 0]]), 1, seed=b"")
    pending = Rows(
        np.zeros(100, np.int64), np.full(100, 2), np.full((100, 2), np.nan), np.ones((100, 2), bool)
    )
    assert counts(plan_cohort(design, look, pending, {}, 3, seed=b"")[0])[1] >= 16


def test_an_infeasible_arm_gets_no_one_after_its_look():
    design = design_of(document(constraints=[{"endpoint": "x", "at_least": -2}]))
    history = run(design, [[0, 0], [0, 0], [-4, 9]])
    closed_at = next(index for index, (_, look) in enumerate(history) if look.status[2] == Status.INFEASIBLE)
    assert len(history) > closed_at + 5
    assert all(
        2 not in arms and look.status[2] == Status.INFEASIBLE for arms, look in history[closed_at + 1 :]
    )


def test_no_cap_is_passed_and_enrolment_ends_when_every_candidate_is_full():
    design = design_of(
        document(
            [{"name": name, "max_participants": cap} for name, cap in zip("ABC", (5, 17, 40), strict=True)]
        )
    )
    look = run(design, TIED)[-1][1]
    assert (look.tally.enrolled.tolist(), look.last) == ([5, 17, 40], True)


def test_the_last_cohort_is_cut_to_the_cap():
    assert [len(arms) for arms, _ in run(design_of(document(max_participants=35)), TIED)] == [6, 12, 12, 5]


def test_the_control_gets_its_share_of_every_cohort_after_the_burn_in():
    design = design_of(
        document([{"name": "placebo", "control": True}, "B", "C"], control_share=0.3, randomisation="blocks")
    )
    assert {counts(arms)[0] for arms, _ in run(design, TIED)[1:-1]} == {4}


def test_the_equal_share_reaches_an_arm_that_the_algorithm_has_done_with():
    means = [[0, 0], [0, 0], [-9, -9]]
    assert (
        min(
            counts(arms)[2]
            for arms, _ in run(design_of(document(equal_share=0.5, randomisation="blocks")), means)[1:-1]
        )
        == 2
    )
    assert min(counts(arms)[2] for arms, _ in run(design_of(document()), means)[1:-1]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["weakest-link", "e-cape"])
def test_adaptive_allocation_needs_under_half_of_what_equal_allocation_does(algorithm):
    trial, truth = example("cov-boost"), example("cov-boost-truth")["means"]
    trial |= {"stopping": "mixture", "max_participants": 20_000}
    means = engine_means(trial, [list(arm.values()) for arm in truth.values()])

    def mean_size(name):
        design = design_of(trial | {"algorithm": name})
        return np.mean([run(design, means, seed)[-1][1].tally.participants for seed in range(60)])

    assert mean_size(algorithm) < mean_size("uniform") / 2


@pytest.mark.slow
def test_an_arm_with_rare_events_is_not_starved():
    trial = example("four-dose") | {"max_participants": 1_200}
    means = engine_means(
        trial, [list(arm.values()) for arm in example("four-dose-plateau")["means"].values()]
    )
    # Equal allocation needs 553 on average, and the variance of the observed rate took 661.
    assert np.mean([run(design_of(trial), means, seed)[-1][1].tally.participants for seed in range(60)]) < 580


@pytest.mark.parametrize(
    ("version", "share", "expected"),
    [(2, 0.25, [40] * 4), (2, 0.1, [40] * 4), (2, 0.5, [28, 28, 28, 76]), (1, 0.25, [31, 31, 31, 67])],
)
def test_the_controls_share_is_a_floor(version, share, expected):
    trial = document(
        [{"name": "placebo", "control": True}, *"ABC"],
        algorithm="uniform",
        control_share=share,
        burn_in_per_arm=4,
        cohort_size=16,
        max_participants=160,
    )
    look = run(translate(parse_definition(trial, version)), np.zeros((4, 2)))[-1][1]
    assert sorted(look.tally.enrolled.tolist()) == expected
    assert look.tally.enrolled[0] == expected[-1]


@pytest.mark.parametrize(("version", "harms", "selected"), [(3, 1, False), (3, 0, True), (2, 1, True)])
def test_a_lone_survivor_waits_for_the_safety_rules_minimum(version, harms, selected):
    rule = {"endpoint": "harm", "at_most": 0.3, "probability": 0.9, "min_participants": 6}
    endpoints = [normal("x"), {"name": "harm", "type": "binary", "better": "lower"}]
    trial = document(endpoints=endpoints, safety_rules=[rule], cohort_size=4)
    course = Course(translate(parse_definition(trial, version)), b"")
    cohorts = course.at_once(lambda first, arms: np.tile([0.0, 1 - harms], (len(arms), 1)))
    course.closures += [Closure(1, True, 0), Closure(2, True, 0)]
    list(cohorts)
    assert bool(course.look.selected[0] and course.look.met) == selected
    assert course.look.tally.enrolled[0] == (6 if version == 3 else 2)
