"""A restore reopens no arm, and restarts no trial that had ended."""

import pytest

from tests.api.trials import TOX, act, problem, slots
from tests.builders import binary, document, normal
from tests.cli.remote import id_of
from tests.cli.test_restore import CSV, enter, listed, restored, resume, run, warnings_of
from tests.serving import connected, fresh_settings

pytestmark = [pytest.mark.slow, pytest.mark.database]
EVENT, NO_EVENT = {"x": 0, "tox": 1}, {"x": 0, "tox": 0}
WATCHED = document(
    endpoints=TOX,
    algorithm="uniform",
    burn_in_per_arm=8,
    cohort_size=26,
    safety_rules=[{"endpoint": "tox", "at_most": 0.3, "probability": 0.9, "min_participants": 3}],
)


@pytest.fixture(scope="module")
def disaster(tmp_path_factory):
    """Trials that have their lists and outcomes back. B's first three of eight had the event."""
    folder, was = tmp_path_factory.mktemp("closures"), {}
    with fresh_settings(folder / "data") as settings, connected(settings) as api:
        trials = {name: api.create(WATCHED) for name in ("closed", "ended", "reopened")}
        act(api, trials["reopened"], "arms/close", arm="C").raise_for_status()
        assert run(settings, "backup", folder / "backup").exit_code == 0
        for trial in (trials["closed"], trials["ended"]):
            everyone = slots(api, trial)
            harmed = [slot["participant"] for slot in everyone if slot["arm"] == "B"][:3]
            api.report(trial, dict.fromkeys(harmed, EVENT)).raise_for_status()
            others = [slot["participant"] for slot in everyone if slot["participant"] not in harmed]
            api.report(trial, dict.fromkeys(others, NO_EVENT)).raise_for_status()
            assert api.ok("GET", f"{trial}/restore")["closed_arms"] == ["B"]
            was[trial] = listed(api, trial), api.get(f"{trial}/outcomes.csv").content
        act(api, trials["ended"], "close").raise_for_status()
    with restored(folder / "backup", folder / "restored") as api:
        for trial, (allocations, outcomes) in was.items():
            enter(api, trial, allocations).raise_for_status()
            api.ok("POST", f"{trial}/outcomes", content=outcomes, headers=CSV)
        yield api, trials


def test_an_arm_that_a_safety_rule_had_closed_gets_no_slot(disaster):
    api, trial = disaster[0], disaster[1]["closed"]
    # Three in eight do not trip the rule that three in three did.
    assert api.ok("GET", f"{trial}/restore")["closed_arms"] == []
    unconfirmed = problem(act(api, trial, "restore/resume", allocated=24), 422)
    assert [fault["field"] for fault in unconfirmed["errors"]] == ["closed_arms", "ended"]
    problem(resume(api, trial, 24, closed_arms=["Z"]), 422)
    command = api.service.settings, "resume", id_of(trial), "--allocated=24", "--reason=the disk failed"
    for lacking in (["--not-ended"], ["--closed=b"], ["--closed=b", "--none-closed", "--not-ended"]):
        assert run(*command, *lacking, api=api).exit_code != 0
    assert api.ok("GET", f"{trial}/restore")["held"]

    assert "Closed arms: B." in run(*command, "--closed=b", "--not-ended", api=api).output
    assert {slot["arm"] for slot in slots(api, trial)} == {"A", "C"}
    act(api, trial, "close", wait=False).raise_for_status()
    assert "The closure of B had been lost" in warnings_of(api, trial)


def test_a_trial_that_had_ended_enrols_no_one(disaster):
    api, trial = disaster[0], disaster[1]["ended"]
    assert resume(api, trial, 24, closed_arms=["B"], ended=True).json()["state"] == "finished"
    assert api.allocate(trial, "new")["status"] == "finished"
    assert "The closure of B had been lost" in warnings_of(api, trial)


def test_an_arm_is_not_reopened_by_being_left_out(disaster):
    api, trial = disaster[0], disaster[1]["reopened"]
    assert "'C' is closed" in problem(resume(api, trial, 0, closed_arms=[]), 409)["detail"]
    act(api, trial, "arms/reopen", arm="C").raise_for_status()
    assert resume(api, trial, 0, closed_arms=[]).json()["held"] is False


def test_a_corrected_site_and_a_time_of_enrolment_are_not_lost_unnoticed(settings, tmp_path):
    with connected(settings) as api:
        trial = api.create(document(endpoints=[normal("x"), binary("tox", better="lower", window=28)]))
        moved = [{"participant": "1", "site": "York"}]
        api.ok("POST", f"{trial}/next-allocation", json={"participants": ["1"], "site": "Leeds"})
        assert run(settings, "backup", tmp_path / "backup").exit_code == 0
        act(api, trial, "outcomes", outcomes=moved).raise_for_status()
        slots(api, trial, "2")
        allocations, enrolled = listed(api, trial), timing_of(api, trial, "2")
    with restored(tmp_path / "backup", tmp_path / "restored") as api:
        assert "'1' is at 'Leeds' here" in problem(enter(api, trial, allocations), 409)["detail"]
        act(api, trial, "outcomes", outcomes=moved).raise_for_status()
        assert enter(api, trial, allocations).json()["unchanged"] == 1
        assert timing_of(api, trial, "2") == enrolled


def timing_of(api, trial, participant):
    record = api.ok("GET", f"{trial}/participants/record", params={"participant": participant})
    return record["history"][0]["details"]["timing"]
