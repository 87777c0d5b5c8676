import logging
import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import text

from psitrial.service.api import examples
from psitrial.service.api.routing import new_router
from psitrial.service.storage.tables import Base
from tests.api.trials import CLEAR, act, events, finished, problem, slots
from tests.builders import document
from tests.serving import bearer
from tests.simulations.waiting import once, start

AT_SITES = ("investigator", "edc", "pharmacist", "data-manager", "monitor")
ROLES = ("statistician", *AT_SITES, "reviewer", "board")
FOR_EVERY_SITE = ("PUT /trials/*/mapping", "POST /trials/*/mapping/proposal", "POST /trials/*/lock-data")
ON_SITE = "statistician investigator edc pharmacist data-manager monitor board"
RECORDING = "statistician investigator edc data-manager"
EVERYONE = " ".join(ROLES)
PUBLIC = None
# Written from docs/api.md, not from the code. A route that is not here fails the walk.
RULES = {
    "GET /health": PUBLIC,
    "GET /ready": PUBLIC,
    "GET /metrics": "",
    "POST /tokens/*/confirm": "",
    "GET /signing-key": PUBLIC,
    "GET /algorithms": EVERYONE,
    "POST /complexity": "statistician",
    "POST /simulations": "statistician",
    "GET /simulations": "statistician board",
    "GET /simulations/*": "statistician board",
    "DELETE /simulations/*": "statistician",
    "POST /simulations/*/cancel": "statistician",
    "GET /simulations/*/runs.csv": "statistician board",
    "POST /trials": "statistician",
    "POST /trials/*/mapping/proposal": "statistician data-manager",
    "GET /trials/*/mapping/columns": RECORDING,
    "POST /trials/*/copy": "statistician",
    "GET /trials/*/protocol.docx": EVERYONE,
    "DELETE /trials/*": "statistician",
    "POST /trials/*/simulations": "statistician",
    "GET /trials/*/simulations": "statistician board",
    "GET /trials": EVERYONE,
    "GET /trials/*": EVERYONE,
    "GET /trials/*/boundaries": EVERYONE,
    "PUT /trials/*": "statistician",
    "GET /trials/*/mapping": "statistician data-manager monitor board",
    "GET /trials/*/values.csv": "statistician data-manager monitor board",
    "PUT /trials/*/mapping": "statistician data-manager",
    "GET /trials/*/analysis": "statistician board",
    "POST /trials/*/amendments": "statistician",
    "GET /trials/*/amendments": "statistician reviewer board",
    "POST /trials/*/close": "statistician",
    "POST /trials/*/pause": "statistician",
    "POST /trials/*/resume": "statistician",
    "POST /trials/*/arms/close": "statistician",
    "POST /trials/*/arms/reopen": "statistician",
    "POST /trials/*/next-allocation": "statistician investigator edc",
    "POST /trials/*/outcomes": RECORDING,
    "POST /trials/*/participants/withdraw": RECORDING,
    "POST /trials/*/participants/void": RECORDING,
    "POST /trials/*/participants/deviation": RECORDING,
    "POST /trials/*/participants/deviation/undo": RECORDING,
    "POST /trials/*/lock-data": "statistician data-manager",
    "POST /trials/*/unlock-data": "statistician",
    "POST /trials/*/participants/unblind": "statistician investigator pharmacist",
    "GET /trials/*/allocations": ON_SITE,
    "GET /trials/*/allocations.csv": ON_SITE,
    "GET /trials/*/outcomes.csv": "statistician board",
    "GET /trials/*/looks.csv": "statistician board",
    "GET /trials/*/certificate": "statistician reviewer board",
    **{f"GET /trials/*/reports/final{end}": "statistician reviewer board" for end in ("", ".pdf", ".docx")},
    "GET /trials/*/archive.zip": "statistician board",
    "GET /trials/*/certificate.pdf": "statistician reviewer board",
    "GET /trials/*/certificate/bundle": "statistician reviewer board",
    "GET /trials/*/audit": "statistician reviewer board",
    "GET /trials/*/audit.csv": "statistician reviewer board",
    "GET /trials/*/audit/check": "statistician reviewer board",
    "GET /trials/*/participants/record": ON_SITE,
    "GET /trials/*/reports/open.pdf": ON_SITE,
    "GET /trials/*/reports/closed.pdf": "statistician board",
    "GET /trials/*/decisions": "statistician board",
    "POST /trials/*/decisions": "statistician",
    "GET /trials/*/safety": "statistician board",
    "GET /trials/*/balance": "statistician board",
    "GET /trials/*/recommendations": "statistician board",
    "POST /trials/*/recommendations": "board",
    "GET /trials/*/restore": "statistician board",
    "POST /trials/*/restore/allocations": "statistician",
    "POST /trials/*/restore/resume": "statistician",
    "GET /audit": "",
    "GET /audit/check": "",
    **dict.fromkeys(["GET /people", "POST /people", "PUT /people/*", "DELETE /people/*"], ""),
    **dict.fromkeys(["POST /people/*/link", "POST /people/*/confirm"], ""),
    **dict.fromkeys(
        ["GET /trials/*/people", "POST /trials/*/people", "DELETE /trials/*/people/*"], "statistician"
    ),
    **dict.fromkeys(["POST /trials/*/webhooks", "GET /webhooks", "DELETE /webhooks/*"], ""),
    **dict.fromkeys(["POST /webhooks/*/confirm", "GET /notices"], ""),
    **dict.fromkeys(["POST /notices/resend", "POST /notices/discard"], ""),
    "GET /tokens": "",
    "POST /tokens": "",
    "DELETE /tokens/*": "",
}
SECRET_ARMS = ["Zeta-one", "Zeta-two", "Zeta-three"]


def routes(api):
    for path, operations in api.ok("GET", "/openapi.json")["paths"].items():
        for method in operations:
            yield method.upper(), re.sub(r"\{\w+\}", "*", path)


@pytest.mark.drill
def test_every_route_with_every_role(api):
    trial, other = finished(api), api.create(document())
    tokens = [(role, None, api.role(role, trial)) for role in ROLES]
    tokens += [(role, "Leeds", api.role(role, trial, sites=["Leeds"])) for role in AT_SITES]
    for method, path in routes(api):
        allowed, address = RULES[f"{method} {path}"], path.replace("/trials/*", trial)
        for nobody in ({"Authorization": ""}, bearer("wrong")):
            assert api.request(method, address, headers=nobody).status_code == (
                200 if allowed is PUBLIC else 401
            ), path
        for role, site, headers in tokens if allowed is not PUBLIC else ():
            status = api.request(method, address, headers=headers).status_code
            assert status < 500
            may = role in allowed.split() and not (site and f"{method} {path}" in FOR_EVERY_SITE)
            assert (status not in (401, 403)) == may, (method, path, role, status)
            if "/trials/*" in path:
                foreign, absent = (
                    api.request(method, path.replace("/trials/*", t), headers=headers)
                    for t in (other, "/trials/0")
                )
                assert problem(foreign, 404) == problem(absent, 404)


def test_a_route_without_a_rule_cannot_be_made():
    with pytest.raises(TypeError, match="no access rule"):
        new_router("test").get("/secret")(lambda: None)


def test_a_reviewer_sees_only_the_definition_until_the_trial_has_finished(api):
    trial = api.create(document())
    headers = api.role("reviewer", trial)
    assert api.ok("GET", trial, headers=headers)["definition"]["name"] == "Invented trial"
    problem(api.get(f"{trial}/certificate", headers=headers), 409)
    for route in ("audit", "audit.csv", "audit/check"):
        problem(api.get(f"{trial}/{route}", headers=headers), 403)


@pytest.mark.slow
def test_a_token_can_be_revoked_and_can_expire(api):
    def token(**fields):
        return api.post("/tokens", json={"name": "x", "role": "statistician"} | fields)

    revoked, brief = (
        token().json(),
        token(expires_at=(datetime.now(UTC) + timedelta(seconds=2)).isoformat()).json(),
    )
    assert api.ok("GET", "/trials", headers=bearer(revoked["token"]))["items"] == []
    api.ok("DELETE", f"/tokens/{revoked['id']}")
    problem(api.get("/trials", headers=bearer(revoked["token"])), 401)
    assert api.pages("/audit")[-1]["action"] == "token.revoked"
    time.sleep(
        max((datetime.fromisoformat(brief["expires_at"]) - datetime.now(UTC)).total_seconds(), 0) + 0.01
    )
    problem(api.get("/trials", headers=bearer(brief["token"])), 401)
    for fields in ({"expires_at": "2001-01-01T00:00:00Z"}, {"trials": ["absent"]}, {"role": "admin"}):
        problem(token(**fields), 422)


def test_a_tokens_secret_is_stored_nowhere_not_even_for_a_retry(api):
    request = {"json": {"name": "x", "role": "statistician"}, "headers": {"Idempotency-Key": "make a token"}}
    first, retry = api.ok("POST", "/tokens", **request), api.ok("POST", "/tokens", **request)
    assert retry == first | {"token": None}
    with api.service.database.read() as session:
        for table in ("tokens", "stored_replies", "audit_events"):
            assert table in Base.metadata.tables
            assert first["token"] not in str(session.execute(text(f"SELECT * FROM {table}")).all())


@pytest.mark.slow
def test_nothing_tells_a_blinded_edc_an_arm_and_logs_hold_no_secrets(api, caplog):
    caplog.set_level(logging.WARNING, "httpx")
    caplog.set_level(logging.INFO)
    trial = api.create(document(SECRET_ARMS, blinded=True))
    edc, seen = api.role("edc", trial), []

    def call(method, route, key=None, headers=(), **options):
        extra = dict(headers) | ({"Idempotency-Key": key} if key else {})
        seen.append(api.request(method, f"{trial}/{route}", headers=edc | extra, **options))
        return seen[-1]

    # The admin's stored answer under the same key must not be replayed to the EDC.
    api.post(f"{trial}/next-allocation", json={"participants": ["1"]}, headers={"Idempotency-Key": "k"})
    for _ in range(2):
        (slot,) = call("POST", "next-allocation", "k", json={"participants": ["1"]}).json()["allocations"]
        assert "arm" not in slot
    for guess in (*SECRET_ARMS, "no such arm"):
        as_json = call(
            "POST", "outcomes?dry_run=true", json={"outcomes": [{"participant": "1", "arm": guess}]}
        )
        as_csv = call(
            "POST",
            "outcomes",
            content=f"participant,arm,x\n1,{guess},\n",
            headers={"Content-Type": "text/csv"},
        )
        assert (as_json.json()["refused"], as_csv.json()["ignored_columns"]) == (0, ["arm"])
    call(
        "POST",
        "outcomes?reason=was 98765.4321",
        json={"outcomes": [{"participant": "1", "values": {"x": 98765.4321}}]},
    )
    for route in ("participants/withdraw", "participants/void", "participants/unblind"):
        call("POST", route, json={"participant": "1", "reason": "x"})
    means = dict(zip(SECRET_ARMS, CLEAR.values(), strict=True))
    api.play(trial, lambda arm: dict(zip("xy", means[arm], strict=True)))
    assert call("POST", "next-allocation").json() == {"status": "finished"}
    for method, path in routes(api):
        if method == "GET" and path.startswith("/trials/*/"):
            call("GET", path.removeprefix("/trials/*/"))
    assert not [response.url for response in seen if "Zeta" in response.text]

    codes = [slot["code"] for slot in api.pages(f"{trial}/allocations", headers=edc)]
    assert len(set(codes)) == len(codes) > 6
    assert f"{trial}/outcomes" in caplog.text
    assert not re.search("Zeta|98765|psi_|test-admin-token", caplog.text)


def test_an_unexpected_failure_logs_where_it_was_and_not_what_it_said(api, caplog, monkeypatch):
    def fail(*_):
        raise RuntimeError(f"value {'98765' + '.4321'}")

    monkeypatch.setattr("psitrial.service.trials.running.lifecycle.design_warnings", fail)
    before = len(api.pages("/trials"))
    problem(api.post("/trials", json=document()), 500)
    assert "RuntimeError" in caplog.text
    assert "98765.4321" not in caplog.text
    assert len(api.pages("/trials")) == before


def test_a_pharmacist_reads_codes_with_their_arms_and_unblinding_is_an_event(api):
    trial = api.create(document(blinded=True))
    (slot,) = slots(api, trial, "1")
    headers = api.role("pharmacist", trial)
    assert api.pages(f"{trial}/allocations", headers=headers) == [slot]
    request = {"participant": "1", "reason": "anaphylaxis"}
    assert (
        api.ok("POST", f"{trial}/participants/unblind", json=request, headers=headers)["arm"] == slot["arm"]
    )
    (event,) = events(api, trial, "participant.unblinded")
    assert (event["by"]["role"], event["reason"]) == ("pharmacist", "anaphylaxis")
    problem(act(api, trial, "participants/unblind", participant="2"), 422)


def test_reading_outcomes_in_the_trail_is_an_event_until_the_trial_has_finished(api):
    trial = api.create(document())
    reader = api.role("statistician", trial)

    def readings():
        found = api.pages(f"{trial}/audit?after={recorded}")
        return [(e["by"]["name"], e["details"]) for e in found if e["action"] == "outcomes.read"]

    slots(api, trial, "1")
    recorded = len(api.pages(f"{trial}/audit", headers=reader)) + 1
    api.report(trial, {"1": {"x": 1, "y": 2}}).raise_for_status()
    assert readings() == []

    api.ok("GET", f"{trial}/audit", headers=reader)
    api.get(f"{trial}/audit.csv", headers=reader).raise_for_status()
    assert readings() == [("the statistician", {"from_event": recorded, "to_event": recorded})] * 2
    # Paging an event at a time still ends, though it adds some.
    assert api.pages(f"{trial}/audit?limit=1") == api.pages(f"{trial}/audit")

    act(api, trial, "close").raise_for_status()
    before = readings()
    api.ok("GET", f"{trial}/audit", headers=reader)
    assert readings() == before


@pytest.mark.slow
def test_the_board_reads_its_trials_studies_and_is_offered_no_change(api):
    trial = api.create(examples.TRIAL)
    own = api.ok("POST", f"{trial}/simulations", json=examples.SIMULATION)["id"]
    other, board = start(api, examples.SIMULATION), api.role("board", trial)
    once(api, f"/simulations/{own}")
    for route in (f"{trial}/simulations", "/simulations"):
        assert [job["id"] for job in api.pages(route, headers=board)] == [own]
    assert api.ok("GET", f"/simulations/{own}", headers=board)["report"]
    problem(api.get(other, headers=board), 404)
    for headers, has_forms in ((board, False), ({}, True)):
        page = api.get(f"/ui/simulations/{own}", headers=headers).raise_for_status()
        assert (f'action="/ui/simulations/{own}' in page.text) == has_forms
