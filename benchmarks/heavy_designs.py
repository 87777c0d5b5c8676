"""How long an emergency unblinding waits on SQLite, while a very heavy trial is created and analysed.

Every participant is invented.

    python -m benchmarks.heavy_designs
"""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from psitrial import limits
from psitrial.methods.staged.cost import boundary_cells
from tests.builders import binary, design_of, document, normal
from tests.serving import Api, connected, fresh_settings

_COMMON = {"name": "Invented", "stopping": "staged", "allocation": "external"}
DESIGNS: dict[str, dict[str, Any]] = {
    "exact tests, at the limit": _COMMON
    | {
        "arms": [{"name": str(arm), "control": not arm} for arm in range(10)],
        "endpoints": [binary("x")],
        "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
        "goal": "screen",
        "looks": [230, 430, 600],
    },
    "t tests: the most arms, looks and endpoints": _COMMON
    | {
        "arms": [{"name": str(arm)} for arm in range(limits.STAGED_ARMS)],
        "endpoints": [normal(f"x{n}", margin=0.1) for n in range(limits.ENDPOINTS_IN_CLAIMS)],
        "looks": [5 * look for look in range(1, limits.LOOKS + 1)],
    },
}


def outcome_file(trial: dict[str, Any]) -> str:
    """The whole trial. The arms are alike, so every look is taken, and 5% of the values are missing."""
    rng, arms, endpoints = np.random.default_rng(0), len(trial["arms"]), trial["endpoints"]
    values = rng.normal(size=(arms * trial["looks"][-1], len(endpoints)))
    cells = (values > 0).astype(int) if endpoints[0]["type"] == "binary" else values.round(3)
    rows = np.where(rng.random(values.shape) < 0.05, "NA", cells.astype(str))
    head = ",".join(["participant", "sequence", "arm", *(endpoint["name"] for endpoint in endpoints)])
    return "\n".join([head, *(f"p{n},{n + 1},{n % arms},{','.join(row)}" for n, row in enumerate(rows))])


def beside_unblindings(api: Api, other: str, name: str, work: Callable[[], Any]) -> Any:
    waits, start = [], time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not (waits and running.done()):
            asked = time.perf_counter()
            api.ok("POST", f"{other}/participants/unblind", json={"participant": "007", "reason": "a drill"})
            waits.append(time.perf_counter() - asked)
            time.sleep(0.25)
    took = time.perf_counter() - start
    print(f"  {name}: {took:.0f} s; {len(waits)} unblindings, the slowest in {max(waits):.1f} s", flush=True)
    return running.result()


def measure(api: Api, other: str, definition: dict[str, Any]) -> None:
    trial = beside_unblindings(api, other, "create", lambda: api.create(definition))
    file = {"content": outcome_file(definition), "headers": {"Content-Type": "text/csv"}, "timeout": None}
    reply = beside_unblindings(api, other, "upload", lambda: api.ok("POST", f"{trial}/outcomes", **file))
    assert reply["state"] == "finished"


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_settings(Path(folder), server_url="") as settings,
        connected(settings) as api,
    ):
        other = api.create(document(blinded=True))
        api.allocate(other, "007")
        for name, definition in DESIGNS.items():
            print(
                f"{name} ({boundary_cells(design_of(definition)) / limits.BOUNDARY_CELLS:.0%} of the limit)"
            )
            measure(api, other, definition)


if __name__ == "__main__":
    main()
