"""A small invented trial, and short ways to read a file for it."""

from psitrial.definition.definition import TrialDefinition
from psitrial.intake.files import read_file
from psitrial.intake.mapping import OutcomeMapping

TRIAL = {
    "name": "Intake",
    "arms": [{"name": "Low dose"}, {"name": "High dose"}],
    "endpoints": [
        {"name": "change", "type": "normal", "better": "higher", "sd": 10},
        {"name": "tox", "type": "binary", "better": "lower"},
        {
            "name": "igg",
            "type": "lognormal",
            "better": "higher",
            "sd": 1,
            "lower_limit": 10,
            "upper_limit": 1280,
        },
    ],
    "max_participants": 1000,
    "allocation": "external",
}
DEFINITION = TrialDefinition.model_validate(TRIAL)


def read(body, content_type="text/csv", *, with_arms=True, **mapping):
    body = body.encode() if isinstance(body, str) else body
    mapping = OutcomeMapping.model_validate(mapping)
    return read_file(body, content_type, DEFINITION, mapping, with_arms=with_arms)


def values(*arguments, **mapping):
    """Each participant's values, from a file that must have no fault."""
    intake = read(*arguments, **mapping)
    assert intake.faults == []
    return {row.participant: row.values for row in intake.rows}


def places(intake):
    return [(fault.row, fault.column) for fault in intake.faults]
