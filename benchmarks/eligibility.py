"""False claims on invented trials in which not everyone can have every arm, and no arm does anything.

python -m benchmarks.eligibility [--runs 1000] [--only WORDS]

Beside each rate is that of a one-sided z test at the same δ of the useless arm against all the controls. It
ignores who could have had the arm, and shows how hard the case is. A second table has limits on one arm.
"""

import argparse
import hashlib
import math
import time
from collections.abc import Iterator
from itertools import chain, product
from typing import Any

from scipy.special import ndtri

from psitrial.engine.draws import generator
from psitrial.engine.parts import Design, Look
from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import parse_request

Document = dict[str, Any]

DELTA = 0.05
RULES: dict[str, Document] = {
    "staged": {"stopping": "staged", "looks": [60, 120]},
    "concurrent": {"stopping": "concurrent", "cohort_size": 60, "max_participants": 480},
}
# Each endpoint, its mean in every arm, and how much worse the sick are.
ENDPOINTS: dict[str, tuple[Document, float, float]] = {
    "normal": ({"type": "normal", "sd": 1.3}, 0.0, -1.0),
    "binary": ({"type": "binary"}, 0.6, -0.25),
}
CASES = {
    "lacking at the sickest site": {"site"},
    "excluded for the frail": {"frail"},
    "added late under drift": {"late"},
    "all three": {"site", "frail", "late"},
}

# For a limit on one arm: the endpoint, its limit, and how much worse it is at the site that has every arm.
LIMITS: dict[str, tuple[Document, float, float]] = {
    "normal": ({"type": "normal", "sd": 1.3}, 0.0, 1.5),
    "binary": ({"type": "binary"}, 0.3, 0.5),
    "rare": ({"type": "binary"}, 0.08, 0.19),
}
ON_ONE_ARM = ("two sites", "a small trial", "a small site", "external", "exclusions")


def case(rule: str, kind: str, features: set[str]) -> tuple[Document, Document]:
    """The arm `useless` is the one that each feature flatters."""
    endpoint, mean, worse = ENDPOINTS[kind]
    useless = {"name": "useless"} | ({"eligible": {"site": ["A", "B"]}} if "site" in features else {})
    arms = [{"name": "control", "control": True}, {"name": "other"}, useless]
    trial = {
        "name": "Invented",
        "arms": arms,
        "endpoints": [{"name": "y", "better": "higher"} | endpoint],
        "constraints": [{"endpoint": "y", "at_least": 0, "versus": "control"}],
        "goal": "screen",
        "delta": DELTA,
    } | RULES[rule]
    scenario: Document = {"name": "null", "means": {arm["name"]: {"y": mean} for arm in arms}}
    if kind == "normal":
        scenario["sd"] = {"y": 1}
    if "site" in features:
        sites = {"shares": {"A": 0.3, "B": 0.3, "C": 0.4}, "effects": {"y": {"C": worse}}}
        scenario["baseline"] = {"site": sites}
    if "frail" in features:
        scenario["exclude_arms"] = {"useless": {"share": 0.3, "effects": {"y": worse}}}
    if "late" in features:
        trial |= {"max_arms": 3} | ({"max_participants": 600} if rule == "staged" else {})
        scenario |= {"added_arms": {"useless": 100}, "drift": {"change": {"y": -0.8 * worse}, "over": 300}}
    return trial, scenario


def _last_looks(trial: Document, scenario: Document, runs: int) -> Iterator[tuple[Design, Look]]:
    request = parse_request({"trial": trial, "scenarios": [scenario]})
    population = population_of(request.trial, request.scenarios[0])
    design = simulated_design(request.trial, population.joining)
    for number in range(runs):
        seed = hashlib.sha256(f"eligibility {number}".encode()).digest()
        yield design, run_trial(design, Recruits(population, generator(seed, "outcomes", 0)), seed).look


def rates(trial: Document, scenario: Document, runs: int) -> tuple[float, float, float]:
    """How often any arm is selected, how often `useless` is, and how often the z test would select it."""
    any_arm = flattered = by_z = 0
    for _, look in _last_looks(trial, scenario, runs):
        any_arm, flattered = any_arm + look.selected.any(), flattered + look.selected[2]
        (m, _, n), means, squares = (
            look.tally.observed[:, 0],
            look.tally.means[:, 0],
            look.tally.squares[:, 0],
        )
        if min(n, m) > 1:
            error = math.sqrt((squares[0] + squares[2]) / (n + m - 2) * (1 / n + 1 / m))
            by_z += means[2] - means[0] > -ndtri(DELTA) * error
    return any_arm / runs, flattered / runs, by_z / runs


def limit_case(rule: str, kind: str, name: str) -> tuple[Document, Document]:
    """Among all who could have it, the arm `common` is exactly on its limit, so to select it is wrong.

    Those who can have few arms do well, and give it far more than their share of its participants.
    """
    (endpoint, limit, worse), others = LIMITS[kind], ["B", "C", "D", "E"]
    only_there = {} if name == "exclusions" else {"eligible": {"site": ["sick"]}}
    arms = [{"name": "control", "control": True}, {"name": "common"}]
    arms += [{"name": other} | only_there for other in others]
    trial = {
        "name": "Invented",
        "arms": arms,
        "endpoints": [{"name": "y", "better": "lower"} | endpoint],
        "constraints": [{"endpoint": "y", "at_most": limit}],
        "goal": "screen",
        "delta": DELTA * (len(arms) - 1),
    } | RULES[rule]
    if name == "a small trial":
        trial |= {"looks": [8, 16]} if rule == "staged" else {"cohort_size": 12, "max_participants": 180}
    if name == "external":
        trial |= {"allocation": "external"}
    scenario: Document = {"name": "on the limit", "means": {arm["name"]: {"y": limit} for arm in arms}}
    if kind == "normal":
        scenario["sd"] = {"y": 1}
    if name == "exclusions":
        # There are 16 sets, and the fewer arms that a set has, the better it does.
        lacking = {"share": 0.5, "effects": {"y": -worse * (0.5 if kind == "normal" else 0.2)}}
        scenario["exclude_arms"] = dict.fromkeys(others, lacking)
    else:
        share, worse = (0.15, 1.6 * worse) if name == "a small site" else (0.4, worse)
        sites = {"shares": {"well": 1 - share, "sick": share}, "effects": {"y": {"sick": worse}}}
        scenario["baseline"] = {"site": sites}
    return trial, scenario


def limit_rates(trial: Document, scenario: Document, runs: int) -> tuple[float, float]:
    """How often `common` is selected, and how often a z test of its own values would select it."""
    limit, selected, by_z = trial["constraints"][0]["at_most"], 0, 0
    for design, look in _last_looks(trial, scenario, runs):
        n, total, squares = (sums[1, 0] for sums in look.tally[1:])
        variance = limit * (1 - limit) if design.problem.is_rate[0] else squares / (n - 1)
        selected += look.selected[1]
        by_z += total / n - design.problem.limit[0] > -ndtri(DELTA) * math.sqrt(variance / n)
    return selected / runs, by_z / runs


def limit_table(runs: int, only: str) -> Iterator[str]:
    yield f"A limit on one arm, at a level of {DELTA:.0%}: selected wrongly | by a z test of its own values"
    for rule, name, kind in product(RULES, ON_ONE_ARM, LIMITS):
        if only in (title := f"limit, {rule}, {kind}, {name}"):
            wrongly, by_z = limit_rates(*limit_case(rule, kind, name), runs)
            error = math.sqrt(wrongly * (1 - wrongly) / runs)
            yield f"{title:50} {wrongly:.1%} ± {100 * error:.1f} | {by_z:.0%}"


def table(runs: int, only: str) -> Iterator[str]:
    yield f"δ = {DELTA:.0%}, {runs:,} runs: any false claim | of the useless arm | by a z test on everyone"
    for rule in RULES:
        for name, features in CASES.items():
            for kind in ENDPOINTS if len(features) > 1 else ["normal"]:
                if only in (title := f"{rule}, {kind}, {name}"):
                    start = time.process_time()
                    any_arm, flattered, by_z = rates(*case(rule, kind, features), runs)
                    error, cost = math.sqrt(any_arm * (1 - any_arm) / runs), time.process_time() - start
                    figures = f"{any_arm:.1%} ± {100 * error:.1f} | {flattered:.1%} | {by_z:.0%}"
                    yield f"{title:50} {figures}  {1e3 * cost / runs:.1f} ms a run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--only", default="", help="The rows with these words in their names.")
    options = parser.parse_args()
    for line in chain(table(options.runs, options.only), limit_table(options.runs, options.only)):
        print(line, flush=True)


if __name__ == "__main__":
    main()
