"""Gaussian values. Under a normal mixture the log e-value against "the mean is x" is
(m − x)² / (2 · spread) − penalty, and for two arms the spreads add, as do the penalties."""

import math

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Floats, inner
from psitrial.engine.families.base import Description, Family

Z_95 = 1.959963984540054


class Normal(Family):
    gaussian = True

    def describe(self, n: int, total: float, sd: float) -> Description:
        mean, reach = total / n, Z_95 * sd / math.sqrt(n)
        return Description(n, mean, mean - reach, mean + reach)

    def posterior(self, rng: Generator, n: Floats, total: Floats, sd: Floats, draws: int) -> Floats:
        n = np.maximum(n, 1)
        return rng.normal(total / n, sd / np.sqrt(n), (draws, len(n)))

    def draw(self, noise: Floats, means: Floats, sd: Floats) -> Floats:
        return noise * sd + means


NORMAL = Normal()


@inner
def spread(n: float, variance: float, rho: float) -> float:
    return variance * (n + rho) / (n * n)


@inner
def penalty(n: float, rho: float) -> float:
    return 0.5 * math.log1p(n / rho)
