"""After the lock, no route or page changes a trial's data. The walks take their routes from the server."""

import re

import pytest
from sqlalchemy import select

from psitrial.service.storage.tables import Base
from psitrial.service.trials.running.restoring import hold_everything
from psitrial.service.trials.stored.data_lock import WHILE_LOCKED
from psitrial.service.web.site import PAGES
from tests.api.trials import act, problem
from tests.cli.remote import id_of, runner
from tests.ending.trials import deviate, doses, enrol, eventful, verified
from tests.serving import connected
from tests.web.invented import confirmed, hidden, secret, visitor, words


def stored(api, trial):
    """All that is kept of the trial, but for its audit trail and its simulations."""
    with api.service.database.read() as session:
        return {
            name: session.execute(
                select(*(column for column in table.c if not column.name.startswith("audit_"))).where(
                    table.c["id" if name == "trials" else "trial_id"] == id_of(trial)
                )
            ).all()
            for name, table in Base.metadata.tables.items()
            if name == "trials"
            or ("trial_id" in table.c and name not in ("simulations", "sheets", "notices"))
        }


def changing_requests(api, trial, participant):
    """(name, method, address, options) for each route and form of a trial. Each would work, if any can."""
    correction = {"outcomes": [{"participant": participant, "values": {"score": 9}}], "reason": "a typo"}
    for path, operations in api.ok("GET", "/openapi.json")["paths"].items():
        for method, operation in operations.items():
            if method == "get" or "{trial_id}" not in path or path.endswith("/webhooks"):
                continue
            body = (
                operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("example")
            )
            if body and "outcomes" in body:
                body = correction
            elif body and "participants/" in path:
                body |= {"participant": participant}
            elif path.endswith("/mapping"):
                body = {"participant": "USUBJID"}
            address = re.sub(r"\{\w+\}", "1", path.replace("/trials/{trial_id}", trial))
            yield path, method.upper(), address, {"json": body}
    form = {"reason": "a reason", "participant": participant, "site": "Hull", "kind": "major", "value.0": "9"}
    form["csrf"] = hidden(api.get("/ui/trials"), "csrf")
    recorded = api.ok("GET", f"{trial}/participants/record", params={"participant": participant})
    form["previous"] = f'{{"score": {recorded["values"]["score"]}}}'
    for page in PAGES:
        if "POST" in page.methods and "{trial_id}" in page.path:
            place = {"trial_id": id_of(trial), "sequence": recorded["sequence"], "place": 0}
            address = re.sub(r"\{(\w+)\}", lambda name, place=place: str(place.get(name[1], 1)), page.path)
            file = {"file": ("values.csv", f"participant,score\n{participant},9\n")}
            yield f"/ui{page.path}", "POST", f"/ui{address}", {"data": form, "files": file}


def test_no_route_or_page_changes_locked_data(api):
    trial, slots = eventful(api, blinded=True)
    participant = slots[0]["participant"]
    deviate(api, trial, participant, "minor")
    act(api, trial, "lock-data").raise_for_status()
    before, events = stored(api, trial), api.ok("GET", f"{trial}/audit/check")["events"]
    refused, worked = set(), set()
    for name, method, address, options in changing_requests(api, trial, participant):
        if name.endswith("/unlock-data"):
            continue
        response = api.request(method, address, **options)
        if 'name="confirmed"' in response.text:
            response = confirmed(api, response, sure="on")
        assert response.status_code < 500, name
        assert stored(api, trial) == before, name
        if "data were locked on" in response.text and response.status_code == 409:
            refused.add(name.rpartition("}/")[2])
        elif response.is_success:
            worked.add(name)
    routes = {"outcomes", "mapping", *(f"participants/{verb}" for verb in ("withdraw", "void", "deviation"))}
    assert refused >= routes | {"participants/deviation/undo", "upload"}
    assert {"/trials/{trial_id}/participants/unblind", "/ui/trials/{trial_id}/participants/unblind"} <= worked
    # Who may read the trial can still change.
    assert {event["action"] for event in api.pages(f"{trial}/audit?after={events}")} <= {
        *WHILE_LOCKED,
        "role.given",
    }
    assert verified(api, trial).version == 1


def test_the_lock_lists_what_is_pending_and_an_unlocking_is_told_of(api):
    trial, slots = eventful(api)
    correction = {slots[0]["participant"]: {"score": 2.5}}
    tried = act(api, trial, "lock-data?dry_run=true").json()
    assert [each["participant"] for each in tried["pending"]] == [s["participant"] for s in slots[-5:-1]]
    assert api.ok("GET", trial)["data_locked_at"] is None
    problem(act(api, trial, "unlock-data"), 409)
    edc = api.role("edc", trial)
    problem(api.post(f"{trial}/lock-data", json={"reason": "done"}, headers=edc), 403)

    retry = {
        "json": {"participant": "002", "kind": "minor", "reason": "late"},
        "headers": {"Idempotency-Key": "k"},
    }
    answer = api.ok("POST", f"{trial}/participants/deviation", **retry)
    assert act(api, trial, "lock-data").json()["pending_count"] == 4
    assert api.ok("POST", f"{trial}/participants/deviation", **retry) == answer
    problem(act(api, trial, "lock-data"), 409)
    problem(api.report(trial, correction, reason="a typo"), 409)
    problem(api.post(f"{trial}/unlock-data", json={"reason": "mine"}, headers=edc), 403)

    act(api, trial, "unlock-data", reason="The laboratory corrected a result").raise_for_status()
    api.report(trial, correction, reason="a typo").raise_for_status()
    assert any("unlocked them" in line and "laboratory" in line for line in verified(api, trial).warnings)


def test_a_restore_locks_a_finished_trial_until_a_statistician_decides(settings):
    with connected(settings) as api:
        (trial, slots), running = eventful(api), api.create(doses())
        enrol(api, running, 2)
        assert hold_everything(api.service.database).locked == 1
        correction = {slots[0]["participant"]: {"score": 2.5}}
        assert "by a restore" in problem(api.report(trial, correction, reason="a typo"), 409)["detail"]
        report = api.ok("GET", f"{trial}/reports/final")
        assert (
            report["filing"]["data_locked_at"] is None and "restored from a backup" in report["warnings"][-1]
        )
        assert "draft-archive" in api.get(f"{trial}/archive.zip").headers["content-disposition"]
        act(api, trial, "unlock-data").raise_for_status()
        api.report(trial, correction, reason="a typo").raise_for_status()
        locked_at = act(api, trial, "lock-data").json()["data_locked_at"]
        hold_everything(api.service.database)
        assert api.ok("GET", f"{trial}/reports/final")["filing"]["data_locked_at"] == locked_at

        # The backup may be older than the trial's end too.
        for participant in ("001", "002"):
            act(api, running, "participants/withdraw", participant=participant).raise_for_status()
        act(api, running, "restore/resume", allocated=2, closed_arms=[], ended=True).raise_for_status()
        assert api.ok("GET", running)["data_lock_is_provisional"]
        act(api, running, "lock-data").raise_for_status()
        assert not api.ok("GET", running)["data_lock_is_provisional"]
        assert all(api.ok("GET", f"{each}/audit/check")["intact"] for each in (trial, running))


def test_a_running_trial_cannot_be_locked(api):
    trial = api.create(doses())
    enrol(api, trial, 2)
    assert "has not finished" in problem(act(api, trial, "lock-data"), 409)["detail"]


@pytest.mark.slow
def test_the_page_and_the_command_lock_and_unlock(api, monkeypatch, capsys):
    (trial, slots), run = eventful(api), runner(api, monkeypatch, capsys)
    with visitor(api, secret(api.role("statistician", trial))) as client:
        question = client.submit(f"/ui{trial}/lock-data", reason="Queries are closed")
        assert f"{slots[-2]['participant']} score, rash and weight pending" in words(question)
        assert confirmed(client, question).status_code == 303
        page = words(client.get(f"/ui{trial}/participants/1"))
        assert "data are locked" in page and "Correct" not in page
        assert "are unlocked" in run("unlock-data", id_of(trial), "--reason=A late query").out
        assert "pending: 4" in run("lock-data", id_of(trial), "--reason=Answered").out
        confirmed(client, client.submit(f"/ui{trial}/unlock-data", reason="Another"))
    assert api.ok("GET", trial)["data_locked_at"] is None
