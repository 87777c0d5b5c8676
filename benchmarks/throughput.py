"""Allocations at a steady rate across 20 trials, on two workers, with their outcomes posted meanwhile.

Requests are sent on a fixed timetable and timed from when they were due, so a slow server cannot hide
its queue. Each has an EDC's token and an Idempotency-Key. The baseline is `GET /health` at the same rate.
The participants are simulated. The load goes to the loopback address and stops by itself.
"""

import http.client
import json
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

import numpy as np

from benchmarks.servers import parser, serving
from tests.builders import document, normal
from tests.serving import Api, invented

TRIALS, COHORT, ARMS = 20, 50, [f"arm {number}" for number in range(20)]


class Load:
    """With http.client, which leaves more of the machine's cores to the server than HTTPX would."""

    def __init__(self, api: Api, port: int) -> None:
        endpoints = [normal(name) for name in "xyz"]
        trial = document(
            ARMS, endpoints=endpoints, cohort_size=COHORT, max_participants=100_000, max_open_cohorts=3
        )
        self.trials = [api.create(trial) for _ in range(TRIALS)]
        self.headers = api.role("edc", *self.trials) | {"Content-Type": "application/json"}
        self.outcome = invented(dict.fromkeys(ARMS, (0, 0, 0)), names="xyz")
        self.unreported: list[list[dict[str, Any]]] = [[] for _ in self.trials]
        self.ids = count()
        self.port, self.local, self.lock = port, threading.local(), threading.Lock()
        for index, path in enumerate(self.trials):
            # Past the burn-in, and out of step with each other as real trials are.
            api.play(path, self.outcome, cohorts=2)
            self.unreported[index] = api.allocate(
                path, *(f"early {n}" for n in range(1 + index * COHORT // TRIALS))
            )["allocations"]

    def send(self, method: str, path: str, body: Any = None) -> Any:
        if time.monotonic() - getattr(self.local, "used", 0) > 2:  # before the server drops it as idle
            self.local.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers = self.headers | {"Idempotency-Key": str(uuid.uuid4())}
        self.local.connection.request(method, path, body and json.dumps(body).encode(), headers)
        response = self.local.connection.getresponse()
        answer, self.local.used = json.loads(response.read()), time.monotonic()
        assert response.status == 200, answer
        return answer

    def health(self, _: int) -> float:
        self.send("GET", "/health")
        return time.perf_counter()

    def allocate(self, number: int) -> float:
        index, participant = number % TRIALS, str(next(self.ids))
        (slot,) = self.send("POST", f"{self.trials[index]}/next-allocation", {"participants": [participant]})[
            "allocations"
        ]
        answered = time.perf_counter()
        with self.lock:
            self.unreported[index].append(slot)
            due = []
            if len(self.unreported[index]) >= COHORT:
                due, self.unreported[index] = self.unreported[index], []
            outcomes = [
                {"participant": slot["participant"], "values": self.outcome(slot["arm"])} for slot in due
            ]
        if outcomes:
            self.send("POST", f"{self.trials[index]}/outcomes", {"outcomes": outcomes})
        return answered


def at_rate(request: Callable[[int], float], rate: int, seconds: int) -> str:
    with ThreadPoolExecutor(32) as pool:
        start, sent = time.perf_counter(), []
        for number in range(rate * seconds):
            time.sleep(max(start + number / rate - time.perf_counter(), 0))
            sent.append(pool.submit(request, number))
    answered = np.array([future.result() for future in sent]) - start
    p50, p95, p99 = np.percentile(1000 * (answered - np.arange(len(sent)) / rate), [50, 95, 99])
    held = len(sent) / answered.max()
    return f"{held:.0f} a second; median {p50:.1f} ms, 95th {p95:.1f} ms, 99th {p99:.1f} ms"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rate", type=int, default=200)
    arguments.add_argument("--seconds", type=int, default=30)
    options = arguments.parse_args()
    for database in options.databases:
        with serving(database, options, workers=2) as server, Api(server.url) as api:
            load = Load(api, server.port)
            print(f"{database}: health      {at_rate(load.health, options.rate, 3)}")
            at_rate(load.allocate, 2 * options.rate, 1)  # a burst, so that the server opens its connections
            print(f"{database}: allocations {at_rate(load.allocate, options.rate, options.seconds)}")


if __name__ == "__main__":
    main()
