"""Restricted maximum likelihood for a linear model of several visits, with an unstructured covariance.

Every term has a coefficient at each visit. Participants who were seen at the same visits share a *pattern*,
and only each pattern's cross-products are needed, so a step's cost does not grow with the sample size.
The parameters are the covariance's own entries, in which the derivatives are those of Jennrich and
Schluchter (1986) and of Kenward and Roger (1997).
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints

_STEPS, _HALVINGS = 50, 20
# Of the fall in deviance that Newton's step promises. One step after the second, it is below the first.
_CONVERGED, _NEARLY = 1e-18, 1e-10
_ROUNDING = 1e-9
# The other visits must leave at least this share of a visit's variance unexplained.
_LEAST_UNEXPLAINED = 1e-6


class Patterns(NamedTuple):
    of: Ints  # by participant
    seen: Bools  # [pattern, visit]
    sizes: Floats
    products: Floats  # [pattern, term or visit, term or visit]; a missing value counts as 0

    @classmethod
    def in_data(cls, terms: Floats, values: Floats) -> "Patterns":
        seen = ~np.isnan(values)
        codes = seen @ (1 << np.arange(values.shape[1]))
        _, first, pattern = np.unique(codes, return_index=True, return_inverse=True)
        table = np.hstack([terms, np.where(seen, values, 0)])
        groups = [table[pattern == each] for each in range(len(first))]
        sizes = np.array([len(rows) for rows in groups], np.float64)
        return cls(pattern, seen[first], sizes, np.array([rows.T @ rows for rows in groups]))


class Point(NamedTuple):
    """The generalised least squares fit under one covariance of the visits."""

    covariance: Floats  # [visit, visit]
    weights: Floats  # [pattern, visit, visit]: its inverse over the visits that were seen, and 0 elsewhere
    coefficients: Floats  # [visit, term]
    variance: Floats  # of the coefficients, flattened
    scatter: Floats  # [pattern, visit, visit]: the residuals' cross-products
    deviance: float  # −2 × the restricted log likelihood, less a constant


class Slopes(NamedTuple):
    """Derivatives by each parameter of the covariance."""

    gradient: Floats  # of the deviance
    observed: Floats  # its Hessian
    expected: Floats
    of_precision: Floats  # [parameter, coefficient, coefficient]: of the inverse of `variance`, negated
    of_coefficients: Floats  # [parameter, coefficient]


class Reml:
    """Terms and values should be of about unit size."""

    def __init__(self, patterns: Patterns) -> None:
        self._patterns, (_, self._visits) = patterns, patterns.seen.shape
        self._terms = terms = patterns.products.shape[1] - self._visits
        self._xx = np.ascontiguousarray(patterns.products[:, :terms, :terms])
        self._flat_xx = self._xx.reshape(len(self._xx), -1)
        self._yx, self._yy = patterns.products[:, terms:, :terms], patterns.products[:, terms:, terms:]
        self._both_seen = patterns.seen[:, :, None] & patterns.seen[:, None, :]
        self._identity = np.eye(self._visits)
        # A level that no one has at some visit has no coefficient there. This projection holds those at 0.
        sizes, axes = np.linalg.eigh((patterns.seen.T @ self._flat_xx).reshape(-1, terms, terms))
        is_idle = sizes < _ROUNDING * sizes[:, -1:]
        self.idle: Floats = (axes * is_idle[:, None]) @ axes.transpose(0, 2, 1)  # [visit, term, term]
        self.ranks: Ints = terms - is_idle.sum(axis=1)  # by visit

    def maximum(self) -> tuple[Point, Slopes] | None:
        """By Newton's method, with Fisher's scoring where that has no maximum. None if there is none."""
        point, before = self._at(self._start()), np.inf
        for _ in range(_STEPS):
            if point is None:
                break
            slopes = self._slopes(point)
            is_concave = _is_positive(slopes.observed)
            if not (is_concave or _is_positive(slopes.expected)):
                break
            curvature = slopes.observed if is_concave else slopes.expected
            step = -np.linalg.solve(curvature, slopes.gradient).astype(np.float64)
            promise = -float(step @ slopes.gradient)
            if is_concave and (promise < _CONVERGED or before < _NEARLY):
                return point, slopes
            point, before = self._along(point, step), promise
        return None

    def _start(self) -> Floats:
        """Regress each visit on those before it. If no one returns after a missed visit, that is the fit."""
        patterns, terms, visits = self._patterns, self._terms, np.arange(self._visits)
        so_far = np.logical_and.accumulate(patterns.seen, axis=1).T
        freedom = so_far @ patterns.sizes - self.ranks
        if (freedom <= visits).any():
            return self._identity
        size = terms + self._visits
        sums = (so_far @ patterns.products.reshape(len(patterns.sizes), -1)).reshape(-1, size, size)
        factors = np.linalg.inv(np.linalg.cholesky(sums + _ROUNDING * 1e-3 * sums.max() * np.eye(size)))
        root = np.linalg.inv(factors[visits, terms + visits, terms:] * np.sqrt(freedom)[:, None])
        return root @ root.T

    def _along(self, point: Point, step: Floats) -> Point | None:
        change = (step @ _directions(self._visits)).reshape(self._visits, -1)
        for halved in range(_HALVINGS):
            found = self._at(point.covariance + change / 2**halved)
            if found and found.deviance <= point.deviance + _ROUNDING * self._patterns.sizes.sum():
                return found
        return None

    def _at(self, covariance: Floats) -> Point | None:
        if not _is_positive(covariance):
            return None
        if (covariance.diagonal() * np.linalg.inv(covariance).diagonal()).max() > 1 / _LEAST_UNEXPLAINED:
            return None
        padded = np.where(self._both_seen, covariance, self._identity)
        weights = np.linalg.inv(padded) * self._both_seen
        precision = self._over_terms(weights[:, None])[0]
        visits = np.arange(self._visits)
        precision.reshape(self._visits, self._terms, self._visits, -1)[visits, :, visits] += self.idle
        variance = np.linalg.inv(precision)
        coefficients = (variance @ (weights @ self._yx).sum(axis=0).ravel()).reshape(self._visits, -1)
        across = self._yx @ coefficients.T
        scatter = self._yy - across - across.transpose(0, 2, 1) + coefficients @ self._xx @ coefficients.T
        deviance = self._patterns.sizes @ np.linalg.slogdet(padded)[1] + np.linalg.slogdet(precision)[1]
        deviance += np.vdot(weights, scatter)
        return Point(covariance, weights, coefficients, variance, scatter, float(deviance))

    def _slopes(self, point: Point) -> Slopes:
        visits, terms, weights = self._visits, self._terms, point.weights
        directions, sizes = _directions(visits), self._patterns.sizes[:, None, None]
        # [pattern, visit, visit]: the variance of the fitted values, summed over its participants.
        blocks = point.variance.reshape(visits, terms, visits, terms).transpose(1, 3, 0, 2)
        leverage = (self._flat_xx @ blocks.reshape(terms**2, -1)).reshape(weights.shape)
        fitted, left = weights @ leverage @ weights, weights @ point.scatter @ weights
        gradient = directions @ (sizes * weights - fitted - left).sum(axis=0).ravel()

        def traces(others: Floats) -> Floats:
            """Of direction × weights × direction × `others`, over the patterns."""
            sums = weights.reshape(len(weights), -1).T @ others.reshape(len(weights), -1)
            square = sums.reshape((visits,) * 4).transpose(0, 2, 1, 3).reshape(visits**2, -1)
            return np.asarray(directions @ square @ directions.T)

        moved = weights[:, None] @ directions.reshape(-1, visits, visits) @ weights[:, None]
        of_precision = self._over_terms(moved)
        relative = point.variance @ of_precision
        coupling = relative.reshape(len(relative), -1) @ relative.transpose(2, 1, 0).reshape(
            -1, len(relative)
        )
        expected = traces(sizes * weights - 2 * fitted) + coupling
        unexplained = self._yx - point.coefficients @ self._xx
        pull = (moved @ unexplained[:, None]).sum(axis=0).reshape(len(directions), -1)
        of_coefficients = -pull @ point.variance
        observed = 2 * (traces(left) + of_coefficients @ pull.T) - expected
        return Slopes(gradient, observed, expected, of_precision, of_coefficients)

    def _over_terms(self, matrices: Floats) -> Floats:
        """Each of `matrices` [pattern, any, visit, visit] ⊗ the terms' cross-products, over the patterns."""
        visits, terms = self._visits, self._terms
        sums = (matrices.reshape(len(matrices), -1).T @ self._flat_xx).reshape(
            -1, visits, visits, terms, terms
        )
        return np.ascontiguousarray(sums.transpose(0, 1, 3, 2, 4)).reshape(len(sums), visits * terms, -1)


@cache
def _directions(visits: int) -> Floats:
    """[parameter, entry]: the entries of the covariance that each parameter moves."""
    rows, columns = np.triu_indices(visits)
    directions, parameters = np.zeros((len(rows), visits, visits)), np.arange(len(rows))
    directions[parameters, rows, columns] = directions[parameters, columns, rows] = 1
    return directions.reshape(len(rows), -1)


def _is_positive(matrix: Floats) -> bool:
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix)[-1, -1]))
    except np.linalg.LinAlgError:
        return False
