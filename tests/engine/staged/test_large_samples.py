"""The stage tests that take the place of Student's, where the SD moves with the mean."""

import math

import numpy as np
import pytest
from scipy.stats import binom, norm, ttest_ind

from psitrial.engine.claims.evidence import meets
from psitrial.engine.course import Course
from psitrial.engine.looks import review
from tests.builders import binary, complete_rows, design_of, normal

DELTA = 0.025


def screen(size, endpoint, limit, ratio=1):
    arms = [{"name": "control", "control": True, "ratio": ratio}, {"name": "new"}]
    trial = {"name": "Invented", "arms": arms, "endpoints": [endpoint], "goal": "screen", "delta": DELTA}
    return design_of(
        trial | {"constraints": [{"endpoint": "x"} | limit], "stopping": "staged", "looks": [size]}
    )


def look_at(design, control, new):
    course, arms = Course(design, b""), np.repeat([0, 1], [len(control), len(new)])
    course.take_stock(complete_rows(arms, np.concatenate([control, new])[:, None]), 1)
    return course.look


def spared(events, n):
    return np.arange(n) >= events


def test_a_rare_event_keeps_its_level_past_the_size_of_an_exact_test_and_none_at_all_is_evidence():
    design = screen(2_500, binary("x", better="lower"), {"at_most": 0.005})
    passes = [look_at(design, spared(0, 2_500), spared(events, 2_500)).met for events in range(13)]
    assert design.rule.guarantee == "large-sample" and passes[0]
    assert DELTA / 2 < binom.pmf(range(13), 2_500, 0.005) @ passes < DELTA


def test_two_large_rates_keep_their_level_on_a_margin_with_unequal_ratios():
    design = screen(250, binary("x", better="lower"), {"at_most": 0.1, "versus": "control"}, ratio=3)
    theirs, ours = np.arange(4, 30, 2), np.arange(36)
    passes = [[look_at(design, spared(y, 750), spared(x, 250)).met for x in ours] for y in theirs]
    error = 2 * binom.pmf(theirs, 750, 0.02) @ passes @ binom.pmf(ours, 250, 0.12)
    assert DELTA / 2 < error < 1.2 * DELTA


@pytest.mark.parametrize(
    ("assay", "sd", "pooled"),
    [({"upper_limit": 99}, 3, False), ({"upper_limit": 99}, 0.3, True), ({}, 3, True)],
)
def test_a_large_sample_test_does_not_lend_a_small_arm_the_lower_sd_of_a_large_one(assay, sd, pooled):
    design, rng = (
        screen(20, normal("x", **assay), {"at_least": 0, "versus": "control"}, 3),
        np.random.default_rng(0),
    )
    control, new = rng.normal(0, 1, 60), rng.normal(1, sd, 20)
    (step,) = review(design, look_at(design, control, new))[1].steps(meets(design.problem, 1, 0))
    expected = norm.isf(ttest_ind(new, control, equal_var=pooled, alternative="greater").pvalue)
    assert math.isclose(step.statistic, expected)


def test_a_rare_grade_keeps_its_level_with_unequal_ratios():
    grade = {"name": "x", "type": "ordinal", "better": "lower", "levels": ["none", "some"]}
    design = screen(20, grade, {"at_most": 0, "versus": "control"}, ratio=3)
    theirs, ours = np.arange(17), np.arange(5)
    passes = [[look_at(design, spared(y, 60), spared(x, 20)).met for x in ours] for y in theirs]
    assert 0 < binom.pmf(theirs, 60, 0.1) @ passes @ binom.pmf(ours, 20, 0.1) < 1.2 * DELTA
