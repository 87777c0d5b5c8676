"""Python's collector of reference cycles, which walks every row of a large upload and finds none."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_LARGE_BYTES = 1_000_000


def tune() -> None:
    """For a server that has loaded all that it needs."""
    # Otherwise each full collection walks the compiler's objects, and stalls a request.
    gc.freeze()
    gc.set_threshold(20_000)


@contextmanager
def resting_for(body: bytes) -> Iterator[None]:
    """Only the upload that stopped it starts it again, so that a stream of them cannot keep it stopped."""
    if stops := len(body) >= _LARGE_BYTES and gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if stops:
            gc.enable()
