"""How the engine tells its caller that slow work is coming, so that a caller who holds a lock can let go.

With no such caller, as in a simulation, these do nothing.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")


class _Caller(NamedTuple):
    let_go: Callable[[], None]
    kept: dict[Hashable, Any]


_caller: ContextVar[_Caller | None] = ContextVar("caller", default=None)


@contextmanager
def on_slow_work(let_go: Callable[[], None], kept: dict[Hashable, Any]) -> Iterator[None]:
    """Within this, `let_go` is called before any slow work, and `kept_for_caller` fills `kept`."""
    token = _caller.set(_Caller(let_go, kept))
    try:
        yield
    finally:
        _caller.reset(token)


def before_slow_work() -> None:
    """Whoever calls this must keep what they then work out, since the caller will ask for it again."""
    if caller := _caller.get():
        caller.let_go()


def kept_for_caller(key: Callable[[], Hashable], work: Callable[[], T]) -> T:
    """The value of slow `work` that is too large for a lasting cache. `key` names all that it depends on."""
    if (caller := _caller.get()) is None:
        return work()
    if (name := key()) not in caller.kept:
        caller.let_go()
        caller.kept[name] = work()
    return cast(T, caller.kept[name])
