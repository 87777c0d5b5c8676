"""How long each algorithm takes to plan a cohort of 50 at 20 arms and 3 endpoints.

`python -m benchmarks.planning`, on simulated COV-BOOST participants. The results are in docs/algorithms.md.
"""

import json
import statistics
import time
from typing import Any

import numpy as np

from app.design.checks import parse_definition
from app.design.scales import to_engine
from app.design.translate import translate
from app.engine.algorithms.base import Algorithm, Memory
from app.engine.algorithms.registry import ALGORITHMS
from app.engine.cohorts import plan_cohort
from app.engine.looks import Look, advance
from app.engine.tally import Rows
from app.resources import EXAMPLES

COHORTS, LIMIT_SECONDS = 40, 1.0


def times(algorithm: Algorithm, stopping: str, cohorts: int) -> list[float]:
    """CPU seconds for each cohort of one trial."""
    trial, truth = (json.loads((EXAMPLES / f"cov-boost{end}.json").read_text()) for end in ("", "-truth"))
    rng = np.random.default_rng(0)
    changes: dict[str, Any] = {
        "algorithm": algorithm.name,
        "stopping": stopping,
        "goal": algorithm.goals[0],
        "constraints": trial["constraints"] if algorithm.constraints else [],
        "arms": [arm | {"features": rng.normal(size=7).tolist()} for arm in trial["arms"]],
        "max_participants": 100_000 if algorithm.name == "gege" else trial["max_participants"],
    }
    definition = parse_definition(trial | changes)
    design = translate(definition)
    means = to_engine(definition, np.array([list(arm.values()) for arm in truth["means"].values()]))

    look, seconds = Look.start(design), []
    memory: Memory = {}
    while look.cohorts < cohorts and not look.finished:
        cohort, start = look.cohorts + 1, time.process_time()
        arms, memory = plan_cohort(design, look, Rows.none(design), memory, cohort, seed=b"")
        seconds.append(time.process_time() - start)
        values = rng.normal(means[arms], design.problem.sd)
        rows = Rows(arms, np.full(len(arms), cohort), values, np.zeros(values.shape, np.bool_))
        *_, look = advance(design, look, rows, cohort, seed=b"", ending="open" if len(arms) else "now")
    return seconds


def measure(algorithm: Algorithm) -> list[float]:
    """Under each of its rules, after a short run that compiles it."""
    rules = [stopping for stopping in algorithm.rules if stopping != "calibrated"]
    for stopping in rules:
        times(algorithm, stopping, 3)
    return [each for stopping in rules for each in times(algorithm, stopping, COHORTS)]


def main() -> None:
    seconds = {name: measure(algorithm) for name, algorithm in ALGORITHMS.items()}
    baseline = statistics.median(seconds["weakest-link"])
    print("| Algorithm | Median, ms | Slowest, ms | Median ÷ `weakest-link`'s |\n|---|---|---|---|")
    for name, each in seconds.items():
        median = statistics.median(each)
        print(f"| `{name}` | {1e3 * median:.2f} | {1e3 * max(each):.1f} | {median / baseline:.1f} |")
    if slow := [name for name, each in seconds.items() if max(each) > LIMIT_SECONDS]:
        raise SystemExit(f"over {LIMIT_SECONDS:g} s: {', '.join(slow)}")


if __name__ == "__main__":
    main()
