"""The archive holds the whole trial, and any change to it is found. The data are invented."""

import csv
import io
import json
import warnings
from zipfile import ZipFile

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import psitrial
from psitrial.certificates import archive, signing
from psitrial.errors import Invalid
from psitrial.service.audit.chain import first_break
from psitrial.service.trials.reading.dictionary import dictionary_csv
from tests.api.trials import act
from tests.builders import example
from tests.cli.remote import id_of, runner
from tests.ending.trials import deviate, eventful


@pytest.fixture(scope="module")
def archived(api):
    """The trial, its archive's files by name, and the public key."""
    trial, slots = eventful(api, population="per-protocol", blinded=True)
    deviate(api, trial, slots[0]["participant"], reason="=1+1")
    act(api, trial, "lock-data").raise_for_status()
    with ZipFile(io.BytesIO(api.get(f"{trial}/archive.zip").content)) as found:
        return trial, {name: found.read(name) for name in found.namelist()}, api.get("/signing-key").content


def packed(files):
    with ZipFile(file := io.BytesIO(), "w") as again, warnings.catch_warnings(action="ignore"):
        for name, content in files:
            again.writestr(name, content)
    return file.getvalue()


def rows(content):
    return list(csv.DictReader(content.decode().splitlines()))


def test_the_dictionary_names_each_visit():
    definition = psitrial.design(example("visits")).definition
    meanings = {row["column"]: row["meaning"] for row in rows(dictionary_csv(definition).encode())}
    assert "score at w2, as" in meanings["score_w2"] and "its primary visit" in meanings["score_w12"]


def test_it_holds_the_trial_with_a_dictionary_of_every_column(archived):
    _, files, key = archived
    found = psitrial.verify(packed(files.items()), key)
    assert found.certificate.version == 2 and "data were locked" in found.only_signed[-1]
    assert psitrial.verify(files["certificate/superseded/bundle-1.json"], key).certificate.version == 1
    assert json.loads(files["definition.json"]) == found.certificate.definition
    assert {"protocol.docx", "reports/final.pdf", "reports/final.docx", "certificate/certificate.pdf"} < set(
        files
    )
    for name in ("allocations.csv", "outcomes.csv", "deviations.csv"):
        described = [row["column"] for row in rows(files["data/dictionary.csv"]) if row["file"] == name]
        assert described == list(rows(files[f"data/{name}"])[0])
    assert all(row["enrolled_at"] for row in rows(files["data/allocations.csv"]))
    assert "'=1+1" in [row["reason"] for row in rows(files["data/deviations.csv"])]
    trail = [json.loads(line) for line in files["audit/trail.jsonl"].splitlines()]
    signed = found.certificate.audit
    assert first_break(trail[: signed.events], signed.events, signed.head) is None
    assert first_break(trail, len(trail), trail[-1]["hash"]) is None
    assert [event["details"].get("through") for event in trail[-2:]] == [None, "the archive"]


def test_any_file_that_is_changed_removed_or_added_is_found(archived):
    _, files, key = archived
    for name, content in files.items():
        rest = {other: kept for other, kept in files.items() if other != name}
        for entries in (rest, rest | {name: content[:-1] + bytes([content[-1] ^ 1])}):
            with pytest.raises(Invalid, match=name):
                psitrial.verify(packed(entries.items()), key)
    for extra, says in ((("notes.txt", b""), "not on its list"), (("data/outcomes.csv", b""), "twice")):
        with pytest.raises(Invalid, match=says):
            psitrial.verify(packed([extra, *files.items()]), key)
    with pytest.raises(Invalid, match="cannot be read"):
        psitrial.verify(packed(files.items())[:-100], key)


def test_its_list_needs_the_trusted_key_which_then_vouches_for_an_earlier_one(archived):
    _, files, key = archived
    later = Ed25519PrivateKey.generate()
    listed = {name: content for name, content in files.items() if name != archive.MANIFEST}
    again = archive.packed(archive.Manifest(trial="", made_at="", data_locked_at=None), listed, later)
    with pytest.raises(Invalid, match="signature on the archive's list"):
        psitrial.verify(again, key)
    assert (
        "NOT locked"
        in psitrial.verify(again, signing.public_pem(later.public_key()).encode()).only_signed[-1]
    )
    with pytest.raises(Invalid, match="signature does not hold"):
        psitrial.verify(files[archive.MANIFEST], key)


@pytest.mark.slow
def test_the_commands_save_the_report_and_the_archive_and_verify_it(
    api, archived, monkeypatch, capsys, tmp_path
):
    (trial, files, key), run = archived, runner(api, monkeypatch, capsys)
    (tmp_path / "key.pem").write_bytes(key)
    assert run("final-report", id_of(trial), "-o", tmp_path / "final.json").code == 0
    saved, filed = json.loads((tmp_path / "final.json").read_bytes()), json.loads(files["reports/final.json"])
    assert saved["flow"] == filed["flow"]
    assert run("archive", id_of(trial), "-o", tmp_path / "archive.zip").code == 0
    done = run("verify", tmp_path / "archive.zip", "--public-key", tmp_path / "key.pem")
    assert (done.code, "the hashes of its 17 files" in done.out) == (0, True)
