"""Stopping rule `concurrent` beside `mixture`, the drift warning, and stages that grow with the data.

python -m benchmarks.platforms [PART ...]

The parts are sizes, exact, samplers, doses, errors, step, ties, rates, warning and stages.

Every participant is simulated. Each ± is a Monte Carlo standard error.
"""

import json
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from psitrial.certificates.drift import drift_warnings
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.course import Course
from psitrial.engine.parts import Design
from psitrial.engine.tally import Rows
from psitrial.methods.staged.interface.resizing import restoring_looks
from psitrial.methods.staged.schedule import stages_of
from psitrial.resources import EXAMPLES
from psitrial.simulations.report import ScenarioReport
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

Document = dict[str, Any]
RULES = ("mixture", "concurrent")


def example(name: str) -> Document:
    return dict(json.loads((EXAMPLES / f"{name}.json").read_bytes()))


def tried(trial: Document, scenario: Document, runs: int, rule: str) -> ScenarioReport:
    request = {"trial": trial | {"stopping": rule}, "scenarios": [scenario], "runs": runs, "seed": 1}
    return simulate(parse_request(request)).scenarios[0]


def rate(events: float, runs: int) -> str:
    return f"{events:.1%} ± {100 * math.sqrt(events * (1 - events) / runs):.1f}"


def size_of(trial: Document, runs: int, truth: str = "cov-boost-truth") -> Iterator[str]:
    for rule in RULES:
        found = tried(trial, example(truth), runs, rule)
        size = f"{found.participants.mean:,.0f} ± {found.participants.mean_error:.0f} participants"
        false = f"{found.false_claim_ever_rate:.1%} false"
        yield f"{rule}, {runs} runs: {size}, {found.certified_rate:.1%} certified, {false}"


def sizes() -> Iterator[str]:
    for label, blinded in (("blinded", True), ("open-label", False)):
        yield from (
            f"{label}, {line}" for line in size_of(example("cov-boost") | {"blinded": blinded}, 1_000)
        )


def exact() -> Iterator[str]:
    """COV-BOOST's exact Pareto set: no margin and no constraint, and a cap that does not bind."""
    trial = example("cov-boost")
    endpoints = [{key: value for key, value in e.items() if key != "margin"} for e in trial["endpoints"]]
    changes = {"endpoints": endpoints, "constraints": [], "goal": "pareto", "max_participants": 200_000}
    return size_of(trial | changes, 40)


def samplers() -> Iterator[str]:
    """The papers' samplers on COV-BOOST, with a cap of 20,000. Only `e-cape` takes its constraint."""
    trial = example("cov-boost") | {"max_participants": 20_000}
    for algorithm, changes in (
        ("e-cape", {}),
        ("ape", {"constraints": []}),
        ("psips", {"constraints": [], "goal": "pareto"}),
    ):
        yield from (
            f"{algorithm}, {line}" for line in size_of(trial | changes | {"algorithm": algorithm}, 20)
        )


def doses() -> Iterator[str]:
    for truth in ("plateau", "rising"):
        yield from (f"{truth}, {line}" for line in size_of(example("four-dose"), 1_000, f"four-dose-{truth}"))


def tied(arms: int, endpoint: Document, mean: float, **fields: Any) -> tuple[Document, Document]:
    """Arms that tie on their one endpoint and have no margin, so that any status is false."""
    names = [f"arm {number}" for number in range(1, arms + 1)]
    trial = {
        "name": "Ties (invented)",
        "arms": [{"name": name} for name in names],
        "endpoints": [{"name": "x", "better": "higher"} | endpoint],
        "cohort_size": 20,
        "max_participants": 600,
    }
    return trial | fields, {"name": "ties", "means": {name: {"x": mean} for name in names}}


def late_arm(endpoint: Document, mean: float, change: float) -> tuple[Document, Document]:
    """A control, and two arms no better than it, of which one joins half way."""
    better = [{"endpoint": "x", "at_least": 0, "versus": "control"}]
    trial, truth = tied(3, endpoint, mean, goal="screen", constraints=better)
    trial["arms"][0]["control"] = True
    return trial, truth | {"added_arms": {"arm 3": 300}, "drift": {"change": {"x": change}}}


def false_statuses(cases: dict[str, tuple[Document, Document, int]]) -> Iterator[str]:
    for name, (trial, scenario, runs) in cases.items():
        found = [tried(trial, scenario, runs, rule).false_claim_ever_rate or 0.0 for rule in RULES]
        rates = ", ".join(f"{rule} {rate(each, runs)}" for rule, each in zip(RULES, found, strict=True))
        yield f"{name} (δ = {trial.get('delta', 0.05):.0%}, {runs} runs): {rates}"


def errors() -> Iterator[str]:
    """False statuses at any look."""
    normal, binary = {"type": "normal", "sd": 1}, {"type": "binary"}
    boost, ladder, (four, level) = example("cov-boost"), example("tie-ladder"), tied(4, normal, 0)
    two_sd = {e["name"]: math.exp(2 * e["sd"]) for e in boost["endpoints"]}
    rungs = {e["name"]: 2 * e["sd"] for e in ladder["endpoints"]}
    late = {"added_arms": {"arm 4": 300}, "drift": {"change": {"x": 2}}}
    return false_statuses(
        {
            "COV-BOOST, drift of 2 SD": (
                boost,
                example("cov-boost-truth") | {"drift": {"change": two_sd}},
                100,
            ),
            "tie ladder, drift of 2 SD": (
                ladder,
                example("tie-ladder-truth") | {"drift": {"change": rungs}},
                100,
            ),
            "4 tied arms, drift of 2 SD": (four, level | {"drift": {"change": {"x": 2}}}, 200),
            "the same, a step of 2 SD within a cohort": (
                four,
                level | {"drift": {"change": {"x": 2}, "at": 98}},
                200,
            ),
            "the same, drift and an arm added late": (four, level | late, 200),
            "a useless arm added late, drift of 2 SD": (*late_arm(normal, 0, 2), 200),
            "the same, with a rate that drifts from 20% to 70%": (*late_arm(binary, 0.2, 0.5), 200),
        }
    )


def step() -> Iterator[str]:
    """Twenty arms that tie on one endpoint and form a ladder on another. The tie steps up within a cohort."""
    trial, truth = tied(20, {"type": "normal", "sd": 1}, 0, delta=0.1, cohort_size=40, max_participants=2_000)
    trial["endpoints"].append({"name": "ladder", "type": "normal", "better": "higher", "sd": 1})
    for rung, means in enumerate(truth["means"].values()):
        means["ladder"] = 2 * rung
    truth["drift"] = {"change": {"x": 1}, "at": 500}
    return false_statuses({"20 arms, a step of 1 SD": (trial, truth, 1_000)})


def rates() -> Iterator[str]:
    """The least favourable cases for rates: one test has all of δ, and its null is only just true."""
    delta, runs = 0.2, 500

    def case(control: float, limit: float, drift: Document | None = None, **fields: Any) -> float:
        constraints = [{"endpoint": "x", "at_least": limit, "versus": "control"}]
        fields = {"goal": "screen", "constraints": constraints, "max_participants": 1_000} | fields
        trial, truth = tied(2, {"type": "binary"}, control, delta=delta, **fields)
        trial["arms"][0]["control"], truth["means"]["arm 2"]["x"] = True, control + limit
        return tried(trial, truth | {"drift": drift}, runs, "concurrent").certified_rate

    cases = {
        "50% against 50%": lambda: case(0.5, 0),
        "a margin of 5 points below 97%": lambda: case(0.97, -0.05),
        "the same, with four controls to one": lambda: case(0.97, -0.05, control_share=0.8),
        "a margin of 10 points, drift from 15% to 95%": lambda: case(0.15, -0.1, {"change": {"x": 0.8}}),
        "a step from 10% to 90% within a cohort": lambda: case(0.1, 0, {"change": {"x": 0.8}, "at": 54}),
    }
    for name, run in cases.items():
        yield f"{name} (δ = {delta:.0%}, {runs} runs): {rate(wrong := run(), runs)}"
        if wrong > delta:
            raise SystemExit(f"above δ: {name}")


def ties() -> Iterator[str]:
    """Where the union bound has the least to spare: one pair, many looks, and a large δ."""
    many = {"delta": 0.2, "cohort_size": 10, "max_participants": 1_000}
    cases = {
        "2 tied arms": (*tied(2, {"type": "normal", "sd": 1}, 0, **many), 200),
        "2 tied rates of 50%": (*tied(2, {"type": "binary"}, 0.5, **many), 200),
    }
    trial, truth = tied(2, {"type": "normal", "sd": 1, "margin": 0.05}, 0, **many)
    truth["means"]["arm 2"]["x"] = 0.05
    return false_statuses(cases | {"2 arms a margin apart": (trial, truth, 200)})


def warning() -> Iterator[str]:
    """How often a trial under `mixture` ends with the drift warning."""
    normal, level = tied(4, {"type": "normal", "sd": 1}, 0)
    cases = {
        "COV-BOOST, no drift": (
            example("cov-boost"),
            example("cov-boost-truth"),
            100,
        ),
        "4 tied arms, no drift": (normal, level, 400),
        "4 tied rates of 10%, no drift": (*tied(4, {"type": "binary"}, 0.1), 200),
        "4 tied arms, drift of 0.5 SD": (normal, level | {"drift": {"change": {"x": 0.5}}}, 100),
        "4 tied arms, drift of 1 SD": (normal, level | {"drift": {"change": {"x": 1}}}, 100),
    }
    for name, (trial, scenario, runs) in cases.items():
        request = parse_request({"trial": trial | {"stopping": "mixture"}, "scenarios": [scenario]})
        design, population, warned = (
            translate(request.trial),
            population_of(request.trial, request.scenarios[0]),
            0,
        )
        for run in range(runs):
            rows = _everyone(design, Recruits(population, np.random.default_rng(run)), run)
            warned += any(drift_warnings(request.trial, design, rows))
        yield f"{name}: warned in {rate(warned / runs, runs)}"


def _everyone(design: Design, recruits: Recruits, run: int) -> Rows:
    drawn: list[Floats] = []

    def outcomes(first: int, arms: Ints) -> Floats:
        drawn.append(recruits.outcomes(first, arms))
        return drawn[-1]

    arms, values = (
        np.concatenate(list(Course(design, str(run).encode()).at_once(outcomes))),
        np.concatenate(drawn),
    )
    return Rows(arms, np.ones_like(arms), values, np.zeros(values.shape, np.bool_))


def stages() -> Iterator[str]:
    """One arm against a control, with looks at 20 and 40, and an SD that was planned to be 1."""
    better = [{"endpoint": "x", "at_least": 0, "versus": "control"}]
    trial = tied(2, {"type": "normal", "sd": 1}, 0, goal="screen", constraints=better, delta=0.025)[0]
    del trial["cohort_size"], trial["max_participants"]
    trial["arms"][0]["control"] = True
    design = translate(parse_definition(trial | {"stopping": "staged", "looks": [20, 40]}))
    for effect, sd, policy, runs in (
        (0.65, 1.0, "as planned", 1_000),
        (0.65, 1.5, "as planned", 1_000),
        (0.65, 1.5, "as offered", 1_000),
        (0.0, 1.5, "as offered", 4_000),
        (0.0, 1.5, "when behind", 4_000),
    ):
        shown = sum(_is_shown(design, effect, sd, policy, run) for run in range(runs))
        yield f"effect {effect}, SD {sd}, grown {policy}: shown in {rate(shown / runs, runs)}"


def _is_shown(design: Design, effect: float, sd: float, policy: str, run: int) -> bool:
    rng, course, planned = np.random.default_rng(run), Course(design, str(run).encode()), stages_of(design)
    for _ in course.at_once(lambda first, arms: rng.normal(effect * arms, sd)[:, None]):
        tally = course.look.tally
        if course.look.cohorts == 1 and policy != "as planned":
            looks = restoring_looks(planned.weights, planned.growth[:1], math.sqrt(tally.squares.sum() / 38))
            if policy == "when behind":
                # What would most inflate a test that pooled the stages: bury a poor start under new data.
                looks = [20, 200 if tally.means[1, 0] - tally.means[0, 0] < 0.5 else 40]
            grown = replace(planned, sizes=tuple(looks))
            caps = {"max_participants": grown.ends[-1], "arm_caps": np.full(2, looks[-1])}
            course.design = replace(design, schedule=grown, **caps)  # type: ignore[arg-type]
    return course.look.met


def main() -> None:
    parts = {
        part.__name__: part
        for part in (sizes, exact, samplers, doses, errors, step, ties, rates, warning, stages)
    }
    for name in sys.argv[1:] or parts:
        for line in parts[name]():
            print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
