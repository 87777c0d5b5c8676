"""A normal mean under a normal mixture. Against "the mean is x" the log e-value is
(m − x)² / (2 · spread) − penalty, and for two arms the spreads add, as do the penalties."""

import math

from app.engine.compiled import inner


@inner
def spread(n: float, variance: float, rho: float) -> float:
    return variance * (n + rho) / (n * n)


@inner
def penalty(n: float, rho: float) -> float:
    return 0.5 * math.log1p(n / rho)
