"""What the engine needs to know of a family of endpoints. Everything here is on the engine's scale."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from numpy.random import Generator

from app.engine.compiled import Floats


class Description(NamedTuple):
    """One arm on one measure, with an ordinary 95% interval that ignores the design."""

    n: int
    mean: float
    low: float
    high: float


class Family(ABC):
    is_rate = False  # its values are 0 and 1, so that claims about it can be exact
    gaussian = False
    span = (-math.inf, math.inf)  # of a mean
    middle = 0.0  # a mean at which values vary most

    @abstractmethod
    def describe(self, n: int, total: float, sd: float) -> Description:
        """From at least one value."""

    @abstractmethod
    def posterior(self, rng: Generator, n: Floats, total: Floats, sd: Floats, draws: int) -> Floats:
        """[draw, arm]: means under a flat prior."""

    @abstractmethod
    def draw(self, noise: Floats, means: Floats, sd: Floats) -> Floats:
        """Simulated values, from noise of unit variance."""
