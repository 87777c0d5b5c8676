"""Small invented files, each in the shape of a real export that was once misread or refused."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

CASES = Path(__file__).parent / "exports"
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
