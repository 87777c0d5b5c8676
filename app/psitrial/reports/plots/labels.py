"""Putting labels where they cover neither a point nor each other."""

from collections.abc import Sequence

import numpy as np

from psitrial.engine.compiled import Floats
from psitrial.reports.plots.canvas import FONT, LETTER

_POINT = 4.5  # half of a marker's width
# The diagonals come first, since the intervals run across and up.
_WAYS = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)], dtype=float)
_GAPS = np.array([2.0, 6.0, 12.0, 19.0, 27.0])


def beside(points: Floats, labels: Sequence[str], size: Floats) -> Floats:
    """[label, (the point, the label's edge, its centre), x or y], for each of the first points."""
    centres, halves = points, np.full(points.shape, _POINT)
    ways, gaps = np.tile(_WAYS, (len(_GAPS), 1)), np.repeat(_GAPS, len(_WAYS))
    placed = np.empty((len(labels), 3, 2))
    for index, label in enumerate(labels):
        half = np.array([len(label) * LETTER + 2, FONT]) / 2
        tries = points[index] + ways * (half + gaps[:, None])
        overlap = np.clip(half + halves + 0.5 - np.abs(tries[:, None] - centres), 0, None).prod(axis=2)
        outside = np.clip(np.abs(tries - size / 2) + half - size / 2, 0, None).sum(axis=1)
        # A label that is as near to another point as to its own could be read as that one's.
        away = np.linalg.norm(np.clip(np.abs(tries[:, None] - points) - half, 0, None), axis=2)
        doubtful = (away < away[:, [index]] + 4).sum(axis=1) > 1
        best = int(np.argmin(overlap.sum(axis=1) + 50 * outside + gaps + 8 * doubtful))
        reach = points[index] - tries[best]
        placed[index] = points[index], tries[best] + reach / np.abs(reach / half).max(), tries[best]
        centres, halves = np.vstack([centres, tries[best]]), np.vstack([halves, half])
    return placed
