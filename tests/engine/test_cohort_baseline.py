"""Strata and adjustment under `concurrent`. All participants are invented."""

import numpy as np
import pytest
from scipy.stats import chisquare

from psitrial.engine.claims.bounds import ESTIMATED, INFORMATION
from psitrial.engine.looks import advance
from psitrial.engine.parts import Look
from psitrial.engine.sampling.cohort_strata import CHANCES, CohortStrata
from psitrial.engine.sampling.strata import Entering
from psitrial.methods.anytime.stopping.predictions import MOST_LEVELS, Regression, adjusted_sd
from tests.builders import complete_rows, design_of, document, normal
from tests.simulations.invented import one_run, result

SEX, AGE = {"name": "sex", "levels": ["f", "m"]}, {"name": "age", "type": "number"}


def stratified(arms="AB", **fields):
    shape = {"endpoints": [normal("x")], "covariates": [SEX], "strata": ["sex"], "cohort_size": 40}
    return document(arms, **shape | fields)


def adjusted(**fields):
    return document("AB", endpoints=[normal("x", adjust_for=["age"])], covariates=[AGE], **fields)


def test_a_pair_is_compared_within_each_block():
    design = design_of(stratified())
    # B is one higher in each block, but mostly in the block that is ten lower.
    rows = complete_rows([0, 0, 0, 1, 0, 1, 1, 1], [[10], [10], [10], [11], [0], [1], [1], [1]])
    (look,) = advance(design, Look.start(design), rows._replace(block=np.repeat([7, 3], 4)), 1, seed=b"")
    assert look.memory["paired"][0, 0, [INFORMATION, ESTIMATED]].tolist() == pytest.approx([1.5, 1])


def test_a_large_stratum_makes_up_its_deficit_with_one_chance_throughout_and_a_small_one_keeps_its_slots():
    design = design_of(stratified(algorithm="uniform"))
    earlier = CohortStrata(design, [([0.0], 0, 50), ([0.0], 1, 32), ([1.0], 0, 9), ([1.0], 1, 9)])
    strata, slots, memory = (
        np.array([[0.0]] * 8 + [[1.0]] * 2),
        np.array([0] * 9 + [1]),
        {CHANCES: np.full(2, 0.5)},
    )
    seeds = (str(seed).encode() for seed in range(500))
    entering = Entering(100, 2, slots, strata, np.zeros(10, int))
    arms = np.array([earlier.arms(Look.start(design), memory, seed, entering) for seed in seeds])
    assert (arms[:, 8:] == [0, 1]).all()
    assert arms[:, :8].mean() == pytest.approx(0.5 + 0.5 * 9 / 32.8, abs=0.02)
    assert chisquare(arms[:, :8].sum(axis=0)).pvalue > 0.001


def test_strata_pass_no_cap():
    arms = [{"name": "A", "max_participants": 70}, "B", "C"]
    trial = stratified(arms, algorithm="uniform", max_participants=300)
    assert {np.bincount(one_run(trial, np.zeros((3, 1)).tolist(), seed).arms)[0] for seed in range(5)} == {70}


@pytest.mark.slow
def test_strata_are_better_balanced_than_those_too_small_for_it():
    def imbalance(cohort_size):
        trial = stratified(algorithm="uniform", cohort_size=cohort_size, delta=0.001)
        return result(trial, [[0], [0]], runs=30).strata.worst_stratum.mean

    assert imbalance(40) < imbalance(12) / 2


def test_an_arm_that_the_final_look_selects_counts_in_the_imbalance():
    versus = [{"endpoint": "x", "at_least": 0, "versus": "control"}]
    trial = stratified(
        [{"name": "A", "control": True}, "B"], goal="screen", constraints=versus, algorithm="uniform"
    )
    assert result(trial, [[0], [1]], runs=5).strata.worst_stratum.mean > 1


def test_the_running_regression_is_least_squares_with_an_intercept_for_each_arm():
    rng = np.random.default_rng(1)
    arms, age, site = (
        rng.integers(2, size=3_000),
        rng.normal(1e6, 9, (3_000, 1)),
        rng.integers(3, size=(3_000, 1)),
    )
    site[:100] = 0
    values = 5 * arms + age[:, 0] / 9 + np.array([0, 1, -2])[site[:, 0]] + rng.normal(size=3_000)
    regression = Regression.of(design_of(adjusted()), {}, 0, 1)
    for rows in np.array_split(np.arange(3_000), 70):
        regression = regression.adding(arms[rows], values[rows], age[rows], site[rows].astype(float))
    terms = np.column_stack([age - 1e6, site == [1, 2]])
    slopes = np.linalg.lstsq(np.column_stack([terms, arms[:, None] == [0, 1]]), values)[0][:3]
    expected = (terms - terms.mean(axis=0)) @ slopes
    assert regression.predict(age, site.astype(float)) == pytest.approx(expected, abs=0.02)


def test_a_site_for_each_participant_adds_few_terms():
    regression = Regression.of(design_of(adjusted()), {}, 0, 0)
    regression = regression.adding(
        np.arange(200) % 2, np.ones(200), np.zeros((200, 0)), np.arange(200.0)[:, None]
    )
    assert len(regression.levels) == MOST_LEVELS


def test_a_cohorts_own_values_have_no_say_in_its_prediction():
    design = design_of(adjusted())
    rows = complete_rows([0, 0, 0, 1, 1, 1], [[0], [1], [2], [3], [4], [5]])
    (look,) = advance(design, Look.start(design), rows._replace(baseline=rows.values), 1, seed=b"")
    assert look.memory["paired"][0, 0, ESTIMATED] == 3


def test_the_sd_of_a_comparison_is_that_of_what_is_left():
    departures = {"baseline": {"age": {"correlation": {"x": 0.8}}}}
    look = one_run(
        adjusted(delta=0.001, max_participants=4_000, cohort_size=100), [[0], [0]], **departures
    ).look
    assert adjusted_sd(design_of(adjusted()), look) == pytest.approx(0.6, abs=0.04)


def test_a_weighted_sum_is_compared_unadjusted_as_its_sd_assumes():
    """One mistyped age would otherwise move the sum by far more than its SD allows for."""
    limit = {"weights": {"x": 1, "y": 1}, "at_least": 0, "versus": "control"}
    design = design_of(
        document(
            [{"name": "A", "control": True}, "B"],
            endpoints=[normal("x", adjust_for=["age"]), normal("y")],
            covariates=[AGE],
            constraints=[limit],
            goal="screen",
        )
    )
    ages = np.repeat(np.linspace(-1, 1, 10), 2)[:, None]
    rows = complete_rows(np.arange(20) % 2, np.hstack([ages, 0 * ages]))._replace(baseline=ages)
    (look,) = advance(design, Look.start(design), rows, 1, seed=b"")
    mistyped = rows._replace(cohort=rows.cohort + 1, baseline=np.vstack([[[1_000.0]], ages[1:]]))
    (look,) = advance(design, look, mistyped, 2, seed=b"")
    assert not look.selected.any()
    on_x, _, on_sum = look.memory["paired"][0, :, ESTIMATED]
    assert on_x > 10 and on_sum == pytest.approx(0)
