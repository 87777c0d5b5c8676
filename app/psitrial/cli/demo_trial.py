"""The demo: a throwaway service, and an EDC system and a laboratory played over HTTP."""

import json
import secrets
import signal
import tempfile
import time
from collections import deque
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
    "Ten boosters and a control, at six sites that enrol 30 a week, with assays that take 28 days.\n"
    "The boosters' mean responses are published (Munro et al. 2021, as tabled by Kone 2025). "
    "The rest is invented."
)
_ONGOING_WEEKS = 20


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
            finished = _Sites(api, rng, "boosters", "boosters-truth", "simulated")
            print_result(finished.run_to_the_end())
            console.print(f"It took {finished.week} weeks.")
            if serve:
                ongoing = _Sites(api, rng, "boosters", "boosters-truth", "simulated, still running")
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
    """The EDC system and the laboratory of a trial of rates, whose outcomes come at once."""

    def __init__(
        self, api: httpx.Client, rng: np.random.Generator, example: str, truth: str, label: str
    ) -> None:
        self._api, self._rng = api, rng
        definition = json.loads((EXAMPLES / f"{example}.json").read_bytes())
        name = definition["name"]
        definition["name"] = f"{name[:-1]}, {label})" if name.endswith(")") else f"{name} ({label})"
        self._truth = json.loads((EXAMPLES / f"{truth}.json").read_bytes())
        created = self._post("/trials", definition)
        self.trial, self._definition = f"/trials/{created['id']}", created["definition"]

    def run_to_the_end(self) -> Any:
        while (answer := self._post(f"{self.trial}/next-allocation"))["status"] == "allocated":
            self._report(answer["allocations"])
        return answer["result"]

    def _report(self, slots: list[Any]) -> None:
        endpoints = self._definition["endpoints"]
        outcomes = [
            {
                "participant": slot["participant"],
                "values": {e["name"]: self._value(slot, e) for e in endpoints},
            }
            for slot in slots
        ]
        self._post(f"{self.trial}/outcomes", {"outcomes": outcomes})

    def _value(self, slot: Any, endpoint: Any) -> float:
        return float(self._rng.random() < self._truth["means"][slot["arm"]][endpoint["name"]])

    def _post(self, path: str, body: Any = None) -> Any:
        return self._api.post(path, json=body).raise_for_status().json()


class _Sites(_Players):
    """Those of the vaccine trial, week by week. A titre comes late, and follows its baseline."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.week, self.enrolled = 0, 0
        self._baselines: dict[str, dict[str, float]] = {}
        self._awaited: deque[list[Any]] = deque()

    def run_to_the_end(self) -> Any:
        with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn()) as progress:
            task = progress.add_task("Participants", total=self._definition["max_participants"])
            while (result := self._pass_a_week()) is None:
                progress.update(task, completed=self.enrolled)
        return result

    def run_part_way(self) -> None:
        for _ in range(_ONGOING_WEEKS):
            self._pass_a_week()

    def _pass_a_week(self) -> Any:
        """The result, once there is one."""
        definition, slots = self._definition, []
        if len(self._awaited) * 7 >= max(e.get("delay", 0) for e in definition["endpoints"]) and (
            due := self._awaited.popleft()
        ):
            self._report(due)
        sites = definition["covariates"][0]["levels"]
        for site in sites:
            people = [self._recruit() for _ in range(int(definition["planned_per_week"]) // len(sites))]
            answer = self._post(f"{self.trial}/next-allocation", {"participants": people, "site": site})
            if answer.get("result"):
                return answer["result"]
            slots += answer.get("allocations", [])
        self._awaited.append(slots)
        self.week, self.enrolled = self.week + 1, self.enrolled + len(slots)
        return None

    def _recruit(self) -> dict[str, Any]:
        participant = f"{len(self._baselines) + 1:04}"
        self._baselines[participant] = {name: self._rng.lognormal() for name in self._truth["baseline"]}
        return {"participant": participant, "baseline": self._baselines[participant]}

    def _value(self, slot: Any, endpoint: Any) -> float:
        if "sd" not in endpoint:
            return super()._value(slot, endpoint)
        name, (covariate,) = endpoint["name"], endpoint["adjust_for"]
        tie = self._truth["baseline"][covariate]["correlation"][name]
        noise = self._rng.normal(
            tie * np.log(self._baselines[slot["participant"]][covariate]), (1 - tie**2) ** 0.5
        )
        return float(self._truth["means"][slot["arm"]][name] * np.exp(endpoint["sd"] * noise))
