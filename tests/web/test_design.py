"""The design form, as text that goes to a request and back."""

import pytest

from app.design.checks import parse_definition
from app.simulations.studies.request import parse_request
from app.simulations.studies.study import simulate
from app.web.design.draft import Draft
from app.web.design.reports import Study
from app.web.frame.rendering import templates
from tests.serving import ADMIN_TOKEN
from tests.web.invented import COV_BOOST, COV_BOOST_MEANS, DOSE_MEANS, DOSES, visitor, words

STUDY = {"trial": DOSES, "scenarios": [{"name": "hoped", "means": DOSE_MEANS}], "runs": 2}
FULL = DOSES | {
    "arms": [{"name": "Low dose", "control": True, "features": [1, 0.5]}, *DOSES["arms"][1:]],
    "constraints": [*DOSES["constraints"], {"weights": {"igg": 1, "tox": -3}, "at_least": 0}],
    "safety_rules": [{"endpoint": "tox", "at_most": 0.4, "probability": 0.9}],
    "correlation": [[1, 0.2], [0.2, 1]],
    "control_share": 0.2,
    "blinded": True,
}


@pytest.fixture
def client(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield client


@pytest.mark.parametrize(
    "study",
    [
        {"trial": COV_BOOST, "scenarios": [{"name": "published", "means": COV_BOOST_MEANS}]},
        {
            "trial": FULL,
            "scenarios": [{"name": "gappy", "means": DOSE_MEANS, "missing": {"igg": 0.1}}],
            "compare": [FULL | {"name": "Other", "algorithm": "uniform", "delta": 0.1}],
            "sizing": {"probability": 0.8},
        },
    ],
)
def test_a_study_comes_back_from_the_form_unchanged(study):
    study = study | {"equal_allocation": True}
    assert parse_request(Draft.of(study).request()) == parse_request(study)


def test_removing_an_endpoint_takes_its_means_and_leaves_its_constraint_to_no_other():
    draft = Draft.of(STUDY).without_row("arms.0").without_row("endpoints.1").with_row("endpoints")
    draft.values["endpoints.1.name"] = "fever"
    request = draft.request()
    assert request["scenarios"][0]["means"] == {
        "Middle dose": {"igg": 900, "fever": ""},
        "High dose": {"igg": 1300, "fever": ""},
    }
    assert "endpoint" not in request["trial"]["constraints"][0]


@pytest.mark.parametrize(
    ("name", "typed", "said"),
    [
        ("trial.max_participants", "", "Field required."),
        ("trial.delta", "nan", "Input should be"),
        ("trial.other", "{", "Is not valid JSON"),
        ("trial.other", "[1]", "Must be a JSON object"),
        ("arms.2.name", "low  DOSE", "Duplicate of 'Low dose'"),
        ("endpoints.0.sd", "", "Required: give the largest standard deviation"),
        ("constraints.0.at_most", "30", "Must lie strictly between 0 and 1"),
        ("means.0.1.0", "", "Input should be a valid number."),
        ("study.runs", "1000000", "Runs × arms × max_participants"),
    ],
)
def test_a_fault_is_shown_beside_its_field_and_what_was_typed_is_kept(client, name, typed, said):
    draft = Draft.of(STUDY | {"trial": DOSES | {"max_participants": 90_000}})
    page = client.submit("/ui/design", **draft.values | {name: typed, "do": "simulate"})
    assert page.status_code == 422
    assert f'id="fault-{name}">{said}'.replace("'", "&#39;") in page.text
    assert f'aria-describedby="fault-{name}" value="{typed}"' in page.text


def test_the_form_checks_saves_and_creates_a_definition_without_its_scenarios(api, client):
    values = Draft.of(STUDY).without_row("scenarios.0").values
    assert "add a safety rule" in words(client.submit("/ui/design", **values, do="check"))
    saved = client.submit("/ui/design", **values, do="save").json()
    assert saved == parse_definition(DOSES).plain()
    created = client.submit("/ui/design", **values, do="create").headers["location"]
    assert api.ok("GET", created.removeprefix("/ui").partition("?")[0])["definition"] == saved


def test_a_simulation_shows_progress_and_can_be_cancelled_and_reopened(client):
    values = Draft.of(STUDY | {"runs": 500_000}).values
    address = client.submit("/ui/design", **values, do="simulate").headers["location"]
    try:
        assert "of 500,000 runs" in words(client.get(address))
        assert client.get(f"{address}/report.html").status_code == 409
    finally:
        client.submit(f"{address}/cancel")
    assert "This simulation was cancelled." in words(client.get(address))
    assert 'value="500000"' in client.get(f"{address}/design").text


def test_a_report_has_no_row_for_certifying_when_no_design_has_a_proof():
    trial = DOSES | {"algorithm": "e-cape", "stopping": "published-heuristic", "goal": "pareto"}
    request = parse_request(STUDY | {"trial": trial})
    study = Study(request, simulate(request))
    (section,) = study.sections()
    assert "Ends recommended, without proof" in section.measures
    assert "certified" not in "".join(section.measures)


@pytest.mark.parametrize(
    ("search", "said"),
    [
        ({"sizing": {"probability": 0.5}}, "design A meets its goal in at least 50%"),
        (
            {"calibrate": True, "runs": 12, "trial": DOSES | {"delta": 0.5, "max_participants": 60}},
            "It has no proof.",
        ),
    ],
)
def test_a_report_gives_what_a_search_found(search, said):
    request = parse_request(STUDY | search)
    job = {"id": "study", "ended_at": "2026-01-01T12:00:00Z"}
    page = templates.get_template("design/report.html").render(
        job=job, study=Study(request, simulate(request))
    )
    assert said in " ".join(page.split())
