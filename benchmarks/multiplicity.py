"""Dunnett's closed test: its power beside other programs' designs, and its error in the hardest cases.

python -m benchmarks.multiplicity {power,example,adjusted,errors} [--runs N] [--workers N]

`power` gives every design the same simulated participants: an arm's nth has the same value in all of them.
The other programs' critical values are from multiplicity.R. The results are in docs/multiplicity.md.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.keep import SHAPES
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.course import Course
from psitrial.engine.parts import Design, Look
from psitrial.methods.staged.boundaries import planned_z
from psitrial.methods.staged.schedule import stages_of
from psitrial.resources import EXAMPLES
from psitrial.simulations.report import ScenarioReport
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

Document = dict[str, Any]
# By run: whether some dose is shown, and the participants, if they are counted.
Outcome = tuple[Bools, Ints | None]

THEIRS = json.loads(Path(__file__).with_suffix(".json").read_bytes())
RANGING = json.loads((EXAMPLES / "dose-ranging.json").read_bytes())
SD, MISSING = 0.87, 0.1
ONE_LOOK, KEEP = RANGING | {"looks": [63]}, RANGING | {"looks": [32, 94], "keep": [1]}
OURS = {
    "Two looks, `holm`": RANGING,
    "One look, `dunnett`": ONE_LOOK,
    "`keep` 1, `holm`": KEEP | {"multiplicity": "holm"},
    "`keep` 1, `dunnett`": KEEP,
}
FEV1 = RANGING["endpoints"][0]
ADJUSTED = KEEP | {
    "covariates": [{"name": "fev1_0", "type": "number"}],
    "endpoints": [FEV1 | {"adjust_for": ["fev1_0"]}],
}
GAPS, BASELINE = {"missing": {"fev1": MISSING}}, {"baseline": {"fev1_0": {"correlation": {"fev1": 0.4}}}}


def ours(trial: Document, values: Floats) -> Outcome:
    """`values` is [run, arm, participant]. Blocks give each arm just its planned number of them."""
    design = translate(parse_definition(trial | {"randomisation": "blocks"}))
    looks = [last_look(design, run) for run in values]
    return np.array([look.met for look in looks]), np.array([look.tally.participants for look in looks])


def last_look(design: Design, values: Floats) -> Look:
    course, queues = Course(design, b""), [iter(arm) for arm in values.tolist()]
    list(course.at_once(lambda _, arms: np.array([[next(queues[arm])] for arm in arms.tolist()])))
    return course.look


def t_statistics(values: Floats, contrasts: Floats) -> tuple[Floats, Floats]:
    """[run, contrast], with one SD pooled over the arms; and each run's degrees of freedom."""
    n = (~np.isnan(values)).sum(axis=2)
    freedom = (n - 1).sum(axis=1, keepdims=True)
    variance = (np.nanvar(values, axis=2) * n).sum(axis=1, keepdims=True) / freedom
    return np.nanmean(values, axis=2) @ contrasts.T / np.sqrt(variance * ((1 / n) @ contrasts.T**2)), freedom


AGAINST_CONTROL = np.column_stack([-np.ones(3), np.eye(3)])


def one_test(values: Floats, contrasts: Floats, critical: float) -> Outcome:
    t, _ = t_statistics(values[..., :63], contrasts)
    return t.max(axis=1) > critical, np.full(len(values), 252)


def select_the_best(values: Floats) -> Outcome:
    """The leading dose is shown if the set of all three is rejected, since every other set then is."""
    first, _ = t_statistics(values[..., :32], AGAINST_CONTROL)
    early = np.interp(first.max(axis=1), THEIRS["t"], THEIRS["adjusted"])
    pair = np.stack(
        [values[:, 0, 32:], values[np.arange(len(values)), 1 + first.argmax(axis=1), 32:]], axis=1
    )
    second, freedom = t_statistics(pair, np.array([[-1.0, 1.0]]))
    late = (32**0.5 * early + 62**0.5 * stats.norm.isf(stats.t.sf(second, freedom))[:, 0]) / 94**0.5
    stops = early >= THEIRS["boundaries"][0]
    return stops | (late >= THEIRS["boundaries"][1]), np.where(stops, 128, 252)


def plain_holm(trial: Document, values: Floats, *, known: bool) -> Outcome:
    """A design of two looks with no guard. Each stage has z tests with the `known` SD, or else t tests."""

    def scores(stage: Floats) -> Floats:
        n, means = (~np.isnan(stage)).sum(axis=2), np.nanmean(stage, axis=2)
        squares, freedom = np.nanvar(stage, axis=2) * n, n[:, 1:] + n[:, :1] - 2
        variance = SD**2 if known else (squares[:, 1:] + squares[:, :1]) / freedom
        t = (means[:, 1:] - means[:, :1]) / np.sqrt(variance * (1 / n[:, 1:] + 1 / n[:, :1]))
        return np.asarray(t if known else stats.norm.isf(stats.t.sf(t, freedom)))

    (first, last), stages = trial["looks"], stages_of(translate(parse_definition(trial)))
    early, (at_first, at_last) = scores(values[..., :first]), planned_z(stages, (trial["delta"] / 3,))
    late = (first**0.5 * early + (last - first) ** 0.5 * scores(values[..., first:last])) / last**0.5
    goes_on = (early == early.max(axis=1, keepdims=True)) | (not stages.keep)
    return ((early >= at_first) | (goes_on & (late >= at_last))).any(axis=1), None


def power(runs: int) -> None:
    rng = np.random.default_rng(1)
    noise = np.where(rng.random((runs, 4, 94)) < MISSING, np.nan, SD * rng.standard_normal((runs, 4, 94)))
    shapes = [noise + np.array([0, *effects])[:, None] for effects in SHAPES.values()]

    def rows() -> Iterator[tuple[str, list[Outcome]]]:
        yield "Dunnett's test", [one_test(values, AGAINST_CONTROL, THEIRS["dunnett"]) for values in shapes]
        yield (
            "MCP-Mod",
            [one_test(values, np.array(THEIRS["contrasts"]), THEIRS["trend"]) for values in shapes],
        )
        yield "rpact", list(map(select_the_best, shapes))
        for name, trial in OURS.items():
            yield name, [ours(trial, values) for values in shapes]
            for how, known in (("no guard", False), ("a known SD", True)) if "holm" in name else ():
                yield f"The same, with {how}", [plain_holm(trial, values, known=known) for values in shapes]

    print(f"| Design | {' | '.join(SHAPES)} | Mean size |")
    for name, outcomes in rows():
        cells = " | ".join(f"{100 * met.mean():.1f}" for met, _ in outcomes)
        size = "" if (sizes := outcomes[0][1]) is None else f"{sizes.mean():.0f}"
        print(f"| {name} | {cells} | {size} |", flush=True)


def scenario(trial: Document, means: list[Any], **more: Any) -> Document:
    endpoints = [endpoint["name"] for endpoint in trial["endpoints"]]
    rows = zip(trial["arms"], np.reshape(means, (len(means), -1)).tolist(), strict=True)
    return {
        "name": "invented",
        "means": {a["name"]: dict(zip(endpoints, r, strict=True)) for a, r in rows},
    } | more


def studies(
    cases: dict[str, tuple[Document, Document]], runs: int, workers: int | None
) -> Iterator[tuple[str, ScenarioReport]]:
    with open_executor(workers) as executor:
        for name, (trial, truth) in cases.items():
            request = parse_request({"trial": trial, "scenarios": [truth], "runs": runs, "seed": 1})
            yield name, simulate(request, executor).scenarios[0]


def print_errors(cases: dict[str, tuple[Document, Document]], runs: int, workers: int | None) -> None:
    for name, found in studies(cases, runs, workers):
        rate, error = found.false_claim_ever_rate or 0.0, found.false_claim_ever_rate_error or 0.0
        print(f"| {name} | {rate:.2%} ± {100 * error:.2f} |", flush=True)


def power_cases(table: str) -> dict[str, tuple[Document, Document]]:
    """For the simulator, with the default randomisation."""
    if table == "example":
        return {"example": (KEEP, scenario(KEEP, [0, *SHAPES["example"]], **GAPS))}
    return {
        name: (ADJUSTED, scenario(KEEP, [0, *doses], **GAPS, **BASELINE)) for name, doses in SHAPES.items()
    }


def error_cases() -> dict[str, tuple[Document, Document]]:
    small, null, names = RANGING | {"looks": [30]}, [0] * 4, [arm["name"] for arm in RANGING["arms"]]
    uneven = small | {"looks": [20], "arms": [RANGING["arms"][0] | {"ratio": 2}, *RANGING["arms"][1:]]}
    toxic = small | {
        "endpoints": [FEV1, {"name": "toxicity", "type": "binary", "better": "lower"}],
        "safety_rules": [{"endpoint": "toxicity", "at_most": 0.3, "probability": 0.9, "min_participants": 6}],
    }
    grade = {"name": "fev1", "type": "ordinal", "better": "higher", "levels": [0, 1, 2, 3]}
    tail = stats.expon.ppf((np.arange(400) + 0.5) / 400)
    skewed = (tail - tail.mean()).tolist()

    def resampled(scales: list[float]) -> Document:
        pairs = zip(names, scales, strict=True)
        return {
            "name": "invented",
            "data": [{"arm": a, "values": {"fev1": by * x}} for a, by in pairs for x in skewed],
        }

    return {
        "No dose works; one look": (small, scenario(small, null, **GAPS)),
        "One dose works and leaves, two do not; two looks": (
            RANGING | {"multiplicity": "dunnett"},
            scenario(RANGING, [0, 0, 0, 1.5]),
        ),
        "One dose works and has 0.7 times the SD, two do not": (
            small,
            scenario(small, [0, 0, 0, 1.5], sd={"fev1": {names[3]: 0.7 * SD}}),
        ),
        "No dose works; 2 : 1, and the doses have 1.5 times the SD": (
            uneven,
            scenario(uneven, null, sd={"fev1": dict.fromkeys(names[1:], 1.5 * SD)}),
        ),
        "No dose works; 2 : 1, with exponential values": (uneven, resampled([-1] * 4)),
        "No dose works; the control has 1.3 times the SD": (
            small,
            scenario(small, null, sd={"fev1": {names[0]: 1.3 * SD}}),
        ),
        "No dose works; exponential values in 20 an arm, and the control has twice the SD": (
            small | {"looks": [20]},
            resampled([2, 1, 1, 1]),
        ),
        "No dose works; a safety rule closes arms whose values are low": (
            toxic,
            scenario(toxic, [[0, 0.1], *[[0, 0.35]] * 3], correlation=[[1, -0.8], [-0.8, 1]]),
        ),
        "No dose works; an ordinal endpoint": (small | {"endpoints": [grade]}, scenario(small, [0.5] * 4)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["power", "example", "adjusted", "errors"])
    parser.add_argument("--runs", type=int)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--only", default="", help="The cases of `errors` whose names have this text.")
    options = parser.parse_args()
    if options.table == "power":
        power(options.runs or 4_000)
    elif options.table != "errors":
        for name, found in studies(power_cases(options.table), options.runs or 4_000, options.workers):
            print(
                f"| {name} | {1 - found.inconclusive_rate:.1%} | {found.participants.mean:.1f} |", flush=True
            )
    else:
        cases = {name: case for name, case in error_cases().items() if options.only in name}
        print_errors(cases, options.runs or 20_000, options.workers)


if __name__ == "__main__":
    main()
