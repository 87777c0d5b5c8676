"""Group-sequential boundaries for a normal statistic with independent increments, by error spending.

The density of the paths that have not crossed is carried from look to look by quadrature (Armitage,
McPherson and Rowe 1969).
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from psitrial.engine.compiled import Floats
from psitrial.engine.slow import before_slow_work
from psitrial.methods.staged.schedule import Stages
from psitrial.methods.staged.sequential import Levels, error_spent

# In SDs: how far the density is followed, and the lowest boundary, since a claim needs the data on its side.
_REACH, _LOWEST = 9.0, 0.01
# Too little to spend.
_NOTHING = 1e-16
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
# Pairs of nodes that are held in memory at once.
_MOST_PAIRS = 4_000_000


def planned_z(plan: Stages, levels: Levels) -> tuple[float, ...]:
    """The critical value of z at each look, if every stage has its planned information."""
    return z_boundaries(plan, plan.looks, tuple(range(1, len(plan.looks) + 1)), levels)


@lru_cache(maxsize=4_096)
def z_boundaries(
    plan: Stages, information: tuple[float, ...], looks: tuple[int, ...], levels: Levels
) -> tuple[float, ...]:
    """The critical value of z at each look: the highest of those for the given significance levels."""
    by_level = (normal_boundaries(information, error_spent(plan, looks, level)) for level in levels)
    return tuple(map(max, zip(*by_level, strict=True)))


@lru_cache(maxsize=4_096)
def normal_boundaries(sizes: tuple[float, ...], spent: tuple[float, ...]) -> tuple[float, ...]:
    """The critical values for which the cumulative type I error at each look equals `spent`."""
    before_slow_work()
    steps = np.sqrt(np.diff(sizes, prepend=0)).tolist()
    points, mass, used, boundaries = np.zeros(1), np.ones(1), 0.0, []
    for look, (size, step) in enumerate(zip(sizes, steps, strict=True)):
        sd = math.sqrt(size)
        boundary = _boundary(points / sd, mass, step / sd, spent[look] - used, spent[look])
        boundaries.append(boundary)
        used += _crossing(boundary, points / sd, mass, step / sd)
        if look + 1 < len(sizes):
            points, mass = _carried(points, mass, boundary, sd, step, steps[look + 1])
    return tuple(boundaries)


def power(times: Sequence[float], boundaries: Sequence[float], drift: float) -> float:
    """The chance of crossing at some look, where z has the mean `drift` × √(information time)."""
    before_slow_work()
    steps = np.sqrt(np.diff(times, prepend=0)).tolist()
    points, mass, crossed = np.zeros(1), np.ones(1), 0.0
    for look, (time, step) in enumerate(zip(times, steps, strict=True)):
        sd = math.sqrt(time)
        boundary = max(boundaries[look] - drift * sd, 1 - _REACH)
        crossed += _crossing(boundary, points / sd, mass, step / sd)
        if look + 1 < len(times):
            points, mass = _carried(points, mass, boundary, sd, step, steps[look + 1])
    return crossed


def _carried(
    points: Floats, mass: Floats, boundary: float, sd: float, step: float, next_step: float
) -> tuple[Floats, Floats]:
    """The paths after one more step, without those that cross there."""
    nodes, weights = _grid(-_REACH * sd, min(boundary, _REACH) * sd, min(step, next_step))
    parts = np.array_split(nodes[:, None], math.ceil(len(nodes) * len(points) / _MOST_PAIRS))
    density = np.concatenate([np.exp(-(((part - points) / step) ** 2) / 2) @ mass for part in parts])
    return nodes, density * weights / (step * math.sqrt(2 * math.pi))


def _crossing(boundary: float, points: Floats, mass: Floats, step: float) -> float:
    return float(mass @ ndtr((points - boundary) / step))


def _boundary(points: Floats, mass: Floats, step: float, allowed: float, in_all: float) -> float:
    from scipy.optimize import brentq

    if allowed < _NOTHING or allowed < 1e-9 * in_all:
        return math.inf
    if _crossing(_LOWEST, points, mass, step) <= allowed:
        return _LOWEST
    highest = 1 - float(ndtri(allowed))
    return float(
        brentq(lambda z: _crossing(z, points, mass, step) / allowed - 1, _LOWEST, highest, xtol=1e-10)
    )


def _grid(low: float, high: float, width: float) -> tuple[Floats, Floats]:
    """Nodes and weights for Gauss–Legendre quadrature, in panels no wider than twice `width`."""
    edges = np.linspace(low, high, math.ceil((high - low) / (2 * width)) + 1)
    half = (edges[1] - edges[0]) / 2
    return (edges[:-1, None] + half * (1 + _NODES)).ravel(), np.tile(half * _WEIGHTS, len(edges) - 1)
