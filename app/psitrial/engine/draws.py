"""Random generators derived from a trial's secret seed."""

import hashlib
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import DTypeLike, NDArray


class _Keyed(ISeedSequence):
    def __init__(self, digest: bytes) -> None:
        self._digest = digest

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        return np.frombuffer(self._digest, dtype, n_words)


def generator(seed: bytes, purpose: str, number: int) -> Generator:
    """A keyed hash stands between seed and stream, so one cohort's order tells nothing of the next."""
    digest = hashlib.blake2b(f"{purpose} {number}".encode(), key=seed).digest()
    return Generator(PCG64(_Keyed(digest)))  # type: ignore[arg-type]
