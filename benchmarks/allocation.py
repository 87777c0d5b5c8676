"""How long `next-allocation` takes at 20 arms and 3 endpoints, with 3,000 and 30,000 participants.

The baseline is `GET /health` on the same server. The participants are simulated, and the arms are tied
so that the trial does not stop.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.servers import parser, serving
from tests.builders import document, normal
from tests.serving import Api, invented

ARMS, COHORT, COHORTS_TIMED = [f"arm {number}" for number in range(20)], 50, 40


def timed(times: list[float], call: Callable[..., Any], *arguments: Any) -> Any:
    started = time.perf_counter()
    answer = call(*arguments)
    times.append(1000 * (time.perf_counter() - started))
    return answer


def measure(api: Api) -> None:
    endpoints = [normal(name) for name in "xyz"]
    trial = api.create(
        document(ARMS, endpoints=endpoints, cohort_size=COHORT, max_participants=40_000, delta=1e-6)
    )
    outcome = invented(dict.fromkeys(ARMS, (0, 0, 0)), names="xyz")
    first: list[float] = []
    for _ in range(3):
        slots = timed(first, api.allocate, trial)["allocations"]
        timed(first, api.report, trial, {slot["participant"]: outcome(slot["arm"]) for slot in slots})
    print(f"  slowest of the first six requests after the start: {max(first):.0f} ms")

    for size in (3_000, 30_000):
        api.play(trial, outcome, cohorts=(size - api.ok("GET", trial)["participants"]) // COHORT)
        times: dict[str, list[float]] = {"health": [], "one id": [], "plans a cohort": []}
        for cohort in range(COHORTS_TIMED):
            slots = timed(times["plans a cohort"], api.allocate, trial, f"{size} {cohort}")["allocations"]
            for number in range(10):
                slots += timed(times["one id"], api.allocate, trial, f"{size} {cohort} {number}")[
                    "allocations"
                ]
                timed(times["health"], api.get, "/health")
            slots += api.allocate(trial)["allocations"]
            api.report(
                trial, {slot["participant"]: outcome(slot["arm"]) for slot in slots}
            ).raise_for_status()
        p95 = {name: float(np.percentile(values, 95)) for name, values in times.items()}
        figures = ", ".join(
            f"{name} {value:.1f} ms ({value / p95['health']:.1f}×)" for name, value in p95.items()
        )
        print(f"  {size:>6,} participants, 95th percentile: {figures}")


def main() -> None:
    options = parser(__doc__).parse_args()
    for database in options.databases:
        print(database)
        with serving(database, options, workers=1) as server, Api(server.url) as api:
            measure(api)


if __name__ == "__main__":
    main()
