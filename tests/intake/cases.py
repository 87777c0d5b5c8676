"""Small invented files, each in the shape of a real export that was once misread or refused."""

import csv
import json
from pathlib import Path

CASES = Path(__file__).parent / "exports"
TRIAL = json.loads((CASES / "trial.json").read_bytes())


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
