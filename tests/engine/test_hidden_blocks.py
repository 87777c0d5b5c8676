"""Equal allocation stays balanced, and does not give away the last slot of a cohort."""

import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.simulations.studies.guessability import guessability
from tests.builders import document, example
from tests.engine.easy_trial import Trial


def equal(arms="ABC", version=None, **fields):
    return parse_definition(document(arms, algorithm="uniform", blinded=True, **fields), version)


def counts_by_cohort(definition, cohorts=40, close=None):
    design = translate(definition)
    trial = Trial(design, np.zeros((design.arms, 2)))
    for number in range(cohorts):
        if number == close:
            trial.close(0)
        trial.step()
    return np.array([np.bincount(arms, minlength=design.arms) for arms in trial.cohorts])


@pytest.mark.parametrize(("arms", "most"), [("AB", 0.85), ("ABC", 0.8), ("ABCDEF", 0.8)])
def test_the_last_slot_of_a_cohort_was_certain_and_is_no_longer(arms, most):
    assert guessability(equal(arms, version=1)).at_cohort_end == 1
    found = guessability(equal(arms))
    assert found.chance < found.rate < found.at_cohort_end < most
    assert found.chance == pytest.approx(1 / len(arms), abs=0.01)


@pytest.mark.parametrize("cohort_size", [1, 5, 12])
def test_arms_never_drift_further_apart_than_the_longest_block(cohort_size):
    counts = counts_by_cohort(equal(cohort_size=cohort_size, delta=1e-9))
    assert counts[0].tolist() == [2, 2, 2]
    assert 0 < np.ptp(counts.cumsum(axis=0), axis=1).max() <= 8


def test_a_block_that_runs_on_gives_no_slot_to_a_closed_or_full_arm():
    arms = ["A", {"name": "B", "max_participants": 30}, "C", "D"]
    counts = counts_by_cohort(equal(arms, cohort_size=7, delta=1e-9), cohorts=25, close=5)
    assert (counts[5:, 0].sum(), counts[:, 1].sum(), set(counts[1:].sum(axis=1))) == (0, 30, {7})


def test_planned_looks_have_a_figure_too_and_adaptive_allocation_has_none():
    staged = guessability(parse_definition(example("three-dose")))
    assert (staged.at_cohort_end, staged.chance) == (1, pytest.approx(1 / 3))
    assert 0.4 < staged.rate < 0.6
    assert guessability(parse_definition(document())) is None
