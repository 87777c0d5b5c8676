"""Every field of a definition and of a scenario has an input, and a line of help."""

from typing import get_args

import pytest
from pydantic import BaseModel

from psitrial.definition.definition import TrialDefinition
from psitrial.service.web.design.form.steps import INPUTS
from psitrial.simulations.scenarios.scenario import Scenario

# These are taken whole: from a study, a file or a line of text, or by a grid with a cell for each field.
WHOLE = {"calibration", "data", "baseline", "shapes", "visits", "exclude_arms"}
GRIDDED = {"correlation", "shares", "effects"}


def model_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)


def lacking(model, table, within=""):
    """The paths of the fields that have no input."""
    paths = {one.path for one in INPUTS[table]}
    for name, field in model.model_fields.items():
        inner = None if name in WHOLE else model_in(field.annotation)
        if inner and name in INPUTS:
            yield from lacking(inner, name)
        elif inner:
            yield from lacking(inner, table, f"{within}{name}.")
        elif within + name not in paths:
            yield f"{table}: {within}{name}"


@pytest.mark.parametrize(("model", "table"), [(TrialDefinition, "trial"), (Scenario, "scenarios")])
def test_every_field_has_an_input(model, table):
    assert list(lacking(model, table)) == [], "add an Input in app/psitrial/service/web/design/form"


def test_a_new_field_is_noticed():
    class Grown(TrialDefinition):
        novelty: int = 0

    assert list(lacking(Grown, "trial")) == ["trial: novelty"]


def test_every_input_has_help_and_every_influence_can_be_given():
    assert [one.key for inputs in INPUTS.values() for one in inputs if not one.help] == []
    assert set(model_in(Scenario.model_fields["baseline"].annotation).model_fields) == GRIDDED
