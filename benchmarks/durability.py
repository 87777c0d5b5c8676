"""The drills at full length, on two workers: racing clients, kills, Schemathesis and edits by hand.

Any broken promise is an AssertionError. The load goes to the loopback address and stops by itself.
"""

import json
import math
import re
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.servers import parser, serving
from psitrial.service.storage.database import Database
from tests.api.fuzzing import fuzz
from tests.api.trials import TIED
from tests.builders import document
from tests.drills import AmendedRace, Race, StratifiedRace
from tests.editing import by_hand
from tests.serving import Api, ServerProcess, invented

KINDS = {"adaptive": Race, "stratified": StratifiedRace, "amended": AmendedRace}


def race(server: ServerProcess, options: Namespace) -> str:
    done = []
    for name, kind in KINDS.items():
        drill = kind(server.url, participants=options.participants)
        drill.run(clients=32)
        done.append(f"{name}: {drill.check():,} participants, {drill.promises.requests:,} requests")
    return f"{'; '.join(done)}; nothing lost"


def kills(server: ServerProcess, options: Namespace) -> str:
    """The three trials run at once, so that each kill cuts into all of them."""
    drills = [kind(server.url, participants=6_000) for kind in KINDS.values()]

    def kill_repeatedly() -> None:
        try:
            drills[-1].kill_repeatedly(server, times=options.kills)
        finally:
            for drill in drills:
                drill.stop.set()

    with ThreadPoolExecutor(len(drills)) as pool:
        running = [pool.submit(drill.run, clients=4) for drill in drills]
        kill_repeatedly()
        for each in running:
            each.result()
    cut, enrolled = sum(drill.promises.interrupted for drill in drills), [drill.check() for drill in drills]
    return f"{options.kills} kills, {cut} requests cut, {enrolled} participants, none lost"


def schemathesis(server: ServerProcess, options: Namespace) -> str:
    with Api(server.url) as api:
        done = fuzz(api, server.log.parent, examples=50, phases="examples,coverage,fuzzing")
    assert done.returncode == 0, done.stdout
    return f"{re.findall(r'([0-9]+) generated', done.stdout)[-1]} requests, no 500 and nothing undocumented"


def edits(server: ServerProcess, options: Namespace) -> str:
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
    arguments.add_argument("--participants", type=int, default=6_000, help="in each trial of the race")
    arguments.add_argument("--kills", type=int, default=50)
    options = arguments.parse_args()
    for name in options.drills:
        for database in options.databases:
            with serving(database, options, workers=2) as server:
                started = time.monotonic()
                found = drills[name](server, options)
                print(f"{database} {name}: {found} ({time.monotonic() - started:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
