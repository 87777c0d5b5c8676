"""How good a design the search finds, and how soon: `python -m benchmarks.search [--seeds N] [--power]`.

It runs the command itself on two workers, so its times include starting up. It fails if, for three-dose.json
with a budget of 120, the first design has under 86% power in either scenario, or takes over a minute.
"""

import argparse
import json
import os
import subprocess
import sys
import time

from psitrial.resources import EXAMPLES
from psitrial.simulations.report import Report

POWER, SECONDS = 0.86, 60


def searched(trial: str, scenarios: list[str], *options: str) -> tuple[Report, float]:
    files = [str(EXAMPLES / f"{name}.json") for name in (trial, *(f"{trial}-{each}" for each in scenarios))]
    command = [sys.executable, "-m", "psitrial", "simulate", *files, "--search", *options]
    start, before = time.perf_counter(), cpu()
    printed = subprocess.run(
        [*command, "--workers", "2", "--json"], check=True, stdout=subprocess.PIPE
    ).stdout
    seconds, report = time.perf_counter() - start, Report.model_validate(json.loads(printed))
    assert report.search
    print(
        f"{trial} {' '.join(options)}: {seconds:.0f} s ({cpu() - before:.0f} s of CPU), "
        f"at a load of {load()}; {report.search.designs_tried} designs in {report.search.search_runs:,} runs"
    )
    results = [report.scenarios, *(other.scenarios for other in report.comparisons)]
    for design, by_scenario in zip([report.search.present, *report.search.designs], results, strict=True):
        met = ", ".join(f"{each.name} {1 - each.inconclusive_rate:.1%}" for each in by_scenario)
        print(f"  {design.choices}: {met}; {design.expected_size.mean:.0f} of {design.max_participants}")
    return report, seconds


def cpu() -> float:
    return os.times().children_user + os.times().children_system


def load() -> str:
    return f"{os.getloadavg()[0]:.1f}" if hasattr(os, "getloadavg") else "unknown"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--power", action="store_true", help="also search dose-ranging.json for 80%% power")
    options, failures = parser.parse_args(), 0
    for seed in map(str, range(options.seeds)):
        report, seconds = searched("three-dose", ["plateau", "rising"], "--budget", "120", "--seed", seed)
        found = report.search.designs if report.search else []
        failures += not found or found[0].power.rate < POWER or seconds > SECONDS
        if options.power:
            searched("dose-ranging", ["active", "null"], "--power", "0.8", "--seed", seed)
    print(f"{failures} of {options.seeds} searches missed {POWER:.0%} or {SECONDS} s")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
