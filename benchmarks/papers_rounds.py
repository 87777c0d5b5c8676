"""The thesis's figures for APE, EGE, GEGE and racing beside ours, on simulated participants.

`python -m benchmarks.papers_rounds [PART ...]`, or all of them as `python -m benchmarks.papers rounds`.
The results are in docs/papers.md.
"""

import sys

import numpy as np

from benchmarks.papers_common import Document, cov_boost, measure, show, unit_noise
from psitrial.simulations.report import ScenarioReport


def error_rate(report: ScenarioReport) -> str:
    return f"{1 - report.correct_rate:.1%} ± {report.correct_rate_error:.1%}"


def ape() -> None:
    for stopping, theirs in (("published", "48,100 ± 500"), ("published-heuristic", "27,000 ± 400")):
        for cohort, runs in ((1, 10), (20, 60)):
            report, _ = measure(*cov_boost(algorithm="ape", stopping=stopping, cohort_size=cohort), runs)
            show(f"COV-BOOST ape, {stopping}, cohorts of {cohort}", report, f"a C++ rewrite: {theirs}")


def ege() -> None:
    """A cohort is a whole round: the cohort size changes nothing when outcomes come at once."""
    for budget, figures in ((2_883, (21.3, 18.3, 42.6)), (10_000, (2.6, 1.7, 18.3))):
        for algorithm, theirs in zip(("ege-sr", "ege-sh", "uniform"), figures, strict=True):
            report, _ = measure(*cov_boost(algorithm=algorithm, **_all_of(budget)), 2_000)
            print(f"COV-BOOST {algorithm}, budget {budget:,}: {error_rate(report)} wrong (author: {theirs}%)")


def _all_of(budget: int) -> Document:
    return {"max_participants": budget, "cohort_size": budget}


def mixtures(arms: int, **fields: object) -> tuple[Document, Document]:
    """Eight invented base arms, and blends of them that are clearly dominated.

    Four close pairs make up the front and the arms just behind it, so the eight smallest gaps stay the same
    as blends are added.
    """
    angles = np.linspace(0, np.pi / 2, 4)
    front = 6 * np.column_stack([np.cos(angles), np.sin(angles)])
    base = np.vstack([front, front - 0.3])
    blends = np.random.default_rng(0).dirichlet(np.full(8, 1.0), 5_000)
    behind = (front[:, None] - blends @ base).min(axis=2).max(axis=0)
    features = np.vstack([np.eye(8), blends[behind > 0.6][: arms - 8]])
    trial, scenario = unit_noise((features @ base).tolist(), **fields)
    trial["arms"] = [
        arm | {"features": row} for arm, row in zip(trial["arms"], features.tolist(), strict=True)
    ]
    return trial, scenario


def gege() -> None:
    for arms in (8, 32, 128):
        rates = (
            f"{name} {error_rate(measure(*mixtures(arms, algorithm=name, **_all_of(2_000)), 300)[0])}"
            for name in ("gege-fixed-budget", "ege-sr", "ege-sh")
        )
        print(f"{arms} arms with 8 features, budget 2,000, wrong: {', '.join(rates)}")


def racing() -> None:
    """Invented rates after section 6.5: one optimal arm just inside a limit, and the rest behind it."""
    for arms in (5, 10):
        means = [[0.75, 0.9], *([x, 0.6 - x] for x in np.linspace(0.1, 0.5, arms - 1).tolist())]
        for stopping in ("published-heuristic", "mixture"):
            for algorithm in ("e-cape", "racing"):
                fields = {
                    "endpoints": [{"name": name, "type": "binary", "better": "higher"} for name in "xy"],
                    "constraints": [{"endpoint": "x", "at_most": 0.8}],
                    "delta": 0.01,
                    "cohort_size": 20,
                }
                report, _ = measure(*unit_noise(means, algorithm=algorithm, stopping=stopping, **fields), 50)
                show(f"{arms} arms, best near a limit, {algorithm}, {stopping}", report, "thesis: plots only")


PARTS = {"ape": ape, "ege": ege, "gege": gege, "racing": racing}


def main(names: list[str] | None = None) -> None:
    if set(names or ()) - set(PARTS):
        raise SystemExit(f"unknown part; use any of {', '.join(PARTS)}")
    for name in names or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
