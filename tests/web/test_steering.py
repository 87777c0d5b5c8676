"""Steering from the pages, and the audit trail's own."""

from itertools import cycle

import pytest
from sqlalchemy import text

from tests.api.trials import TOX
from tests.builders import document
from tests.serving import ADMIN_TOKEN
from tests.web.invented import DOSES, confirmed, played, visitor, words

VERSUS = DOSES | {
    "arms": [DOSES["arms"][0] | {"control": True}, *DOSES["arms"][1:]],
    "constraints": [{"endpoint": "igg", "at_least": 2, "versus": "control"}],
}


@pytest.fixture
def client(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield client


def test_closing_the_control_says_first_that_it_ends_the_trial(api, client):
    trial = played(api, VERSUS, cohorts=1)
    question = client.submit(f"/ui{trial}/arms/close", arm="Low dose", reason="Out of stock")
    assert "The trial finishes at once, for good" in words(question)
    dry_run = api.ok("POST", f"{trial}/arms/close?dry_run=true", json={"arm": "Low dose", "reason": "x"})
    assert (dry_run["state"], dry_run["enrolment"]) == ("finished", "finished")
    assert api.ok("GET", f"{trial}/analysis")["closed_arms"] == []
    assert confirmed(client, question).status_code == 303
    assert api.ok("GET", trial)["state"] == "finished"


def test_with_a_value_pending_no_page_then_says_enrolling(api, client):
    trial = played(api, VERSUS, cohorts=1)
    api.allocate(trial, "pending")
    question = client.submit(f"/ui{trial}/arms/close", arm="Low dose", reason="Out of stock")
    assert "This ends enrolment" in words(question)
    confirmed(client, question)
    for role in ("statistician", "edc"):
        for path in ("/ui/trials", f"/ui{trial}"):
            seen = words(api.get(path, headers=api.role(role, trial)))
            assert ("nrolling" in seen, "Awaiting outcomes" in seen) == (False, True)


def test_ending_enrolment_says_whom_the_last_look_leaves_out(api, client):
    trial = played(api, cohorts=1)
    api.allocate(trial, "one", "two")
    question = client.submit(f"/ui{trial}/close", reason="No funds", now="on")
    assert "The last look leaves out 2 participants" in words(question)
    assert api.ok("GET", trial)["state"] == "enrolling"
    confirmed(client, question)
    assert api.ok("GET", f"{trial}/certificate")["reason"] == "No funds"


def test_the_audit_page_names_who_and_what_changed_and_keeps_readings_apart(api, client):
    trial = api.create(DOSES)
    api.allocate(trial, "007", "0%7")
    api.report(trial, {"007": {"igg": 10}, "0%7": {"igg": 55}}).raise_for_status()
    api.report(trial, {"007": {"igg": 11}}, reason="A slip").raise_for_status()
    api.ok("GET", f"{trial}/analysis")

    def shown(query=""):
        return words(client.get(f"/ui{trial}/audit?{query}"))

    assert "Corrected 007: igg from 10 to 11 Reason: A slip" in shown()
    assert ["Interim results read" in shown(query) for query in ("", "kind=views")] == [False, True]
    assert "Values read" in shown("kind=views")
    one = shown("participant=0%257")
    assert ("0%7: igg 55" in one, "007" in one) == (True, False)
    found = api.pages(f"{trial}/audit?participant=007&action=outcomes.recorded&limit=1")
    assert [event["reason"] for event in found] == [None, "A slip"]


def test_the_audit_page_checks_the_chain(api, client):
    trial = played(api, cohorts=1)
    assert "The chain is intact" in words(client.get(f"/ui{trial}/audit/check"))
    with api.service.database.write() as session:
        edit = "UPDATE participants SET site = 'Edited' WHERE trial_id = :id AND sequence = 1"
        session.execute(text(edit), {"id": trial.rpartition("/")[2]})
    failed = words(client.get(f"/ui{trial}/audit/check"))
    assert ("The check has failed" in failed, "P000001" in failed) == (True, True)


def test_under_planned_looks_a_selected_arm_can_still_be_closed_and_that_asks_first(api, client):
    rule = {"endpoint": "tox", "at_most": 0.3, "probability": 0.9}
    fields = {
        "goal": "screen",
        "stopping": "staged",
        "looks": [4, 8],
        "randomisation": "blocks",
        "cohort_size": None,
        "safety_rules": [rule],
    }
    trial = api.create(document(endpoints=TOX, constraints=[{"endpoint": "x", "at_least": 0}], **fields))
    # Symmetric, since four random values can look skewed enough for the guard to hold the claim back.
    values = {arm: cycle([mean - 1, mean + 1]) for arm, mean in {"A": 30, "B": 0, "C": 0}.items()}
    api.play(trial, lambda arm: {"x": next(values[arm]), "tox": 0}, cohorts=1)
    item = api.ok("GET", f"{trial}/safety")["items"][0]
    assert (item["closed"], item["events_to_close"]) == (False, 4)
    page = words(client.get(f"/ui{trial}"))
    assert "A 4 0 Selected It enrols no more." in page
    assert ("Arm to close Choose… A B C" in page, "Arm to reopen" in page) == (True, False)
    question = client.submit(f"/ui{trial}/arms/close", arm="A", reason="A late death")
    assert "reopened only within this stage" in words(question)


def test_the_first_participant_is_said_to_lock_the_design(api, client):
    trial, locks = api.create(DOSES), "The first participant locks the trial's design"
    assert "This is a draft" in words(client.get(f"/ui{trial}"))
    question = client.submit(f"/ui{trial}/allocate", participant="1")
    assert locks in words(question)
    confirmed(client, question)
    assert locks not in words(client.submit(f"/ui{trial}/allocate", participant="2"))
    assert "This is a draft" not in words(client.get(f"/ui{trial}"))

    external = api.create(DOSES | {"allocation": "external"})
    file = {"file": ("a.csv", b"participant,sequence,arm,igg\n1,1,Low dose,5\n")}
    assert locks in words(client.submit(f"/ui{external}/upload", files=file))


def test_the_latest_events_name_who_and_which_arm_in_words_and_give_no_value(api):
    trial = api.create(DOSES)
    api.allocate(trial, "007")
    api.report(trial, {"007": {"igg": 4321}}).raise_for_status()
    api.ok("POST", f"{trial}/arms/close", json={"arm": "High dose", "reason": "Out of stock"})
    latest = words(api.get(f"/ui{trial}")).partition("Latest in the audit trail")[2]
    assert "Arm closed High dose, before the first look Reason: Out of stock" in latest
    assert ("Values recorded 007" in latest, "4321" in latest) == (True, False)
