"""The demo: a throwaway service, and an EDC system and a laboratory played over HTTP."""

import json
import secrets
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from pydantic import SecretStr
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from psitrial.cli.results import print_result
from psitrial.resources import EXAMPLES
from psitrial.service.server import running
from psitrial.service.settings import Settings
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.warm_up import warm_up

_SMALL_NOTICE = (
    "Three doses in oncology: up to 120 participants and two planned looks. All of it is invented."
)
_NOTICE = (
    "COV-BOOST: 20 booster strategies, 3 immune responses.\n"
    "The participants are simulated from published means (Munro et al. 2021, as tabled by Kone 2025)."
)
_ONGOING_COHORTS = 9


def run_demo(seed: int, serve: bool = False, port: int = 0) -> None:
    console, token = Console(highlight=False, soft_wrap=True), secrets.token_urlsafe()
    with console.status("Compiling the engine. This is slow only the first time."):
        warm_up()
    with tempfile.TemporaryDirectory() as folder:
        # Not from the environment: the demo must never touch a real database or key.
        settings = Settings.model_construct(data_dir=Path(folder), admin_token=SecretStr(token))
        service = Service(settings, new_seed=lambda: str(seed).encode()[-64:])
        headers, rng = {"Authorization": f"Bearer {token}"}, np.random.default_rng(seed)
        with (
            running(service, port, warm_pages=serve) as url,
            httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as api,
        ):
            console.print(_SMALL_NOTICE)
            small = _Players(
                api, np.random.default_rng([seed, 1]), "three-dose", "three-dose-plateau", "simulated"
            )
            print_result(small.run_to_the_end())
            console.print(f"\n{_NOTICE}")
            finished = _Players(api, rng, "cov-boost", "cov-boost-truth", "simulated")
            print_result(finished.run_to_the_end())
            console.print("The real trial enrolled 2,883.")
            if serve:
                ongoing = _Players(api, rng, "cov-boost", "cov-boost-truth", "simulated, still running")
                ongoing.run_part_way()
                _wait_for_interrupt(
                    f"\nFinished trial: {url}/ui{finished.trial}\nOngoing trial:  {url}/ui{ongoing.trial}\n"
                    f"Small trial:    {url}/ui{small.trial}\n"
                    f"Sign in with the token {token}\nCtrl-C stops the demo and deletes its data."
                )


def _wait_for_interrupt(message: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print(message, flush=True)
        while True:
            time.sleep(3600)


class _Players:
    """The EDC system and the laboratory of one trial."""

    def __init__(
        self, api: httpx.Client, rng: np.random.Generator, example: str, truth: str, label: str
    ) -> None:
        self._api, self._rng = api, rng
        definition = json.loads((EXAMPLES / f"{example}.json").read_bytes())
        definition["name"] += f" ({label})"
        self._means = json.loads((EXAMPLES / f"{truth}.json").read_bytes())["means"]
        created = self._post("/trials", definition)
        self.trial, self._definition = f"/trials/{created['id']}", created["definition"]

    def run_to_the_end(self) -> Any:
        with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn()) as progress:
            task = progress.add_task("Participants", total=self._definition["max_participants"])
            while (answer := self._post(f"{self.trial}/next-allocation"))["status"] == "allocated":
                self._report(answer["allocations"])
                progress.advance(task, len(answer["allocations"]))
        return answer["result"]

    def run_part_way(self) -> None:
        """A few looks, and then a cohort with some outcomes still to come."""
        for cohort in range(1, _ONGOING_COHORTS + 1):
            slots = self._post(f"{self.trial}/next-allocation").get("allocations", [])
            self._report(slots if cohort < _ONGOING_COHORTS else slots[6:])

    def _report(self, slots: list[Any]) -> None:
        outcomes = [
            {
                "participant": slot["participant"],
                "values": {
                    e["name"]: self._value(self._means[slot["arm"]][e["name"]], e.get("sd"))
                    for e in self._definition["endpoints"]
                },
            }
            for slot in slots
        ]
        self._post(f"{self.trial}/outcomes", {"outcomes": outcomes})

    def _value(self, mean: float, sd: float | None) -> float:
        """A titre, or with no SD an event."""
        return mean * self._rng.lognormal(0, sd) if sd else float(self._rng.random() < mean)

    def _post(self, path: str, body: Any = None) -> Any:
        return self._api.post(path, json=body).raise_for_status().json()
