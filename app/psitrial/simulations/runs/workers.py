"""Where batches run: on this machine's cores, or on a Dask cluster. Both are an `Executor`."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import TypeVar

from psitrial.simulations.runs.cluster import cluster_at

Task = TypeVar("Task")
Result = TypeVar("Result")

# Enough to keep a cluster busy, and few enough that memory stays flat.
_IN_FLIGHT = 256
_GRACE_SECONDS = 0.1
_MOST_ON_WINDOWS = 61  # it cannot wait on more processes
_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_executor(workers: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """Processes that end with this one, one per core by default, or the Dask cluster at `scheduler`."""
    with cluster_at(scheduler) if scheduler else _processes(workers or cores()) as executor:
        yield executor


def in_order(
    executor: Executor | None, work: Callable[[Task], Result], tasks: Iterable[Task]
) -> Generator[Result, None, None]:
    """Like `Executor.map`, without submitting everything at once. With no executor, in this process."""
    if executor is None:
        yield from map(work, tasks)
        return
    futures: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            futures.append(executor.submit(work, task))
            if len(futures) == _IN_FLIGHT:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    except BrokenExecutor:
        # The pool is failing the rest, and Python 3.11's crashes on one that is cancelled meanwhile.
        futures.clear()
        raise
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def _processes(workers: int) -> Iterator[Executor]:
    # A worker inherits these, and reads them as it loads NumPy.
    for name in _BLAS_THREADS:
        os.environ.setdefault(name, "1")
    if sys.platform == "win32":
        workers = min(workers, _MOST_ON_WINDOWS)
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    with lifeline, held:
        pool = ProcessPoolExecutor(workers, context, _start_worker, (lifeline,))
        try:
            yield pool
        finally:
            # Python 3.11's pool crashes, and can hang the exit, if a worker ends while it still holds
            # cancelled work (gh-107219). So it drops that first, and then the workers are cut off.
            cut_off = threading.Timer(_GRACE_SECONDS, held.close)
            cut_off.start()
            pool.shutdown(cancel_futures=True)
            cut_off.join()


def _start_worker(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_owner() -> None:
        # The pipe closes when the owner is done with the pool, and also when it is killed.
        lifeline.poll(None)
        os._exit(0)

    threading.Thread(target=end_with_owner, daemon=True).start()
