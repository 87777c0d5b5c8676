"""A look that reuses the earlier stages' effects is the same as one that is loaded and fits them afresh."""

import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.course import Course
from psitrial.engine.looks import Closure, with_closures
from tests.simulations.test_shortcuts import example

ENDPOINTS = {
    "means": {"type": "normal", "sd": 1},
    "grades": {"type": "ordinal", "levels": ["a", "b", "c"]},
}


@pytest.mark.parametrize("kind", ENDPOINTS)
@pytest.mark.parametrize("reopens", [False, True])
def test_reused_effects_are_those_of_a_fresh_fit(kind, reopens):
    endpoint = {"name": "fev1", "better": "higher"} | ENDPOINTS[kind]
    trial = example("dose-ranging", looks=[3, 10, 20, 30], endpoints=[endpoint])
    design, rng = translate(parse_definition(trial | {"delta": 0.001})), np.random.default_rng(1)
    course = Course(design, b"seed")
    for stage in range(1, 5):
        arms = course.next_cohort()
        values = rng.integers(3, size=(len(arms), 1)) / 2
        # The first stage is then too small to test in one arm, and is merged with the second.
        values[(arms == 2) & (stage == 1)] = np.nan
        if reopens and stage in (2, 3):
            course.closures.append(Closure(1, stage == 2, course.look.number))
            course.look = with_closures(course.look, course.closures)
        course.take_cohort(arms, values)
        reused = design.rule.weigh(design, course.look)
        fresh = design.rule.weigh(design, course.look._replace(memory=dict(course.look.memory)))
        assert reused.data.known_effects and fresh.data.known_effects is not reused.data.known_effects
        np.testing.assert_array_equal(reused.limits, fresh.limits)
    assert course.look.cohorts == 4
