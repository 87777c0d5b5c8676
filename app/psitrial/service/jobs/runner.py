"""Taking stored jobs. A thread of the server holds the lease; other processes do all the work.

Starting those takes longer than a small study does, so they stay for a while after each.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from psitrial.errors import PsitrialError, Unavailable
from psitrial.service.jobs import work
from psitrial.service.jobs.leases import Lease, next_lease
from psitrial.service.settings import Settings
from psitrial.service.storage.database import Database
from psitrial.simulations.runs.workers import open_executor

log = logging.getLogger("psitrial")
_BEAT_SECONDS = 1.0
# A server that is ready looks more often, so of several it is nearly always the one that takes the job.
_READY_BEAT_SECONDS = 0.1
_READY_SECONDS = 900
_EXPECTED = threading.Event()


def expect_jobs() -> None:
    """Someone is designing a trial: get ready for their first study."""
    _EXPECTED.set()


class _Process:
    """The one that runs studies. It starts when it is first wanted."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._stack = settings, ExitStack()
        self._executor: Executor | None = None
        self.wanted_at = 0.0

    @property
    def is_up(self) -> bool:
        return self._executor is not None

    def submit(self, task: Callable[..., None], *arguments: Any) -> Future[None]:
        if self._executor is None:
            self._executor = self._stack.enter_context(open_executor(1))
        return self._executor.submit(task, self._settings, *arguments)

    def end(self) -> None:
        if self._executor is not None:
            with suppress(RuntimeError):  # it has died already
                wait([self.submit(work.tidy_up)], 4 * _BEAT_SECONDS)
            self._executor = None
            self._stack.close()


@contextmanager
def running_jobs(database: Database, settings: Settings) -> Iterator[None]:
    """Take jobs in the background. A job that is under way at the end goes back into the queue."""
    stopping, process = threading.Event(), _Process(settings)

    def beat() -> None:
        if lease := next_lease(database):
            _supervise(database, process, lease, stopping)
            process.wanted_at = time.monotonic()
        elif _EXPECTED.is_set():
            _EXPECTED.clear()
            process.wanted_at = time.monotonic()
            if not process.is_up:
                process.submit(work.get_ready)
        elif time.monotonic() > process.wanted_at + _READY_SECONDS:
            process.end()

    def take_jobs() -> None:
        while not stopping.wait(_READY_BEAT_SECONDS if process.is_up else _BEAT_SECONDS):
            try:
                beat()
            except Unavailable:
                continue
            except Exception:
                log.exception("could not run a simulation")
        process.end()

    thread = threading.Thread(target=take_jobs, name="simulations", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _supervise(database: Database, process: _Process, lease: Lease, stopping: threading.Event) -> None:
    try:
        job = process.submit(work.run_job, lease)
    except RuntimeError:  # it died while it was idle
        process.end()
        job = process.submit(work.run_job, lease)
    while not wait([job], _BEAT_SECONDS).done and not stopping.is_set():
        with suppress(Unavailable):
            if not lease.renew(database):
                break
    if stopping.is_set():
        lease.release(database)
    elif not wait([job], 4 * _BEAT_SECONDS).done:
        # Having lost its lease it stops at its next report. That is long in coming.
        process.end()
    elif error := job.exception():
        process.end()
        # An exception's message can quote the data of a scenario.
        known = error.detail if isinstance(error, PsitrialError) else None
        log.error("simulation %s: %s", lease.job_id, known or type(error).__name__)
        lease.fail(database, known or f"its process failed ({type(error).__name__}); tell the operator")
