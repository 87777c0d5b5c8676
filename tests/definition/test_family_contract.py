"""What every family of endpoints must do, from a reported value to a simulated one."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import psitrial
from psitrial.definition.checks import parse_definition
from psitrial.definition.families.base import EndpointFamily
from psitrial.definition.families.registry import FAMILIES, family_of
from psitrial.definition.scales import scale_of, to_engine
from psitrial.definition.values import accepted, cell_of, columns_of, value_text
from psitrial.definition.wording import quantities
from psitrial.engine.families.base import Sample
from psitrial.intake.files import CSV, read_file
from psitrial.intake.mapping import OutcomeMapping
from psitrial.spreadsheet import as_csv
from tests.builders import document
from tests.simulations.invented import recruits

# By family: the fields that it needs, a usual mean, a value that it refuses, and one that it takes.
SAMPLES = {
    "normal": ({"sd": 2.0}, 5.0, 1e16, -2.5),
    "lognormal": ({"sd": 0.5}, 40.0, -1.0, 80),
    "binary": ({}, 0.3, 2.0, True),
    "ordinal": ({"levels": ["none", "mild", "severe"]}, 0.6, "moderate", "mild"),
    "time-to-event": ({"horizon": 100}, 70.0, {"time": -1, "event": True}, {"time": 12.5, "event": True}),
    "count": ({"exposure": 8}, 0.6, -1, {"events": 3, "exposure": 7.5}),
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
    settings = {"dispersion": {"x": 0.5}} if FAMILIES[name].scenario_fields else {}
    (endpoint,), queue = parse_definition(trial).endpoints, recruits(trial, [[mean], [0.5]], **settings)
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


@every_family
def test_a_value_comes_back_unchanged_from_its_columns_and_has_words(name):
    definition = parse_definition(trial_of(name))
    value, columns = accepted(definition.endpoints[0], SAMPLES[name][3]), columns_of(definition.endpoints[0])
    text = as_csv(["participant", *(c.name for c in columns)], [["A", *(cell_of(c, value) for c in columns)]])
    intake = read_file(text.encode(), CSV, definition, OutcomeMapping())
    assert (intake.faults, intake.rows[0].values) == ([], {"x": value})
    assert not set("{}'") & set(value_text(value))


PACKAGE = Path(psitrial.__file__).parent
# The flags that say how a whole kind of family behaves. Any other, such as `is_timed`, is a family's name in
# disguise: give the families a method that does the work instead.
FLAGS = {
    "is_number",
    "is_transitive",
    "log",
    "has_sd",
    "has_events",
    "can_be_harm",
    "in_percent",
    "takes_booleans",
}
CLASSES = {type(each).__name__ for family in FAMILIES.values() for each in (family, family.statistics)}
OWN_FIELDS = {"horizon", "time_unit"}
KEYS = {column.key for family in FAMILIES.values() for column in family.columns}


def questions_in(source):
    """The places where code finds out which family it has: by name, class, own field or a value's keys."""
    for node in ast.walk(ast.parse(source)):
        text = (
            ast.unparse(node)
            if isinstance(node, ast.Compare | ast.Call | ast.Subscript | ast.Attribute)
            else ""
        )
        match node:
            case (
                ast.Compare()
                | ast.Subscript(value=ast.Name("FAMILIES"))
                | ast.Call(ast.Name(), [ast.Constant()])
            ):
                asks = any(repr(name) in text for name in FAMILIES)
            case ast.Call(ast.Name("isinstance"), [_, kinds]):
                asks = not CLASSES.isdisjoint(re.findall(r"\w+", ast.unparse(kinds)))
            case ast.Subscript(ast.Name("value" | "stored"), ast.Constant(key)):
                asks = key in KEYS
            case ast.Attribute(owner, field):
                asks = field in OWN_FIELDS and re.search(r"\b(e|each|endpoint|measured)$", ast.unparse(owner))
            case _:
                asks = False
        if asks:
            yield text


def test_no_other_file_asks_which_family_an_endpoint_has():
    suspect = re.compile(
        "|".join([*map(re.escape, FAMILIES), *CLASSES, *OWN_FIELDS, *(f'"{k}"]' for k in KEYS)])
    )
    sources = {
        path: path.read_text("utf-8") for path in PACKAGE.rglob("*.py") if path.parent.name != "families"
    }
    found = {
        path.relative_to(PACKAGE).as_posix(): list(questions_in(text))
        for path, text in sources.items()
        if suspect.search(text)
    }
    # Released rules never change, and know only the families of their day.
    assert found.pop("methods/staged/version_2.py") and found.pop("methods/staged/interface/version_2.py")
    assert {name: questions for name, questions in found.items() if questions} == {}


def test_no_page_asks_either():
    asks = re.compile(rf"""\.type (==|!=|in|not in) |value\.({"|".join(KEYS)})\b|\.horizon\b""")
    assert [path.name for path in PACKAGE.rglob("*.html") if asks.search(path.read_text("utf-8"))] == []


def test_no_flag_stands_for_a_family():
    kinds = (EndpointFamily, *FAMILIES.values())
    assert {
        name
        for kind in kinds
        for name in dir(kind)
        if name[0] != "_" and isinstance(getattr(kind, name), bool)
    } == FLAGS


@pytest.mark.parametrize(
    "line",
    [
        'endpoint.type in ("normal", "binary")',
        '"ordinal" == family.name',
        'FAMILIES["binary"].words',
        'type_is("ordinal")',
        "isinstance(family, Ordinal | Estimated)",
        "reader.endpoint.horizon or None",
        'value["time"] < noted',
    ],
)
def test_each_way_of_asking_is_noticed(line):
    assert list(questions_in(line))
