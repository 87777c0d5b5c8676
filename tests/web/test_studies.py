"""Sizing, comparing and adopting, through the pages."""

import os

import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.fingerprint import fingerprint
from psitrial.service.jobs.attached import Study
from psitrial.service.web.design import starters
from psitrial.service.web.design.reports import Findings
from psitrial.service.web.design.variants import differences
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.serving import ADMIN_TOKEN, Api, ServerProcess
from tests.simulations.invented import GAP, SMALL, study
from tests.simulations.waiting import once
from tests.web.drafting import Opened, begun
from tests.web.invented import DOSES, hidden, secret, visitor, words


def reported(api, client, response):
    """The study that a form has started: its address, its page and its report."""
    address = response.headers["location"]
    job = once(api, address.removeprefix("/ui"))
    assert job["state"] == "finished", job
    return address, client.get(address), job["report"]


def sized_adopted_reopened_and_locked(api):
    token = secret(api.role("statistician"))
    with visitor(api, token) as client:
        trial = begun(client, "placebo")
        asked = {"study.runs": "60", "study.sizing.probability": "50%"}
        address, page, report = reported(api, client, Opened(client, trial, "simulate").send(asked, "size"))
        size, found = report["sizing"]["max_participants"], report["comparisons"][-1]["design"]
        assert size != api.ok("GET", trial)["max_participants"]
        assert f"For 50% power, enrol up to {size}. That is design B." in words(page)
        client.submit(f"{address}/adopt", design="B", draft=hidden(page, "draft"))
        client.submit("/ui/sign-out")

    with visitor(api, token) as client:
        Opened(client, trial, "arms").send({"trial.name": "As agreed"})
        Opened(client, trial, "conduct").send({"trial.ids": "loose", "trial.approval": ""})
        assert "Has this design" in words(Opened(client, trial, "simulate").page)
        api.allocate(trial, "007")
        assert "found this to be the smallest size" in words(client.get(f"/ui{trial}/protocol"))
    api.ok("POST", f"{trial}/close", json={"reason": "A drill", "wait": False})
    certificate = api.ok("GET", f"{trial}/certificate")
    locked = parse_definition(certificate["definition"])
    assert (locked.name, locked.ids, locked.max_participants) == ("As agreed", "loose", size)
    assert fingerprint(locked) == found["fingerprint"]
    assert [(s["id"], s["has_this_design"]) for s in certificate["studies"]] == [(address[-16:], True)]


@pytest.mark.drill
def test_a_design_that_is_sized_adopted_left_edited_and_locked_ends_as_the_study_said(api):
    sized_adopted_reopened_and_locked(api)


@pytest.mark.drill
@pytest.mark.skipif(not os.environ.get("PSITRIAL_TEST_DATABASE_URL"), reason="it is for PostgreSQL")
def test_the_same_with_two_workers_and_the_study_on_dask(settings, monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        monkeypatch.setenv("PSITRIAL_DASK_SCHEDULER", cluster.scheduler_address)
        with ServerProcess(settings, workers=2) as server, Api(server.url) as api:
            # A connection for each request, so that both workers serve some.
            api.headers["Connection"] = "close"
            sized_adopted_reopened_and_locked(api)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0


@pytest.mark.drill
def test_a_calibration_is_adopted_and_holds_only_until_the_design_changes(api):
    with visitor(api, ADMIN_TOKEN) as client:
        trial = begun(client, document=study(SMALL, GAP, runs=60))
        address, page, report = reported(api, client, Opened(client, trial, "simulate").send(do="calibrate"))
        assert "It has no proof." in words(page)
        client.submit(f"{address}/adopt", design="B", draft=hidden(page, "draft"))
        Opened(client, trial, "arms").send({"trial.name": "Renamed"})
        stored = api.ok("GET", trial)["definition"]
        assert (stored["name"], stored["calibration"]) == ("Renamed", report["calibration"]["calibration"])
        Opened(client, trial, "claims").send({"trial.delta": "0.4"})
        assert "made for another design" in words(Opened(client, trial, "size").page)


@pytest.mark.drill
def test_one_figure_is_compared_and_adopting_it_does_not_undo_an_unseen_edit(api):
    with visitor(api, ADMIN_TOKEN) as client:
        trial = begun(client, "placebo")
        first = reported(
            api, client, Opened(client, trial, "simulate").send({"study.runs": "20"}, "simulate")
        )
        refused = client.submit(f"{first[0]}/compare", cell="trial.delta", value="2")
        assert (refused.status_code, "It must be below 1." in words(refused)) == (422, True)
        compared = client.submit(f"{first[0]}/compare", cell="trial.delta", value="0.1")
        address, page, report = reported(api, client, compared)
        assert report["scenarios"] == first[2]["scenarios"]
        assert "B (Risk of a false claim: 0.1)" in words(page)
        for result in (*report["scenarios"], *report["comparisons"][0]["scenarios"]):
            assert result["right_rate"] + result["wrong_rate"] + result["no_answer_rate"] == pytest.approx(1)
        assert report["scenarios"][1]["right_rate"] == 0, "no arm works in the null"

        Opened(client, trial, "size").send({"trial.looks": "10, 20"})
        stale = client.submit(f"{address}/adopt", design="B", draft=hidden(page, "draft"))
        assert (stale.status_code, api.ok("GET", trial)["definition"]["looks"]) == (409, [10, 20])
        assert "Against the draft as it now stands: Risk of a false claim: 0.1; Looks: 35, 105" in words(
            stale
        )
        client.submit(f"{address}/adopt", design="B", draft=hidden(stale, "draft"))
        assert api.ok("GET", trial)["definition"]["delta"] == 0.1


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"name": "A stale name"}, ""),
        ({"algorithm": "uniform"}, "Equal allocation"),
        ({"max_participants": 450}, "Most participants: 450"),
        ({"arms": DOSES["arms"][:2]}, "Without High dose"),
        ({"constraints": [DOSES["constraints"][0] | {"tolerance": 0.1}]}, "Tolerance (tox): 0.1"),
        (
            {"stopping": "staged", "looks": [50, 300], "cohort_size": None},
            "Planned looks; Looks: 50, 300",
        ),
    ],
)
def test_a_design_is_named_by_how_it_differs(changes, name):
    assert differences(parse_definition(DOSES), parse_definition(DOSES | changes)) == name


@pytest.mark.slow
def test_a_size_that_fresh_runs_do_not_bear_out_is_said_to_fall_short():
    asked = starters.study_of("placebo") | {"runs": 40, "sizing": {"probability": 0.8}}
    request = parse_request(asked)
    report = simulate(request)
    result, said = report.comparisons[-1].scenarios[0], []
    for rate in (0.22, 0.3):
        result.inconclusive_rate, result.inconclusive_rate_error = rate, 0.05
        said.append(" ".join(Findings(Study("id", "now", request, report)).sentences()))
    assert "power of only" not in said[0]
    assert "a power of only 70% ± 5.0, under “Rising effect”" in said[1]
