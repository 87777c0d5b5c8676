"""The drills at full length, on two workers: 32 racing clients, kills in mid-request, and Schemathesis.

Any broken promise is an AssertionError. The load goes to the loopback address and stops by itself.
"""

import re
import time

from benchmarks.servers import parser, serving
from tests.api.fuzzing import fuzz
from tests.drills import Race
from tests.serving import Api, ServerProcess


def race(server: ServerProcess) -> str:
    drill = Race(server.url, participants=10_000)
    drill.run(clients=32)
    return (
        f"{drill.check():,} participants, {drill.promises.requests:,} requests, one certificate, nothing lost"
    )


def kills(server: ServerProcess) -> str:
    drill = Race(server.url, participants=100_000)
    drill.run(clients=8, meanwhile=lambda: drill.kill_repeatedly(server, times=50))
    return f"50 kills, {drill.promises.interrupted} requests cut, {drill.check():,} participants, none lost"


def schemathesis(server: ServerProcess) -> str:
    with Api(server.url) as api:
        done = fuzz(api, server.log.parent, examples=50, phases="examples,coverage,fuzzing")
    assert done.returncode == 0, done.stdout
    return f"{re.findall(r'([0-9]+) generated', done.stdout)[-1]} requests, no 500 and nothing undocumented"


def main() -> None:
    drills = {drill.__name__: drill for drill in (race, kills, schemathesis)}
    arguments = parser(__doc__)
    arguments.add_argument("--drills", nargs="+", choices=drills, default=list(drills))
    options = arguments.parse_args()
    for name in options.drills:
        for database in options.databases:
            with serving(database, options, workers=2) as server:
                started = time.monotonic()
                print(
                    f"{database} {name}: {drills[name](server)} ({time.monotonic() - started:.0f} s)",
                    flush=True,
                )


if __name__ == "__main__":
    main()
