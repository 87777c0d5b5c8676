"""Time and memory of a large upload through a real server: `python -m benchmarks.upload`.

The outcomes are simulated: 20 tied arms and 3 endpoints, so that the trial takes every look up to its cap.
Each upload gets a new server and database. CPU and memory are the server's, from Linux's /proc.
With `--against COMMIT`, that commit's server takes the same file at the same moment, so that both meet the
same machine.
"""

import argparse
import csv
import io
import json
import os
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from openpyxl import Workbook

from psitrial.intake.files import CSV, XLSX
from tests.serving import SOURCE, Api, ServerProcess, fresh_settings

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


class Contender:
    """One version's server, with an empty trial."""

    def __init__(self, stack: ExitStack, source: Path, count: int, cohort_size: int) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = stack.enter_context(fresh_settings(folder / "data"))
        server = stack.enter_context(ServerProcess(settings, workers=1, source=source))
        self.pid, self.api, self.count = server.process.pid, stack.enter_context(Api(server.url)), count
        definition = {"name": "Upload", "arms": [{"name": arm} for arm in ARMS], "endpoints": ENDPOINTS}
        definition |= {"allocation": "external", "max_participants": count, "cohort_size": cohort_size}
        self.trial = self.api.create(definition)

    def upload(self, body: bytes, content_type: str, expected: str) -> tuple[float, float]:
        """Seconds by the clock, and of the processor."""
        started, before = time.perf_counter(), processor_seconds(self.pid)
        reply = self.api.ok(
            "POST",
            f"{self.trial}/outcomes",
            content=body,
            headers={"Content-Type": content_type},
            timeout=900,
        )
        assert reply[expected] == self.count * len(ENDPOINTS), reply
        return time.perf_counter() - started, processor_seconds(self.pid) - before

    def peak_megabytes(self) -> float:
        return (
            int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) * 1024 / 1e6
        )


def measure(name: str, count: int, sources: dict[str, Path], options: argparse.Namespace) -> None:
    rows, (write, content_type) = simulated(count), FORMATS[name]
    body, runs = write(rows), {version: [] for version in sources}
    for _ in range(options.repeats):
        with ExitStack() as stack, ThreadPoolExecutor() as pool:
            floor = baseline(as_csv(rows), Path(stack.enter_context(tempfile.TemporaryDirectory())))
            contenders = [Contender(stack, source, count, options.cohort_size) for source in sources.values()]
            first = list(pool.map(lambda each: each.upload(body, content_type, "recorded"), contenders))
            again = list(pool.map(lambda each: each.upload(body, content_type, "unchanged"), contenders))
            for found, contender, (seconds, worked), (resent, _) in zip(
                runs.values(), contenders, first, again, strict=True
            ):
                found.append((seconds, seconds / floor, worked, resent, contender.peak_megabytes()))
    for version, found in runs.items():
        seconds, ratio, worked, resent, peak = map(statistics.median, zip(*found, strict=True))
        print(
            f"| {name} | {version} | {count:,} | {len(body) / 1e6:.1f} | {seconds:.1f} | {ratio:.0f} "
            f"| {worked:.1f} | {1e6 * worked / count:.0f} | {resent:.1f} | {peak:,.0f} |",
            flush=True,
        )


def checked_out(commit: str, folder: str) -> Path:
    archive = subprocess.run(["git", "archive", commit], cwd=SOURCE.parent, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Path(folder, "app") if Path(folder, "app", "psitrial").is_dir() else Path(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=f"of {', '.join(FORMATS)}")
    parser.add_argument("--scaling", action="store_true", help="CSV, up to the limit on participants")
    parser.add_argument("--cohort-size", type=int, default=40, help="a look follows each; 40 is the default")
    parser.add_argument("--against", metavar="COMMIT", help="an earlier version to compare with")
    parser.add_argument("--repeats", type=int, default=1, help="each figure is the median of so many")
    options = parser.parse_args()
    print(
        "| Format | Version | Rows | MB sent | s | × baseline | CPU s | CPU µs a row | s, again | Peak MB |"
    )
    print("|---" * 10 + "|")
    cases = [("CSV", count) for count in (100_000, 300_000, 1_000_000)]
    with tempfile.TemporaryDirectory() as folder:
        sources = {"this": SOURCE}
        if options.against:
            sources[options.against] = checked_out(options.against, folder)
        for name, count in cases if options.scaling else [(name, 100_000) for name in options.formats]:
            measure(name, count, sources, options)


if __name__ == "__main__":
    main()
