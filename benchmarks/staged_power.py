"""Planned looks beside the textbook's single-look designs, on the same simulated participants.

python -m benchmarks.staged_power [--runs N]

A run's participants are the same people in the same order under every method; the textbook's methods give
them arms in equal blocks. The results are in docs/power.md.
"""

import argparse
import hashlib
import json
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.stats import binom, multivariate_t

from psitrial.engine.draws import generator
from psitrial.resources import EXAMPLES
from psitrial.simulations.report import ScenarioReport
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import SimulationRequest, parse_request
from psitrial.simulations.studies.study import simulate

Document = dict[str, Any]
SEED = 1
UTILITY = {"goal": "choose", "choose_by": {"weights": {"response": 0.6, "toxicity": -0.4}, "margin": 0.15}}


def example(name: str) -> Document:
    return json.loads((EXAMPLES / f"{name}.json").read_bytes())  # type: ignore[no-any-return]


def participants(request: SimulationRequest, scenario: int) -> NDArray[np.float64]:
    """[run, arm, participant, endpoint] on the engine's scale, from the study's own streams."""
    trial, chosen = request.trial, request.scenarios[scenario]
    population, arms = population_of(trial, chosen), len(trial.arms)
    slots, runs = np.tile(np.arange(arms), trial.max_participants // arms), []
    for number in range(1, request.runs + 1):
        seed = hashlib.sha256(f"{SEED} report {chosen.name} {number}".encode()).digest()
        values = Recruits(population, generator(seed, "outcomes", 0)).outcomes(0, slots)
        runs.append(values.reshape(-1, arms, values.shape[1]).swapaxes(0, 1))
    return np.array(runs)


def exact_binomial(values: NDArray[np.float64], delta: float) -> float:
    """Some dose is shown to respond above 20% and to be free of toxicity above 60%, each at δ / 3."""
    p_values = binom.sf(values.sum(axis=2) - 1, values.shape[2], [0.2, 0.6])
    return float((p_values.max(axis=2) <= delta / 3).any(axis=1).mean())


@cache
def dunnett_boundary(delta: float, freedom: int) -> float:
    joint = multivariate_t(shape=(np.eye(3) + 1) / 2, df=freedom)
    return float(
        brentq(lambda t: joint.cdf([t] * 3, random_state=0, maxpts=200_000) - (1 - delta), 1, 5, xtol=1e-4)
    )


def dunnett(values: NDArray[np.float64], delta: float) -> float:
    """Some dose is shown to beat placebo, with one SD pooled over all four arms."""
    n, means = (~np.isnan(values[..., 0])).sum(axis=2), np.nanmean(values[..., 0], axis=2)
    freedom = (n - 1).sum(axis=1, keepdims=True)
    variance = (np.nanvar(values[..., 0], axis=2) * n).sum(axis=1, keepdims=True) / freedom
    t = (means[:, 1:] - means[:, :1]) / np.sqrt(variance * (1 / n[:, 1:] + 1 / n[:, :1]))
    return float((t.max(axis=1) > dunnett_boundary(delta, round(freedom.mean()))).mean())


def answered(report: ScenarioReport) -> str:
    return f"{1 - report.inconclusive_rate:.1%} ({report.participants.mean:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4_000)
    runs = parser.parse_args().runs
    print(f"How often there is an answer (and the mean participants), in {runs:,} runs a cell")

    with open_executor() as executor:

        def rows(label: str, trial: Document, names: list[str], *textbook: Callable[..., float]) -> None:
            scenarios = [example(name) for name in names]
            request = parse_request({"trial": trial, "scenarios": scenarios, "runs": runs, "seed": SEED})
            print(
                f"| {label} | {' | '.join(map(answered, simulate(request, executor).scenarios))} |",
                flush=True,
            )
            for method in textbook:
                cells = (method(participants(request, n), trial["delta"]) for n in range(len(names)))
                size = request.trial.max_participants
                print(f"| {method.__name__}, one look | {' | '.join(f'{c:.1%} ({size})' for c in cells)} |")

        three, shapes = (
            example("three-dose"),
            [f"three-dose-{s}" for s in ("plateau", "rising", "flat", "trade-off")],
        )
        print(f"\n{shapes}")
        for looks in ([10, 20], [20, 40], [25, 50]):
            rows(f"screen, looks {looks}", three | {"looks": looks}, shapes, exact_binomial)
        rows("choose by the utility", three | UTILITY, shapes)

        ranging, active = example("dose-ranging"), ["dose-ranging-active"]
        shares = [arm | {"error_share": 8} if arm["name"] == "40 mg" else arm for arm in ranging["arms"]]
        print(f"\n{active}")
        for looks in ([32, 63], [50, 100]):
            rows(f"screen, looks {looks}", ranging | {"looks": looks}, active, dunnett)
            rows("the same, with shares 1 : 1 : 8", ranging | {"looks": looks, "arms": shares}, active)

        shapes = ["four-dose-plateau", "four-dose-rising"]
        print(f"\n{shapes}")
        rows("four-dose-choose.json", example("four-dose-choose"), shapes)


if __name__ == "__main__":
    main()
