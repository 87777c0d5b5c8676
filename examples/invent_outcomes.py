"""Invent outcomes for docs/tutorial.md, since it has no patients. They are simulated, not real.

python examples/invent_outcomes.py SCENARIO.json ALLOCATIONS.csv OUTCOMES.csv
"""

import csv
import json
import random
import sys
from pathlib import Path


def main(scenario: Path, allocations: Path, outcomes: Path) -> None:
    rates = json.loads(scenario.read_text("utf-8"))["means"]
    # A fixed stream for each arm gives every reader the same counts, however their trial was randomised.
    streams = {arm: random.Random(arm) for arm in rates}
    rows = []
    for allocation in csv.DictReader(allocations.read_text("utf-8-sig").splitlines()):
        arm = allocation["arm"]
        values = {endpoint: int(streams[arm].random() < rate) for endpoint, rate in rates[arm].items()}
        rows.append({"participant": allocation["participant"], **values})
    with outcomes.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
