"""Running stored jobs. A thread of the server holds the claim; other processes do all the work."""

import gzip
import io
import logging
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager, suppress

from app.clock import timestamp
from app.errors import PsitrialError, Unavailable
from app.settings import Settings
from app.simulations.queue.leases import Claim, claim_next
from app.simulations.runs.workers import open_executor
from app.simulations.studies.per_run import RunWriter
from app.simulations.studies.request import SimulationRequest
from app.simulations.studies.study import simulate
from app.storage.database import Database
from app.storage.tables import Simulation

log = logging.getLogger("psitrial")
_BEAT_SECONDS = 1.0


class _ClaimLost(Exception):
    pass


@contextmanager
def running_jobs(database: Database, settings: Settings) -> Iterator[None]:
    """Take jobs in the background. A job that is under way at the end goes back into the queue."""
    stopping = threading.Event()

    def take_jobs() -> None:
        while not stopping.wait(_BEAT_SECONDS):
            try:
                if claim := claim_next(database):
                    _supervise(database, settings, claim, stopping)
            except Unavailable:
                continue
            except Exception:
                log.exception("could not run a simulation")

    thread = threading.Thread(target=take_jobs, name="simulations", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _supervise(database: Database, settings: Settings, claim: Claim, stopping: threading.Event) -> None:
    with open_executor(1) as process:
        work = process.submit(_work, settings, claim)
        while not wait([work], _BEAT_SECONDS).done and not stopping.is_set():
            with suppress(Unavailable):
                if not claim.renew(database):
                    break
        if stopping.is_set():
            claim.release(database)
        elif work.done() and (error := work.exception()):
            # An exception's message can quote the data of a scenario.
            known = error.detail if isinstance(error, PsitrialError) else None
            log.error("simulation %s: %s", claim.job_id, known or type(error).__name__)
            claim.fail(database, known or f"its process failed ({type(error).__name__}); tell the operator")
        # Having lost its claim it tidies up at its next report. If that is long in coming, it is ended.
        wait([work], 4 * _BEAT_SECONDS)


def _work(settings: Settings, claim: Claim) -> None:
    # Live trials come first. The workers inherit this.
    if hasattr(os, "nice"):
        os.nice(10)
    with closing(Database(settings)) as database, suppress(_ClaimLost):
        with database.read() as session:
            request = SimulationRequest.stored(session.get_one(Simulation, claim.job_id).request)
        reported, runs = 0.0, io.BytesIO()

        def progress(done: int, expected: int) -> None:
            nonlocal reported
            if done == expected or time.monotonic() > reported + _BEAT_SECONDS / 2:
                with suppress(Unavailable):
                    if not claim.write(database, runs_done=done, runs_expected=expected):
                        raise _ClaimLost
                reported = time.monotonic()

        with (
            open_executor(settings.simulation_workers, settings.dask_scheduler) as executor,
            gzip.open(runs, "wt", compresslevel=6, encoding="utf-8", newline="") as file,
        ):
            report = simulate(
                request, executor, progress, recorder=RunWriter(file, request), study=claim.job_id
            )
        calibration = report.calibration.calibration if report.calibration else None
        claim.write(
            database,
            state="finished",
            claim=None,
            ended_at=timestamp(),
            report=report.model_dump_json(),
            calibration=calibration.model_dump_json() if calibration else None,
            runs_csv=runs.getvalue(),
        )
