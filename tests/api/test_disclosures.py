"""What an EDC can learn from a reply is either audited or withheld."""

import pytest

from tests.api.test_families import TIMED, started
from tests.api.trials import LEVEL, events, problem, slots
from tests.builders import binary, document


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


def test_a_stale_preview_that_shows_a_value_to_differ_is_an_event(api, recorded):
    problem(send(api, recorded, {"x": 0}, "?preview=stale", reason="a typo"), 409)
    assert readings(api, recorded) == [{"participants": ["1"], "through": "a conflict"}]


def test_reading_a_time_to_an_event_is_an_event_while_it_is_unfinished_too(api):
    trial = started(api, TIMED)
    api.report(trial, {"1": {"os": {"time": 9, "event": True}}, "2": {"os": {"time": 9, "event": False}}})
    opened = trial, api.role("edc", trial)
    assert "is recorded" in problem(send(api, opened, {"os": {"time": 5, "event": False}}), 409)["detail"]
    assert "event_free" in api.get(f"{trial}/participants/record?participant=2", headers=opened[1]).text
    assert readings(api, opened) == [{"participants": ["1"], "through": "a conflict"}, {"participant": "2"}]


def test_a_withdrawal_that_is_refused_for_a_recorded_event_is_an_event(api):
    trial = api.create(document(endpoints=[binary("tox", better="lower", window=28)]))
    slots(api, trial, "1")
    api.report(trial, {"1": {"tox": 1}}).raise_for_status()
    edc, body = api.role("edc", trial), {"participant": "1", "reason": "moved away"}
    assert "is recorded" in api.post(f"{trial}/participants/withdraw", json=body, headers=edc).text
    assert readings(api, (trial,)) == [{"participants": ["1"], "through": "a withdrawal"}]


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
