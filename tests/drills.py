"""Clients that race each other and retry, and the checks of what they were promised.

Tests run these briefly, and `benchmarks.durability` at full length. The outcomes are invented.
"""

import csv
import io
import random
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import httpx

from psitrial.certificates.verify import verify
from tests.builders import document, normal
from tests.serving import Api

PATIENCE_SECONDS = 300
LEVELS = ["mild", "moderate", "severe"]
LONGEST_BLOCK = 4  # in rounds


@dataclass
class Promises:
    """What the server has acknowledged."""

    allocations: list = field(default_factory=list)
    values: dict = field(default_factory=dict)
    requests: int = 0
    interrupted: int = 0
    turned_away: int = 0  # with a 503


class Race:
    """An adaptive trial with a capped arm. The arms are tied and δ is tiny, so that it runs to its cap."""

    def __init__(self, url, participants):
        self.url, self.participants, self.promises = url, participants, Promises()
        with Api(url) as api:
            self.trial = api.create(self.definition())
        self._tickets, self.stop, self.in_flight = count(), threading.Event(), set()

    def definition(self):
        arms = ["A", "B", {"name": "C", "max_participants": self.participants // 5}]
        return document(
            arms, max_participants=self.participants, cohort_size=40, max_open_cohorts=4, delta=1e-9
        )

    def entrant(self, participant):
        return participant

    def before(self, ticket, post):
        """What else happens to the trial, in the middle of the race."""

    def check_design(self, api, stored):
        assert Counter(slot["arm"] for slot in stored)["C"] <= self.participants // 5
        assert max(Counter(slot["cohort"] for slot in stored).values()) <= 40

    def run(self, clients, meanwhile=None):
        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(self._client, random.Random(seed)) for seed in range(clients)]
            if meanwhile:
                try:
                    meanwhile()
                finally:
                    self.stop.set()
            for client in running:
                client.result()

    def _client(self, rng):
        with Api(self.url) as api:
            try:
                while not self.stop.is_set() and self._enrol_one(api, rng):
                    pass
            except BaseException:
                self.stop.set()
                raise

    def _enrol_one(self, api, rng):
        # One id in ten is asked for by two clients at once.
        ticket = next(self._tickets)
        participant = f"p{ticket - (ticket % 10 == 1)}"
        deadline = time.monotonic() + PATIENCE_SECONDS
        self.before(ticket, partial(self._post, api, rng))
        request = {"participants": [self.entrant(participant)]}
        while (answer := self._post(api, rng, "next-allocation", request))["status"] == "waiting":
            assert time.monotonic() < deadline, "the trial is stuck"
            if self.stop.wait(0.05):
                return False
        if answer["status"] == "finished":
            return False
        self.promises.allocations += answer["allocations"]
        own = random.Random(participant)
        values = {"x": own.gauss(0, 1), "y": own.gauss(0, 1)}
        self._post(api, rng, "outcomes", {"outcomes": [{"participant": participant, "values": values}]})
        self.promises.values[participant] = values
        return True

    def _post(self, api, rng, route, body):
        """Retries until there is an answer, and sometimes once more as if that answer had been lost."""
        key = str(uuid.uuid4())
        answer = self._until_answered(api, route, body, key)
        if answer.get("status") != "waiting" and rng.random() < 0.1:
            assert self._until_answered(api, route, body, key) == answer
        return answer

    def _until_answered(self, api, route, body, key):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            self.in_flight.add(key)
            try:
                response = api.post(f"{self.trial}/{route}", json=body, headers={"Idempotency-Key": key})
                if response.status_code != 503:
                    assert response.is_success, response.text
                    self.promises.requests += 1
                    return response.json()
                self.promises.turned_away += 1
                assert time.monotonic() < deadline, response.text
            except httpx.TransportError as error:
                self.promises.interrupted += not isinstance(error, httpx.ConnectError)
                assert time.monotonic() < deadline, "the server did not come back"
            finally:
                self.in_flight.discard(key)
            time.sleep(0.3)

    def kill_repeatedly(self, server, times):
        rng = random.Random(0)
        for _ in range(times):
            progress, deadline = (
                self.promises.requests + rng.randint(10, 40),
                time.monotonic() + PATIENCE_SECONDS,
            )
            while not (self.promises.requests >= progress and self.in_flight):
                assert not self.stop.wait(0.001) and time.monotonic() < deadline, "the clients have stopped"
            server.kill()
            server.start()

    def check(self):
        """Gives the number of participants."""
        with Api(self.url) as api:
            api.post(f"{self.trial}/close", json={"reason": "the drill is over"})
            stored = api.pages(f"{self.trial}/allocations")
            by_id = {slot["participant"]: slot for slot in stored}
            assert len(by_id) == len(stored) <= self.participants
            assert [slot["sequence"] for slot in stored] == list(range(1, len(stored) + 1))
            assert all(by_id[slot["participant"]] == slot for slot in self.promises.allocations)
            self.check_design(api, stored)

            rows = csv.DictReader(io.StringIO(api.get(f"{self.trial}/outcomes.csv").text))
            assert {
                row["participant"]: {"x": float(row["x"]), "y": float(row["y"])} for row in rows
            } == self.promises.values
            assert api.ok("GET", f"{self.trial}/audit/check")["problems"] == []
            certificate = api.ok("GET", f"{self.trial}/certificate")
            assert (certificate["version"], certificate["result"]["participants"]) == (1, len(stored))
            bundle, key = api.get(f"{self.trial}/certificate/bundle").content, api.get("/signing-key").content
            assert verify(bundle, key).failure is None
            return len(stored)


class StratifiedRace(Race):
    """Planned looks, with blocks in each of three strata."""

    def definition(self):
        last = self.participants // 3
        return {
            "name": "Invented trial",
            "arms": [{"name": "A", "control": True}, {"name": "B"}, {"name": "C"}],
            "endpoints": [normal("x"), normal("y")],
            "covariates": [{"name": "severity", "levels": LEVELS}],
            "strata": ["severity"],
            "randomisation": "blocks",
            "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
            "goal": "screen",
            "stopping": "staged",
            "looks": [last // 2, last],
            "delta": 1e-6,
        }

    def entrant(self, participant):
        return {
            "participant": participant,
            "baseline": {"severity": random.Random(participant).choice(LEVELS)},
        }

    def check_design(self, api, stored):
        counts = {level: Counter(dict.fromkeys("ABC", 0)) for level in LEVELS}
        for slot in stored:
            assert slot["stratum"] == self.entrant(slot["participant"])["baseline"]
            (own := counts[slot["stratum"]["severity"]])[slot["arm"]] += 1
            assert max(own.values()) - min(own.values()) <= LONGEST_BLOCK, "a stratum was miscounted"


class AmendedRace(Race):
    """A platform that gains an arm and a higher cap while the clients race."""

    def definition(self):
        sizes = {"max_participants": self.participants // 2, "cohort_size": 20, "max_open_cohorts": 4}
        return document(stopping="concurrent", max_arms=4, delta=1e-9, **sizes)

    def before(self, ticket, post):
        if ticket == min(self.participants // 5, 30):
            changes = {"add_arms": [{"name": "D"}], "max_participants": self.participants}
            post("amendments", changes | {"reason": "a drill"})

    def check_design(self, api, stored):
        assert len(api.ok("GET", f"{self.trial}/certificate")["amendments"]) == 1
        assert "D" in {slot["arm"] for slot in stored}
        assert max(Counter(slot["cohort"] for slot in stored).values()) <= 20
