"""A trial for training says so everywhere. The data are invented."""

import io
import json
import re
from zipfile import ZipFile

import pytest

import psitrial
from psitrial.certificates.archive import verify_file
from psitrial.certificates.signing import PAYLOAD_TYPE
from psitrial.errors import Invalid
from psitrial.service.web.site import PAGES
from psitrial.text import REHEARSAL
from tests.api.trials import CLEAR, LEVEL, problem
from tests.builders import document
from tests.cli.remote import id_of, runner
from tests.serving import invented
from tests.web.drafting import Opened, begun
from tests.web.invented import pdf_words, secret, visitor, words

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rehearsed(api):
    trial = "/trials/" + api.ok("POST", f"{api.create(document())}/copy?rehearsal=true")["id"]
    # So that nothing rests on its name.
    api.ok("PUT", trial, json=document())
    assert api.allocate(trial, "1")["rehearsal"]
    api.report(trial, {"1": LEVEL}).raise_for_status()
    api.play(trial, invented(CLEAR))
    return trial


@pytest.mark.drill
def test_every_page_and_document_says_so(api, rehearsed):
    paths = [f"/ui{page.path}" for page in PAGES if "GET" in page.methods]
    paths += [path for path, methods in api.ok("GET", "/openapi.json")["paths"].items() if "get" in methods]
    kinds = set()
    for path in (path for path in paths if "{trial_id}" in path):
        found = api.get(re.sub(r"\{\w+\}", "1", path.replace("/trials/{trial_id}", rehearsed)))
        if name := found.headers.get("content-disposition"):
            assert 'filename="REHEARSAL-' in name, path
            kinds.add(path.rpartition(".")[2])
        elif path.startswith("/ui"):
            assert REHEARSAL in words(found), path
        if path.endswith(".pdf"):
            text = pdf_words(found)
            assert text.count(REHEARSAL) >= len(re.findall(r"Page \d+", text)) > 0, path
        elif path.endswith(".docx"):
            assert REHEARSAL in ZipFile(io.BytesIO(found.content)).read("word/header1.xml").decode(), path
    assert {"pdf", "docx", "csv", "zip"} <= kinds
    assert api.get(f"{rehearsed}/allocations.csv").text.splitlines()[1].endswith(",REHEARSAL")
    archive, key = api.get(f"{rehearsed}/archive.zip").content, api.get("/signing-key").content
    assert "REHEARSAL" in verify_file(archive, key).failure
    assert verify_file(archive, key, rehearsal=True).failure is None


def test_its_certificate_cannot_pass_for_a_real_one(api, rehearsed):
    bundle, key = api.get(f"{rehearsed}/certificate/bundle"), api.get("/signing-key").content
    with pytest.raises(Invalid, match="REHEARSAL"):
        psitrial.verify(bundle.content, key)
    with pytest.raises(Invalid, match="signature does not hold"):
        psitrial.verify(json.dumps(bundle.json() | {"payloadType": PAYLOAD_TYPE}).encode(), key)
    certificate = psitrial.verify(bundle.content, key, rehearsal=True).certificate
    assert (certificate.rehearsal, certificate.warnings[0]) == (True, REHEARSAL)


def test_a_trial_stays_what_it_was_made_as_and_only_a_copy_can_differ(api, monkeypatch, capsys):
    with visitor(api, secret(api.role("statistician"))) as client:

        def copied(trial, **fields):
            return re.search(r"/trials/\w+", client.submit(f"/ui{trial}/copy", **fields).headers["location"])[
                0
            ]

        real = begun(client, document=document())
        problem(api.put(real, json=document(rehearsal=True)), 422)
        Opened(client, real, "claims").send({"trial.delta": "unfinished"})
        rehearsal = copied(real, rehearsal="yes")
        again = copied(rehearsal)
        for trial, is_one in ((real, False), (rehearsal, True), (again, False)):
            Opened(client, trial, "claims").send({"trial.delta": "0.1"})
            found = api.ok("GET", trial)
            assert (found["rehearsal"], found["definition"]["delta"]) == (is_one, 0.1)
            assert (REHEARSAL in words(client.get(f"/ui{trial}/edit?step=conduct"))) == is_one
    run = runner(api, monkeypatch, capsys)
    assert REHEARSAL in run("allocate", run("copy", id_of(real), "--rehearsal").out.strip(), "1").err
