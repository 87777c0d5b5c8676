"""Every algorithm and stopping rule, from definition to verified certificate, over real HTTP."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from psitrial.cli.main import cli
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.registry import latest_rules
from psitrial.service.trials.stored import live
from tests.builders import design_of
from tests.engine import easy_trial
from tests.engine.easy_trial import MEANS, Trial, easy
from tests.serving import connected, fresh_settings

pytestmark = [pytest.mark.database, pytest.mark.drill]
# The service takes a calibration only from a study of its own, which tests/simulations runs.
EVERY_RULE = [pair for pair in easy_trial.EVERY_RULE if pair[1] != "calibrated"]


def requests_of(algorithm, stopping, seen):
    """A generator that is sent a client for each request. It repeats a trial that the engine ran alone."""
    definition = easy(algorithm, stopping, delta=0.5, cohort_size=4_000 if algorithm == "gege" else 60)
    if algorithm == "psips":
        definition["max_participants"] = 900  # its own rule needs more than the others
    trial = seen["engine"] = Trial(design_of(definition), MEANS / 2, missing=0.1)
    trial.seed = b"test seed"
    trial.finish()

    path, seen["cohorts"] = (yield).create(definition), []
    values = iter(np.where(np.isnan(trial.rows.values), None, trial.rows.values).tolist())
    while (answer := (yield).allocate(path))["status"] == "allocated":
        seen["cohorts"].append(["ABCD".index(slot["arm"]) for slot in answer["allocations"]])
        outcomes = {
            slot["participant"]: dict(zip("xy", next(values), strict=True)) for slot in answer["allocations"]
        }
        (yield).report(path, outcomes).raise_for_status()
    seen["answer"] = answer
    seen["certificate"] = (yield).ok("GET", f"{path}/certificate")
    seen["bundle"] = (yield).get(f"{path}/certificate/bundle").content
    seen["key"] = (yield).get("/signing-key").content


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """All the trials run side by side. Each life of the server takes one request from each of them."""
    seen = {pair: {} for pair in EVERY_RULE}
    running = [requests_of(*pair, seen[pair]) for pair in EVERY_RULE]
    for requests in running:
        next(requests)
    with fresh_settings(tmp_path_factory.mktemp("restarts")) as settings:
        while running:
            live._opened.cache_clear()
            with connected(settings) as api:
                for requests in list(running):
                    try:
                        requests.send(api)
                    except StopIteration:
                        running.remove(requests)
    return seen


@pytest.mark.parametrize(("algorithm", "stopping"), EVERY_RULE)
def test_a_restart_between_any_two_requests_changes_no_allocation(finished, algorithm, stopping):
    seen = finished[algorithm, stopping]
    assert seen["cohorts"] == [arms.tolist() for arms in seen["engine"].cohorts]
    assert seen["answer"]["status"] == "finished"


@pytest.mark.parametrize(("algorithm", "stopping"), EVERY_RULE)
def test_the_certificate_says_no_more_than_its_rule_proves_and_verifies(
    finished, algorithm, stopping, tmp_path
):
    seen, rule = finished[algorithm, stopping], latest_rules().rules_for(ALGORITHMS[algorithm])[stopping]
    result = seen["certificate"]["result"]
    assert result["selected"] == ["A", "B"]
    assert result["guarantee"] == rule.guarantee
    assert result["conclusion"] == ("certified" if rule.guarantee == "proven" else "recommended")
    assert set(rule.assumptions) <= set(seen["certificate"]["assumptions"])

    bundle, key = tmp_path / "bundle.json", tmp_path / "key.pem"
    bundle.write_bytes(seen["bundle"])
    key.write_bytes(seen["key"])
    verified = CliRunner().invoke(cli, ["verify", str(bundle), "--public-key", str(key)])
    assert verified.exit_code == 0, verified.output


def test_a_fixed_budget_is_recommended_beside_what_the_mixture_proves(finished):
    result = finished["ege-sh", "published"]["certificate"]["result"]
    assert (result["guarantee"], result["status_guarantee"]) == ("none", "proven")
    assert [arm["status"] for arm in result["arms"]] == ["optimal", "optimal", "dominated", "dominated"]


def test_the_list_of_algorithms_is_what_a_definition_may_use(api):
    for entry in api.pages("/algorithms"):
        rules = [rule["name"] for rule in entry["stopping"]]
        choices = [
            ({"goal": goal}, goal in entry["goals"]) for goal in ("pareto", "cover", "best-per-endpoint")
        ] + [
            ({"stopping": "published"}, "published" in rules),
            ({"stopping": "mixture"}, "mixture" in rules),
            ({"constraints": [{"endpoint": "x", "at_least": 0}]}, entry["constraints"]),
            ({"arms": [{"name": "A"}, {"name": "B"}]}, not entry["needs_features"]),
            ({"allocation": "external"}, not entry["own_rounds"]),
        ]
        for fields, supported in choices:
            response = api.post("/trials", json=easy(entry["name"], **fields))
            assert response.status_code == (201 if supported else 422), (entry["name"], fields)


def test_the_command_lists_what_the_route_does(api):
    listed = api.ok("GET", "/algorithms")
    assert [entry["name"] for entry in listed["items"]] == list(ALGORITHMS)
    assert json.loads(CliRunner().invoke(cli, ["algorithms", "--json"]).output) == listed
    text = CliRunner().invoke(cli, ["algorithms"]).output
    assert all(f"{entry['name']}: {entry['summary']}" in text for entry in listed["items"])
