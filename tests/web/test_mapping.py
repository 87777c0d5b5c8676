"""From an export to a saved mapping and recorded values, without writing JSON."""

import json

import pytest

from tests.intake.cases import CASES, TRIAL, check_result, mapping_for, reported, stored
from tests.serving import ADMIN_TOKEN, bearer
from tests.web.browsing import check_page, press, sign_in
from tests.web.invented import Inputs, visitor, words

EXPORT = (
    "record_id,redcap_event_name,group,score,events___1,events___2,safety_complete,igg\n"
    "1,baseline_arm_1,1,40,,,,\n1,week_12_arm_1,,51,1,0,2,ND\n"
    "2,baseline_arm_1,2,42,,,,\n2,week_12_arm_1,,-99,0,0,2,1:80\n"
    "3,baseline_arm_1,1,44,,,,\n3,week_12_arm_1,,55,0,0,0,\n"
)


@pytest.mark.slow
def test_a_statistician_maps_a_redcap_export_and_records_it(api, page):
    trial = api.create(TRIAL)
    sign_in(page, f"/ui{trial}", bearer(ADMIN_TOKEN))
    file = {"name": "redcap.csv", "mimeType": "text/csv", "buffer": EXPORT.encode()}
    page.get_by_label("File of outcomes").set_input_files(file)
    press(page, "Propose a mapping")
    page.get_by_role("radio", name="group").check()
    page.get_by_label("week_12").check()
    press(page, "Continue")
    page.get_by_text("'-99' is taken for missing").wait_for()
    check_page(page, "mapping-proposed")

    arm, ae, titre = (page.get_by_role("group", name=name, exact=True) for name in ("Arm", "ae", "titre"))
    arm.get_by_label("“1” means").select_option("A")
    arm.get_by_label("“2” means").select_option("B")
    ae.get_by_label("Column", exact=True).select_option("events___1")
    titre.get_by_label("Column", exact=True).select_option("igg")
    press(page, "Save the mapping")
    page.get_by_text("At which visit is 'titre' read?").wait_for()
    for option in page.get_by_label("week_12").all():
        option.check()
    press(page, "Continue")
    assert api.ok("GET", f"{trial}/mapping") == {}
    titre.get_by_label("“ND” means").fill("<10")
    press(page, "Show the values")
    page.get_by_role("cell", name="<10").wait_for()
    check_page(page, "mapping-edited")

    press(page, "Save the mapping")
    page.get_by_text("The mapping is saved").wait_for()
    page.get_by_label("in enrolment order").check()
    press(page, "Preview")
    press(page, "Confirm and record")
    page.get_by_text("Recorded redcap.csv").wait_for()
    assert stored(api, trial) == {
        "1": {"score": 51, "ae": 1, "titre": "<10"},
        "2": {"score": "NA", "ae": 0, "titre": 80},
        "3": {"score": 55},
    }


@pytest.fixture
def client(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield client


def propose(client, trial, name="dropout.csv", body=None):
    page = client.submit(f"/ui{trial}/mapping/propose", {"file": (name, body or (CASES / name).read_bytes())})
    if "At which visit is 'score' read?" not in words(page):
        return page
    answered = Inputs(page).values | {"answer.score.visit": "week 12"}
    return client.submit(f"/ui{trial}/mapping/propose", **answered)


def edit(client, trial, page, **changes):
    return client.submit(f"/ui{trial}/mapping/edit", **Inputs(page).values | changes)


def test_a_form_that_nobody_touched_saves_the_mapping_whole(api, client):
    mapping = {
        "participant": "ID",
        "where": {"arm": {"not": ["a|b", ""]}},
        "arm": {"labels": {"<i>": "a"}},
        "sequence": "n",
        "endpoints": {
            "score": {
                "where": {"week": ["12"]},
                "labels": {"?": None, "x": 0.1},
                "missing": ["-"],
                "unit": "kg",
            },
            "titre": {"column": "elsewhere", "event": ["e1", "e2"], "labels": {"neg": "<10"}},
        },
        "missing": ["ND"],
    }
    trial = api.create(TRIAL)
    before = api.ok("PUT", f"{trial}/mapping", json=mapping)
    page = propose(client, trial)
    assert "<i>" not in page.text
    assert "The mapping is saved" in words(edit(client, trial, page, save=""))
    assert api.ok("GET", f"{trial}/mapping") == before


def test_typed_json_replaces_the_choices_and_a_fault_keeps_the_file(api, client):
    trial = api.create(TRIAL)
    page = edit(client, trial, propose(client, trial), json='{"endpoints": {"scroe": "x"}}')
    assert (
        page.status_code == 422
        and "endpoint 'scroe'" in words(page)
        and "scroe" in Inputs(page).values["json"]
    )
    baseline = {"participant": "id", "endpoints": {"score": {"where": {"week": "0"}}}}
    unshown = edit(client, trial, page, json=json.dumps(baseline), save="")
    assert ("it is not saved yet" in words(unshown), api.ok("GET", f"{trial}/mapping")) == (True, {})
    assert "2 B 47" in words(edit(client, trial, page, json=json.dumps(baseline)))


@pytest.mark.parametrize(
    ("name", "body", "said"),
    [("notes.csv", b"1,2\n3,4\n", "no row that names"), ("a.xlsx", b"x", "not a readable")],
)
def test_a_file_with_nothing_to_map_is_explained(api, client, name, body, said):
    page = propose(client, api.create(TRIAL), name, body)
    assert (page.status_code, said in words(page)) == (422, True)


def test_a_box_that_looks_like_a_code_for_missing_has_a_control_for_its_meaning(api, client):
    trial = api.create(TRIAL)
    body = "participant,arm,events___1,events___na,safety_complete\n1,A,0,1,2\n"
    api.ok("PUT", f"{trial}/mapping", json={"endpoints": {"ae": "events___1"}})
    refused = client.submit(f"/ui{trial}/upload", {"file": ("boxes.csv", body)})
    assert "that it and 0 mean 0, and that 1 means 1" in words(refused)
    page = propose(client, trial, "boxes.csv", body)
    assert "'na' is taken for missing" in words(page) and "“na” means" in words(page)


@pytest.mark.slow
def test_a_statistician_answers_questions_and_keeps_the_tick_for_dropouts(api, page):
    case = reported("adam-window")
    trial = api.create(case.definition)
    sign_in(page, f"/ui{trial}/upload", bearer(ADMIN_TOKEN))
    body = case.body.partition(b"S12,Active,PAIN,Week 12")[0]
    file = {"name": case.file, "mimeType": "text/csv", "buffer": body}
    page.get_by_label("File of outcomes").set_input_files(file)
    page.locator("[name=absent]").check()
    page.get_by_label("in enrolment order").check()
    press(page, "Propose a mapping")
    page.get_by_text("At which visit is 'pain' read?").wait_for()
    assert page.get_by_role("button", name="Save the mapping").count() == 0
    check_page(page, "mapping-questions")
    page.get_by_label("Week 12").check()
    for button in ("Continue", "Save the mapping", "Preview", "Confirm and record"):
        press(page, button)
    page.get_by_text("Recorded adam-window.csv").wait_for()
    check_result(api, trial, case.expected | {"values": case.expected["values"] | {"S12": "NA"}}, True, "")


def test_a_column_that_is_chosen_by_hand_has_its_visit_asked(api, client):
    trial = api.create(TRIAL)
    page = propose(client, trial, "a.csv", "id,week,lab\n1,4,20\n1,12,40\n")
    page = edit(client, trial, page, **{"e2.column": "lab"})
    assert "At which visit is 'titre' read?" in words(page)
    answered = Inputs(page).values | {"answer.titre.visit": "week 12"}
    edit(client, trial, client.submit(f"/ui{trial}/mapping/propose", **answered), save="")
    sources = api.ok("GET", f"{trial}/mapping")["endpoints"]
    assert sources == {"titre": {"column": "lab", "where": {"week": "12"}}}


def test_a_second_condition_on_one_column_is_refused(api, client):
    trial = api.create(TRIAL)
    second = {"e0.1.column": "week", "e0.1.test": "not", "e0.1.values": "0"}
    page = edit(client, trial, propose(client, trial), save="", **second)
    assert (page.status_code, api.ok("GET", f"{trial}/mapping")) == (422, {})
    assert "'week' already has a condition" in words(page)


def test_a_mapping_is_proposed_afresh_for_an_endpoint_that_was_renamed(api, client):
    first, *others = TRIAL["endpoints"]
    trial = api.create(TRIAL | {"endpoints": [first | {"name": "total"}, *others], "constraints": []})
    api.ok("PUT", f"{trial}/mapping", json={"participant": "id", "endpoints": {"total": "score"}})
    api.ok("PUT", trial, json=TRIAL)
    page = propose(client, trial)
    assert "said of 'total' no longer fits" in words(page)
    edit(client, trial, page, save="")
    assert api.ok("GET", f"{trial}/mapping") == mapping_for("dropout.csv")
