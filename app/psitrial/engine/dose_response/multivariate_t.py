"""The distribution of the largest of several correlated t statistics, by a fixed rule of quadrature.

Each statistic is a radius times the cosine between its own direction and one that is uniform on a sphere
(Genz and Bretz 2009). The radius is integrated exactly, and the sphere on fixed points. Nothing is random,
and the result is continuous in the data, so every machine gets the same to within rounding.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtri, stdtr

from psitrial.engine.compiled import Floats, inlined, kernel, least, most

# Of points on a sphere, by its dimension from 1. More dimensions have the last.
_PAIRS = (2, 1_024, 1_024, 2_048, 8_192, 8_192, 16_384, 32_768, 65_536)
# The cosines at which the radius's tail is worked out. None is 0, where it would jump as t changes sign.
_COSINES = np.linspace(-1, 1, 128)
_POSITIVE = _COSINES[len(_COSINES) // 2 :]


@lru_cache(maxsize=64)
def normal_points(pairs: int, dimensions: int) -> Floats:
    """[dimension, point]: the start of Sobol's sequence as normal scores, and their mirror images."""
    from scipy.stats.qmc import Sobol

    points = ndtri(Sobol(dimensions, scramble=False).random(pairs).T + 0.5 / pairs)
    return np.hstack([points, -points])


@lru_cache(maxsize=32)
def _sphere(dimensions: int) -> Floats:
    points = normal_points(_PAIRS[min(dimensions, len(_PAIRS)) - 1], dimensions)
    return np.asarray(points / np.linalg.norm(points, axis=0))


class LargestT:
    """Statistics whose correlations are the inner products of `directions`, one unit vector to a row.

    >>> round(float(LargestT(np.eye(2), math.inf).tail(np.array([2.0]))[0]), 3)  # 1 − Φ(2)²
    0.045
    """

    def __init__(self, directions: Floats, freedom: float) -> None:
        if len(directions) < directions.shape[1]:
            # Fewer dimensions will do. Unlike eigenvectors, the symmetric square root is unique.
            left, sizes, _ = np.linalg.svd(directions, full_matrices=False)
            directions = (left * sizes) @ left.T
        (self._count, self._dimensions), self._freedom = directions.shape, freedom
        self._largest, self._each = np.zeros((2, len(_COSINES)))
        _bin(directions @ _sphere(self._dimensions), self._largest, self._each)

    def tail(self, statistics: Floats) -> Floats:
        """The chance that the largest statistic exceeds each of these, if every one has a mean of 0."""
        squares = (statistics[:, None] / _POSITIVE) ** 2
        if math.isinf(self._freedom):
            beyond = chdtrc(self._dimensions, squares)
        else:
            beyond = fdtrc(self._dimensions, self._freedom, squares / self._dimensions)
        is_negative = statistics[:, None] < 0
        by_cosine = np.concatenate(
            [is_negative * (1 - beyond[:, ::-1]), np.where(is_negative, 1.0, beyond)], axis=1
        )
        # One statistic's tail is known, and the quadrature errs alike on both, so only their ratio is used.
        one, largest, each = (
            stdtr(self._freedom, -statistics),
            by_cosine @ self._largest,
            by_cosine @ self._each,
        )
        ratio = np.divide(largest, each, out=np.full(len(each), float(self._count)), where=each > 1e-250)
        return np.asarray(np.minimum(one * ratio, 1.0))

    def critical_value(self, level: float) -> float:
        from scipy.optimize import brentq

        reach = 8.0
        while self.tail(np.array([reach]))[0] > level:
            reach *= 4
        return float(brentq(lambda t: self.tail(np.array([t]))[0] / level - 1, -reach, reach, xtol=1e-10))


@kernel
def _bin(cosines: Floats, largest: Floats, each: Floats) -> None:
    """The distributions on `_COSINES` of the largest of [statistic, point] at a point, and of any."""
    count, points = cosines.shape
    for point in range(points):
        highest = -1.0
        for statistic in range(count):
            highest = most(highest, cosines[statistic, point])
            _share_out(cosines[statistic, point], 1 / (count * points), each)
        _share_out(highest, 1 / points, largest)


@inlined
def _share_out(cosine: float, weight: float, weights: Floats) -> None:
    """Between its two neighbours."""
    place = (cosine + 1) * ((len(weights) - 1) / 2)
    # Unlike a clip, this keeps even a NaN within the array.
    below = int(least(most(place, 0.0), len(weights) - 2.0))
    weights[below] += weight * (1 - (place - below))
    weights[below + 1] += weight * (place - below)
