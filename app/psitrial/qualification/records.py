"""What a trial stores, and the certificate that it ends in."""

import base64
import csv
import json
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import numpy as np
from sqlalchemy import update

from psitrial.certificates.verify import verify
from psitrial.qualification.checks import Check, expect
from psitrial.qualification.invented import versus_control
from psitrial.qualification.scratch import ARMS, WHY, Scratch, scratch_service, served
from psitrial.service.storage.backup import back_up, put_back
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Participant
from psitrial.service.trials.running.restoring import hold_everything

_MEANS = {"Control": 0, "Low": 0, "High": 3}


def checks(scratch: Scratch) -> list[Check]:
    return [
        Check(
            "A file is stored exactly, or not at all",
            "docs/running.md#outcomes",
            "A CSV file is sent with one unreadable cell, and then without it.",
            partial(_file, scratch),
        ),
        Check(
            "A correction needs a reason, and keeps the old value",
            "docs/running.md#corrections",
            "A value is changed without a reason, and then with one.",
            partial(_correction, scratch),
        ),
        Check(
            "The first participant locks the design",
            "docs/amendments.md",
            "A design with a larger δ is sent after an allocation.",
            partial(_design, scratch),
        ),
        Check(
            "A trial ends in a certificate that verifies",
            "docs/certificates.md#verifying-one",
            "A blinded trial with one good arm is run, and recomputed from its signed data.",
            partial(_certificate, scratch),
        ),
        Check(
            "A certificate that was altered does not verify",
            "docs/certificates.md#verifying-one",
            "The trial's id is changed in the signed data.",
            partial(_forgery, scratch),
        ),
        Check(
            "Locked data cannot be changed",
            "docs/ending.md#locking-the-data",
            "A correction is sent after the lock.",
            partial(_lock, scratch),
        ),
        Check(
            "The audit check finds an edit to the database",
            "docs/certificates.md#checking-the-audit-trail",
            "A participant's arm is changed behind the service's back.",
            partial(_edit, scratch),
        ),
        Check(
            "A restore keeps the allocations, and holds enrolment",
            "docs/operations.md#restoring",
            "A trial on SQLite is backed up, restored elsewhere, and asked for two ids.",
            _restore,
        ),
    ]


def _values(scratch: Scratch, trial: str) -> dict[str, str]:
    rows = csv.DictReader(scratch.api.get(f"{trial}/outcomes.csv").content.decode("utf-8-sig").splitlines())
    return {row["participant"]: row["x"] for row in rows}


def _file(scratch: Scratch) -> str:
    trial, sent = scratch.blinded(), {"007": "0.30000000000000004", "08": "-1234.5"}
    scratch.allocate(trial, list(sent))

    def upload(values: dict[str, str]) -> httpx.Response:
        text = "participant,x\n" + "".join(f"{who},{value}\n" for who, value in values.items())
        return scratch.api.post(f"{trial}/outcomes", content=text, headers={"Content-Type": "text/csv"})

    refused = upload(sent | {"08": "high"})
    expect(refused.status_code == 422, f"a word for a number was answered with {refused.status_code}")
    expect(not any(_values(scratch, trial).values()), "part of a refused file was stored")
    upload(sent)
    expect((stored := _values(scratch, trial)) == sent, f"it stored {stored}")
    return "nothing of the first was stored, and the second was exported to the last digit"


def _correction(scratch: Scratch) -> str:
    trial = scratch.blinded()
    scratch.allocate(trial, ["007"])
    wrong, right = ({"outcomes": [{"participant": "007", "values": {"x": x}}]} for x in (12.75, 1.275))
    scratch.ask("POST", f"{trial}/outcomes", wrong)
    answer = scratch.api.post(f"{trial}/outcomes", json=right)
    expect(answer.status_code == 409, f"without a reason it was answered with {answer.status_code}")
    scratch.ask("POST", f"{trial}/outcomes", right | WHY)
    events = [
        each for each in scratch.ask("GET", f"{trial}/audit")["items"] if each["reason"] == WHY["reason"]
    ]
    expect(
        all(value in json.dumps(events) for value in ("12.75", "1.275")), "the audit trail does not have it"
    )
    return "it was taken only with a reason, and the audit trail has that and both values"


def _design(scratch: Scratch) -> str:
    trial, laxer = scratch.blinded(), versus_control(ARMS[1:], [15, 30], delta=0.2)
    scratch.allocate(trial, ["007"])
    answer = scratch.api.put(trial, json=laxer)
    expect(answer.status_code == 409, f"it was answered with {answer.status_code}")
    return "it was refused"


def _finished(scratch: Scratch) -> str:
    trial, rng = scratch.blinded(), np.random.default_rng(0)
    while slots := scratch.allocate(trial):
        outcomes = [
            {"participant": s["participant"], "values": {"x": rng.normal(_MEANS[s["arm"]])}} for s in slots
        ]
        scratch.ask("POST", f"{trial}/outcomes", {"outcomes": outcomes})
    return trial


def _bundle(scratch: Scratch, trial: str) -> tuple[bytes, bytes]:
    return scratch.api.get(f"{trial}/certificate/bundle").content, scratch.api.get("/signing-key").content


def _certificate(scratch: Scratch) -> str:
    trial = _finished(scratch)
    verified = verify(*_bundle(scratch, trial))
    expect(verified.failure is None, str(verified.failure))
    result = scratch.ask("GET", f"{trial}/certificate")["result"]
    expect(result["selected"] == ["High"], f"it selected {result['selected']}")
    return f"it selected the good arm alone, with {result['participants']} participants, and verifies"


def _forgery(scratch: Scratch) -> str:
    trial = _finished(scratch)
    bundle, key = _bundle(scratch, trial)
    envelope = json.loads(bundle)
    # No recomputing could notice this, so only the signature can.
    forged = base64.b64decode(envelope["payload"]).replace(trial.rpartition("/")[2].encode(), b"another")
    envelope["payload"] = base64.b64encode(forged).decode()
    expect(verify(json.dumps(envelope).encode(), key).failure, "it verified")
    return "it was refused"


def _lock(scratch: Scratch) -> str:
    trial = _finished(scratch)
    scratch.ask("POST", f"{trial}/lock-data", WHY)
    correction = {"outcomes": [{"participant": "P000001", "values": {"x": 9}}]} | WHY
    answer = scratch.api.post(f"{trial}/outcomes", json=correction)
    expect(
        answer.status_code == 409 and "locked" in answer.text,
        f"it was answered with {answer.status_code}",
    )
    return "it was refused"


def _edit(scratch: Scratch) -> str:
    trial = scratch.blinded()
    scratch.allocate(trial, ["edited"])
    expect(scratch.ask("GET", f"{trial}/audit/check")["intact"], "the audit check failed before the edit")
    with scratch.service.database.write() as session:
        edit = update(Participant).where(Participant.participant == "edited")
        session.connection().execute(edit.values(arm=(Participant.arm + 1) % len(ARMS)))
    expect(not scratch.ask("GET", f"{trial}/audit/check")["intact"], "the edit was not found")
    return "the check passed before the edit, and failed after it"


def _restore() -> str:
    """Always on SQLite, since a restore needs a second database."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with scratch_service(folder / "lost", None) as lost:
            trial = lost.blinded()
            before = lost.allocate(trial, ["007"])
            back_up(lost.service.settings, folder / "backup")
        settings = lost.service.settings.model_copy(update={"data_dir": folder / "restored"})
        put_back(settings, folder / "backup")
        with closing(Database(settings)) as database:
            hold_everything(database)
        with served(settings) as restored:
            expect(restored.allocate(trial, ["007"]) == before, "the allocation was lost")
            answer = restored.api.post(f"{trial}/next-allocation", json={"participants": ["008"]})
            expect(answer.status_code == 409, f"a new id was answered with {answer.status_code}")
    return "a known id kept its arm and its code, and a new one was refused"
