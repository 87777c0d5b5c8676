"""Simulated dropout, missing values and secondary endpoints, against what they must average."""

import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.scenarios.scenario import Scenario
from tests.builders import binary, normal, planned

HALF = {"share": 0.5, "over": 10}


def one_run(endpoints, means, version=None, size=4000, trial=None, **scenario):
    limit = {"endpoint": endpoints[0]["name"], "at_least": 0.5}
    fields = {"endpoints": endpoints, "goal": "screen", "constraints": [limit], "looks": [size]}
    definition = parse_definition(planned("AB", **fields | (trial or {})), version)
    population = population_of(definition, Scenario(name="x", means=dict.fromkeys("AB", means), **scenario))
    recruits = Recruits(population, np.random.default_rng(1))
    return run_trial(simulated_design(definition), recruits, b"seed"), population


@pytest.mark.parametrize(
    ("endpoint", "version", "seen", "true"),
    [
        ({}, 2, 0.4 / (0.4 + 0.6 * 0.5), 0.4),
        ({}, None, 0.4, 0.4),
        ({"window": 10}, None, 0.4, 0.4),
    ],
)
def test_dropout_no_longer_inflates_an_event_that_comes_at_once(endpoint, version, seen, true):
    times = {"delay": {"e": 10}, "event_delay": {"e": 0}, "dropout": HALF}
    run, population = one_run([binary("e", **endpoint)], {"e": 0.4}, version, **times)
    assert run.look.tally.means.mean() == pytest.approx(seen, abs=0.025)
    assert population.true_means(0).mean() == pytest.approx(true)


@pytest.mark.parametrize(
    ("scenario", "rate"),
    [({"missing": {"e": 0.25}}, 0.3), ({"missing": {"e": 0.25}, "delay": {"e": 10}, "dropout": HALF}, 0.15)],
)
def test_the_truth_is_the_rate_with_the_missing_counted_as_failures(scenario, rate):
    run, population = one_run([binary("e")], {"e": 0.4}, **scenario)
    assert population.true_means(0).mean() == pytest.approx(rate)
    assert run.look.tally.means.mean() == pytest.approx(rate, abs=0.02)


@pytest.mark.parametrize("times", [{}, {"delay": {"e": 1}}])
def test_a_safety_rule_counts_no_imputed_event(times):
    rule = {"endpoint": "e", "at_most": 0.3, "probability": 0.99}
    trial = {"safety_rules": [rule], "constraints": [{"endpoint": "e", "at_most": 0.5}]}
    run, _ = one_run([binary("e", better="lower")], {"e": 0}, None, 40, trial, missing={"e": 0.7}, **times)
    assert run.look.tally.means.max() < 0.5 and not run.look.withdrawn.any()


@pytest.mark.parametrize(("version", "share"), [(2, 0.7), (None, 1)])
def test_a_withdrawal_with_no_day_loses_the_time_only_under_earlier_rules(version, share):
    timed = {"name": "os", "type": "time-to-event", "better": "higher", "horizon": 10}
    run, _ = one_run([timed], {"os": 6}, version, 500, dropout=HALF | {"with_day": False})
    assert run.look.tally.observed.sum() / 1000 == pytest.approx(share, abs=0.06)


@pytest.mark.parametrize(("version", "duration"), [(2, 201), (None, 20)])
def test_a_secondary_endpoint_does_not_lengthen_the_trial(version, duration):
    run, _ = one_run(
        [normal("x"), normal("late")], {"x": 0, "late": 0}, version, 10, delay={"x": 1, "late": 182}
    )
    assert run.duration == pytest.approx(duration, abs=1)
