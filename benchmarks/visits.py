"""The mixed model's level under dropout that depends on the last value, and its power and speed beside R's.

    python -m benchmarks.visits dropout [--runs 4000]
    python -m benchmarks.visits mmrm [--runs 400] [--rscript Rscript]

The second needs R with mmrm and DoseFinding. All participants are simulated. The results are in
docs/visits.md.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri

from psitrial.engine.families.normal import NORMAL
from psitrial.engine.parts import Design, Look
from psitrial.methods.staged.data import History, StageData
from psitrial.resources import EXAMPLES
from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import SimulationRequest, parse_request
from psitrial.simulations.studies.study import simulate

Document = dict[str, Any]
DELTA, TIMED_RUNS = 0.05, 1_000
_OVER = {"correlation": 0.7, "odds_ratio": 3}
_UNEQUAL = {"score": _OVER | {"dropout": {"control": 0.1, "new": 0.3}}}
# In each the arms have one mean at the last visit. Lower is better, and the SD is 1.
DROPOUT: dict[str, Document] = {
    "10% of the control and 30% of the new arm leave": {"visits": _UNEQUAL},
    "25% leave, and the new arm is 1 SD worse until the last visit": {
        "means": {"control": {"score": 0}, "new": {"score": {"v1": 1, "v2": 1, "v3": 0}}},
        "visits": {"score": _OVER | {"dropout": 0.25}},
    },
    "as the first, with heavy tails": {"visits": _UNEQUAL, "degrees_of_freedom": 4},
    "as the first, with the new arm's SD at the last visit 1.5": {
        "visits": _UNEQUAL,
        "sd": {"score_v3": {"new": 1.5}},
    },
}
# Each run's multiple contrast test on the least squares means, and the CPU time of its fit.
MMRM = """
suppressMessages({library(mmrm); library(DoseFinding)})
rows <- read.csv(file("stdin"))
for (column in c("arm", "visit", "id", "severity")) rows[[column]] <- factor(rows[[column]])
models <- Mods(linear = NULL, emax = 4, sigEmax = c(20, 3), quadratic = -1 / 56, doses = c(0, 10, 20, 40))
set.seed(1)
for (run in split(rows, rows$run)) {
  spent <- system.time(gcFirst = FALSE, {
    fit <- mmrm(y ~ 0 + visit:arm + visit:base + visit:severity + us(visit | id), run)
  })
  last <- paste0("visit3:arm", 0:3)
  is <- function(arm) as.numeric(names(coef(fit)) == arm)
  freedom <- min(sapply(last[-1], function(arm) df_1d(fit, is(arm) - is(last[1]))$df))
  test <- MCTtest(c(0, 10, 20, 40), coef(fit)[last], S = vcov(fit)[last, last], models = models,
                  type = "general", df = floor(freedom), alpha = 0.025)
  cat(min(attr(test$tStat, "pVal")), sum(spent[1:2]), "\\n")
}
"""


def last_looks(request: SimulationRequest) -> Iterator[tuple[Design, Look]]:
    design, population = simulated_design(request.trial), population_of(request.trial, request.scenarios[0])
    for run in range(request.runs):
        recruits = Recruits(population, np.random.default_rng([request.seed, run]))
        yield design, run_trial(design, recruits, f"{request.seed} {run}".encode()).look


def false_claims(size: int, scenario: Document, runs: int) -> list[float]:
    """By psitrial, by the model with no guard, and by a t test of complete cases, in the same trials."""
    trial = {
        "name": "Invented",
        "arms": [{"name": "control", "control": True}, {"name": "new"}],
        "endpoints": [
            {"name": "score", "type": "normal", "better": "lower", "sd": 1, "visits": ["v1", "v2", "v3"]}
        ],
        "constraints": [{"endpoint": "score", "at_most": 0, "versus": "control"}],
        "goal": "screen",
        "stopping": "staged",
        "looks": [size],
        "delta": DELTA,
    }
    scenario = {"name": "null", "means": {"control": {"score": 0}, "new": {"score": 0}}} | scenario
    claims = []
    for design, look in last_looks(parse_request({"trial": trial, "scenarios": [scenario], "runs": runs})):
        data = StageData(design, look)
        fits = data.fit((1, 0), 0), NORMAL.fit([data.sample(1, 0), data.sample(0, 0)])
        claims.append(
            [look.met, *(bool(fit and fit.effect(0, 1).z_score(0) > -ndtri(DELTA)) for fit in fits)]
        )
    return list(np.mean(claims, axis=0))


def dropout(runs: int) -> None:
    print(f"The % of {runs:,} runs that select the new arm, at δ = {DELTA:.0%}")
    print("| Dropout | An arm | psitrial | The model, unguarded | Complete cases |")
    for name, scenario in DROPOUT.items():
        for size in (30, 100):
            rates = " | ".join(f"{100 * rate:.1f}" for rate in false_claims(size, scenario, runs))
            print(f"| {name} | {size} | {rates} |", flush=True)


def beside_mmrm(runs: int, rscript: str) -> None:
    trial, active = (json.loads((EXAMPLES / f"visits{end}.json").read_bytes()) for end in ("", "-active"))
    request = parse_request({"trial": trial, "scenarios": [active], "runs": runs})
    lines, ours = ["run,id,arm,base,severity,visit,y"], []
    for run, (design, look) in enumerate(last_looks(request)):
        history = History.of(design, look.memory)
        assert history.baseline is not None
        ours.append(look.met)
        values = history.values[:, design.visits[0].columns]
        for who, visit in np.argwhere(~np.isnan(values)).tolist():
            cells = run, who, history.arm[who], *history.baseline[who], visit, values[who, visit]
            lines.append(",".join(map(str, cells)))
    start = time.process_time()
    simulate(request.model_copy(update={"runs": TIMED_RUNS}))
    spent = (time.process_time() - start) / TIMED_RUNS
    said = subprocess.run(
        [rscript, "-e", MMRM], input="\n".join(lines), check=True, capture_output=True, text=True
    )
    p_values, seconds = np.array([line.split() for line in said.stdout.splitlines()], np.float64).T
    theirs = p_values < trial["delta"]
    gaps = np.array(ours, np.float64) - theirs
    print(f"Power in {runs:,} runs: psitrial {np.mean(ours):.1%}, and R {theirs.mean():.1%}")
    print(f"Difference: {100 * gaps.mean():.1f} points, standard error {100 * gaps.std() / runs**0.5:.1f}")
    print(f"A simulated trial: {1e3 * spent:.1f} ms. mmrm's fit alone: {1e3 * seconds[1:].mean():.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["dropout", "mmrm"])
    parser.add_argument("--runs", type=int)
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    if options.part == "dropout":
        dropout(options.runs or 4_000)
    else:
        beside_mmrm(options.runs or 400, options.rscript)


if __name__ == "__main__":
    main()
