"""How kernels are compiled and cached, and the array types that they take."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# An array of records. Numba passes each array as seven or more arguments, so a few arrays of records
# compile and run much faster than an array for each field.
Records = NDArray[Any]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_COMPILED = re.compile(rb"^(@kernel|@inner|@inlined|# Kernels read this file)", re.MULTILINE)
_F = TypeVar("_F", bound=Callable[..., Any])


def _cache_folder() -> str | None:
    """None where it cannot be written, as on a locked-down laptop. Kernels then compile at each start."""
    # Numba does not notice an edited callee or constant in another file, so each state of the files that
    # it reads has a folder of its own.
    folders = [Path(__file__).parent.with_name(name) for name in ("engine", "methods")]
    files = (path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    source = b"".join(text for text in files if _COMPILED.search(text))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("psitrial")
    folder = Path(root, hashlib.sha256(source).hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


_CACHE = _cache_folder()


def kernel(function: _F) -> _F:
    """Compile a function that Python calls. Division by zero gives infinity, as in NumPy.

    It fills arrays that it is given, and can neither create nor return one. That spares hot loops the
    reference counting, and halves the time to compile.
    """
    # Numba picks the folder when it wraps a function.
    numba.config.CACHE_DIR = _CACHE or ""
    return cast(_F, numba.njit(cache=_CACHE is not None, nogil=True, **_OPTIONS)(function))


def inner(function: _F) -> _F:
    """Compile a function into the kernels that call it. From Python it runs as plain Python."""
    return cast(_F, register_jitable(**_OPTIONS)(function))


def inlined(function: _F) -> _F:
    """An `inner` function in a hot loop. A call would cost more than its work, for its many arguments."""
    return cast(_F, register_jitable(forceinline=True, **_OPTIONS)(function))


# Unlike the built-ins, these compile to one instruction.
@inner
def least(a: float, b: float) -> float:
    return a if a < b else b


@inner
def most(a: float, b: float) -> float:
    return a if a > b else b
