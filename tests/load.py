"""Allocations on a timetable across 20 trials, with their outcomes. The participants are simulated.

A test runs this briefly and untimed, and `benchmarks.throughput` at full length.
"""

import asyncio
import time
import uuid
from itertools import count

import numpy as np
import uvloop

from tests.builders import document, normal
from tests.light_client import LightClient
from tests.serving import invented

TRIALS, COHORT, ARMS = 20, 50, [f"arm {number}" for number in range(20)]


def at_rate(request, port, rate, seconds):
    """Each request's wait in seconds, from when it was due, so that a slow server cannot hide its queue."""

    async def send_all():
        async with LightClient(port) as client:
            due, sent = time.perf_counter() + np.arange(rate * seconds) / rate, []
            for moment in due:
                # The loop's timers can fire a little early.
                while (early := moment - time.perf_counter()) > 0:
                    await asyncio.sleep(max(early, 0.001))
                sent.append(asyncio.ensure_future(request(client)))
            return np.array(await asyncio.gather(*sent)) - due

    return uvloop.run(send_all())


class Load:
    def __init__(self, api):
        endpoints = [normal(name) for name in "xyz"]
        trial = document(
            ARMS, endpoints=endpoints, cohort_size=COHORT, max_participants=100_000, max_open_cohorts=3
        )
        self.api, self.trials = api, [api.create(trial) for _ in range(TRIALS)]
        self.token, self._numbers = api.role("edc", *self.trials), count()
        self.outcome = invented(dict.fromkeys(ARMS, (0, 0, 0)), names="xyz")
        self.acknowledged, self.unreported = {path: [] for path in self.trials}, {}
        for index, path in enumerate(self.trials):
            # Past the burn-in, and out of step with each other as real trials are.
            api.play(path, self.outcome, cohorts=2)
            early = (f"early {n}" for n in range(1 + index * COHORT // TRIALS))
            self.unreported[path] = api.allocate(path, *early)["allocations"]

    async def allocate(self, client):
        """Gives the moment of the answer."""
        number = next(self._numbers)
        path = self.trials[number % TRIALS]
        answer = await self._post(client, f"{path}/next-allocation", {"participants": [str(number)]})
        answered = time.perf_counter()
        assert answer["status"] == "allocated", answer
        self.acknowledged[path] += answer["allocations"]
        self.unreported[path] += answer["allocations"]
        if len(self.unreported[path]) >= COHORT:
            due, self.unreported[path] = self.unreported[path], []
            outcomes = [{"participant": s["participant"], "values": self.outcome(s["arm"])} for s in due]
            # Behind a long queue of allocations, these would come so late that the trial stops giving slots.
            await self._post(client, f"{path}/outcomes", {"outcomes": outcomes}, queue=False)
        return answered

    async def _post(self, client, path, body, queue=True):
        headers = self.token | {"Idempotency-Key": str(uuid.uuid4())}
        return await client.send("POST", path, headers, body, queue=queue)

    def check(self):
        """Gives the number of allocations that were acknowledged, all of which must be stored."""
        for path, slots in self.acknowledged.items():
            stored = self.api.pages(f"{path}/allocations")
            assert stored[len(stored) - len(slots) :] == sorted(slots, key=lambda slot: slot["sequence"])
            assert self.api.ok("GET", f"{path}/audit/check")["problems"] == []
        return sum(map(len, self.acknowledged.values()))
