"""False claims where version 1 of the rules errs, under each version, on invented trials.

python -m benchmarks.rules_versions [--runs 1000] [--workers N]. It fails if the latest is above δ.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any

from psitrial.methods.registry import latest_rules
from psitrial.resources import EXAMPLES
from psitrial.simulations.report import Report
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

Document = dict[str, Any]
Study = Callable[..., Report]
TIE_LADDER, TIES = (json.loads((EXAMPLES / f"tie-ladder{end}.json").read_text()) for end in ("", "-truth"))


def trial_of(arms: str, endpoints: list[Document], **fields: Any) -> Document:
    return {"name": "Invented", "arms": [{"name": arm} for arm in arms], "endpoints": endpoints} | fields


def tied(arms: str, means: Document, **departures: Any) -> Document:
    return {"name": "tied", "means": dict.fromkeys(arms, means)} | departures


def cases(version: int, study: Study) -> Iterator[tuple[str, Document, Document]]:
    for family, burn_in, cap in (("lognormal", 2, 200), ("lognormal", 1, 20), ("normal", 1, 200)):
        titre = {"name": "x", "type": family, "better": "higher", "sd": 0.1, "lower_limit": 10}
        trial = trial_of("AB", [titre], max_participants=cap, burn_in_per_arm=burn_in)
        yield f"{family}, on an assay's limit, burn-in {burn_in}, cap {cap}", trial, tied("AB", {"x": 10})

    yield "one arm's SD times four", TIE_LADDER, TIES | {"sd": {"tied": {"arm 1": 4}}}

    if version > 1:
        yield _calibrated(study)

    window = {"window": 28} if version > 1 else {}
    trial = trial_of(
        "ABCD",
        [{"name": "tox", "type": "binary", "better": "lower"} | window],
        constraints=[{"endpoint": "tox", "at_most": 0.3}],
        max_participants=3_000,
        cohort_size=300,
        max_open_cohorts=2,
    )
    times = {
        "delay": {"tox": 28},
        "event_delay": {"tox": 1},
        "recruitment_rate": 5,
        "dropout": {"share": 0.18},
    }
    yield "18% dropout, events first", trial, tied("ABCD", {"tox": 0.3}, **times)


def _calibrated(study: Study) -> tuple[str, Document, Document]:
    ways = {"x": "higher", "y": "neither", "z": "neither"}
    scores = [{"name": name, "type": "normal", "better": way, "sd": 1} for name, way in ways.items()]
    total = {"weights": dict.fromkeys("xyz", 1), "at_least": 0}
    # With one candidate, only the constraint can err.
    trial = trial_of("AB", scores, constraints=[total], max_participants=64, cohort_size=20, delta=0.1)
    trial["arms"][0]["control"] = True
    search = study(trial, tied("AB", dict.fromkeys("xyz", 1)), calibrate=True, runs=500).calibration
    assert search and search.calibration, "no threshold was confirmed"
    trial |= {"stopping": "calibrated", "calibration": search.calibration.model_dump()}
    correlation = [[1 if row == column else 0.8 for column in range(3)] for row in range(3)]
    return (
        "calibrated, a sum correlated at 0.8",
        trial,
        tied("AB", dict.fromkeys("xyz", 0), correlation=correlation),
    )


def _study(
    executor: Executor, settings: Document, trial: Document, scenario: Document, **more: Any
) -> Report:
    return simulate(parse_request({"trial": trial, "scenarios": [scenario]} | settings | more), executor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--workers", type=int)
    options, too_high = parser.parse_args(), []
    with open_executor(options.workers) as executor:
        for version in (1, latest_rules().version):
            study = partial(_study, executor, {"runs": options.runs, "seed": 1, "rules_version": version})
            for name, trial, scenario in cases(version, study):
                report = study(trial, scenario)
                found, delta = report.scenarios[0], report.design.delta
                rate, error = found.false_claim_ever_rate or 0, found.false_claim_ever_rate_error or 0
                print(
                    f"version {version}, {name}: {rate:.1%} ± {100 * error:.1f} at δ = {delta:.0%}",
                    flush=True,
                )
                too_high += [name] if version > 1 and rate > delta else []
    if too_high:
        raise SystemExit(f"above δ: {'; '.join(too_high)}")


if __name__ == "__main__":
    main()
