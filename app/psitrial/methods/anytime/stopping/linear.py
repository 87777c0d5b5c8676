"""Means that are a constant plus a linear function of the arms' features: the fit, and its bounds."""

import math
from functools import lru_cache

import numpy as np

from psitrial.engine.compiled import Floats
from psitrial.engine.geometry.spans import span, within
from psitrial.engine.parts import Design
from psitrial.engine.tally import Tally


@lru_cache(maxsize=16)
def coordinates(design: Design) -> Floats:
    """[arm, dimension]: the features and a constant, as orthonormal columns, whatever their units."""
    assert design.features is not None, "GEGE objects to a design without features"
    shifted = design.features - design.features[0]
    scale = np.abs(shifted).max(axis=0)
    return span(np.vstack([np.ones(design.arms), (shifted / np.where(scale > 0, scale, 1)).T]))


def fitted_means(design: Design, tally: Tally) -> Floats:
    """[arm, compared endpoint] in SDs, by least squares. NaN for an arm that the data do not determine."""
    points, problem = coordinates(design), design.problem
    means = np.full((design.arms, len(problem.compared)), np.nan)
    for column, measure in enumerate(problem.compared):
        n = tally.observed[:, measure]
        if n.any():
            axes, information = _axes(points, n)
            observed = tally.means[:, measure] / problem.sd[measure]
            # Fitting about the overall mean keeps the precision of values that are far from zero.
            centre = n @ observed / n.sum()
            along = points @ axes
            fit = centre + along @ (along.T @ (n * (observed - centre)) / information)
            means[:, column] = np.where(within(points, axes), fit, np.nan)
    # Rounded, so that arms with the same features tie exactly on every machine.
    return means.round(9)


def radii(design: Design, n: Floats, prior_weight: float) -> Floats:
    """[i, j]: how far the fitted μ_i − μ_j may be from the truth, in SDs, given one endpoint's counts.

    All of them hold together at every look, under any allocation (docs/algorithms.md has the proof).
    """
    points = coordinates(design)
    axes, information = _axes(points, n)
    threshold = 2 * math.log(len(design.problem.compared) / design.delta)
    threshold += np.log1p(information / prior_weight).sum()
    squares = np.zeros((design.arms, design.arms))
    for along in (points @ axes * np.sqrt(information + prior_weight) / information).T:
        squares += (along[:, None] - along) ** 2
    return np.asarray(np.sqrt(threshold * squares))


def _axes(points: Floats, n: Floats) -> tuple[Floats, Floats]:
    """The eigenvectors and eigenvalues of Σ n x xᵀ, in the directions that have data."""
    basis = span(points[n > 0])
    _, sizes, turn = np.linalg.svd(np.sqrt(n)[:, None] * (points @ basis), full_matrices=False)
    return basis @ turn.T, sizes**2
