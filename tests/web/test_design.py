"""The workbench's form: what it holds, what it says of mistakes, and how it keeps the work."""

import json

import pytest

from psitrial.definition.checks import parse_definition
from psitrial.resources import EXAMPLES
from psitrial.service.web.design import starters
from psitrial.service.web.design.form import filling, typed
from psitrial.service.web.design.form.review import Review
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.service.web.design.form.steps import STEPS
from psitrial.service.web.design.layout import Layout
from psitrial.simulations.scenarios.offered import offered_scenarios
from psitrial.simulations.scenarios.scenario import Scenario
from psitrial.simulations.studies.request import parse_request
from tests.api.test_cohort_strata import in_cohorts
from tests.api.test_lack_of_response import design as with_response_rule
from tests.api.test_ratios_and_grades import uncontrolled, vaccine
from tests.builders import example
from tests.serving import ADMIN_TOKEN
from tests.simulations.invented import study as study_of
from tests.web.drafting import Opened, begun
from tests.web.invented import DOSE_MEANS, DOSES, hidden, secret, visitor, words

pytestmark = pytest.mark.slow

STUDY = {"trial": DOSES, "scenarios": [{"name": "hoped", "means": DOSE_MEANS}], "runs": 2}
ADAPTIVE = DOSES | {
    "arms": [
        {"name": "Low dose", "control": True, "features": [1, 0.5]},
        {"name": "Middle dose", "max_participants": 500},
        {"name": "High dose"},
    ],
    "endpoints": [DOSES["endpoints"][0] | {"lower_limit": 20, "cover_margin": 2}, DOSES["endpoints"][1]],
    "constraints": [
        *DOSES["constraints"],
        {"weights": {"igg": 1, "tox": -3}, "at_least": 0},
        {"endpoint": "igg", "at_least": 1.1, "versus": "control"},
    ],
    "safety_rules": [{"endpoint": "tox", "at_most": 0.4, "probability": 0.9, "min_participants": 4}],
    "correlation": [[1, 0.2], [0.2, 1]],
    "control_share": 0.2,
    "equal_share": 0.1,
    "blinded": True,
    "ids": "loose",
    "id_pattern": r"\d{3}, [A-Z]",
}
STAGED = {name: DOSES[name] for name in ("name", "endpoints", "constraints")} | {
    "arms": [DOSES["arms"][0] | {"ratio": 2}, *DOSES["arms"][1:]],
    "goal": "choose",
    "choose_by": {"weights": {"igg": 0.2, "tox": -1}, "margin": 0.1, "prefer": "first"},
    "stopping": "staged",
    "looks": [10, 20, 30],
    "spending": [0, 0.5, 1],
    "futility": 0.05,
    "max_open_cohorts": 1,
    "dose_order": True,
}
ROUGH = {
    "name": "rough",
    "means": DOSE_MEANS,
    "missing": {"igg": 0.1, "tox": {"High dose": 0.2}},
    "sd": {"igg": {"Low dose": 0.9}},
    "drift": {"change": {"igg": 1.2}, "over": 100},
    "correlation": [[1, -0.3], [-0.3, 1]],
    "delay": {"igg": 4, "tox": 4},
    "event_delay": {"tox": 1},
    "recruitment_rate": 2.5,
    "degrees_of_freedom": 4,
    "apply_lower_limit": False,
}
PILOT = {"name": "pilot", "data": [{"arm": arm, "values": {"igg": 50, "tox": 0}} for arm in DOSE_MEANS]}


@pytest.fixture
def client(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield client


def definition_of(api, trial):
    return api.ok("GET", trial)["definition"]


@pytest.mark.parametrize(
    "study",
    [
        *(starters.study_of(name) for name in (*starters.KINDS, *starters.WORKED) if name != "blank"),
        {"trial": json.loads((EXAMPLES / "four-dose-choose.json").read_bytes()), "scenarios": []},
        {"trial": ADAPTIVE, "scenarios": [ROUGH, PILOT]},
        {"trial": example("exacerbations"), "scenarios": [example("exacerbations-active")]},
        study_of(vaccine(), [[0.4], [0.1]]),
        {"trial": uncontrolled(), "scenarios": []},
        {"trial": with_response_rule(), "scenarios": []},
        {"trial": in_cohorts(adjust_for=["age", "site"], randomisation="blocks"), "scenarios": []},
        *(
            {"trial": STAGED | {"spending": spending}, "scenarios": [ROUGH]}
            for spending in ([0, 0.5, 1], "pocock", 0.5)
        ),
    ],
)
def test_a_design_and_its_scenarios_come_back_from_the_form_unchanged(study):
    sheet, definition = Sheet(), parse_definition(study["trial"])
    filling.fill_trial(sheet, definition)
    for scenario in study["scenarios"]:
        filling.add_row(
            sheet, "scenarios", Scenario.model_validate(scenario).model_dump(exclude_defaults=True)
        )
    review = Review(sheet, lambda definition: None)
    assert review.definition.plain() == definition.plain()
    if study["scenarios"]:
        assert review.problems() == []
        assert review.own.scenarios == parse_request(study).scenarios
        assert [one.is_null for one in review.offered][:1] == [True]


def test_in_the_null_every_candidate_is_on_the_edge_of_each_requirement_of_benefit():
    request = parse_request(starters.study_of("survival"))
    control, *candidates = offered_scenarios(request.trial, request.scenarios)[0].scenario.means.values()
    assert control["symptoms"] == pytest.approx(0.5)
    assert candidates == [pytest.approx({"survival": control["survival"], "symptoms": 0.6})] * 2


@pytest.mark.parametrize(
    ("read", "text", "meant"),
    [
        *((typed.number, text, 0.3) for text in ("0.3", "0,3", ".3", "30%", "30 %", "3e-1")),
        (typed.number, "−1.5", -1.5),
        (typed.number, "3,827.6", 3827.6),
        (typed.whole_number, "2,883", 2883),
        *((typed.numbers, text, [20, 40]) for text in ("20, 40", "20,40", "20 40", "20; 40;")),
        (typed.numbers, "0,2; 1", [0.2, 1]),
        (typed.words, "mild, or none; severe", ["mild, or none", "severe"]),
    ],
)
def test_a_number_is_read_as_people_type_it(read, text, meant):
    assert read(text) == meant


@pytest.mark.parametrize("text", ["1,500", "nan", "1e999999999", "two", "1,2,3"])
def test_a_number_that_is_in_doubt_is_refused(text):
    with pytest.raises(ValueError, match="write"):
        typed.number(text)


@pytest.mark.parametrize(
    ("step", "cell", "text", "said"),
    [
        ("size", "trial.max_participants", "", "Fill this in."),
        ("size", "trial.burn_in_per_arm", "40000", None),
        ("claims", "trial.delta", "5", "It must be below 1."),
        (
            "claims",
            r"constraints.*limit",
            "30",
            "It must lie strictly between 0 and 1 on a yes-or-no endpoint",
        ),
        ("arms", r"arms\.a2\.name", "low  DOSE", "Duplicate of &#39;Low dose&#39;"),
        ("endpoints", r"endpoints.*\.sd", "", "Required: give the largest standard deviation"),
        ("scenarios", r".*means\.a1\.e4", "70", "Middle dose, tox: It is a rate from 0 to 1"),
        ("simulate", "study.runs", "1000000", "This study is too large"),
    ],
)
def test_a_fault_stands_beside_its_input_in_the_forms_words_and_stops_a_study(
    api, client, step, cell, text, said
):
    trial = begun(client, document=STUDY | {"trial": DOSES | {"max_participants": 90_000}})
    before, form = definition_of(api, trial), Opened(client, trial, step)
    cell = form.cell(cell)
    form.send({cell: text})
    form = Opened(client, trial, step)
    assert form.shown[cell] == text
    if said:
        assert f'id="fault-{cell}">{said}' in form.page.text
    else:
        assert "raise it, or lower “Burn-in per arm”" in words(form.page)
    assert definition_of(api, trial) == before
    assert "Nothing was simulated." in words(Opened(client, trial, "simulate").send(do="simulate"))
    assert api.pages(f"{trial}/simulations") == []


def test_rows_keep_their_means_and_constraints_through_renaming_moving_and_removal(api, client):
    trial = begun(client, document=STUDY)
    arms = Opened(client, trial, "arms")
    arms.send({"arms.a2.name": "Top"}, do="raise arms.a2")
    Opened(client, trial, "arms").send(do="remove arms.a0")
    Opened(client, trial, "endpoints").send({"endpoints.e4.name": "fever"})
    study = client.get(f"/ui{trial}/study.json").json()
    assert study["scenarios"][0]["means"] == {
        "Top": {"igg": 1300, "fever": 0.6},
        "Middle dose": {"igg": 900, "fever": 0.12},
    }
    assert parse_request(study).trial.plain() == definition_of(api, trial)
    assert definition_of(api, trial)["constraints"][0]["endpoint"] == "fever"

    Opened(client, trial, "endpoints").send(do="remove endpoints.e4")
    Opened(client, trial, "endpoints").send(do="add endpoints")
    assert "Requirement 1, Endpoint : fill this in" in words(Opened(client, trial, "claims").page)


def test_two_people_editing_at_once_keep_both_changes_or_are_told(api, client):
    trial = begun(client, document=STUDY)
    with visitor(api, secret(api.role("statistician", trial))) as colleague:
        mine, theirs = Opened(client, trial, "size"), Opened(colleague, trial, "size")
        theirs.send({"trial.max_participants": "600"})
        assert mine.send({"trial.cohort_size": "24"}).status_code == 303
        clash = mine.send({"trial.max_participants": "700"}, do="go conduct")
        assert clash.status_code == 409
        assert "someone else has just made this “600”, so your “700” was not saved" in words(clash)
        stored = definition_of(api, trial)
        assert (stored["max_participants"], stored["cohort_size"]) == (600, 24)

        mine = Opened(client, trial, "arms")
        Opened(colleague, trial, "arms").send(do="remove arms.a1")
        assert "has just removed" in words(mine.send({"arms.a1.name": "Medium"}))


def test_a_definition_that_the_api_replaces_shows_in_the_form_and_is_not_put_back(api, client):
    trial = begun(client, document=STUDY)
    stale = Opened(client, trial, "size")
    api.ok("PUT", trial, json=DOSES | {"max_participants": 450, "delta": 0.1})
    stale.send({"trial.cohort_size": "24"})
    stored = definition_of(api, trial)
    assert (stored["max_participants"], stored["delta"], stored["cohort_size"]) == (450, 0.1, 24)
    assert client.get(f"/ui{trial}/study.json").json()["scenarios"][0]["means"] == DOSE_MEANS


def test_a_double_click_makes_one_draft_one_row_and_one_study(api, client):
    once = hidden(client.get("/ui/design"), "once")
    first, again = (
        client.submit("/ui/design", kind="blank", once=once).headers["location"] for _ in range(2)
    )
    assert first == again
    trial = begun(client, document=STUDY)
    arms, simulate = Opened(client, trial, "endpoints"), Opened(client, trial, "simulate")
    assert len({simulate.send(do="simulate").headers["location"] for _ in range(2)}) == 1
    for _ in range(2):
        arms.send(do="add endpoints")
    assert len(definition_of(api, trial)["endpoints"]) == 3


def test_a_draft_is_copied_and_deleted_and_a_locked_one_only_copied(api, client):
    trial = begun(client, document=STUDY)
    stale = Opened(client, trial, "size")
    api.allocate(trial, "007")
    refused = stale.send({"trial.max_participants": "90"})
    assert (refused.status_code, "Your change was not saved." in words(refused)) == (409, True)
    assert client.submit(f"/ui{trial}/delete").status_code == 409

    copy = client.submit(f"/ui{trial}/copy").headers["location"].removesuffix("/edit")
    assert client.get(f"{copy}/study.json").json()["scenarios"][0]["means"] == DOSE_MEANS
    question = client.submit(f"{copy}/delete")
    assert client.get(copy).status_code == 200
    client.submit(f"{copy}/delete", confirmed=hidden(question, "confirmed"))
    assert client.get(copy).status_code == 404


def test_an_import_replaces_the_whole_or_nothing_and_pilot_data_becomes_a_scenario(api, client):
    trial = begun(client, "blank")

    def imported(document):
        return client.submit(f"/ui{trial}/import", files={"file": ("a.json", json.dumps(document))})

    before = definition_of(api, trial)
    assert "In the file, arms[0].name" in words(imported(DOSES | {"arms": [{"name": 3}, {"name": "B"}]}))
    assert definition_of(api, trial) == before
    imported(ADAPTIVE)
    imported(ROUGH)
    assert definition_of(api, trial) == parse_definition(ADAPTIVE).plain()
    rows = "".join(f"{n},{arm},50,0\n" for n, arm in enumerate(DOSE_MEANS))
    client.submit(f"/ui{trial}/pilot", files={"file": ("pilot.csv", f"participant,arm,igg,tox\n{rows}")})
    rough, pilot, *offered = client.get(f"/ui{trial}/study.json").json()["scenarios"]
    assert (rough, pilot["data"]) == (ROUGH, PILOT["data"])
    assert offered[0]["name"] == "Null: no arm works"


@pytest.mark.parametrize("name", [*starters.KINDS, *starters.WORKED])
def test_no_step_shows_a_cell_twice_for_the_second_would_undo_an_edit_of_the_first(name):
    sheet = Sheet()
    filling.fill_trial(sheet, parse_definition(starters.study_of(name)["trial"]))
    rows = [row for step in STEPS.values() for card in Layout(sheet, {}).cards(step) for row in card.rows]
    cells = [box.name for row in rows for field in (*row.fields, *row.more) for box in field.boxes]
    assert (len(cells), sheet.pinned) == (len(set(cells)), [])


@pytest.mark.parametrize(
    ("name", "cell", "text", "said"),
    [
        ("dose", "endpoints.e3.margin", "", "Give 'response' a “Margin”:"),
        ("dose", "endpoints.e3.better", "neither", "Give 'response' a direction that is better"),
        ("survival", "arms.a0.control", "", "tick an arm as the control, under Arms"),
        ("survival", "trial.stopping", "concurrent", "needs planned looks; choose them under Size and looks"),
    ],
)
def test_a_fault_names_the_input_that_mends_it(name, cell, text, said):
    sheet = Sheet()
    filling.fill_trial(sheet, parse_definition(starters.study_of(name)["trial"]))
    sheet.values |= {cell: text, "trial.max_participants": "600"}
    assert said in " ".join(problem.message for problem in Review(sheet, lambda _: None).problems())
