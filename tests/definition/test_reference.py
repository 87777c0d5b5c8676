"""The manual's reference pages name every field that a user can write."""

import re
from pathlib import Path

import pytest

from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.parts.arm import Arm
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.goal import CandidateShape, ChooseBy, DoseResponse
from psitrial.definition.parts.requirements import Constraint, SafetyRule
from psitrial.intake.mapping import EndpointSource, OutcomeMapping
from psitrial.simulations.scenarios.scenario import Scenario
from psitrial.simulations.studies.request import SimulationRequest

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {
    "definition.md": (
        TrialDefinition,
        Arm,
        Endpoint,
        Constraint,
        ChooseBy,
        DoseResponse,
        CandidateShape,
        SafetyRule,
        Covariate,
    ),
    "simulations.md": (SimulationRequest, Scenario),
    "files.md": (OutcomeMapping, EndpointSource),
}


@pytest.mark.parametrize("page", PAGES)
def test_a_reference_page_names_every_field(page):
    named = set(re.findall(r"`(\w+)(?:\.NAME)?`", (DOCS / page).read_text("utf-8")))
    assert {field for model in PAGES[page] for field in model.model_fields} - named == set()
