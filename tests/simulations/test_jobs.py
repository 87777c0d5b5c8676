import csv
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from psitrial.service.jobs.leases import next_lease
from psitrial.service.launch import prepare
from psitrial.service.storage.tables import Simulation
from psitrial.service.trials.stored.service import Service
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import document
from tests.serving import Api, ServerProcess, connected
from tests.simulations.invented import GAP, SMALL, study
from tests.simulations.waiting import once, start

pytestmark = pytest.mark.drill

ENDLESS = study(runs=1_000_000)


def expire_leases(database):
    with database.write() as session:
        session.execute(update(Simulation).values(claimed_until="2000"))


@pytest.fixture
def queue(settings):
    """A database with two queued jobs and nobody to run them."""
    service = Service(settings)
    prepare(service.database, service.settings)
    with service.database.write() as session:
        for name in "ab":
            session.add(
                Simulation(id=name, owner="", name=name, request="", runs_expected=1, created_at=name)
            )
    yield service.database
    service.database.close()


def test_a_cancelled_job_makes_way_for_a_calibration_that_only_this_server_can_vouch_for(api):
    endless, calibration = start(api, ENDLESS), start(api, study(SMALL, GAP, runs=60, calibrate=True))
    once(api, endless, lambda job: job["runs_done"])
    assert api.ok("GET", calibration)["state"] == "queued"
    assert api.get(f"{endless}/runs.csv").status_code == 409
    assert api.ok("POST", f"{endless}/cancel")["state"] == "cancelled"

    job = once(api, calibration)
    assert (job["state"], job["runs_done"]) == ("finished", job["runs_expected"])
    assert api.ok("GET", endless)["state"] == "cancelled"
    assert api.ok("POST", f"{calibration}/cancel")["state"] == "finished"
    rows = list(csv.DictReader(api.get(f"{calibration}/runs.csv").text.splitlines()))
    sizes = [int(row["participants"]) for row in rows if row["design"] == SMALL["name"]]
    assert sum(sizes) / 60 == pytest.approx(job["report"]["scenarios"][0]["participants"]["mean"])

    found = job["report"]["calibration"]["calibration"]
    definition = SMALL | {"stopping": "calibrated", "calibration": found}
    trial = api.create(definition)
    for typed in ({"threshold": 0.1}, {"study": "local"}, {"scenarios": ["another"]}):
        forged = definition | {"calibration": found | typed}
        for response in (api.post("/trials", json=forged), api.put(trial, json=forged)):
            assert (response.status_code, "no study on this server" in response.text) == (422, True)
    assert api.play(trial, lambda arm: {"x": 5.0 * (arm == "B")})["result"]["guarantee"] == "calibrated"
    assert job["id"] in api.get(f"{trial}/certificate").text


def test_statisticians_see_only_their_own_jobs_and_a_retry_makes_no_second(api):
    mine, theirs = api.role("statistician"), api.role("statistician")
    retry = mine | {"Idempotency-Key": "once"}
    first, again = (start(api, ENDLESS, headers=retry) for _ in range(2))
    second = start(api, ENDLESS, headers=mine)
    for method, path in (("GET", first), ("POST", f"{first}/cancel"), ("GET", f"{first}/runs.csv")):
        assert api.request(method, path, headers=theirs).status_code == 404
    for path in (second, first):
        api.ok("POST", f"{path}/cancel", headers=mine)
    assert again == first
    assert [f"/simulations/{job['id']}" for job in api.pages("/simulations?limit=1", headers=mine)] == [
        second,
        first,
    ]
    assert api.pages("/simulations", headers=theirs) == []


def test_a_faulty_or_oversized_study_is_refused_and_never_stored(api):
    token = api.role("statistician")
    lacking = study() | {"trial": document("ABCD")}
    large = study(document(max_participants=1_000_000), runs=1_000_000)
    assert [api.post("/simulations", json=body, headers=token).status_code for body in (lacking, large)] == [
        422,
        413,
    ]
    assert api.pages("/simulations", headers=token) == []


def test_of_many_workers_one_claims_the_oldest_job_and_the_rest_wait(queue):
    with ThreadPoolExecutor(8) as threads:
        claims = [claim for claim in threads.map(next_lease, [queue] * 8) if claim]
    assert [claim.job_id for claim in claims] == ["a"]


def test_a_lapsed_claim_passes_on_and_its_old_holder_can_change_nothing(queue):
    old = next_lease(queue)
    expire_leases(queue)
    new = next_lease(queue)
    assert new.job_id == "a"
    assert (old.write(queue, state="finished"), new.renew(queue)) == (False, True)


def test_a_job_that_keeps_failing_is_given_up(queue):
    tried = []
    for _ in range(4):
        tried.append(next_lease(queue))
        tried[-1].fail(queue, "no memory")
    assert [claim.job_id for claim in tried] == ["a", "a", "a", "b"]
    with queue.read() as session:
        rows = [session.get(Simulation, name) for name in "ab"]
        assert [(row.state, row.error) for row in rows] == [("failed", "no memory"), ("queued", None)]


def test_a_job_survives_a_kill_with_the_same_numbers(settings):
    request = study(runs=300, seed=5)
    with ServerProcess(settings, workers=2) as server, Api(server.url) as api:
        job = start(api, request)
        once(api, job, lambda job: job["state"] == "running")
    with connected(settings) as api:
        assert api.ok("GET", job)["state"] == "running"
        expire_leases(api.service.database)
        assert once(api, job)["report"] == simulate(parse_request(request)).model_dump(mode="json")


def test_a_server_that_stops_hands_its_job_back(settings):
    with connected(settings) as api:
        once(api, start(api, ENDLESS), lambda job: job["state"] == "running")
    assert next_lease(api.service.database) is not None
    api.service.database.close()
