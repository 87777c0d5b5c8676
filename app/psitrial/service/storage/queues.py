"""Waiting for one's turn at a trial, without holding a connection that another trial needs."""

import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from psitrial.errors import Unavailable
from psitrial.service.storage.failures import BUSY

# In one queue. Each holds a thread.
MOST_WAITING = 100


@dataclass
class _Queue:
    places: threading.Semaphore
    members: int = 0  # waiting, or being served


class Queues:
    """One for each name, within one process. Each serves `at_once` of its members."""

    def __init__(self, at_once: int) -> None:
        self._at_once, self._guard = at_once, threading.Lock()
        self._queues: dict[Hashable, _Queue] = {}

    @contextmanager
    def turn(self, name: Hashable, deadline: float) -> Iterator[None]:
        with self._guard:
            queue = self._queues.setdefault(name, _Queue(threading.Semaphore(self._at_once)))
            if queue.members >= MOST_WAITING:
                raise Unavailable("too many requests are waiting for this trial; try again")
            queue.members += 1
        try:
            if not queue.places.acquire(timeout=seconds_until(deadline)):
                raise Unavailable(BUSY)
            try:
                yield
            finally:
                queue.places.release()
        finally:
            with self._guard:
                queue.members -= 1
                if not queue.members:
                    del self._queues[name]


def seconds_until(deadline: float) -> float:
    """Never 0, which a database would read as no limit."""
    return max(deadline - time.monotonic(), 0.001)
