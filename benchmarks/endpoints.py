"""How often the ordinal and time-to-event tests err, where the claim is just false. All data are invented.

    python -m benchmarks.endpoints [--runs 5000] [--sizes 30 100]

Each trial has two equal stages, and spends its error as t². Tests and boundaries are the engine's. They
are called directly, which is ten times as quick as a study; `--whole` runs studies of a stratified design.
A stratum is one of two levels with a large effect, balanced between the arms within each stage.
"""

import argparse
import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from psitrial.engine.compiled import Floats
from psitrial.engine.families.base import Sample
from psitrial.engine.families.estimated import Estimated, Model
from psitrial.engine.families.ordinal import Ordinal
from psitrial.engine.families.time_to_event import TimeToEvent
from psitrial.methods.staged.boundaries import normal_boundaries
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

DELTAS = (0.025, 0.05)
GRADES, TIMES = Ordinal(5), TimeToEvent(1.0, 1.0)
USUAL, SKEWED = [0.1, 0.2, 0.4, 0.2, 0.1], [0.7, 0.15, 0.08, 0.05, 0.02]
SPREAD, STEADY = [0.35, 0.1, 0.1, 0.1, 0.35], TIMES.model([], 0)


class Case(NamedTuple):
    name: str
    family: Estimated
    model: Model
    means: tuple[float, ...]  # the arm's, and the control's if it is compared with one
    stratum: float  # what one level adds, and the other takes away
    dropout: tuple[float, ...] = (0, 0)  # by the horizon
    ratio: int = 1  # of the arm


CASES = [
    Case("ordinal, alike", GRADES, GRADES.model([None, USUAL], 1), (0.5, 0.5), 0.12),
    Case("ordinal, 70% at one level", GRADES, GRADES.model([None, SKEWED], 1), (0.5, 0.5), 0.08),
    Case(
        "ordinal, unlike spread, 2 : 1", GRADES, GRADES.model([USUAL, SPREAD], 1), (0.5, 0.5), 0.12, ratio=2
    ),
    Case("ordinal, on a margin of 0.1", GRADES, GRADES.model([None, USUAL], 1), (0.4, 0.5), 0.12),
    Case("time, 63% events", TIMES, STEADY, (0.632, 0.632), 0.15),
    Case("time, 20% events, 2 : 1", TIMES, STEADY, (0.896, 0.896), 0.06, ratio=2),
    Case("time, 60% and 20% drop out", TIMES, STEADY, (0.7, 0.7), 0.15, (0.6, 0.2)),
    Case("time, on a margin of 0.1", TIMES, STEADY, (0.7, 0.8), 0.12, (0.2, 0.2)),
    Case("time, one arm on a limit", TIMES, STEADY, (0.8,), 0.12, (0.2,)),
]


def stage_values(
    case: Case, size: int, runs: int, stratified: bool, rng: np.random.Generator
) -> list[Floats]:
    """By arm: [run, participant]."""
    high, found = rng.binomial(size * 2, 0.5, (runs, 1)) / (size * 2), []
    for arm, mean in enumerate(case.means):
        n = size * (1 if arm else case.ratio)
        levels = np.where((np.arange(n) + rng.random((runs, 1))) / n < high, 1.0, -1.0)
        means = (mean + stratified * case.stratum * levels).ravel()
        values = case.model.draw(rng.standard_normal(runs * n), means, np.full(runs * n, arm))
        if case.dropout[arm]:
            stays = rng.exponential(-1 / math.log1p(-case.dropout[arm]), runs * n)
            values = np.where(stays < np.abs(values), TIMES.event_free_for(stays), values)
        found.append(values.reshape(runs, n))
    return found


def errors(case: Case, size: int, runs: int, stratified: bool) -> list[float]:
    """By δ: the larger of the two directions' rates."""
    rng = np.random.default_rng([size, stratified, CASES.index(case)])
    kinds = np.array(case.means) + stratified * case.stratum * np.array([[1], [-1]])
    truth = case.model.true_means(kinds, np.array([0.5, 0.5]))
    target = float(truth[0] - truth[1:].sum())
    early, late = (stage_values(case, size // 2, runs, stratified, rng) for _ in range(2))

    test = case.family.effect if case.ratio == 1 else case.family.uneven_effect

    def z(arms: list[Floats]) -> float:
        effect = test(*(Sample(len(values), 0.0, 0.0, values) for values in arms))
        return float(ndtri(stdtr(effect.freedom, effect.statistic(target)))) if effect else math.nan

    scores = np.full((runs, 2), math.nan)
    for run in range(runs):
        first, second = [arm[run] for arm in early], [arm[run] for arm in late]
        if math.isnan(start := z(first)):
            # A stage that cannot be tested joins the next.
            scores[run, 1] = z([np.concatenate(pair) for pair in zip(first, second, strict=True)])
        else:
            scores[run] = start, (start + z(second)) / math.sqrt(2)
    rates = []
    for delta in DELTAS:
        alone = [math.inf, -float(ndtri(delta))]
        boundaries = np.where(np.isnan(scores[:, :1]), alone, normal_boundaries((1, 2), (delta / 4, delta)))
        rates.append(max(float((side * scores >= boundaries).any(axis=1).mean()) for side in (1, -1)))
    return rates


def whole_studies(size: int, runs: int) -> None:
    endpoints: dict[str, tuple[dict[str, object], float, float]] = {
        "ordinal": ({"levels": [1, 2, 3, 4, 5]}, 0.5, 0.24),
        "time-to-event": ({"horizon": 1}, 0.632, 0.3),
    }
    for kind, (fields, mean, effect) in endpoints.items():
        trial = {
            "name": "Invented",
            "arms": [{"name": "A"}, {"name": "P", "control": True}],
            "endpoints": [{"name": "y", "type": kind, "better": "higher"} | fields],
            "constraints": [{"endpoint": "y", "at_least": 0, "versus": "control"}],
            "covariates": [{"name": "risk", "levels": ["high", "low"]}],
            "strata": ["risk"],
            "goal": "screen",
            "stopping": "staged",
            "looks": [size // 2, size],
            "delta": 0.05,
        }
        scenario = {
            "name": "No effect",
            "means": {arm: {"y": mean} for arm in "AP"},
            "baseline": {"risk": {"effects": {"y": [0, effect]}}},
        }
        (found,) = simulate(parse_request({"trial": trial, "scenarios": [scenario], "runs": runs})).scenarios
        print(f"{kind}, {size} an arm, stratified, δ = 5%: {found.false_claim_rate:.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5_000)
    parser.add_argument("--sizes", type=int, nargs="+", default=[30, 100])
    parser.add_argument("--only", default="", help="the cases whose name has this")
    parser.add_argument("--whole", action="store_true")
    options = parser.parse_args()
    if options.whole:
        for size in options.sizes:
            whole_studies(size, options.runs)
        return
    cells = [(size, stratified) for size in options.sizes for stratified in (False, True)]
    print(f"Errors in % at δ = {DELTAS}, by (size, strata) {cells}. ! is above 1.2 δ.")
    for case in (case for case in CASES if options.only in case.name):
        found = (zip(errors(case, size, options.runs, strata), DELTAS, strict=True) for size, strata in cells)
        row = (", ".join(f"{100 * rate:.1f}{'!' * (rate > 1.2 * d)}" for rate, d in cell) for cell in found)
        print(f"| {case.name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
