"""Adjustment, strata and pending outcomes under `concurrent`, on simulated participants.

python -m benchmarks.cohorts [PART ...]

The parts are adjusted, pending, strata and errors. Results: docs/concurrent.md.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from unittest.mock import patch

from benchmarks.platforms import Document, example, rate, tried
from psitrial.methods.registry import RULEBOOKS

COV_BOOST, TRUTH = example("cov-boost"), example("cov-boost-truth")
TITRES = [endpoint["name"] for endpoint in COV_BOOST["endpoints"]]
ADJUSTED = COV_BOOST | {
    "covariates": [{"name": f"{name}_0", "type": "number"} for name in TITRES],
    "endpoints": [each | {"adjust_for": [f"{each['name']}_0"]} for each in COV_BOOST["endpoints"]],
}
# Invented: one candidate and a control, so that one test has all of δ.
PAIR: Document = {
    "name": "Two arms (invented)",
    "arms": [{"name": "Control", "control": True}, {"name": "Drug"}],
    "covariates": [{"name": "x_0", "type": "number"}, {"name": "severity", "levels": ["mild", "severe"]}],
    "endpoints": [{"name": "x", "type": "normal", "better": "higher", "sd": 1}],
    "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
    "goal": "screen",
    "delta": 0.05,
    "max_participants": 600,
}


def correlated(correlation: float) -> Document:
    return {"baseline": {f"{name}_0": {"correlation": {name: correlation}} for name in TITRES}}


def means(control: float, drug: float) -> Document:
    return {"name": "invented", "means": {"Control": {"x": control}, "Drug": {"x": drug}}}


def size(label: str, trial: Document, scenario: Document, runs: int) -> str:
    found = tried(trial, scenario, runs, "concurrent")
    mean = f"{found.participants.mean:,.0f} ± {found.participants.mean_error:.0f}"
    worst = f", imbalance {found.strata.worst_stratum.mean:.1f}" if found.strata else ""
    return f"{label}, {runs} runs: {mean}, {found.right_rate:.1%} right, {found.wrong_rate:.1%} wrong{worst}"


def adjusted() -> Iterator[str]:
    yield size("correlated at 0.5", ADJUSTED, TRUTH | correlated(0.5), 200)
    yield size("the same, open-label", ADJUSTED | {"blinded": False}, TRUTH | correlated(0.5), 100)
    yield size("a useless baseline", ADJUSTED, TRUTH, 100)


def pending() -> Iterator[str]:
    for cap, waiting, runs in ((2_883, 400, 150), (5_000, 400, 450), (5_000, 100, 150)):
        trial = COV_BOOST | {"max_open_cohorts": 20, "max_participants": cap}
        scenario, label = TRUTH | {"delay": dict.fromkeys(TITRES, waiting)}, f"{waiting} pending, cap {cap:,}"
        yield size(label, trial, scenario, runs)
        plain = replace(RULEBOOKS[3], plans_for_pending=False, favours_comparators=False)
        with patch.dict(RULEBOOKS, {3: plain}):
            yield size(f"{label}, planned plainly", trial | {"name": "plain"}, scenario, 150)


def strata() -> Iterator[str]:
    trial = PAIR | {"algorithm": "uniform", "cohort_size": 40}
    yield size("a difference of 0.4, no strata", trial, means(0, 0.4), 300)
    yield size("the same, stratified", trial | {"strata": ["severity"]}, means(0, 0.4), 300)
    yield size("no difference, stratified", trial | {"strata": ["severity"]}, means(0, 0), 100)
    small = trial | {"strata": ["severity"], "cohort_size": 12}
    yield size("no difference, in cohorts too small to balance", small, means(0, 0), 100)


def errors() -> Iterator[str]:
    endpoint, by_severity = PAIR["endpoints"][0], PAIR | {"strata": ["severity"]}
    adjusting = PAIR | {"endpoints": [endpoint | {"adjust_for": ["x_0"]}], "cohort_size": 20}
    rates = by_severity | {"endpoints": [{"name": "x", "type": "binary", "better": "higher"}]}
    strong = {"baseline": {"x_0": {"correlation": {"x": 0.9}}}}

    def severe(effect: float) -> Document:
        return {"baseline": {"severity": {"effects": {"x": [0, effect]}}}}

    for label, trial, scenario in (
        ("adjusted, correlated at 0.9", adjusting, means(0, 0) | strong),
        (
            "strata 3 SD apart, and a drift",
            by_severity,
            means(0, 0) | severe(3) | {"drift": {"change": {"x": 2}}},
        ),
        ("strata with rates of 10% and 70%", rates, means(0.4, 0.4) | severe(0.6)),
        ("strata and a recruiter", by_severity, means(0, 0) | {"recruiter": {"prefers_by": 0.2}}),
    ):
        yield f"{label}: {rate(tried(trial, scenario, 400, 'concurrent').wrong_rate, 400)} wrong"


PARTS = {part.__name__: part for part in (adjusted, pending, strata, errors)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        for line in PARTS[name]():
            print(f"{name}: {line}", flush=True)
