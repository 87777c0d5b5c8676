"""The papers' figures beside ours, on simulated participants: `python -m benchmarks.papers [PART ...]`.

With no part named it runs them all. The results are in docs/papers.md.
"""

import os
import sys
from pathlib import Path

import numpy as np

from benchmarks import papers_inflation, papers_rounds
from benchmarks.papers_common import Document, cov_boost, measure, show, unit_noise
from psitrial.simulations.studies.complexity import Complexity, ComplexityRequest, complexity

SHARED_DATA = Path(os.environ.get("PSITRIAL_SHARED_DATA", Path(__file__).parents[2] / "shared" / "data"))
# Kone 2025, section 5.4.
FIVE_ARMS = [[0.73, 1.20], [0.45, -0.63], [0.63, 1.28], [0.94, 2.31], [2.08, 1.48]]
ONE_AT_A_TIME = {"cohort_size": 1, "burn_in_per_arm": 1}


def solve(trial: Document, scenario: Document) -> Complexity:
    return complexity(ComplexityRequest.model_validate({"trial": trial, "scenario": scenario}))


def characteristic_time() -> None:
    found = solve(*cov_boost())
    assert found.characteristic_time is not None
    print(
        f"COV-BOOST T*: {found.characteristic_time:,.1f} (Crepon et al.: 2,104); "
        f"H {found.h:,.0f}; lower bound {found.lower_bound:,.0f} participants"
    )
    if abs(found.characteristic_time / 2104 - 1) > 0.01:
        raise SystemExit("T* is more than 1% from the published value")


def games_on_cov_boost() -> None:
    best = np.array([arm.share for arm in solve(*cov_boost()).arms])
    hardest = np.argsort(best)[-3:]
    for algorithm, cohort, runs, theirs in (
        ("psips", 1, 12, "thesis: 20,456"),
        ("psips", 50, 30, "no published figure"),
        ("game-cpsi", 50, 20, "Crepon et al.'s gradient ascent: 17,909"),
    ):
        setting = cov_boost(algorithm=algorithm, stopping="published-heuristic", cohort_size=cohort)
        report, _ = measure(*setting, runs)
        show(f"COV-BOOST {algorithm}, experiments' rule, cohorts of {cohort}", report, theirs)
        share = sum(report.arms[arm].share for arm in hardest)
        print(f"  the three hardest arms get {share:.0%} (best allocation: {best[hardest].sum():.0%})")


def correlation() -> None:
    for r in (-0.9, -0.5, 0.0, 0.5, 0.9):
        fields = {"stopping": "published-heuristic", "delta": 0.01, "correlation": [[1, r], [r, 1]]}
        setting = unit_noise(FIVE_ARMS, algorithm="psips", cohort_size=10, burn_in_per_arm=1, **fields)
        theirs = f"T* {solve(*setting).characteristic_time:.1f}"
        show(f"Five arms, psips, correlation {r:+.1f}", measure(*setting, 100)[0], theirs)


def snw() -> None:
    if not (path := SHARED_DATA / "snw.csv").exists():
        print("SNW: skipped; set PSITRIAL_SHARED_DATA to a folder with snw.csv")
        return
    means = (10 * np.loadtxt(path, delimiter=";")[:, -2:]).tolist()
    fields = {"goal": "best-per-endpoint", "stopping": "published-heuristic", "delta": 0.1}
    setting = unit_noise(means, algorithm="mo-bai", **fields, **ONE_AT_A_TIME)
    show("SNW mo-bai, authors' rule", measure(*setting, 15)[0], "slides: 969 ± 58; a rewrite: 883")
    print(f"  T* {solve(*setting).characteristic_time:.1f}")


def speed() -> None:
    """Each to the same cap, after a short run that compiles it."""
    baseline = 0.0
    for algorithm, stopping, goal, runs in (
        ("weakest-link", "mixture", "pareto", 5),
        ("psips", "mixture", "pareto", 5),
        ("psips", "published-heuristic", "pareto", 5),
        ("psips", "published", "pareto", 5),
        ("game-cpsi", "published", "pareto", 1),
        ("mo-bai", "published", "best-per-endpoint", 1),
    ):
        fields = {"algorithm": algorithm, "stopping": stopping, "goal": goal}
        measure(*cov_boost(max_participants=200, **fields), 1)
        _, each = measure(*cov_boost(max_participants=30_000 if runs > 1 else 3_000, **fields), runs)
        baseline = baseline or each
        print(f"{algorithm}, {stopping}: {each:,.0f} µs a participant, {each / baseline:.1f} × the default")


PARTS = {
    "t-star": characteristic_time,
    "cov-boost": games_on_cov_boost,
    "inflation": papers_inflation.main,
    "correlation": correlation,
    "snw": snw,
    "speed": speed,
    "rounds": papers_rounds.main,
}


def main(names: list[str]) -> None:
    if set(names) - set(PARTS):
        raise SystemExit(f"unknown part; use any of {', '.join(PARTS)}")
    for name in names or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
