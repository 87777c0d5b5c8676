"""Which arms a look keeps, the error rate whichever it keeps, and the estimate of one that is kept."""

import math

import numpy as np
import pytest
from scipy.stats import truncnorm

from psitrial.certificates.comparisons import compare_at
from psitrial.certificates.inference import claim_on, inference_of
from psitrial.definition.checks import parse_definition
from psitrial.engine.course import Course
from psitrial.errors import Invalid
from tests.builders import complete_rows, design_of, engine_means
from tests.engine.staged.selecting import (
    ENUMERATED,
    RANGING,
    SIMULATED,
    THREE,
    enumerated_error,
    final_looks,
    simulated_error,
)


def kept_of(events, **fields):
    """`events` are each arm's responses and toxicities, among 20."""
    trial = THREE | {"keep": [1]} | fields
    course, values = Course(design_of(trial), b""), np.arange(20)[:, None] < np.array(events)[:, None]
    course.take_stock(complete_rows(np.repeat(range(3), 20), engine_means(trial, values.reshape(-1, 2))), 1)
    return course.look.kept[1]


def test_arms_are_ranked_on_all_the_constraints_together():
    assert kept_of([(4, 0), (7, 4), (14, 9)]) == (1,)
    assert kept_of([(4, 0), (7, 4), (14, 4)]) == (2,)


def test_a_tie_goes_to_the_first_listed():
    assert kept_of([(2, 9), (7, 4), (7, 4)]) == (1,)


def test_chances_that_round_to_one_are_still_told_apart():
    assert kept_of([(10, 0), (11, 0), (10, 0)], spending=[0, 1], looks=[20, 21]) == (1,)


def test_an_earlier_version_of_the_rules_refuses_it():
    with pytest.raises(Invalid, match="cannot select arms"):
        parse_definition(THREE, rules_version=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ENUMERATED)
def test_by_enumeration_the_error_is_within_delta_and_would_not_be_at_twice_the_level(name):
    case = ENUMERATED[name]
    design = case.design()
    assert enumerated_error(case, design) <= design.delta < enumerated_error(case, case.design(doubled=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "No dose works",
        "One dose is useless, and one is toxic",
        "Two doses work, and a person keeps the useless one",
    ],
)
def test_by_simulation_the_error_is_within_delta_and_would_not_be_at_twice_the_level(name):
    case, delta, runs = SIMULATED[name], 0.2, 250
    most = delta + 2 * math.sqrt(delta * (1 - delta) / runs)
    assert simulated_error(case, case.design(delta=delta), runs) < most
    assert simulated_error(case, case.design(delta=delta, doubled=True), runs) > most


def estimates_of(design, look, arm):
    evidence = design.rule.weigh(design, look)
    ordinary = compare_at(design, look, evidence)(arm, 0, 0).contrast
    corrected = inference_of(design, look, evidence).estimate(claim_on(design, arm, 0, 0), ordinary)
    assert corrected.method == "conditionally-unbiased"
    return ordinary.estimate, corrected.value


def test_with_no_early_stop_the_estimate_has_the_closed_form_of_a_truncated_normal():
    design = design_of(RANGING | {"looks": [200, 600], "spending": [0, 1]})
    course, first, second = Course(design, b""), np.array([0, 0.1, 0.17, 0.2]), np.array([0, 0, 0, 0.14])
    for stage, arms, means in ((1, np.repeat(range(4), 200), first), (2, np.repeat([0, 3], 400), second)):
        values = means[arms] + (-1.0) ** np.arange(len(arms))
        course.take_stock(complete_rows(arms, values[:, None], stage), stage)
    # A rival's difference moves half as far as the leader's, so a lead of 0.03 is lost after 0.06.
    pooled, lowest, spread = (0.2 + 2 * 0.14) / 3, 0.2 - 0.06, math.sqrt(2 / 200 * 2 / 3)
    expected_first = truncnorm.mean((lowest - pooled) / spread, np.inf, pooled, spread)
    assert estimates_of(design, course.look, 3) == pytest.approx(
        (pooled, pooled - (expected_first - pooled) / 2), abs=5e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("plan", [{"looks": [30, 60]}, {"looks": [20, 40, 70], "keep": [2, 1]}])
def test_the_estimate_of_the_arm_that_is_kept_is_unbiased_and_the_ordinary_one_is_not(plan):
    design = design_of(RANGING | plan)
    looks = [look for look in final_looks(design, np.zeros((4, 1)), 150) if look.last]
    found = np.array([estimates_of(design, look, look.still_kept[0]) for look in looks])
    ordinary, adjusted = found.mean(axis=0) / found.std(axis=0) * math.sqrt(len(looks))
    assert abs(adjusted) < 2.5 < 5 < ordinary
