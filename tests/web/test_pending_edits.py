"""A draft whose form shows another design than the trial has."""

import pytest

from psitrial.service.trials.stored import sheets
from psitrial.service.web.design.keeping import mark_pending_edits
from tests.api.trials import LEVEL, act, enrol, problem
from tests.builders import document
from tests.serving import ADMIN_TOKEN
from tests.web.drafting import Opened, begun
from tests.web.invented import confirmed, visitor, words


@pytest.fixture
def client(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield client


def edited(client, **fields):
    """δ is changed from 20% to 5%, after an arm's name was blanked."""
    trial = begun(client, document=document(delta=0.2, **fields))
    arms = Opened(client, trial, "arms")
    arms.send({arms.cell(r"arms\..*\.name"): ""})
    Opened(client, trial, "claims").send({"trial.delta": "0.05"})
    return trial


def mend(client, trial):
    arms = Opened(client, trial, "arms")
    arms.send({arms.cell(r"arms\..*\.name"): "A"})


def allocation(api, trial):
    return api.post(f"{trial}/next-allocation", json={"participants": ["1"]})


def test_nothing_locks_a_draft_until_its_edits_are_finished(api, client):
    trial, external = edited(client), edited(client, allocation="external")
    for refused in (
        allocation(api, trial),
        act(api, trial, "close"),
        enrol(api, external, [(1, "A", LEVEL)]),
    ):
        assert "unfinished edits" in problem(refused, 409)["detail"]
    assert client.submit(f"/ui{trial}/allocate", participant="1").status_code == 409
    assert "Unfinished edits" in words(client.get(f"/ui{trial}/protocol"))
    mend(client, trial)
    allocation(api, trial).raise_for_status()
    assert api.ok("GET", trial)["definition"]["delta"] == 0.05


def test_a_copy_keeps_the_edits(api, client):
    copy = api.ok("POST", f"{edited(client)}/copy")
    trial = f"/trials/{copy['id']}"
    assert (copy["pending_edits"], allocation(api, trial).status_code) == (True, 409)
    mend(client, trial)
    definition = api.ok("GET", trial)["definition"]
    assert (definition["name"], definition["delta"]) == ("Invented trial (copy)", 0.05)


@pytest.mark.parametrize("way", ["page", "api"])
def test_edits_that_are_discarded_leave_the_form_and_free_the_trial(api, client, way):
    trial = edited(client)
    if way == "page":
        confirmed(client, client.submit(f"/ui{trial}/discard"))
    else:
        api.ok("PUT", trial, json=document(delta=0.2))
    assert Opened(client, trial, "claims").shown["trial.delta"] == "0.2"
    allocation(api, trial).raise_for_status()


def test_a_fault_in_a_scenario_does_not_hold_up_the_trial(api, client):
    trial = begun(client)
    scenarios = Opened(client, trial, "scenarios")
    scenarios.send({scenarios.cell(r"scenarios\..*\.means.*"): "high"})
    assert not api.ok("GET", trial)["pending_edits"]


def test_the_drafts_of_an_earlier_release_are_marked_when_the_service_starts(api, client):
    trials = [edited(client), begun(client)]
    with api.service.database.write_service() as (session, _):
        for trial_id in (trial.removeprefix("/trials/") for trial in trials):
            sheet = sheets.stored_sheet(session, trial_id)
            del sheet["pending"]
            sheets.keep_sheet(session, trial_id, sheet)
    mark_pending_edits(api.service)
    assert [api.ok("GET", trial)["pending_edits"] for trial in trials] == [True, False]
