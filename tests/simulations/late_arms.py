"""Invented platforms with planned looks, for the tests and for `benchmarks.staged_platform`."""

import numpy as np

from psitrial.definition.checks import parse_definition
from psitrial.engine.course import Course
from psitrial.simulations.runs.run import simulated_design
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

SEVERITY = {"covariates": [{"name": "severity", "levels": ["mild", "severe"]}], "strata": ["severity"]}
BETTER = {"endpoint": "x", "at_least": 0, "versus": "control"}


def platform(arms="PABC", endpoint=None, **fields):
    return {
        "name": "Platform (invented)",
        "arms": [{"name": name, "control": name == "P"} for name in arms],
        "max_arms": len(arms),
        "endpoints": [{"name": "x", "better": "higher"} | (endpoint or {"type": "normal", "sd": 1})],
        "constraints": [BETTER],
        "goal": "screen",
        "stopping": "staged",
        "looks": [20, 40],
        "delta": 0.1,
    } | fields


def useless(level=0.0, change=3.0, **more):
    """B joins for the second stage, and C when A has finished. Every arm improves all the while."""
    drift = {"change": {"x": change}, "over": 200}
    means = {arm: {"x": level} for arm in "PABC"}
    return {"name": "useless", "means": means, "added_arms": {"B": 40, "C": 100}, "drift": drift} | more


def simulated(trial, scenario, runs):
    return simulate(
        parse_request({"trial": trial, "scenarios": [scenario], "runs": runs, "seed": 1})
    ).scenarios[0]


DRIFTING = {
    "A mean that drifts by 3 SD": (platform(), useless()),
    "A step of 3 SD as an arm joins": (platform(), useless(drift={"change": {"x": 3}, "at": 40})),
    "Outcomes take as long as 30 participants; futility": (platform(futility=0.1), useless(delay={"x": 30})),
    "Strata and ANCOVA": (
        platform(endpoint={"type": "normal", "sd": 1, "adjust_for": ["severity"]}, **SEVERITY),
        useless(
            baseline={"severity": {"shares": {"mild": 0.6, "severe": 0.4}, "effects": {"x": {"severe": -1}}}}
        ),
    ),
    "A rate that drifts from 20% to 70%; exact tests": (
        platform(endpoint={"type": "binary"}),
        useless(0.2, 0.5),
    ),
    "The frailest cannot have the late arms; drift of 3 SD": (
        platform(),
        useless(exclude_arms={arm: {"share": 0.25, "effects": {"x": -1}} for arm in "BC"}),
    ),
    "`per-arm`, the worst arm; drift of 3 SD": (platform(multiplicity="per-arm"), useless()),
}
OTHER_FAMILIES = {
    "A rate that drifts from 20% to 70%; a risk ratio": (
        platform(endpoint={"type": "binary"}, constraints=[BETTER | {"at_least": 1, "scale": "ratio"}]),
        useless(0.2, 0.5),
    ),
    "Grades that drift upwards": (
        platform(endpoint={"type": "ordinal", "levels": list("abcd")}),
        useless(0.5, 0.3, shares={"x": {"P": [0.4, 0.3, 0.2, 0.1]}}),
    ),
    "A rate of events that trebles": (
        platform(endpoint={"type": "count", "exposure": 1}, constraints=[BETTER | {"at_least": 1}]),
        useless(1, 3, dispersion={"x": 0.5}),
    ),
    "A restricted mean survival that drifts from 100 to 250 days": (
        platform(endpoint={"type": "time-to-event", "horizon": 365}),
        useless(100, 150),
    ),
    "Two visits; drift of 3 SD": (
        platform(endpoint={"type": "normal", "sd": 1, "visits": ["w1", "w2"]}),
        useless(),
    ),
}


def false_claim_rate(trial, scenario, runs):
    """That which δ bounds."""
    found = simulated(trial, scenario, runs)
    return found.false_claim_per_arm_rate if "multiplicity" in trial else found.false_claim_ever_rate


def errors_by_choice_of_arm(runs, delta):
    """A is useless. If it came near to passing, a sure winner is added for its share, and else a useless arm.

    Were shares to pass back, that would err at nearly 1.5 δ.
    """
    design = simulated_design(parse_definition(platform("PAB", looks=[20], delta=delta)), [2])
    return sum(_errs(design, run) for run in range(runs)) / runs


def _errs(design, run):
    rng, course = np.random.default_rng(run), Course(design, str(run).encode(), joining={2: 40})
    means = np.zeros(3)
    for _ in course.at_once(lambda first, arms: rng.normal(means[arms])[:, None]):
        if course.look.cohorts == 1:
            means[2] = 9 * (0.62 < course.look.strength[1] <= 1)
    return bool((course.look.selected & (means == 0)).any())
