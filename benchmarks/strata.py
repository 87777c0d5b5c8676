"""Strata and adjustment on invented trials: errors on the null, power, balance and the cost of a run.

python -m benchmarks.strata [null] [power] [balance] [--runs 5000] [--workers N] [--only WORDS]
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

from psitrial.definition.checks import parse_definition
from psitrial.resources import EXAMPLES
from psitrial.simulations.report import ScenarioReport
from psitrial.simulations.runs.bench import Bench
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.scenarios.scenario import Scenario

Document = dict[str, Any]
Run = Callable[[Document, Document], ScenarioReport]

PLAIN, ACTIVE, STRATIFIED, WITH_LEVELS = (
    json.loads((EXAMPLES / f"dose-ranging{name}.json").read_text())
    for name in ("", "-active", "-stratified", "-stratified-active")
)
COVARIATES = [
    {"name": "start", "type": "number"},
    {"name": "severity", "levels": ["mild", "severe"]},
    {"name": "site", "levels": ["A", "B", "C"]},
]
EVERY = [covariate["name"] for covariate in COVARIATES]
ALLOCATIONS: dict[str, Document] = {
    "no strata": {},
    "blocks": {"strata": ["site", "severity"], "randomisation": "blocks"},
    "minimisation": {"strata": ["site", "severity"], "randomisation": "minimisation"},
}


def on_the_null(rate: float | None, adjust_for: list[str], alone: bool = False) -> tuple[Document, Document]:
    """One arm against a control or a limit, exactly on it. With no `rate` the endpoint is normal."""
    kind, mean = ({"type": "normal", "sd": 1}, 0.0) if rate is None else ({"type": "binary"}, rate)
    step = 1.0 if rate is None else 0.6 * min(rate, 1 - rate)
    limit = {"at_least": mean} if alone else {"at_least": 0, "versus": "control"}
    trial = {
        "name": "Invented",
        "arms": [{"name": "control", "control": True}, {"name": "new"}],
        "covariates": COVARIATES,
        "endpoints": [{"name": "y", "better": "higher", "adjust_for": adjust_for} | kind],
        "constraints": [{"endpoint": "y"} | limit],
        "goal": "screen",
        "stopping": "staged",
        "delta": 0.05,
    }
    baseline = {
        "start": {"correlation": {"y": 0.5}},
        "severity": {"shares": [0.6, 0.4], "effects": {"y": [0, step]}},
        "site": {"shares": [0.5, 0.3, 0.2], "effects": {"y": [0, step / 2, -step / 2]}},
    }
    return trial, {
        "name": "null",
        "means": {"control": {"y": mean}, "new": {"y": mean}},
        "baseline": baseline,
    }


NULLS = {
    "ANCOVA": (on_the_null(None, EVERY), list(ALLOCATIONS)),
    "t test": (on_the_null(None, []), ["blocks", "minimisation"]),
    "t test, one arm": (on_the_null(None, [], alone=True), ["blocks"]),
    "logistic, 30%": (on_the_null(0.3, EVERY), list(ALLOCATIONS)),
    "exact counts, 30%": (on_the_null(0.3, []), ["blocks"]),
}


def null(run: Run, only: str) -> Iterator[str]:
    yield "False claims at δ = 5%, with two looks: at 30 an arm | at 100"
    for name, ((trial, scenario), allocations) in NULLS.items():
        for allocation in allocations if only in name else ():
            reports = (
                run(trial | ALLOCATIONS[allocation] | {"looks": [n // 2, n]}, scenario) for n in (30, 100)
            )
            rates = (f"{r.false_claim_rate:.2%} ± {100 * r.false_claim_rate_error:.2f}" for r in reports)
            yield f"{name:34} {allocation:13} {' | '.join(rates)}"


def power(run: Run, only: str) -> Iterator[str]:
    yield "dose-ranging.json, with a baseline correlated at 0.4: some dose is shown to beat placebo"
    scenario = ACTIVE | {"baseline": {"fev1_0": {"correlation": {"fev1": 0.4}}}}
    adjusted = {
        "covariates": [{"name": "fev1_0", "type": "number"}],
        "endpoints": [PLAIN["endpoints"][0] | {"adjust_for": ["fev1_0"]}],
    }
    placebo, *doses = PLAIN["arms"]
    shared = {
        "arms": [placebo, *(dose | {"error_share": s} for dose, s in zip(doses, (1, 1, 8), strict=True))]
    }
    for name, fields in {
        "unadjusted": {},
        "adjusted": adjusted,
        "unadjusted, 1 : 1 : 8": shared,
        "adjusted, 1 : 1 : 8": adjusted | shared,
    }.items():
        if only not in name:
            continue
        start, report = time.process_time(), run(PLAIN | fields, scenario)
        cost = 1e3 * (time.process_time() - start) / report.runs
        shown = f"{report.certified_rate:.1%} ± {100 * report.certified_rate_error:.1f}"
        yield f"{name:24} {shown}  {cost:.2f} ms a run"


def balance(run: Run, only: str) -> Iterator[str]:
    yield "dose-ranging-stratified.json: a dose is shown | guessed | imbalance overall, by level, at worst"
    for randomisation in ("blocks", "minimisation"):
        start, report = time.process_time(), run(STRATIFIED | {"randomisation": randomisation}, WITH_LEVELS)
        cost, strata = 1e3 * (time.process_time() - start) / report.runs, report.strata
        assert strata is not None
        by_level = sum(level.imbalance.mean for level in strata.levels) / len(strata.levels)
        yield (
            f"{randomisation:13} {1 - report.inconclusive_rate:.1%} | {strata.guessed_rate:.1%} | "
            f"{strata.imbalance.mean:.1f}, {by_level:.1f}, {strata.worst_stratum.mean:.1f}"
            f"  {cost:.2f} ms a run"
        )


def _run(bench: Bench, trial: Document, scenario: Document) -> ScenarioReport:
    return bench.trial(parse_definition(trial), Scenario.model_validate(scenario), "strata")


def main() -> None:
    parts = {"null": null, "power": power, "balance": balance}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=5_000)
    parser.add_argument("--workers", type=int, help="By default it runs in this process, which it times.")
    parser.add_argument("--only", default="", help="The rows with these words in their names.")
    options = parser.parse_args()
    with open_executor(options.workers) if options.workers else nullcontext() as executor:
        run = partial(_run, Bench(options.runs, 1, executor, None, options.runs))
        for part in options.parts:
            for line in parts[part](run, options.only):
                print(line, flush=True)


if __name__ == "__main__":
    main()
