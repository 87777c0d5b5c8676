"""Time and memory of a large upload through a real server: `python -m benchmarks.upload [--scaling]`.

The outcomes are simulated: 20 tied arms and 3 endpoints, so that the trial takes every look up to its cap.
Each upload gets a new server and database. CPU and memory are the server's, from Linux's /proc.
"""

import argparse
import csv
import io
import json
import os
import re
import sqlite3
import tempfile
import time
from pathlib import Path

import numpy as np
from openpyxl import Workbook

from app.intake.files import CSV, XLSX
from tests.serving import Api, ServerProcess, fresh_settings

ARMS = [f"Arm {number}" for number in range(1, 21)]
ENDPOINTS = [
    {"name": "change", "type": "normal", "better": "higher", "sd": 1},
    {"name": "titre", "type": "lognormal", "better": "higher", "sd": 1},
    {"name": "tox", "type": "binary", "better": "lower"},
]
HEADER = ["participant", "arm", "sequence", "change", "titre", "tox"]
Rows = list[tuple[str, str, int, float, float, int]]


def simulated(count: int) -> Rows:
    rng = np.random.default_rng(0)
    values = rng.normal(size=count).round(4), rng.lognormal(5, 1, count).round(2), rng.binomial(1, 0.2, count)
    return [
        (f"P{place:07}", ARMS[place % len(ARMS)], place + 1, change, titre, tox)
        for place, (change, titre, tox) in enumerate(zip(*(each.tolist() for each in values), strict=True))
    ]


def as_csv(rows: Rows) -> bytes:
    csv.writer(text := io.StringIO()).writerows([HEADER, *rows])
    return text.getvalue().encode()


def as_json(rows: Rows) -> bytes:
    outcomes = [
        dict(zip(HEADER[:3], row, strict=False), values=dict(zip(HEADER[3:], row[3:], strict=True)))
        for row in rows
    ]
    return json.dumps({"outcomes": outcomes}).encode()


def as_xlsx(rows: Rows) -> bytes:
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in [HEADER, *rows]:
        sheet.append(row)
    workbook.save(saved := io.BytesIO())
    return saved.getvalue()


FORMATS = {"CSV": (as_csv, CSV), "JSON": (as_json, "application/json"), "xlsx": (as_xlsx, XLSX)}


def baseline(body: bytes, folder: Path) -> float:
    """The least that any service must do: parse the CSV and commit it to an indexed SQLite table."""
    started = time.perf_counter()
    rows = csv.reader(io.StringIO(body.decode()))
    next(rows)
    with (database := sqlite3.connect(folder / "baseline.db")):
        database.execute("CREATE TABLE outcomes (id TEXT PRIMARY KEY, arm, sequence UNIQUE, a, b, c)")
        database.executemany(
            "INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, ?)",
            ((*row[:2], *map(float, row[2:])) for row in rows),
        )
    database.close()
    return time.perf_counter() - started


def processor_seconds(pid: int) -> float:
    """Steadier than the clock on a busy machine."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(name: str, count: int, cohort_size: int) -> None:
    rows, (write, content_type) = simulated(count), FORMATS[name]
    body, seconds, worked = write(rows), [], []
    definition = {"name": "Upload", "arms": [{"name": arm} for arm in ARMS], "endpoints": ENDPOINTS}
    definition |= {"allocation": "external", "max_participants": count, "cohort_size": cohort_size}
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_settings(Path(folder) / "data") as settings,
        ServerProcess(settings, workers=1) as server,
        Api(server.url) as api,
    ):
        floor, trial = baseline(as_csv(rows), Path(folder)), api.create(definition)
        for expected in ("recorded", "unchanged"):
            started, before = time.perf_counter(), processor_seconds(server.process.pid)
            reply = api.ok(
                "POST", f"{trial}/outcomes", content=body, headers={"Content-Type": content_type}, timeout=900
            )
            seconds.append(time.perf_counter() - started)
            worked.append(processor_seconds(server.process.pid) - before)
            assert reply[expected] == count * len(ENDPOINTS), reply
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0]
    print(
        f"| {name} | {count:,} | {len(body) / 1e6:.1f} | {seconds[0]:.1f} | {seconds[0] / floor:.0f} "
        f"| {worked[0]:.1f} | {1e6 * worked[0] / count:.0f} | {seconds[1]:.1f} "
        f"| {int(peak) * 1024 / 1e6:,.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scaling", action="store_true", help="CSV, up to the limit on participants")
    parser.add_argument("--cohort-size", type=int, default=40, help="a look follows each; 40 is the default")
    options = parser.parse_args()
    print("| Format | Rows | MB sent | s | × baseline | CPU s | CPU µs a row | s, sent again | Peak MB |")
    print("|---" * 9 + "|")
    cases = [("CSV", count) for count in (100_000, 300_000, 1_000_000)]
    for name, count in cases if options.scaling else [(name, 100_000) for name in FORMATS]:
        measure(name, count, options.cohort_size)


if __name__ == "__main__":
    main()
