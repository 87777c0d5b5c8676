"""What an EDC can learn from a reply is either audited or withheld."""

import pytest

from tests.api.trials import LEVEL, events, problem, slots
from tests.builders import document


@pytest.fixture
def recorded(api):
    trial = api.create(document())
    slots(api, trial, "1", "2")
    api.report(trial, {"1": {"x": 12.5}}).raise_for_status()
    return trial, api.role("edc", trial)


def send(api, recorded, values, query="", participant="1", **more):
    body = {"outcomes": [{"participant": participant, "values": values}]} | more
    return api.post(f"{recorded[0]}/outcomes{query}", json=body, headers=recorded[1])


def readings(api, recorded):
    found = events(api, recorded[0], "outcomes.read")
    return [event["details"] for event in found if event["by"]["role"] == "edc"]


def test_a_refusal_that_shows_a_stored_value_is_an_event_and_changes_nothing_else(api, recorded):
    assert "12.5" in problem(send(api, recorded, {"x": 0, "y": 1}), 409)["detail"]
    assert readings(api, recorded) == [{"participants": ["1"], "through": "a conflict"}]
    assert len(events(api, recorded[0], "outcomes.recorded")) == 1
    assert api.ok("GET", f"{recorded[0]}/audit/check")["intact"]


@pytest.mark.parametrize(("x", "more"), [(0, {}), (0, {"reason": "curious"}), (12.5, {})])
def test_a_dry_run_that_shows_or_confirms_a_stored_value_is_an_event(api, recorded, x, more):
    send(api, recorded, {"x": x}, "?dry_run=true", **more).raise_for_status()
    assert readings(api, recorded) == [{"participants": ["1"], "through": "a dry run"}]


def test_a_dry_run_of_new_values_and_an_upload_sent_again_are_not(api, recorded):
    send(api, recorded, LEVEL, "?dry_run=true", participant="2").raise_for_status()
    assert send(api, recorded, {"x": 12.5}).json()["unchanged"] == 1
    assert readings(api, recorded) == []


def test_a_blinded_edc_is_not_told_that_the_last_participant_filled_an_arm(api):
    arms = [{"name": "Placebo", "control": True}, {"name": "Drug", "max_participants": 3}]
    trial = api.create(document(arms, blinded=True, algorithm="uniform", cohort_size=1, max_open_cohorts=50))
    edc = api.role("edc", trial)
    while (answer := api.allocate(trial, headers=edc))["status"] == "allocated":
        pass
    assert api.pages(f"{trial}/allocations")[-1]["arm"] == "Drug"
    assert (answer["reason"], api.allocate(trial)["reason"]) == ("outcomes", "enrolment_ended")
    api.ok("POST", f"{trial}/close", json={"reason": "enough"})
    assert api.allocate(trial, headers=edc)["reason"] == "enrolment_ended"
