"""Allocations at a steady rate across 20 trials, on two workers, with their outcomes posted meanwhile.

Each has an EDC's token and an Idempotency-Key, and is timed from when it was due. The baseline is
`GET /health` at the same rate. The load goes to the loopback address and stops by itself.
"""

import time
from collections.abc import Awaitable, Callable

import numpy as np

from benchmarks.servers import parser, serving
from tests.light_client import LightClient
from tests.load import Load, at_rate
from tests.serving import Api


async def health(client: LightClient) -> float:
    await client.send("GET", "/health", {})
    return time.perf_counter()


def timed(
    request: Callable[[LightClient], Awaitable[float]], port: int, rate: int, seconds: int
) -> tuple[float, str]:
    """The median in ms, and a line about all of it."""
    waits = at_rate(request, port, rate, seconds)
    served = len(waits) / (waits + np.arange(len(waits)) / rate).max()
    p50, p95, p99 = np.percentile(1000 * waits, [50, 95, 99])
    return p50, f"{served:.0f} a second; median {p50:.1f} ms, 95th {p95:.1f} ms, 99th {p99:.1f} ms"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rate", type=int, default=80)
    arguments.add_argument("--seconds", type=int, default=60)
    options = arguments.parse_args()
    for database in options.databases:
        with serving(database, options, workers=2) as server, Api(server.url) as api:
            load = Load(api)
            baseline, line = timed(health, server.port, options.rate, 3)
            print(f"{database}: health      {line}")
            median, line = timed(load.allocate, server.port, options.rate, options.seconds)
            print(f"{database}: allocations {line}; median {median / baseline:.1f} × health's")
            print(f"{database}: all {load.check():,} are stored, and the audit checks pass", flush=True)


if __name__ == "__main__":
    main()
