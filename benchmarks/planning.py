"""How long each algorithm takes to plan a cohort of 50 at 20 arms and 3 endpoints.

`python -m benchmarks.planning`, on simulated COV-BOOST participants. The results are in docs/algorithms.md.
"""

import json
import statistics
import time
from itertools import islice
from typing import Any

import numpy as np

from psitrial.definition.checks import parse_definition
from psitrial.definition.scales import to_engine
from psitrial.definition.translate import translate
from psitrial.engine.compiled import Ints
from psitrial.engine.course import Course
from psitrial.engine.goals.registry import goals_of
from psitrial.engine.parts import Algorithm, Design
from psitrial.engine.tally import Rows
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.registry import latest_rules
from psitrial.resources import EXAMPLES

COHORTS, LIMIT_SECONDS = 40, 1.0


class _Timed(Course):
    def __init__(self, design: Design, seed: bytes) -> None:
        super().__init__(design, seed)
        self.seconds: list[float] = []

    def plan(self, backlog: Rows, cohort: int, issued: Ints | None = None) -> Ints:
        start = time.process_time()
        arms = super().plan(backlog, cohort, issued)
        self.seconds.append(time.process_time() - start)
        return arms


def times(algorithm: Algorithm, stopping: str, cohorts: int) -> list[float]:
    """CPU seconds for each cohort of one trial."""
    trial, truth = (json.loads((EXAMPLES / f"cov-boost{end}.json").read_text()) for end in ("", "-truth"))
    rng = np.random.default_rng(0)
    changes: dict[str, Any] = {
        "algorithm": algorithm.name,
        "stopping": stopping,
        "goal": goals_of(algorithm)[0],
        "constraints": trial["constraints"] if algorithm.constraints else [],
        "arms": [arm | {"features": rng.normal(size=7).tolist()} for arm in trial["arms"]],
        "max_participants": 100_000 if algorithm.name == "gege" else trial["max_participants"],
    }
    definition = parse_definition(trial | changes)
    design = translate(definition)
    means = to_engine(definition, np.array([list(arm.values()) for arm in truth["means"].values()]))

    course = _Timed(design, b"")
    for _ in islice(course.at_once(lambda first, arms: rng.normal(means[arms], design.problem.sd)), cohorts):
        pass
    return course.seconds


def measure(algorithm: Algorithm) -> list[float]:
    """Under each of its rules, after a short run that compiles it."""
    rules = [stopping for stopping in latest_rules().rules_for(algorithm) if stopping != "calibrated"]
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
