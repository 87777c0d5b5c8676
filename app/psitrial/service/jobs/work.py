"""What the process that runs studies does. It keeps its workers from one study to the next."""

import gzip
import io
import json
import os
import time
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import cache

from psitrial.clock import timestamp
from psitrial.errors import Unavailable
from psitrial.resources import EXAMPLES
from psitrial.service.jobs.leases import Lease
from psitrial.service.settings import Settings
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Simulation
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.per_run import RunWriter
from psitrial.simulations.studies.request import SimulationRequest, parse_request
from psitrial.simulations.studies.study import simulate

_REPORT_SECONDS = 0.5
_KEPT = ExitStack()


class _ClaimLost(Exception):
    pass


@cache
def _yield_to_live_trials() -> None:
    """The workers inherit this."""
    if hasattr(os, "nice"):
        os.nice(10)


@cache
def _local_workers(count: int | None) -> Executor:
    return _KEPT.enter_context(open_executor(count))


def _workers(settings: Settings) -> AbstractContextManager[Executor]:
    _yield_to_live_trials()
    if settings.dask_scheduler:
        return open_executor(scheduler=settings.dask_scheduler)
    return nullcontext(_local_workers(settings.simulation_workers))


def get_ready(settings: Settings) -> None:
    """Start the workers, and have them load their kernels on a small study."""
    trial, scenario = (
        json.loads((EXAMPLES / f"{name}.json").read_bytes()) for name in ("four-dose", "four-dose-plateau")
    )
    with _workers(settings) as executor:
        simulate(parse_request({"trial": trial, "scenarios": [scenario], "runs": 200}), executor)


def tidy_up(settings: Settings) -> None:
    _KEPT.close()


def run_job(settings: Settings, lease: Lease) -> None:
    with closing(Database(settings)) as database, suppress(_ClaimLost):
        with database.read() as session:
            row = session.get(Simulation, lease.job_id)
            if row is None:  # its draft was deleted
                return
            request = SimulationRequest.stored(row.request)
        reported, runs, started = 0.0, io.BytesIO(), ""

        def progress(done: int, expected: int) -> None:
            nonlocal reported, started
            # From the first batch on, so that starting the workers is not taken for the study's pace.
            started = started or timestamp()
            if done == expected or time.monotonic() > reported + _REPORT_SECONDS:
                with suppress(Unavailable):
                    if not lease.write(database, runs_done=done, runs_expected=expected, started_at=started):
                        raise _ClaimLost
                reported = time.monotonic()

        with (
            _workers(settings) as executor,
            gzip.open(runs, "wt", compresslevel=6, encoding="utf-8", newline="") as file,
        ):
            report = simulate(
                request, executor, progress, recorder=RunWriter(file, request), study=lease.job_id
            )
        calibration = report.calibration.calibration if report.calibration else None
        lease.write(
            database,
            state="finished",
            claim=None,
            ended_at=timestamp(),
            report=report.model_dump_json(),
            calibration=calibration.model_dump_json() if calibration else None,
            runs_csv=runs.getvalue(),
        )
