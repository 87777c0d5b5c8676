import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.errors import Invalid
from tests.builders import binary, document, normal

WITH_CONTROL = [{"name": "placebo", "control": True}, {"name": "B"}]
TOX = [normal("x"), binary("tox", better="lower")]
TITRE = [normal("x", type="lognormal")]
SAFETY = {"at_most": 0.3, "probability": 0.9}


def limit(endpoint="x", **fields):
    return {"endpoint": endpoint} | fields


@pytest.mark.parametrize(
    ("fields", "field", "says"),
    [
        ({"arms": ["A", " a "]}, "arms[1].name", "duplicate of 'A'"),
        ({"arms": ["A"]}, "arms", "at least 2"),
        ({"arms": ["A", "B\x00"]}, "arms[1].name", "control characters"),
        ({"arms": [str(index) for index in range(501)]}, "arms", "at most 500"),
        ({"endpoints": [normal(str(index)) for index in range(11)]}, "endpoints", "at most 10"),
        ({"constraints": [limit(at_least=0)] * 51}, "constraints", "at most 50"),
        ({"max_participants": 1_000_001}, "max_participants", "1000000"),
        ({"max_participants": "600"}, "max_participants", "integer"),
        ({"cohortsize": 3}, "cohortsize", "'cohort_size'"),
        ({"endpoints": [normal("x", margins=1)]}, "endpoints[0].margins", "'margin'"),
        ({"endpoints": [normal("x"), normal("X")]}, "endpoints[1].name", "duplicate"),
        ({"endpoints": [normal("Arm")]}, "endpoints[0].name", "another name"),
        ({"endpoints": [normal("x", sd=None)]}, "endpoints[0].sd", "required"),
        ({"endpoints": [normal("x", sd=float("nan"))]}, "endpoints[0].sd", "finite"),
        ({"endpoints": [normal("x", sd=0)]}, "endpoints[0].sd", "greater"),
        ({"endpoints": [binary("x", sd=1)]}, "endpoints[0].sd", "remove it"),
        ({"endpoints": [binary("x", margin=10)]}, "endpoints[0].margin", "0.1 for ten"),
        ({"endpoints": [normal("x", type="lognormal", margin=0.67)]}, "endpoints[0].margin", "1.5-fold"),
        ({"endpoints": [normal("x", better="neither")]}, "endpoints", "'higher' or 'lower'"),
        ({"constraints": [limit("z", at_least=0)]}, "constraints[0].endpoint", "use one of 'x', 'y'"),
        ({"constraints": [limit(at_least=0, at_most=1)]}, "constraints[0]", "two constraints"),
        ({"constraints": [{"weights": {"x": 0}, "at_most": 1}]}, "constraints[0].weights", "differ from 0"),
        ({"constraints": [limit(at_least=0, versus="control")]}, "constraints[0].versus", "control: true"),
        (
            {"endpoints": TOX, "constraints": [limit("tox", at_most=30)]},
            "constraints[0].at_most",
            "0.3 for 30%",
        ),
        (
            {"endpoints": TOX, "constraints": [limit("tox", at_most=0.9, tolerance=0.1)]},
            "constraints[0].tolerance",
            "smaller",
        ),
        ({"endpoints": TITRE, "constraints": [limit(at_least=0)]}, "constraints[0].at_least", "above 0"),
        (
            {"constraints": [limit(at_least=2), limit("y", at_least=0), limit(at_most=1)]},
            "constraints[2]",
            "no mean",
        ),
        (
            {
                "constraints": [
                    limit(at_least=1),
                    limit("y", at_least=1),
                    {"weights": {"x": 1, "y": 1}, "at_most": 1},
                ]
            },
            "constraints[2]",
            "no mean",
        ),
        (
            {"endpoints": TOX, "constraints": [{"weights": {"tox": 2}, "at_least": 3}]},
            "constraints[0]",
            "no mean",
        ),
        ({"safety_rules": [limit(**SAFETY)]}, "safety_rules[0].endpoint", "binary"),
        ({"control_share": 0.2}, "control_share", "control: true"),
        ({"arms": WITH_CONTROL, "control_share": 0.2, "cohort_size": 1}, "cohort_size", "larger cohorts"),
        (
            {"arms": ["A", {"name": "B", "max_participants": 9}], "allocation": "external"},
            "arms[1].max_participants",
            "externally",
        ),
        ({"goal": "shortlist"}, "shortlist_size", "1 to 3"),
        ({"burn_in_per_arm": 201}, "max_participants", "603"),
        ({"correlation": [[1, 2], [2, 1]]}, "correlation", "nearer to 0"),
        ({"algorithm": "thompson"}, "algorithm", "'weakest-link'"),
        ({"algorithm": "ape", "constraints": [limit(at_least=0)]}, "constraints", "'e-cape'"),
        ({"stopping": "published"}, "stopping", "'ape'"),
        ({"stopping": "calibrated"}, "calibration", "study"),
    ],
)
def test_a_refusal_names_the_field_and_what_would_work(fields, field, says):
    with pytest.raises(Invalid) as refusal:
        parse_definition(document(**fields))
    assert [says in fault.message for fault in refusal.value.faults if fault.field == field] == [True]


def test_faults_are_reported_together():
    with pytest.raises(Invalid) as refusal:
        parse_definition(document("AA", endpoints=[normal("x", sd=None)], goal="shortlist"))
    assert refusal.value.fault_count == 3


def test_defaults_are_spelt_out_and_fit_a_tiny_cap():
    definition = parse_definition(document(max_participants=4, cohort_size=None))
    assert (definition.cohort_size, definition.burn_in_per_arm, definition.stopping) == (4, 1, "concurrent")


def warnings_of(trial):
    definition = parse_definition(trial)
    return " ".join(design_warnings(definition, translate(definition)))


def test_a_small_trial_is_told_how_little_it_can_prove():
    endpoints, constraints = [binary("response"), TOX[1]], [limit("tox", at_most=0.3)]
    warnings = warnings_of(
        document("ABCD", endpoints=endpoints, constraints=constraints, max_participants=120)
    )
    assert "“tox at most 30%” is shown broken only at 20 or more in 30" in warnings
    assert "add a safety rule" in warnings


@pytest.mark.parametrize(("stopping", "radius"), [("mixture", 4.87), ("concurrent", 4.3)])
def test_the_smallest_provable_difference_is_in_the_endpoints_units(stopping, radius):
    # ρ = 10 and L = log 20, so the radius is 10 · sqrt(2 · 0.022 · (log 20 + log 11)) = 4.87.
    # Within cohorts there is one mixture and not two, which halves the log 11.
    warnings = warnings_of(
        document(
            "AB", endpoints=[normal("x", sd=10, better="lower")], max_participants=200, stopping=stopping
        )
    )
    assert f"the smallest difference in x that can be shown is about {radius}" in warnings
