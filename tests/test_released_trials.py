"""Trials that a release left half finished go on exactly as that release would have run them."""

import json
from copy import deepcopy

import pytest
from typer.testing import CliRunner

import psitrial
from psitrial.certificates.verify import verify
from psitrial.cli.main import cli
from psitrial.methods.registry import latest_rules
from tests.freezing.databases import released_settings
from tests.freezing.frozen import RELEASES, content, departures, frozen
from tests.freezing.surface import surface
from tests.serving import connected
from tests.web.people import invite, joined

pytestmark = pytest.mark.slow
CONTINUED = {folder: frozen(folder / "running/continued.json.gz") for folder in RELEASES}


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(scope="module")
def upgraded(folder, tmp_path_factory):
    """Today's server on the release's database."""
    dump, data = content(folder / "running/sqlite.sql.gz").decode(), tmp_path_factory.mktemp("released")
    with released_settings(dump, data) as settings, connected(settings) as api:
        assert api.ok("GET", "/audit/check")["problems"] == []
        yield api


def names(listing):
    return sorted({name for folder in RELEASES for name in listing(folder)})


def pooled_figures(result):
    """Where a result of format 1 compared an arm with controls from stages or cohorts that it had not shared.

    That was a fault. `tests/certificates/test_comparisons.py` checks the figures that took their place.
    """
    for contrast in result.get("contrasts", []):
        # Without the later controls there may be too few values for an adjusted fit.
        yield contrast, ("estimate", "low", "high", "p_value", "adjusted_for")
    for arm in result["arms"] if result.get("tests") else []:  # under planned looks
        yield from ((claim, ("estimate",)) for claim in arm["claims"] + arm["meets"] if claim["versus"])
        ordinal = [estimate for estimate in arm["estimates"].values() if "counts" in estimate]
        yield from ((estimate, ("mean", "low", "high")) for estimate in ordinal)


def still_promised(document):
    """Of a reply or a certificate. A certificate's new format tells `verify` which contrasts it has."""
    document = deepcopy(document)
    document.pop("format", None)
    for part, fields in pooled_figures(document["result"]) if document.get("result") else ():
        for field in fields:
            del part[field]
    for flow, arm in (
        zip(document["flow"], document["result"]["arms"], strict=True) if "flow" in document else ()
    ):
        if overrun := arm.get("follow_up"):
            # The flow counted as analysed those whom the same certificate's result left out.
            flow |= {"analysed": arm["participants"], "not_analysed": flow["not_analysed"] + overrun}
            flow["missing"] = {name: arm["participants"] - of["n"] for name, of in arm["estimates"].items()}
            del flow["withdrawn_analysed"], flow["share_below_limit"]
    return document


def goes_on(api, trial, story):
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []
    for number, step in enumerate(story["steps"]):
        reply = api.ok("POST", f"{trial}/{step['route']}", json=step["body"])
        step["reply"].pop("at", None)  # an amendment is dated when it is made
        assert list(departures(still_promised(step["reply"]), reply, f"step {number}: {step['route']}")) == []
    certificate = api.ok("GET", f"{trial}/certificate")
    assert list(departures(still_promised(story["certificate"]), certificate)) == []
    assert certificate["definition"] == story["certificate"]["definition"]
    assert (
        verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content).failure
        is None
    )
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []


@pytest.mark.parametrize("name", names(lambda folder: [path.name for path in folder.glob("bundles/*.gz")]))
def test_an_issued_certificate_still_verifies(name):
    for bundle in (path for folder in RELEASES for path in folder.glob(f"bundles/{name}")):
        assert verify(content(bundle), content(bundle.parent / "public-key.pem")).failure is None


@pytest.mark.database
@pytest.mark.parametrize(
    ("folder", "name"),
    [
        pytest.param(folder, name, id=f"{folder.name}-{name}")
        for folder in RELEASES
        for name in CONTINUED[folder]
    ],
    indirect=["folder"],
    scope="module",
)
@pytest.mark.drill
def test_a_running_trial_gets_the_same_allocations_and_the_same_result(folder, upgraded, name):
    goes_on(upgraded, CONTINUED[folder][name]["trial"], CONTINUED[folder][name])


def test_a_stored_calibration_opens_and_starts_a_trial_only_under_the_latest_rules(folder, upgraded):
    stored = frozen(folder / "running/calibration.json.gz")
    assert (
        list(departures(stored["report"], upgraded.ok("GET", f"/simulations/{stored['study']}")["report"]))
        == []
    )
    definition = stored["definition"] | {"name": "Invented: calibrated anew"}
    if stored["certificate"]["rules_version"] == latest_rules().version:
        goes_on(upgraded, upgraded.create(definition), stored)
    else:
        refusal = upgraded.post("/trials", json=definition)
        assert refusal.status_code == 422 and "calibrate it again" in refusal.text


@pytest.mark.drill
def test_a_protocols_simulation_can_be_repeated(folder, tmp_path):
    version = frozen(folder / "running/calibration.json.gz")["certificate"]["rules_version"]
    has_versions = "--rules-version" in surface()["commands"]["simulate"]["flags"]
    for study in frozen(folder / "simulations.json.gz"):
        request, files = study["request"], []
        for number, document in enumerate([request["trial"], *request["scenarios"]]):
            files.append(tmp_path / f"{number}.json")
            files[-1].write_text(json.dumps(document))
        flags = [f"--runs={request['runs']}", f"--seed={request['seed']}", "--workers=1", "--json"]
        flags += [f"--rules-version={version}"] if has_versions else []
        flags += ["--equal-allocation"] if request.get("equal_allocation") else []
        flags += [f"--size={request['sizing']['probability']}"] if "sizing" in request else []
        done = CliRunner().invoke(cli, ["simulate", *map(str, files), *flags], catch_exceptions=False)
        assert list(departures(study["report"], json.loads(done.stdout))) == []


def test_tokens_kept_replies_and_pasted_ids_work_as_they_did(folder, upgraded):
    kept = frozen(folder / "running/others.json")["pasted"]
    trial, ids = kept["trial"], kept["participants"]
    assert upgraded.get(trial, headers=kept["revoked"]).status_code == 401
    assert upgraded.allocate(trial, *ids, headers=kept["edc"] | {"Idempotency-Key": "kept"}) == kept["reply"]
    assert list(departures(kept["reply"], upgraded.allocate(trial, *ids, headers=kept["edc"]))) == []
    endpoints = [endpoint["name"] for endpoint in upgraded.ok("GET", trial)["definition"]["endpoints"]]
    rows = [
        {"participant": slot["participant"], "arm": slot["arm"], "values": dict.fromkeys(endpoints, number)}
        for number, slot in enumerate(kept["reply"]["allocations"])
    ]
    reply = upgraded.ok("POST", f"{trial}/outcomes", json={"outcomes": rows})
    assert reply["recorded"] == len(ids) * len(endpoints)
    upgraded.ok("POST", f"{trial}/close", json={"reason": "enough"})
    bundle = upgraded.get(f"{trial}/certificate/bundle").content
    assert verify(bundle, upgraded.get("/signing-key").content).failure is None
    assert upgraded.ok("GET", f"{trial}/audit/check")["problems"] == []


def test_people_join_a_running_trial_and_both_trails_stay_intact(folder, upgraded):
    trial = frozen(folder / "running/others.json")["corrected"]
    with joined(upgraded, invite(upgraded, trial, "reviewer")) as client:
        assert client.get(f"/ui{trial}/audit").status_code == 200
    assert upgraded.get("/ui/tokens").status_code == upgraded.get("/ui/access").status_code == 200
    assert [upgraded.ok("GET", f"{chain}/audit/check")["problems"] for chain in (trial, "")] == [[], []]


def test_a_draft_and_a_superseded_certificate_open(folder, upgraded):
    others = frozen(folder / "running/others.json")
    draft, corrected = others["draft"], others["corrected"]
    assert {slot["arm"] for slot in upgraded.allocate(draft)["allocations"]} == {"A", "B"}
    assert upgraded.ok("GET", f"{corrected}/certificate?version=1")["superseded_by"] == 2
    assert upgraded.ok("GET", f"{draft}/audit/check")["problems"] == []


@pytest.mark.database
@pytest.mark.drill
def test_a_finished_trial_keeps_its_certificate_and_prints_it(folder, upgraded):
    others = frozen(folder / "running/others.json")
    finished = {f"{name}.finished": trial for name, trial in others.get("finished", {}).items()}
    for name, trial in (finished | {"corrected": others["corrected"]}).items():
        assert upgraded.ok("GET", f"{trial}/certificate/bundle") == frozen(folder / f"bundles/{name}.json.gz")
        assert upgraded.get(f"{trial}/certificate.pdf").content.startswith(b"%PDF"), name
        assert upgraded.ok("GET", f"{trial}/audit/check")["problems"] == []


@pytest.mark.database
@pytest.mark.drill
def test_a_finished_trial_has_a_final_report_and_an_archive_that_verifies(folder, upgraded):
    others = frozen(folder / "running/others.json")
    for trial in others.get("finished", {}).values():
        assert upgraded.ok("GET", f"{trial}/reports/final")["flow"]
    archive = upgraded.get(f"{others['corrected']}/archive.zip").content
    assert psitrial.verify(archive, upgraded.get("/signing-key").content).recomputed
