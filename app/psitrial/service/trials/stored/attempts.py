"""Giving up the write lock as soon as a request comes to slow work, and then running the request again."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from psitrial import limits
from psitrial.engine.slow import on_slow_work

T = TypeVar("T")

# A replay may come to slow work after each look. Past this a request keeps its lock, so that it ends.
_MOST_ATTEMPTS = limits.LOOKS + 10


class RunAgain(Exception):
    """The transaction was rolled back part-way. What the engine then worked out is kept for the next."""


class Attempts:
    """One request's."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._left = _MOST_ATTEMPTS

    def until_done(self, attempt: Callable[[], T]) -> T:
        with on_slow_work(lambda: None, self._kept):
            while True:
                try:
                    return attempt()
                except RunAgain:
                    self._left -= 1

    @contextmanager
    def yielding(self, lock: ExitStack, session: Session) -> Iterator[None]:
        """At the first slow work, roll back and release `lock`.

        The request is not interrupted. It goes on without its database until it next needs it, and so works
        out all that a look or a result needs in one attempt, and not in one attempt for each boundary.
        """

        def let_go() -> None:
            if session.bind is not None and self._left:
                lock.__exit__(RunAgain, RunAgain(), None)
                session.bind = None

        try:
            with on_slow_work(let_go, self._kept):
                yield
        except SQLAlchemyError:
            if session.bind is not None:
                raise
        if session.bind is None:
            raise RunAgain
