"""A queue for short requests. Python's threads take turns, so many at once only lose time in switching."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from fastapi.concurrency import run_in_threadpool

T = TypeVar("T")


class Lane:
    def __init__(self, width: int = 2, patience_seconds: float = 0.025) -> None:
        self._places, self.patience_seconds = asyncio.Semaphore(width), patience_seconds

    async def run(self, work: Callable[[], T]) -> T:
        """Run `work` on a thread. If it is slow, as in a wait for a lock, it goes on without its place."""
        await self._places.acquire()
        has_place = True

        def give_way() -> None:
            nonlocal has_place
            if has_place:
                has_place = False
                self._places.release()

        timer = asyncio.get_running_loop().call_later(self.patience_seconds, give_way)
        try:
            return await run_in_threadpool(work)
        finally:
            timer.cancel()
            give_way()
