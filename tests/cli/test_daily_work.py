import json

import pytest

from psitrial.client import Client
from psitrial.service.audit.chain import canonical
from tests.builders import document
from tests.cli.remote import id_of, runner
from tests.serving import invented


@pytest.fixture
def run(api, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    return runner(api, monkeypatch, capsys)


@pytest.fixture(scope="module")
def finished(api):
    trial = api.create(document())
    assert api.play(trial, invented({"A": [5, 5], "B": [0, 0], "C": [0, 0]}))["status"] == "finished"
    return id_of(trial)


@pytest.mark.slow
def test_a_trial_is_created_mapped_allocated_and_given_a_file(run, tmp_path):
    (tmp_path / "trial.json").write_text(json.dumps(document()))
    (tmp_path / "mapping.json").write_text('{"participant": "nr", "endpoints": {"x": "größe"}}', "utf-8")
    (tmp_path / "lab.csv").write_bytes("Nr;Größe;y;note\n007;1,5;NA;ok\n".encode("cp1252"))
    trial = run("create", "trial.json").out.strip()
    edc = run("token", "Site EDC", "--role", "edc", "--trial", trial).out.strip()
    assert run("mapping", trial, "mapping.json").code == 0
    assert json.loads(run("mapping", trial).out)["participant"] == "nr"
    assert run("allocate", trial, "007", token=edc).out in [f"007\t{arm}\n" for arm in "ABC"]

    assert "do not decode as UTF-8" in run("upload", trial, "lab.csv", token=edc).err
    upload = ("upload", trial, "lab.csv", "--charset", "windows-1252")
    dry = run(*upload, "--dry-run", token=edc).out
    assert "007  x = 1.5" in dry and "Ignored columns: 'note'" in dry
    assert "Values recorded: 2 (1 missing). Unchanged: 0." in run(*upload, token=edc).out
    assert "Values recorded: 0. Unchanged: 2." in run(*upload, token=edc).out
    assert "enrolling, 1 of at most 600" in run("status", trial, token=edc).out
    assert "waits for cohort 1" in run("status", trial, "--analysis").out
    assert "may not read an interim analysis" in run("status", trial, "--analysis", token=edc).err


def test_a_changed_value_is_refused_until_it_has_a_reason(run, api, tmp_path):
    trial = id_of(api.create(document(allocation="external")))
    (file := tmp_path / "a.tsv").write_text("participant\tarm\tx\nP1\tA\t1\n")
    assert "New participants: 1" in run("upload", trial, file, "--in-enrolment-order").out
    file.write_text("participant\tx\nP1\t2\n")
    dry, real = run("upload", trial, file, "--dry-run"), run("upload", trial, file)
    assert (dry.code, real.code) == (1, 1)
    assert "refused: row 2: 'x' of 'P1' is recorded as 1" in dry.out and "give a reason" in real.err
    assert "P1  x = 2 (was 1)" in run("upload", trial, file, "--dry-run", "--reason", "Typo").out
    assert json.loads(run("upload", trial, file, "--reason", "Typo", "--json").out)["corrected"] == 1
    assert "P1,A,1,2.0," in run("export", trial, "outcomes").out
    without_arms = run("export", trial, "values").out
    assert ",2.0" in without_arms and ",A," not in without_arms


def test_allocate_exits_with_3_when_it_must_wait_and_shows_a_blinded_edc_only_codes(run, api):
    trial = id_of(api.create(document(blinded=True)))
    edc = run("token", "EDC", "--role", "edc", "--trial", trial).out.strip()
    lines = [line.split("\t") for line in run("allocate", trial, token=edc).out.splitlines()]
    # It gets one slot, since the cohort's size is hidden from it. The administrator takes the rest.
    assert [(len(line), line[1][0]) for line in lines] == [(2, "K")]
    assert run("allocate", trial).code == 0
    waiting = run("allocate", trial, "late", token=edc)
    assert (waiting.code, waiting.out, "Waiting for outcomes" in waiting.err) == (3, "", True)


def test_a_fetched_bundle_verifies(run, api, finished, tmp_path):
    assert "certified" in run("certificate", finished, "--bundle", "bundle.json", "--pdf", "c.pdf").out
    assert (tmp_path / "c.pdf").read_bytes().startswith(b"%PDF")
    (tmp_path / "key.pem").write_bytes(api.get("/signing-key").content)
    assert run("verify", "bundle.json", "--public-key", "key.pem").code == 0


def test_the_audit_of_an_untouched_trial_holds(run, api, finished):
    result = run("audit", finished)
    assert (result.code, result.out.count(": intact")) == (0, 3)
    assert run("audit", id_of(api.create(document()))).out.count(": intact") == 2


def test_a_rewritten_trail_fails_against_the_certificate(run, finished, monkeypatch):
    served, head = Client.audit_events, {}

    def rewritten(client, trial):
        previous = ""
        for event in served(client, trial):
            del event["hash"]
            event |= {"reason": "forged", "previous_hash": previous}
            previous = canonical(event)[1]
            head.update(events=event["number"], head=previous)
            yield event | {"hash": previous}

    monkeypatch.setattr(Client, "audit_events", rewritten)
    monkeypatch.setattr(Client, "audit_check", lambda *at: list(rewritten(*at)) and head | {"problems": []})
    result = run("audit", finished)
    assert (result.code, "recomputed here: intact" in result.out) == (1, True)
    assert "against certificate 1: FAILED" in result.out
