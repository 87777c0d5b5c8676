"""What every family of endpoints must do, from a reported value to a simulated one."""

import re
from pathlib import Path

import numpy as np
import pytest

import psitrial
from psitrial.definition.checks import parse_definition
from psitrial.definition.families.registry import FAMILIES, family_of
from psitrial.definition.scales import scale_of, to_engine
from psitrial.definition.values import accepted
from psitrial.definition.wording import quantities
from psitrial.engine.families.base import Sample
from tests.builders import document
from tests.simulations.invented import recruits

# By family: the fields that it needs, a usual mean, and a value that it refuses.
SAMPLES = {
    "normal": ({"sd": 2.0}, 5.0, 1e16),
    "lognormal": ({"sd": 0.5}, 40.0, -1.0),
    "binary": ({}, 0.3, 2.0),
    "ordinal": ({"levels": ["none", "mild", "severe"]}, 0.6, "moderate"),
    "time-to-event": ({"horizon": 100}, 70.0, {"time": -1, "event": True}),
}
every_family = pytest.mark.parametrize("name", FAMILIES)
either_way = pytest.mark.parametrize("better", ["higher", "lower"])


def trial_of(name, better="higher"):
    endpoints = [{"name": "x", "type": name, "better": better} | SAMPLES[name][0]]
    if FAMILIES[name].is_number:
        return document("AB", endpoints=endpoints)
    arms = [{"name": "A"}, {"name": "B", "control": True}]
    return {"name": "Invented", "arms": arms, "endpoints": endpoints, "stopping": "staged", "looks": [20]}


@every_family
@either_way
def test_a_better_mean_is_higher_in_the_engine_and_comes_back_unchanged(name, better):
    definition, mean = parse_definition(trial_of(name, better)), SAMPLES[name][1]
    low, high = to_engine(definition, np.array([[mean], [1.1 * mean]]))[:, 0]
    assert (high > low) == (better == "higher")
    assert scale_of(definition.endpoints[0]).user_level(low) == pytest.approx(mean)


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if not family.is_number])
@either_way
def test_an_estimate_from_simulated_values_holds_the_true_mean(name, better):
    trial, mean = trial_of(name, better), SAMPLES[name][1]
    (endpoint,), queue = parse_definition(trial).endpoints, recruits(trial, [[mean], [0.5]])
    arm, control = (Sample.of(queue.outcomes(9_000 * a, np.full(9_000, a))[:, 0]) for a in (0, 1))
    family, truth = family_of(endpoint), scale_of(endpoint).level(mean)
    found = family.statistics.estimate(arm, control)
    assert queue.population.true_means(40)[0, 0] == pytest.approx(truth, rel=1e-5)
    assert abs(found.estimate - truth) < 3 * found.error < family.planning_sd(endpoint) / 20


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.is_number])
@either_way
def test_simulated_values_are_accepted_and_their_interval_holds_the_mean(name, better):
    trial, mean = trial_of(name, better), SAMPLES[name][1]
    (endpoint,), queue = parse_definition(trial).endpoints, recruits(trial, [[mean], [mean]])
    values, scale = queue.outcomes(0, np.zeros(4_000, np.int64))[:, 0], scale_of(endpoint)
    for value in values[:20].tolist():
        assert accepted(endpoint, scale.user_level(value)) == scale.user_level(value)
    found = FAMILIES[name].statistics.describe(len(values), values.sum(), values.std())
    assert found.low < scale.level(mean) < found.high
    assert found.high - found.low < values.std() / 10


@every_family
def test_a_value_that_cannot_be_is_refused_and_a_mean_has_words(name):
    definition = parse_definition(trial_of(name))
    with pytest.raises(ValueError, match=r"takes|must"):
        accepted(definition.endpoints[0], SAMPLES[name][2])
    (quantity,) = quantities(definition)
    assert re.search(r"\d", quantity.level(SAMPLES[name][1])) and quantity.average


def test_no_other_file_asks_which_family_an_endpoint_has():
    asks = re.compile(rf"""\.type (==|!=|in|not in) \(?["']({"|".join(FAMILIES)})["']""")
    files = [path for path in Path(psitrial.__file__).parent.rglob("*") if path.suffix in (".py", ".html")]
    assert [p.name for p in files if "families" not in p.parts and asks.search(p.read_text("utf-8"))] == []
