"""The spaces that arms' features span."""

import numpy as np

from psitrial.engine.compiled import Bools, Floats

# A direction this much weaker than the strongest is rounding error.
_NEGLIGIBLE = 1e-9


def span(points: Floats) -> Floats:
    """An orthonormal basis, in columns, of the space that the rows span."""
    _, sizes, directions = np.linalg.svd(points, full_matrices=False)
    return np.asarray(directions[sizes > _NEGLIGIBLE * sizes.max(initial=0)].T)


def within(points: Floats, basis: Floats) -> Bools:
    """Which rows lie in the span of an orthonormal basis."""
    outside = np.linalg.norm(points - points @ basis @ basis.T, axis=1)
    return np.asarray(outside <= _NEGLIGIBLE * np.linalg.norm(points, axis=1))
