"""The demo: a throwaway service, and an EDC system and a laboratory played over HTTP."""

import json
import secrets
import tempfile
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from pydantic import SecretStr
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from app.cli.results import print_result
from app.resources import EXAMPLES
from app.server import running
from app.settings import Settings
from app.trials.service import Service
from app.trials.warm_up import warm_up

_NOTICE = (
    "COV-BOOST: 20 booster strategies, 3 immune responses.\n"
    "The participants are simulated from published means (Munro et al. 2021, as tabled by Kone 2025)."
)


def run_demo(seed: int) -> None:
    console, token = Console(), secrets.token_urlsafe()
    console.print(_NOTICE, highlight=False, soft_wrap=True)
    with console.status("Compiling the engine. This is slow only the first time."):
        warm_up()
    with tempfile.TemporaryDirectory() as folder:
        # Not from the environment: the demo must never touch a real database or key.
        settings = Settings.model_construct(data_dir=Path(folder), admin_token=SecretStr(token))
        service = Service(settings, new_seed=lambda: str(seed).encode()[-64:])
        headers = {"Authorization": f"Bearer {token}"}
        with (
            running(service) as url,
            httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as api,
        ):
            result = _run_trial(api, np.random.default_rng(seed))
    print_result(result)
    console.print("The real trial enrolled 2,883.", highlight=False)


def _run_trial(api: httpx.Client, rng: np.random.Generator) -> Any:
    definition = json.loads((EXAMPLES / "cov-boost.json").read_bytes())
    means = json.loads((EXAMPLES / "cov-boost-truth.json").read_bytes())["means"]
    trial = f"/trials/{api.post('/trials', json=definition).raise_for_status().json()['id']}"
    with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn()) as progress:
        task = progress.add_task("Participants", total=definition["max_participants"])
        while (answer := api.post(f"{trial}/next-allocation").raise_for_status().json())[
            "status"
        ] == "allocated":
            outcomes = [
                {
                    "participant": slot["participant"],
                    "values": {
                        e["name"]: means[slot["arm"]][e["name"]] * rng.lognormal(0, e["sd"])
                        for e in definition["endpoints"]
                    },
                }
                for slot in answer["allocations"]
            ]
            api.post(f"{trial}/outcomes", json={"outcomes": outcomes}).raise_for_status()
            progress.advance(task, len(outcomes))
    return answer["result"]
