"""The goal `dose-response` on simulated participants: its error, and its power beside DoseFinding's.

python -m benchmarks.dose_response errors [--runs N] [--doubled] [--only TEXT]
python -m benchmarks.dose_response endpoints [--runs N] [--workers N]
python -m benchmarks.dose_response power [--runs N]

--doubled runs every test at twice its level. `endpoints` gives the error for the other types of endpoint,
from the simulator. `power` needs Rscript with DoseFinding. Results: docs/dose-response.md.
"""

import argparse
import json
import math
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks.keep import SHAPES
from benchmarks.multiplicity import print_errors, scenario
from psitrial.definition.checks import parse_definition
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.translate import translate
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.course import Course
from psitrial.engine.parts import Design, Look
from psitrial.engine.tally import Rows
from psitrial.resources import EXAMPLES

Document = dict[str, Any]
Draw = Callable[[Generator, Ints], Floats]

EXAMPLE = json.loads((EXAMPLES / "dose-response.json").read_bytes())
_RATE = {"endpoints": [{"name": "fev1", "type": "binary", "better": "higher"}]}
_COUNT = {"name": "fev1", "type": "count", "better": "lower", "exposure": 1, "time_unit": "years"}
_BETTER = {"constraints": [{"endpoint": "fev1", "at_least": 0, "versus": "control"}]}
_WATCHED = {
    "endpoints": [*EXAMPLE["endpoints"], {"name": "harm", "type": "binary", "better": "lower"}],
    "safety_rules": [{"endpoint": "harm", "at_most": 0.3, "probability": 0.8, "min_participants": 4}],
}
_LARGE_CONTROL = {"arms": [arm | {"ratio": 1 + ("control" in arm)} for arm in EXAMPLE["arms"]]}
# Where there is a safety rule, it sees the values of so many participants at a time.
_BATCH = 40


def _normal(means: tuple[float, ...] = (0,) * 4, sd: tuple[float, ...] = (1,) * 4) -> Draw:
    return lambda rng, arms: rng.normal(np.take(means, arms), np.take(sd, arms))[:, None]


def _events(rate: float) -> Draw:
    return lambda rng, arms: (rng.random((len(arms), 1)) < rate).astype(np.float64)


def _counts(rng: Generator, arms: Ints) -> Floats:
    """Two events a year in every arm, and fewer are better. The highest dose has the most dispersion."""
    size = np.where(arms == 3, 1 / 1.5, 2)
    events = rng.negative_binomial(size, size / (size + 2))
    return -family_of(Endpoint.model_validate(_COUNT)).coded({"events": 0, "exposure": 1}) - events[:, None]


def _harm_when_low(rng: Generator, arms: Ints) -> Floats:
    """The lowest 30% of the values are harms, so a dose closes just when its values are bad by chance."""
    values = rng.standard_normal(len(arms))
    return np.column_stack([values, values > -0.5244])


class Case(NamedTuple):
    changes: Document
    draw: Draw
    # The doses that may not be selected, if the response does depend on the dose.
    useless: tuple[int, ...] = ()


CASES = {
    "Flat; one look at 20 an arm": Case({"looks": [20]}, _normal()),
    "Flat; looks at 15 and 40, and one dose is kept": Case(
        _BETTER | {"looks": [15, 40], "keep": [1], "multiplicity": "holm", "spending": 2}, _normal()
    ),
    "The highest dose works, and the others are screened; looks at 15 and 30": Case(
        _BETTER | {"looks": [15, 30]}, _normal((0, 0, 0, 1.5)), useless=(1, 2)
    ),
    "Flat; a safety rule closes the doses whose values are low; 30 an arm": Case(
        _WATCHED | {"looks": [30]}, _harm_when_low
    ),
    "Flat; exponential values whose long tail is the worse one; 20 an arm": Case(
        {"looks": [20]}, lambda rng, arms: -rng.exponential(size=(len(arms), 1))
    ),
    "Flat; 2 : 1 : 1 : 1 with 15 on each dose, and the highest has twice the SD": Case(
        _LARGE_CONTROL | {"looks": [15]}, _normal(sd=(1, 1, 1, 2))
    ),
    "Flat; a rate of 10% in 20 an arm": Case(_RATE | {"looks": [20]}, _events(0.1)),
    "Flat; a rate of 50% in 15 an arm": Case(_RATE | {"looks": [15]}, _events(0.5)),
    "Flat; counts in 30 an arm, with three times the dispersion on the highest dose": Case(
        {"endpoints": [_COUNT], "looks": [30], "dose_response": {"endpoint": "fev1"}}, _counts
    ),
}
# The example's 63 an arm, less a tenth that are missing.
_EACH, _SD = 57, 0.87
_DOSE_FINDING = """
suppressMessages(library(DoseFinding))
doses <- c(0, 10, 20, 40); n <- %d; df <- 4 * (n - 1)
models <- Mods(linear = NULL, emax = 4, sigEmax = c(20, 3), quadratic = -1 / 56, exponential = 20,
               doses = doses)
contrasts <- optContr(models, w = 1)
set.seed(1)
critical <- critVal(contrasts$corMat, 0.025, df, "one.sided", mvtnorm.control(maxpts = 1e5, abseps = 2e-4))
values <- readBin(commandArgs(TRUE), "double", file.size(commandArgs(TRUE)) / 8)
cat(as.integer(apply(array(values, c(n, 4, length(values) / (4 * n))), 3, function(y) {
  S <- diag(mean(apply(y, 2, var)) / n, 4)
  test <- MCTtest(doses, colMeans(y), S = S, type = "general", df = df, contMat = contrasts,
                  pVal = FALSE, critV = critical)
  max(test$tStat) > critical
})))
"""


def _design(changes: Document) -> Design:
    return translate(parse_definition(EXAMPLE | changes))


def _last_look(design: Design, draw: Draw, rng: Generator) -> Look:
    course = Course(design, rng.bytes(8))
    if not design.safety:
        list(course.at_once(lambda first, arms: draw(rng, arms)))
        return course.look
    # One stage, whose values come in batches, so that a dose can close within it.
    slots, arms, values = course.plan(design.no_rows, 1), np.zeros(0, np.int64), design.no_rows.values
    while not course.look.finished:
        batch, slots = slots[:_BATCH], slots[_BATCH:]
        arms, values = np.concatenate([arms, batch]), np.concatenate([values, draw(rng, batch)])
        rows = Rows(arms, np.ones_like(arms), values, np.zeros(values.shape, np.bool_))
        course.take_stock(rows, int(not len(slots)))
        slots = slots[~course.look.closed[slots]]
    return course.look


def error_rate(case: Case, runs: int, *, doubled: bool = False) -> float:
    design, rng = (
        _design(case.changes | {"delta": EXAMPLE["delta"] * (1 + doubled)}),
        np.random.default_rng(1),
    )
    looks = (_last_look(design, case.draw, rng) for _ in range(runs))
    return (
        sum(bool(look.selected[list(case.useless)].any()) if case.useless else look.met for look in looks)
        / runs
    )


def errors(runs: int, doubled: bool, only: str) -> None:
    print("| Case | A false claim |\n|---|---|")
    over = []
    for name in (name for name in CASES if only in name):
        rate = error_rate(CASES[name], runs, doubled=doubled)
        error = math.sqrt(rate * (1 - rate) / runs)
        print(f"| {name} | {rate:.2%} ± {100 * error:.2f} |", flush=True)
        over += [name] * (rate - 2 * error > EXAMPLE["delta"])
    if over:
        raise SystemExit(f"above δ: {'; '.join(over)}")


def endpoint_cases() -> dict[str, tuple[Document, Document]]:
    """The response is flat, and one look has 25 an arm."""

    def flat(endpoint: Document, mean: float, fields: Document, **truth: Any) -> tuple[Document, Document]:
        trial = EXAMPLE | {"looks": [25], "dose_response": {"endpoint": "fev1"}} | fields
        trial["endpoints"] = [{"name": "fev1", "better": "higher"} | endpoint]
        return trial, scenario(trial, [mean] * 4, **truth)

    visits, active = (
        json.loads((EXAMPLES / f"{name}.json").read_bytes()) for name in ("visits", "visits-active")
    )
    return {
        "An ordinal endpoint with four levels": flat({"type": "ordinal", "levels": [0, 1, 2, 3]}, 0.5, {}),
        "A time to an event, with dropout": flat(
            {"type": "time-to-event", "horizon": 365}, 280, {}, dropout={"share": 0.15}
        ),
        "A rate of 30%, adjusted for a baseline value": flat(
            {"type": "binary", "adjust_for": ["before"]},
            0.3,
            {"covariates": [{"name": "before", "type": "number"}]},
            baseline={"before": {"correlation": {"fev1": 0.6}}},
        ),
        "Four visits, with strata, adjustment and dropout": (
            visits | {"looks": [25]},
            active | {"means": dict.fromkeys(active["means"], active["means"]["Placebo"])},
        ),
    }


def _next_values(values: Floats, taken: Ints, rng: Generator, arms: Ints) -> Floats:
    """Each arm's values in their order, however the arms are allocated."""
    found = np.empty(len(arms))
    for arm, count in enumerate(np.bincount(arms, minlength=len(values)).tolist()):
        found[arms == arm] = values[arm, taken[arm] : taken[arm] + count]
        taken[arm] += count
    return found[:, None]


def power(runs: int) -> None:
    rng, means = np.random.default_rng(1), np.array([(0, *effects) for effects in SHAPES.values()])
    values = rng.normal(means[:, None, :, None], _SD, (len(means), runs, 4, _EACH))
    with tempfile.TemporaryDirectory() as folder:
        values.tofile(data := Path(folder, "values"))
        (script := Path(folder, "power.R")).write_text(_DOSE_FINDING % _EACH)
        theirs = np.array(subprocess.check_output(["Rscript", script, data]).split(), float)
    print("| True effects | DoseFinding | One look | Two looks | Their mean size |\n|---|---|---|---|---|")
    designs = [_design({"looks": looks, "blinded": True}) for looks in ([_EACH], [29, _EACH])]
    for name, trials, shown in zip(SHAPES, values, theirs.reshape(-1, runs), strict=True):
        one, two = (
            [_last_look(design, partial(_next_values, own, np.zeros(4, np.int64)), rng) for own in trials]
            for design in designs
        )
        rates = [shown.mean(), *(np.mean([look.met for look in looks]) for looks in (one, two))]
        size = np.mean([look.tally.participants for look in two])
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} | {size:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["errors", "endpoints", "power"])
    parser.add_argument("--workers", type=int)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--doubled", action="store_true")
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    if options.what == "errors":
        errors(options.runs or 20_000, options.doubled, options.only)
    elif options.what == "endpoints":
        cases = {name: case for name, case in endpoint_cases().items() if options.only in name}
        print_errors(cases, options.runs or 20_000, options.workers)
    else:
        power(options.runs or 1_000)


if __name__ == "__main__":
    main()
