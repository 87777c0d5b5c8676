"""The drills at full length, on two workers: racing clients, kills, Schemathesis and edits by hand.

Any broken promise is an AssertionError. The load goes to the loopback address and stops by itself.
"""

import json
import math
import re
import time
from contextlib import closing

from app.storage.database import Database
from benchmarks.servers import parser, serving
from tests.api.fuzzing import fuzz
from tests.api.trials import TIED
from tests.builders import document
from tests.drills import Race
from tests.editing import by_hand
from tests.serving import Api, ServerProcess, invented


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


def edits(server: ServerProcess) -> str:
    """Every value of a finished trial by the least step, and every event's date, one at a time."""
    with Api(server.url) as api, closing(Database(server.settings)) as database:
        trial = api.create(document(max_participants=240))
        assert api.play(trial, invented(TIED))["status"] == "finished"
        reviewer, trial_id = api.role("reviewer", trial), trial.rpartition("/")[2]

        def is_noticed(statement: str, key: int, stored: str, edited: str) -> bool:
            intact = []
            for content in (edited, stored):
                with by_hand(database) as execute:
                    assert execute(statement, id=trial_id, key=key, content=content).rowcount == 1
                intact.append(api.ok("GET", f"{trial}/audit/check", headers=reviewer)["intact"])
            return intact == [False, True]

        with by_hand(database) as execute:
            people = execute("SELECT sequence, outcomes FROM participants").all()
            events = execute("SELECT number, body FROM audit_events WHERE chain = :id", id=trial_id).all()
        statement = "UPDATE participants SET outcomes = :content WHERE trial_id = :id AND sequence = :key"
        for sequence, stored in people:
            values = json.loads(stored)
            for name in "xy":
                edited = json.dumps(values | {name: math.nextafter(values[name], math.inf)})
                assert is_noticed(statement, sequence, stored, edited), (sequence, name)
        statement = "UPDATE audit_events SET body = :content WHERE chain = :id AND number = :key"
        for number, stored in events:
            assert is_noticed(statement, number, stored, stored.replace('"at":"2', '"at":"1')), number
    return f"{2 * len(people)} values and {len(events)} events edited in turn, all noticed"


def main() -> None:
    drills = {drill.__name__: drill for drill in (race, kills, schemathesis, edits)}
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
