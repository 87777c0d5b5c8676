"""A calibration holds for the design that was simulated, and for no design that would run differently."""

import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fingerprint import fingerprint
from psitrial.errors import Invalid
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

ENDPOINT = {"name": "change", "type": "normal", "better": "higher", "sd": 1, "margin": 0.3}
TRIAL = {
    "name": "Two doses (invented)",
    "arms": [{"name": "Low"}, {"name": "High"}],
    "endpoints": [ENDPOINT],
    "max_participants": 60,
    "cohort_size": 10,
    "max_open_cohorts": 3,
    "stopping": "mixture",
}
PACED = TRIAL | {"endpoints": [ENDPOINT | {"delay": 14}], "planned_per_week": 7}
# Under it, blinding matters even where it leaves the randomisation alone.
SCENARIO = {
    "name": "A recruiter who guesses",
    "means": {"Low": {"change": 0}, "High": {"change": 1}},
    "recruiter": {"prefers_by": 1},
}
RELEASED = "29bdba65f018f0c9b6a8337c1720961d11f4557865b24387f27f814edf028e46"  # of TRIAL, as released
OF_CONDUCT = {
    "name": "Another name",
    "id_pattern": r"\d{3}",
    "ids": "loose",
    "subgroups": ["site"],
    "withdrawal_reasons": ["Moved away"],
    "criteria": ["Has consented"],
    "approval": "required",
    "rehearsal": True,
}


def figures(trial):
    return simulate(parse_request({"trial": trial, "scenarios": [SCENARIO], "runs": 4})).scenarios


def calibrated(trial, version):
    design = fingerprint(parse_definition(trial, version))
    found = {
        "study": "local",
        "threshold": 2,
        "scenarios": ["flat"],
        "runs": 1_000,
        "false_claim_bound": 0.04,
    }
    return trial | {
        "stopping": "calibrated",
        "calibration": found | {"design": design, "rules_version": version},
    }


def test_only_fields_that_change_no_simulation_are_left_out():
    definition = parse_definition(PACED)
    changed = {name: definition.model_copy(update={name: -1}) for name in TrialDefinition.model_fields}
    del changed["endpoints"]  # which must be a list to be written
    left_out = {name for name, other in changed.items() if fingerprint(other) == fingerprint(definition)}
    assert left_out == {*OF_CONDUCT, "stopping", "calibration"}
    assert figures(PACED | OF_CONDUCT) == figures(PACED)
    assert figures(TRIAL | {"planned_per_week": 7}) == figures(TRIAL)
    assert parse_definition(calibrated(TRIAL, 3) | OF_CONDUCT | {"planned_per_week": 7}).calibration


@pytest.mark.parametrize(
    ("trial", "change"),
    [
        (TRIAL, {"blinded": True}),
        (TRIAL | {"randomisation": "blocks", "blinded": True}, {"blinded": False}),
        (PACED, {"planned_per_week": 1}),
    ],
)
def test_a_calibration_is_refused_after_a_change_of_blinding_or_pace(trial, change):
    assert figures(trial | change) != figures(trial)
    with pytest.raises(Invalid, match="made for another design"):
        parse_definition(calibrated(trial, 3) | change)


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_calibration_keeps_its_fingerprint(version):
    trial = calibrated(TRIAL, version) | {"blinded": True}
    assert parse_definition(trial, version).calibration.design == RELEASED
    with pytest.raises(Invalid) as refused:
        parse_definition(trial)
    assert [fault.message[:25] for fault in refused.value.faults] == ["holds under rules version"]
