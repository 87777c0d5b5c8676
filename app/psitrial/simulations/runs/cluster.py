"""A Dask cluster as an `Executor` that fails, rather than wait for ever or run other code than ours."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from psitrial.errors import Unavailable
from psitrial.software import SOFTWARE

PATIENCE_SECONDS = 60.0  # for a cluster that starts its workers on demand


def _release() -> Callable[[], str]:
    # A report states this process's versions of these, so the workers must have the same.
    libraries = [name for name in SOFTWARE if name != "psitrial"]

    # Nested, so that Dask sends the function itself: another release may not have it.
    def release() -> str:
        from importlib.metadata import version

        import psitrial

        root, source = Path(psitrial.__file__).parent, hashlib.sha256()
        for package in ("engine", "methods", "definition", "simulations"):
            for path in sorted((root / package).rglob("*.py"), key=Path.as_posix):
                source.update(path.read_text(encoding="utf-8").encode())
        versions = ", ".join(f"{name} {version(name)}" for name in libraries)
        return f"{psitrial.__version__} ({source.hexdigest()[:8]}) with {versions}"

    return release


_this_release = cache(_release())


def _run_if(release: str, work: Callable[..., Any], *arguments: Any) -> Any:
    """For a worker that joins after the start."""
    if _this_release() != release:
        raise _mismatch(_this_release(), release)
    return work(*arguments)


def _mismatch(theirs: str, ours: str) -> Unavailable:
    return Unavailable(f"a Dask worker has psitrial {theirs}, and this is {ours}; install the same on both")


class _Watched(Executor):
    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._pending: set[Future[Any]] = set()

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        future: Future[Any] = self._executor.submit(_run_if, _this_release(), work, *arguments)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future

    def watch(self, done: threading.Event) -> None:
        last_seen = time.monotonic()
        while not done.wait(PATIENCE_SECONDS / 20):
            with suppress(Exception):  # a scheduler that is gone has no workers either
                if self._client.nthreads(callback_timeout=PATIENCE_SECONDS):
                    last_seen = time.monotonic()
            if time.monotonic() > last_seen + PATIENCE_SECONDS:
                for future in list(self._pending):
                    future.cancel()


def _no_workers() -> Unavailable:
    return Unavailable(f"the Dask cluster has had no workers for {PATIENCE_SECONDS:.0f} s, or is gone")


@contextmanager
def cluster_at(scheduler: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise Unavailable("a Dask scheduler needs the extra: pip install 'psitrial[dask]'") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise Unavailable(f"no Dask scheduler answers at {scheduler}; check the address") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
        except TimeoutError:
            raise _no_workers() from None
        for theirs in client.run(_release(), on_error="return").values():
            if theirs != _this_release():
                raise _mismatch(theirs if isinstance(theirs, str) else "missing or broken", _this_release())
        executor, done = _Watched(client), threading.Event()
        threading.Thread(target=executor.watch, args=(done,), daemon=True).start()
        try:
            yield executor
        except CancelledError:
            raise _no_workers() from None
        finally:
            done.set()
