"""Copying and deleting a trial, and the studies that belong to it."""

import hashlib

import pytest

from psitrial.certificates.verify import verify
from psitrial.service.storage.tables import Simulation
from tests.api.trials import problem
from tests.builders import document
from tests.simulations.invented import GAP, SMALL, study
from tests.simulations.waiting import once


def attach(api, trial, request, **options):
    response = api.post(f"{trial}/simulations", json=request, **options)
    assert response.status_code == 202, response.text
    return f"/simulations/{response.json()['id']}"


def test_a_draft_is_deleted_with_its_studies_and_the_services_trail_says_so(api):
    trial = api.create(document())
    job = attach(api, trial, study(runs=1_000_000))
    head = api.ok("GET", f"{trial}/audit/check")["head"]
    assert api.ok("DELETE", trial)["name"] == "Invented trial"
    for path in (trial, job):
        problem(api.get(path), 404)
    problem(api.delete(trial), 404)
    event = api.pages("/audit")[-1]
    assert (event["action"], event["details"]["head"]) == ("trial.deleted", head)


def test_a_locked_trial_can_be_copied_and_not_deleted(api):
    trial = api.create(document())
    api.allocate(trial, "007")
    problem(api.delete(trial), 409)
    token = api.role("statistician", trial)
    retry = token | {"Idempotency-Key": "copy"}
    copy, again = (api.ok("POST", f"{trial}/copy", headers=retry) for _ in range(2))
    assert (copy["state"], copy["participants"], again["id"]) == ("draft", 0, copy["id"])
    assert copy["definition"] == api.ok("GET", trial)["definition"] | {"name": "Invented trial (copy)"}
    assert api.ok("GET", f"/trials/{copy['id']}/audit/check", headers=token)["intact"]


@pytest.mark.slow
def test_every_statistician_on_a_trial_sees_its_studies_and_the_certificate_names_those_at_the_lock(api):
    trial = api.create(SMALL)
    author, colleague = (api.role("statistician", trial) for _ in range(2))
    designs = (SMALL | {"delta": 0.3}, SMALL | {"name": "Renamed"})
    before = [attach(api, trial, study(design, GAP, runs=3, seed=7), headers=author) for design in designs]
    once(api, before[-1])
    listed = api.pages(f"{trial}/simulations?limit=1", headers=colleague)
    assert [f"/simulations/{job['id']}" for job in reversed(listed)] == before
    assert api.ok("GET", before[0], headers=colleague)["report"]["seed"] == 7
    problem(api.get(before[0], headers=api.role("statistician")), 404)

    api.allocate(trial)
    once(api, attach(api, trial, study(SMALL, GAP, runs=3)))
    api.ok("POST", f"{trial}/close", json={"reason": "Enough", "wait": False})
    named = api.ok("GET", f"{trial}/certificate")["studies"]
    assert [(f"/simulations/{s['id']}", s["seed"], s["has_this_design"]) for s in named] == [
        (before[0], 7, False),
        (before[1], 7, True),
    ]
    with api.service.database.read() as session:
        stored = session.get(Simulation, named[0]["id"]).report
    assert named[0]["report_sha256"] == hashlib.sha256(stored.encode()).hexdigest()
    bundle, key = api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content
    assert verify(bundle, key).failure is None
