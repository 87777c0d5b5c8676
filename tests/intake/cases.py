"""Small invented files, each in the shape of a real export that was once misread or refused."""

import csv
import json
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

import pytest

from psitrial.certificates.verify import verify

CASES = Path(__file__).parent / "exports"
REPORTED = Path(__file__).parent / "reported"
TRIAL = json.loads((CASES / "trial.json").read_bytes())


def scores(**by_participant):
    return {
        name.strip("_").replace("_", "-"): {"score": score} if score else {}
        for name, score in by_participant.items()
    }


class Step(NamedTuple):
    file: str
    # What is stored afterwards. None if the file is refused.
    stored: dict | None
    says: tuple[str, ...] = ()
    mapping: dict | None = None
    options: tuple[tuple[str, str], ...] = ()
    # Of a file that is not in `exports/`.
    body: str | bytes | None = None


def mapping_for(name):
    file = (CASES / name).with_suffix(".mapping.json")
    return json.loads(file.read_bytes()) if file.exists() else {}


def stored(api, trial):
    """Each participant's values, as the trial exports them."""
    rows = csv.DictReader(api.get(f"{trial}/outcomes.csv").text.splitlines())
    return {
        row["participant"]: {
            name: row[name] if row[name][0] in "N<>" else float(row[name])
            for name in ("score", "ae", "titre")
            if row[name]
        }
        for row in rows
    }


class Case(NamedTuple):
    """A file with a trial of its own, as `reported/NAME.case.json` gives it."""

    file: str
    body: bytes
    definition: dict
    # "propose" takes the proposal.
    mapping: dict | str | None
    query: str
    expected: dict

    @property
    def options(self):
        return dict(parse_qsl(self.query), in_enrolment_order="true")

    def saved_in(self, folder):
        (file := folder / self.file).write_bytes(self.body)
        return file


def reported(name):
    case = json.loads((REPORTED / f"{name}.case.json").read_bytes())
    return Case(body=(REPORTED / case["file"]).read_bytes(), **case)


def check_result(api, trial, expected, was_taken, said):
    """`said` is all that the user was told."""
    rows = list(csv.DictReader(api.get(f"{trial}/outcomes.csv").text.splitlines()))
    if "refused" in expected:
        assert (was_taken, rows) == (False, [])
        assert expected["refused"] in said, said
        return
    assert was_taken, said
    assert expected.keys() & {"values", "finished", "contrast"}
    if "values" in expected:
        cells = {row["participant"]: row[expected["column"]] for row in rows}
        read = {
            who: cells[who] if isinstance(value, str) else float(cells[who])
            for who, value in expected["values"].items()
        }
        assert (read, len(cells)) == (expected["values"], len(read))
    if "finished" in expected:
        assert api.ok("GET", trial)["state"] == "finished"
    if "contrast" in expected:
        (contrast,) = api.ok("GET", f"{trial}/analysis")["contrasts"]
        assert contrast["estimate"] == pytest.approx(expected["contrast"])
        assert contrast["low"] < contrast["estimate"] < contrast["high"]
        bundle, key = api.get(f"{trial}/certificate/bundle"), api.get("/signing-key")
        assert verify(bundle.content, key.content).failure is None
