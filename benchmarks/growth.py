"""Whether work grows faster than the job: many arms, and a long trial of one participant a cohort.

Each step is timed in this process's CPU, at a usual size and at ten times that. The outcomes are simulated.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tests.builders import document
from tests.serving import Api, connected, fresh_settings, invented

Steps = Iterator[tuple[str, Callable[[], object]]]


def many_arms(api: Api, count: int) -> Steps:
    arms = [f"Arm {number}" for number in range(count)]
    trial = api.create(document(arms, max_participants=2 * count))
    api.play(trial, invented({arm: (n % 7, n % 11) for n, arm in enumerate(arms)}))
    yield "the certificate's PDF", lambda: api.get(f"{trial}/certificate.pdf").raise_for_status()


def long_trial(api: Api, count: int) -> Steps:
    sizes = {"cohort_size": 1, "max_participants": count + 100, "max_open_cohorts": count}
    trial, outcome = api.create(document(delta=1e-9, **sizes)), invented(dict.fromkeys("ABC", (0, 0)))
    api.play(trial, outcome, cohorts=1)
    yield "allocating them all, with no outcome in", partial(api.allocate, trial, *map(str, range(count)))
    yield "10 more allocations", lambda: [api.allocate(trial) for _ in range(10)]
    values = {slot["participant"]: outcome(slot["arm"]) for slot in api.pages(f"{trial}/allocations")[6:]}
    yield "their outcomes, with a look for each", lambda: api.report(trial, values).raise_for_status()
    yield "10 more, each with its look", partial(api.play, trial, outcome, cohorts=10)
    yield "the trial's page", lambda: api.get(f"/ui{trial}").raise_for_status()
    yield "the certificate", partial(api.ok, "POST", f"{trial}/close", json={"reason": "enough"})
    yield "its PDF", lambda: api.get(f"{trial}/certificate.pdf").raise_for_status()


def seconds(steps: Steps) -> dict[str, float]:
    taken = {}
    for name, step in steps:
        started = time.process_time()
        step()
        taken[name] = time.process_time() - started
    return taken


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_settings(Path(folder, "data")) as settings,
        connected(settings) as api,
    ):
        for case, usual in ((many_arms, 50), (long_trial, 300)):
            small, large = seconds(case(api, usual)), seconds(case(api, 10 * usual))
            print(f"{case.__name__}, {usual:,} and {10 * usual:,}")
            for name in small:
                print(
                    f"  {name}: {small[name]:.2f} s, {large[name]:.2f} s, {large[name] / small[name]:.1f} ×",
                    flush=True,
                )


if __name__ == "__main__":
    main()
