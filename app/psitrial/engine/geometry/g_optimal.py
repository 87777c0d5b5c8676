"""G-optimal designs: the allocation that makes the largest variance of any arm's fitted mean smallest.

By the Kiefer–Wolfowitz theorem that variance is h / N at best, for N participants and arms that span h
dimensions. So a design carries its own check.
"""

import numpy as np

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.geometry.spans import span

# How far above the Kiefer–Wolfowitz bound a design may stay.
TOLERANCE = 0.01


def optimal_weights(points: Floats) -> Floats:
    """Frank–Wolfe with away steps, which leaves few arms with any weight."""
    points = _whitened(points)
    rank = points.shape[1]
    weights: Floats = _spanning(points) / rank
    while True:
        variance = variances(points, weights)
        arm = int(variance.argmax())
        if variance[arm] <= rank * (1 + TOLERANCE):
            return weights
        spare = int(np.where(weights > 0, variance, np.inf).argmin())
        if rank - variance[spare] > variance[arm] - rank:
            arm = spare
        # The step that is best for log det, unless it would take more weight than the arm has.
        step = (variance[arm] / rank - 1) / max(variance[arm] - 1, 1e-12)
        weights[arm] = max(weights[arm] + step / (1 - step), 0.0)
        weights /= weights.sum()


def optimal_counts(points: Floats, participants: int) -> Ints:
    """Whole numbers that add up to `participants`, and span all the points if there are enough."""
    points, weights = _whitened(points), optimal_weights(points)
    counts = _spanning(points)
    if participants < counts.sum():
        return np.asarray(counts * (counts.cumsum() <= participants))
    # Rounding up leaves no arm below its share of `sure`, which bounds every variance.
    sure = max(participants - int(np.count_nonzero(weights) + counts.sum()), 0)
    counts = np.maximum(counts, np.ceil(sure * weights).astype(np.int64))
    for _ in range(participants - int(counts.sum())):
        counts[variances(points, counts.astype(np.float64)).argmax()] += 1
    return counts


def variances(points: Floats, weights: Floats) -> Floats:
    """xᵀ V⁻¹ x for each point, where V = Σ weight x xᵀ has full rank."""
    return np.asarray((points @ np.linalg.inv(points.T * weights @ points) * points).sum(axis=1))


def _whitened(points: Floats) -> Floats:
    """The same design problem in as many dimensions as the points span, and well conditioned."""
    return span(points.T)


def _spanning(points: Floats) -> Ints:
    """One participant in each of h arms that span the rest, picked by pivoted Gram–Schmidt."""
    counts = np.zeros(len(points), np.int64)
    for _ in range(points.shape[1]):
        lengths = (points * points).sum(axis=1)
        arm = int(lengths.argmax())
        counts[arm] = 1
        points = points - np.outer(points @ points[arm], points[arm] / lengths[arm])
    return counts
