"""Drift, steps and late arms: in scenarios, under each rule, and in the warning."""

import numpy as np
import pytest

from psitrial.certificates.drift import drift_warnings
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.errors import Invalid
from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import complete_rows, document, normal
from tests.engine.easy_trial import easy

ONE = {"endpoints": [normal("x")], "max_participants": 240}


def request(trial, runs=1, means=(0, 0, 0), **scenario):
    means = {arm: {"x": mean} for arm, mean in zip("ABC", means, strict=True)}
    return parse_request(
        {"trial": trial, "scenarios": [{"name": "invented", "means": means} | scenario], "runs": runs}
    )


def population(**scenario):
    asked = request(document(**ONE), **scenario)
    return population_of(asked.trial, asked.scenarios[0])


def test_a_step_comes_all_at_once():
    people, arms = population(drift={"change": {"x": 2}, "at": 3}), np.array([0, 0, 1, 1, 2])
    assert people.values(np.zeros((5, 1)), arms, 0).ravel().tolist() == [0, 0, 0, 2, 2]
    assert people.true_means(5).ravel() == pytest.approx([0.8] * 3)
    assert people.own_means(arms).ravel() == pytest.approx([0, 1, 2])


@pytest.mark.parametrize("timing", [{}, {"delay": {"x": 5}}])
def test_an_added_arm_joins_with_the_next_cohort(timing):
    asked = request(document(stopping="concurrent", **ONE), added_arms={"B": 30}, **timing)
    people = population_of(asked.trial, asked.scenarios[0])
    run = run_trial(
        simulated_design(asked.trial, people.joining), Recruits(people, np.random.default_rng(0)), b""
    )
    # The burn-in is of two arms, so cohorts end at 4, 16, 28 and 40.
    assert 40 <= run.arms.tolist().index(1) < 52


@pytest.mark.slow
def test_a_useless_arm_that_joins_late_under_drift_fools_mixture_only():
    late = {"added_arms": {"C": 120}, "drift": {"change": {"x": 3}, "at": 120}}
    mixture, concurrent = (
        simulate(request(document(stopping=rule, **ONE), 60, **late)).scenarios[0].false_claim_ever_rate
        for rule in ("mixture", "concurrent")
    )
    assert mixture > 0.5
    assert concurrent <= 0.05


@pytest.mark.parametrize(
    ("fields", "scenario", "field"),
    [
        ({}, {"added_arms": {"D": 5}}, "added_arms"),
        ({}, {"added_arms": {"A": 5, "B": 5}}, "added_arms"),
        ({"algorithm": "ege-sr"}, {"added_arms": {"A": 5}}, "added_arms"),
        ({}, {"drift": {"change": {"x": 1}, "at": 5, "over": 9}}, "drift.at"),
    ],
)
def test_a_scenario_that_cannot_happen_is_refused(fields, scenario, field):
    with pytest.raises(Invalid) as refusal:
        request(document(**ONE | fields), **scenario)
    assert refusal.value.faults[0].field == f"scenarios[0].{field}"


def warned(values, arms=None, stopping="mixture", **fields):
    definition = parse_definition(document(stopping=stopping, **ONE | fields))
    arms = np.arange(len(values)) % 3 if arms is None else arms
    return list(drift_warnings(definition, translate(definition), complete_rows(arms, np.c_[values])))


def test_a_drift_is_warned_of_where_it_bears_on_a_claim():
    noise, limit = np.random.default_rng(0).standard_normal(240), [{"endpoint": "x", "at_least": 0}]
    trend, step = noise + np.linspace(0, 1.5, 240), noise - 2 * (np.arange(240) >= 216)
    assert "higher late in the trial" in warned(trend)[0]
    assert "'concurrent'" in warned(trend)[0]
    assert "lower late in the trial" in warned(step)[0]
    assert warned(noise) == warned(np.full(240, 0.1)) == warned([]) == warned([np.nan]) == []
    assert warned(trend, stopping="concurrent") == []
    assert "own participants" in warned(trend, stopping="concurrent", constraints=limit)[0]
    # Better arms that were given later are no drift.
    arms = np.arange(240) // 80
    assert warned(noise + 3 * arms, arms) == []


def test_a_calibration_does_not_quietly_give_up_the_proof_against_drift():
    adopted = parse_definition(easy("weakest-link", "calibrated"))
    assert any("do not drift" in warning for warning in design_warnings(adopted, translate(adopted)))
    asked = request(document(max_arms=5, **ONE), 100).model_dump(exclude_unset=True)
    with pytest.raises(Invalid, match="compares a late arm unfairly"):
        parse_request(asked | {"calibrate": True})
