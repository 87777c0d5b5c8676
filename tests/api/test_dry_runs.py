"""A dry run stores nothing and shows no arm, on every route that changes something."""

import json
import re

import pytest
from sqlalchemy import select

from psitrial.certificates.restores import Restore
from psitrial.clock import timestamp
from psitrial.service.api import examples
from psitrial.service.storage.tables import Base, Trial
from psitrial.service.trials.stored.restores import keep_restores
from tests.api.trials import CLEAR, LEVEL, act, events, finished, problem, slots
from tests.builders import document
from tests.cli.remote import id_of, runner
from tests.serving import connected, invented
from tests.web.people import invite

DRY = {"dry_run": "true"}
ARM_OR_CODE = re.compile(r'"(arm|code)":|psi_|whsec_|welcome')


def operations(api):
    for path, methods in api.ok("GET", "/openapi.json")["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def hold(api, trial):
    with api.service.database.write() as session:
        keep_restores(session.get_one(Trial, id_of(trial)), [Restore(at=timestamp(), last_event_at=None)])


def stored(api):
    with api.service.database.read() as session:
        return {name: session.execute(select(table)).all() for name, table in Base.metadata.tables.items()}


@pytest.mark.slow
def test_every_route_that_changes_something_has_a_dry_run(settings):
    with connected(settings) as api:
        blinded = examples.TRIAL | {"blinded": True}
        running, draft, held, closed = (api.create(blinded) for _ in range(4))
        for trial in (running, closed):
            slots(api, trial, "007", "008")
        api.ok("POST", f"{closed}/arms/close", json=examples.CLOSE_ARM)
        hold(api, held)
        advised = api.create(document(stops="advised"))
        api.play(advised, invented(CLEAR))
        act(api, running, "participants/deviation", participant="007", kind="minor").raise_for_status()
        ended, locked = finished(api), finished(api)
        act(api, locked, "lock-data").raise_for_status()
        act(api, closed, "pause").raise_for_status()
        trials = dict.fromkeys(("replace_trial", "delete_trial", "next_allocation"), draft)
        trials |= {
            "enter_lost_allocations": held,
            "resume_trial": held,
            "reopen_arm": closed,
            "resume_enrolment": closed,
            "decide": advised,
            "lock_data": ended,
            "unlock_data": locked,
        }
        lost = {"participant": "007", "arm": examples.CLOSE_ARM["arm"], "code": "K1"}
        changed = {"enter_lost_allocations": {"allocations": [lost]}, "resume_trial": {"allocated": 0}}
        job = api.ok("POST", "/simulations", json=examples.SIMULATION)["id"]
        api.ok("POST", f"/simulations/{job}/cancel")
        ids = {"simulation_id": job, "token_id": api.ok("POST", "/tokens", json=examples.TOKEN)["id"]}
        ids["person_id"] = invite(api, running, "edc")["id"]
        ids["webhook_id"] = api.ok("POST", f"{api.create(blinded)}/webhooks", json=examples.WEBHOOK)["id"]

        before, walked = stored(api), []
        for method, path, operation in operations(api):
            if method == "GET":
                continue
            name, content = operation["operationId"], operation.get("requestBody", {}).get("content", {})
            assert "dry_run" in [parameter["name"] for parameter in operation["parameters"]], name
            body = content["application/json"]["example"] | changed.get(name, {}) if content else None
            address = path.format(trial_id=id_of(trials.get(name, running)), **ids)
            response = api.request(method, address, params=DRY, json=body, headers={"Idempotency-Key": "k"})
            assert response.is_success, (name, response.text)
            assert stored(api) == before, name
            # These name the arm that they were sent, or the column that has it.
            if not name.endswith(("_arm", "_mapping")):
                assert not ARM_OR_CODE.search(response.text), name
            walked.append(name)
        assert {"close_trial", "void", "withdraw", "next_allocation", "unblind", "revoke_token"} < set(walked)


def test_every_route_refuses_a_query_parameter_that_it_does_not_take(api):
    trial = api.create(document())
    for method, path, _ in operations(api):
        address = path.format(
            trial_id=id_of(trial), simulation_id="0", token_id="0", person_id="0", webhook_id="0"
        )
        for name in ("dryrun", "dry_run") if method == "GET" else ("dryrun",):
            refusal = problem(api.request(method, address, params={name: "true"}), 422)
            assert f"unknown query parameter '{name}'" in refusal["detail"], path


@pytest.mark.parametrize("query", ["dry_run", "dry_run=maybe", "dry_run=true&dry_run=false", "dry-run=true"])
def test_a_doubtful_dry_run_changes_nothing(api, query):
    trial = api.create(document())
    problem(act(api, trial, f"close?{query}"), 422)
    assert api.ok("GET", trial)["state"] == "draft"
    assert act(api, trial, "close?dry_run=false").json() == {"state": "finished"}


def test_only_a_statistician_learns_that_a_change_would_end_the_trial_and_that_is_audited(api):
    trial = api.create(document(max_participants=6))
    *others, last = (slot["participant"] for slot in slots(api, trial))
    api.report(trial, dict.fromkeys(others, LEVEL)).raise_for_status()
    request = {"params": DRY, "json": {"participant": last, "reason": "moved away"}}
    told = api.ok("POST", f"{trial}/participants/withdraw", headers=api.role("edc", trial), **request)
    assert (told["state"], told["dry_run"], events(api, trial, "analysis.read")) == ("withdrawn", True, [])
    assert api.ok("POST", f"{trial}/participants/withdraw", **request) == told | {"enrolment": "finished"}
    assert len(events(api, trial, "analysis.read")) == 1
    assert api.ok("GET", trial)["state"] == "enrolling"
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []


def test_a_site_cannot_count_the_places_that_are_left(api):
    trial = api.create(document())
    many = [f"{letter}-{number}" for number in range(20) for letter in "aA"]
    assert len(api.allocate(trial, *many, params=DRY)["allocations"]) == 6
    edc = api.role("edc", trial)
    told = api.allocate(trial, *many, params=DRY, headers=edc)
    assert (told["status"], told["allocations"], told["unallocated"]) == ("allocated", [], [])
    assert len(told["warnings"]) == 20
    assert api.allocate(trial, params=DRY, headers=edc)["allocations"] == []
    assert api.allocate(trial, "1", params=DRY, headers=edc)["allocations"][0]["sequence"] == 1


def test_trying_a_guessed_arm_on_a_restored_blinded_trial_is_an_unblinding(api):
    trial = api.create(document(blinded=True))
    (slot,) = slots(api, trial, "1")
    hold(api, trial)
    for arm in "ABC":
        guess = act(
            api, trial, "restore/allocations?dry_run=true", allocations=[{"participant": "1", "arm": arm}]
        )
        assert guess.is_success == (arm == slot["arm"])
        assert f"'{slot['arm']}'" not in guess.text
    ways = [event["details"].get("through") for event in events(api, trial, "arms.read")]
    assert ways.count("a list of allocations") == 3


def test_the_commands_have_the_dry_run(api, monkeypatch, capsys, tmp_path):
    run, trial = runner(api, monkeypatch, capsys), id_of(api.create(document()))
    (definition := tmp_path / "trial.json").write_text(json.dumps(document()))
    (mapping := tmp_path / "mapping.json").write_text('{"participant": "USUBJID"}')
    before = stored(api)
    for command in (
        ("create", definition),
        ("allocate", trial, "007"),
        ("mapping", trial, mapping),
        ("token", "someone", "--role=statistician"),
    ):
        done = run(*command, "--dry-run")
        assert (done.code, "nothing was stored" in done.out + done.err) == (0, True), done
    assert all(stored(api)[name] == before[name] for name in ("trials", "tokens", "participants"))
