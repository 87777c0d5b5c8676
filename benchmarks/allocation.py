"""How long `next-allocation` takes at 20 arms and 3 endpoints, with 3,000 and 30,000 participants.

The baseline is `GET /health` on the same server. The participants are simulated, and the arms are tied
so that the trial does not stop. Stratified trials with barred arms are timed after it.
"""

import time
from collections.abc import Callable
from itertools import count, islice
from typing import Any

import numpy as np

from benchmarks.servers import parser, serving
from tests.builders import document, normal
from tests.serving import Api, invented

ARMS, COHORT, COHORTS_TIMED = [f"arm {number}" for number in range(20)], 50, 40
BARRING = (
    {"stopping": "staged", "looks": [1_000, 2_000], "cohort_size": None, "max_participants": None},
    {"stopping": "concurrent", "cohort_size": 1_000, "max_participants": 12_000, "max_open_cohorts": 20},
)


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


def measure_barred(api: Api, rule: dict[str, Any]) -> None:
    """Six arms, of which two are limited to some of 20 sites. Every third participant has one excluded."""
    sites = [f"site {number}" for number in range(20)]
    limited = [{"name": name, "eligible": {"site": sites[start::2]}} for start, name in enumerate("EF")]
    design = document([*"ABCD", *limited], strata=["site"], delta=1e-6) | rule
    trial, made = api.create({field: value for field, value in design.items() if value is not None}), count()

    def allocate(people: int) -> None:
        entrants = [
            {"participant": str(n), "exclude_arms": ["D"] * (n % 3 == 0)} for n in islice(made, people)
        ]
        body = {"participants": entrants, "site": sites[next(made) % len(sites)]}
        assert len(api.ok("POST", f"{trial}/next-allocation", json=body)["allocations"]) == people

    for size in (3_000, 10_000):
        for _ in range((size - api.ok("GET", trial)["participants"]) // 100):
            allocate(100)
        times: list[float] = []
        for _ in range(200):
            timed(times, allocate, 1)
        print(f"  {size:>6,} with barred arms under {rule['stopping']}: {np.percentile(times, 95):.1f} ms")


def main() -> None:
    options = parser(__doc__).parse_args()
    for database in options.databases:
        print(database)
        with serving(database, options, workers=1) as server, Api(server.url) as api:
            measure(api)
            for rule in BARRING:
                measure_barred(api, rule)


if __name__ == "__main__":
    main()
