"""CPU time per simulated participant: under two rules, beside plain NumPy, and from 20 arms to 200.

python -m benchmarks.simulation_speed [--full] [--beside CHECKOUT]

--full adds the wall time and the peak memory of 10,000 COV-BOOST runs on two processes. --beside times
three examples beside another checkout instead, such as the last release, under rules version 2 and under
the latest. Times are of the process's CPU, and whatever is compared takes turns, so that a machine whose
speed varies treats all alike.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import simulation_baseline
from psitrial.definition.translate import translate
from psitrial.resources import EXAMPLES
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.studies.request import parse_request

FILES = [EXAMPLES / "cov-boost.json", EXAMPLES / "cov-boost-truth.json"]
TRIAL, TRUTH = (json.loads(path.read_text()) for path in FILES)
RULES = ("mixture", "concurrent")
_TURNS = 7
# Answers each request with its microseconds per participant. The last release's package was `app`.
_TIMER = """
import json, sys, time
try:
    from app.simulations.studies import request, study
except ImportError:
    from psitrial.simulations.studies import request, study
for line in sys.stdin:
    asked, started = request.parse_request(json.loads(line)), time.process_time()
    size = study.simulate(asked).scenarios[0].participants.mean
    print(1e6 * (time.process_time() - started) / (asked.runs * size), flush=True)
"""
Timer = Callable[..., float]
_BESIDE = [
    ("cov-boost", "cov-boost-truth", 40),
    ("three-dose", "three-dose-plateau", 1_000),
    ("dose-ranging", "dose-ranging-active", 500),
]


def timer_in(checkout: Path, stack: ExitStack) -> Timer:
    environment, pipe = os.environ | {"PYTHONPATH": str(checkout.resolve() / "app")}, subprocess.PIPE
    command = [sys.executable, "-c", _TIMER]
    child = stack.enter_context(
        subprocess.Popen(command, cwd=checkout, env=environment, stdin=pipe, stdout=pipe, text=True)
    )

    def timed(trial: dict[str, Any], scenario: dict[str, Any], runs: int, **more: Any) -> float:
        assert child.stdin and child.stdout
        print(
            json.dumps({"trial": trial, "scenarios": [scenario], "runs": runs} | more),
            file=child.stdin,
            flush=True,
        )
        return float(child.stdout.readline())

    return timed


def in_turns(timings: dict[str, Callable[[], float]]) -> None:
    """Each one's median, and the median of its ratio to the first. The first turn only warms up."""
    turns = np.array([[timing() for timing in timings.values()] for _ in range(_TURNS + 1)])[1:]
    costs, ratios = np.median(turns, axis=0), np.median(turns / turns[:, :1], axis=0)
    for name, cost, ratio in zip(timings, costs, ratios, strict=True):
        print(f"{name:34}{cost:7.2f} µs per participant, {ratio:5.2f} ×", flush=True)


def plain_numpy() -> float:
    request = parse_request({"trial": TRIAL | {"stopping": "mixture"}, "scenarios": [TRUTH]})
    design, means = translate(request.trial), population_of(request.trial, request.scenarios[0]).true_means(0)
    rng, started = np.random.default_rng(0), time.process_time()
    participants = sum(simulation_baseline.run(design, means, rng) for _ in range(2))
    return 1e6 * (time.process_time() - started) / participants


def copied(copies: int, rule: str) -> tuple[dict[str, Any], dict[str, Any], int]:
    """Copies of COV-BOOST's arms, each moved a little. The cap and the cohorts grow in step."""
    rng = np.random.default_rng(0)
    means = {
        f"{arm} {copy}": {name: mean * rng.lognormal(0, 0.2) for name, mean in row.items()}
        for arm, row in TRUTH["means"].items()
        for copy in range(copies)
    }
    sizes = {field: TRIAL[field] * copies for field in ("cohort_size", "max_participants")}
    trial = TRIAL | sizes | {"arms": [{"name": arm} for arm in means], "stopping": rule}
    return trial, {"name": "invented", "means": means}, max(20 // copies**2, 1)


def ten_thousand_runs() -> None:
    command = [sys.executable, "-m", "psitrial", "simulate", *map(str, FILES), "--workers=2", "--json"]
    subprocess.run([*command, "--runs=2"], check=True, capture_output=True)
    started = time.perf_counter()
    subprocess.run([*command, "--runs=10000"], check=True, capture_output=True)
    elapsed, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    print(f"10,000 runs on two processes: {elapsed:.1f} s; largest process {megabytes:.0f} MB")


def beside(checkout: Path, ours: Timer, theirs: Timer) -> None:
    """On the other checkout's examples, which both can read."""
    for name, scenario, runs in _BESIDE:
        files = [
            json.loads((checkout / "examples" / f"{each}.json").read_bytes()) for each in (name, scenario)
        ]
        in_turns(
            {
                f"{name}, there": partial(theirs, *files, runs, rules_version=2),
                f"{name}, here, rules 2": partial(ours, *files, runs, rules_version=2),
                f"{name}, here, latest rules": partial(ours, *files, runs),
            }
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--beside", type=Path)
    options = parser.parse_args()
    if options.full:
        ten_thousand_runs()
    with ExitStack() as stack:
        ours = timer_in(Path(__file__).parent.parent, stack)
        if options.beside:
            beside(options.beside, ours, timer_in(options.beside, stack))
            return
        timings: dict[str, Callable[[], float]] = {
            f"COV-BOOST, {rule}": partial(ours, TRIAL | {"stopping": rule}, TRUTH, 40) for rule in RULES
        }
        in_turns(timings | {"mixture, in plain NumPy": plain_numpy})
        for rule in RULES:
            in_turns({f"{20 * n} arms, {rule}": partial(ours, *copied(n, rule)) for n in (1, 2, 5, 10)})


if __name__ == "__main__":
    main()
