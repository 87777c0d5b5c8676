"""Restricted maximum likelihood for a linear model of several visits, with an unstructured covariance.

Every term has a coefficient at each visit. Participants who were seen at the same visits share a *pattern*,
and only each pattern's cross-products are needed, so a step's cost does not grow with the sample size.
The parameters are the covariance's own entries, in which the derivatives are those of Jennrich and
Schluchter (1986) and of Kenward and Roger (1997).
"""

import math
from functools import cache
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints, inner, kernel
from psitrial.engine.matrices import distinct_rows, inverse_of, invert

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
        pattern, first = distinct_rows(*seen.T)
        table = np.concatenate([terms, np.where(seen, values, 0)], axis=1).take(
            pattern.argsort(kind="stable"), 0
        )
        sizes, products = np.bincount(pattern), np.empty((len(first), *table.shape[1:] * 2))
        for own, (start, stop) in zip(products, pairwise([0, *sizes.cumsum().tolist()]), strict=True):
            np.dot(table[start:stop].T, table[start:stop], own)
        return cls(pattern, seen[first], sizes.astype(np.float64), products)


class Point(NamedTuple):
    """The generalised least squares fit under one covariance of the visits."""

    covariance: Floats  # [visit, visit]
    weights: Floats  # [pattern, visit, visit]: its inverse over the visits that were seen, and 0 elsewhere
    coefficients: Floats  # [visit, term]
    variance: Floats  # of the coefficients, flattened
    scatter: Floats  # [pattern, visit, visit]: the residuals' cross-products
    unexplained: Floats  # [pattern, visit, term]: their products with the terms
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
        self._flat_xx = patterns.products[:, :terms, :terms].reshape(len(patterns.sizes), -1)
        self._seen, self._slack = np.ascontiguousarray(patterns.seen), _ROUNDING * len(patterns.of)
        # A level that no one has at some visit has no coefficient there. This projection holds those at 0.
        self.idle: Floats = np.zeros((self._visits, terms, terms))
        self.ranks: Ints = np.full(self._visits, terms)  # by visit
        self._held = np.zeros((self._visits * terms,) * 2)
        for visit, squares in enumerate((patterns.seen.T @ self._flat_xx).reshape(self.idle.shape)):
            # The traces bound the ratio of the eigenvalues, which take longer to find.
            if (inverse := inverse_of(squares)) is None or inverse.trace() * squares.trace() * _ROUNDING > 1:
                sizes, axes = np.linalg.eigh(squares)
                axes, own = axes[:, sizes < _ROUNDING * sizes[-1]], slice(visit * terms, (visit + 1) * terms)
                self.idle[visit] = self._held[own, own] = axes @ axes.T
                self.ranks[visit] -= axes.shape[1]

    def maximum(self) -> tuple[Point, Slopes] | None:
        """By Newton's method, with Fisher's scoring where that has no maximum. None if there is none."""
        point, before = self._at(self._start()), np.inf
        for _ in range(_STEPS):
            if point is None:
                break
            slopes = self._slopes(point)
            is_concave = (inverse := inverse_of(slopes.observed)) is not None
            if inverse is None and (inverse := inverse_of(slopes.expected)) is None:
                break
            step = -(inverse @ slopes.gradient)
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
            return np.eye(self._visits)
        size = terms + self._visits
        sums = (so_far @ patterns.products.reshape(len(patterns.sizes), -1)).reshape(-1, size, size)
        factors = np.linalg.inv(np.linalg.cholesky(sums + _ROUNDING * 1e-3 * sums.max() * np.eye(size)))
        root = np.linalg.inv(factors[visits, terms + visits, terms:] * np.sqrt(freedom)[:, None])
        return root @ root.T

    def _along(self, point: Point, step: Floats) -> Point | None:
        change = (step @ _directions(self._visits)).reshape(self._visits, -1)
        for halved in range(_HALVINGS):
            found = self._at(point.covariance + change / 2**halved)
            if found and found.deviance <= point.deviance + self._slack:
                return found
        return None

    def _at(self, covariance: Floats) -> Point | None:
        patterns, visits, terms = self._patterns, self._visits, self._terms
        weights, scatter = np.empty((2, len(patterns.sizes), visits, visits))
        coefficients, variance = np.zeros((visits, terms)), self._held.copy()
        found = covariance, weights, coefficients, variance, scatter, np.empty((len(weights), visits, terms))
        deviance = _least_squares(self._seen, patterns.sizes, patterns.products, *found)
        return None if math.isnan(deviance) else Point(*found, deviance)

    def _slopes(self, point: Point) -> Slopes:
        patterns, entries, size = self._patterns, _entries(self._visits), len(point.variance)
        count, square = len(entries), point.weights.shape[1:]
        moved, pull = np.empty((len(patterns.sizes), count, *square)), np.zeros((count, size))
        gradient, traces = np.zeros(count), np.zeros((2, count, count))
        fit = point.weights, point.variance, point.scatter, point.unexplained
        room = np.empty((3, *square))
        _over_patterns(entries, patterns.sizes, patterns.products, *fit, room, moved, pull, gradient, traces)
        of_precision = self._over_terms(moved)
        relative = of_precision.reshape(-1, size).dot(point.variance).reshape(of_precision.shape)
        expected = traces[0] + relative.reshape(count, -1) @ relative.swapaxes(1, 2).reshape(count, -1).T
        of_coefficients = -pull @ point.variance
        observed = 2 * (traces[1] + of_coefficients @ pull.T) - expected
        return Slopes(gradient, observed, expected, of_precision, of_coefficients)

    def _over_terms(self, matrices: Floats) -> Floats:
        """Each of `matrices` [pattern, any, visit, visit] ⊗ the terms' cross-products, over the patterns."""
        visits, terms = self._visits, self._terms
        sums = (matrices.reshape(len(matrices), -1).T @ self._flat_xx).reshape(
            -1, visits, visits, terms, terms
        )
        return np.ascontiguousarray(sums.transpose(0, 1, 3, 2, 4)).reshape(len(sums), visits * terms, -1)


@cache
def _entries(visits: int) -> Ints:
    """By parameter: its row and column of the covariance."""
    return np.array(list(combinations_with_replacement(range(visits), 2)))


@cache
def _directions(visits: int) -> Floats:
    """[parameter, entry]: the entries of the covariance that each parameter moves."""
    rows, columns = _entries(visits).T
    directions, parameters = np.zeros((len(rows), visits, visits)), np.arange(len(rows))
    directions[parameters, rows, columns] = directions[parameters, columns, rows] = 1
    return directions.reshape(len(rows), -1)


@kernel
def _least_squares(
    seen: Bools,
    sizes: Floats,
    products: Floats,
    covariance: Floats,
    weights: Floats,
    coefficients: Floats,
    variance: Floats,
    scatter: Floats,
    unexplained: Floats,
) -> float:
    """Fills in a `Point`, and gives its deviance. NaN if the covariance is singular, or nearly so.

    It adds the precision to what `variance` holds, and then inverts that. `a` and `b` are visits.
    """
    visits, terms = coefficients.shape
    whole, sums, deviance = scatter[0], unexplained[0], 0.0
    for a in range(visits):
        for b in range(visits):
            whole[a, b] = covariance[a, b]
        for term in range(terms):
            sums[a, term] = 0.0
    if math.isnan(invert(whole)):
        return math.nan
    for a in range(visits):
        if covariance[a, a] * whole[a, a] > 1 / _LEAST_UNEXPLAINED:
            return math.nan
    for pattern in range(len(sizes)):
        own = weights[pattern]
        for a in range(visits):
            for b in range(visits):
                own[a, b] = covariance[a, b] if seen[pattern, a] and seen[pattern, b] else 1.0 * (a == b)
        deviance += sizes[pattern] * invert(own)
        for a in range(visits):
            own[a, a] *= seen[pattern, a]
            for b in range(visits):
                for term in range(terms if own[a, b] else 0):
                    sums[a, term] += own[a, b] * products[pattern, terms + b, term]
                    for other in range(terms):
                        variance[a * terms + term, b * terms + other] += (
                            own[a, b] * products[pattern, term, other]
                        )
    deviance += invert(variance)
    for a in range(visits):
        for term in range(terms):
            for b in range(visits):
                coefficients[a, term] += _dot(sums[b], variance[a * terms + term], b * terms)
    for pattern in range(len(sizes)):
        for a in range(visits):
            for term in range(terms):
                fitted = _dot(coefficients[a], products[pattern, term], 0)
                unexplained[pattern, a, term] = products[pattern, terms + a, term] - fitted
            for b in range(visits):
                left = products[pattern, terms + a, terms + b] - _dot(
                    coefficients[a], products[pattern, terms + b], 0
                )
                scatter[pattern, a, b] = left - _dot(coefficients[b], unexplained[pattern, a], 0)
                deviance += weights[pattern, a, b] * scatter[pattern, a, b]
    return deviance


@kernel
def _over_patterns(
    entries: Ints,
    sizes: Floats,
    products: Floats,
    weights: Floats,
    variance: Floats,
    scatter: Floats,
    unexplained: Floats,
    room: Floats,
    moved: Floats,
    pull: Floats,
    gradient: Floats,
    traces: Floats,
) -> None:
    """The parts of the derivatives that are sums over the patterns. `a` to `d` are visits.

    `moved` is weights × direction × weights, and `pull` is that times the `unexplained`. `traces` are of
    direction × weights × direction × a matrix: first that of the expected Hessian, and then the scatter's.
    """
    _, visits, terms = unexplained.shape
    leverage = room[2]  # the variance of the fitted values, summed over a pattern's participants
    for pattern in range(len(sizes)):
        own = weights[pattern]
        for a in range(visits):
            for b in range(visits):
                leverage[a, b] = 0.0
                for term in range(terms if own[a, a] * own[b, b] else 0):
                    leverage[a, b] += _dot(
                        products[pattern, term, :terms], variance[a * terms + term], b * terms
                    )
        for parameter in range(len(entries)):
            a, b = entries[parameter, 0], entries[parameter, 1]
            share, fitted, left = 0.5 if a == b else 1.0, 0.0, 0.0
            for c in range(visits):
                for d in range(visits):
                    both = (own[c, a] * own[b, d] + own[c, b] * own[a, d]) / 2
                    fitted, left = fitted + both * leverage[c, d], left + both * scatter[pattern, c, d]
                    moved[pattern, parameter, c, d] = 2 * share * both
                    for term in range(terms if both else 0):
                        pull[parameter, c * terms + term] += 2 * share * both * unexplained[pattern, d, term]
            gradient[parameter] += 2 * share * (sizes[pattern] * own[a, b] - fitted - left)
            room[0, a, b] = room[0, b, a] = sizes[pattern] * own[a, b] - 2 * fitted
            room[1, a, b] = room[1, b, a] = left
        for parameter in range(len(entries)):
            a, b = entries[parameter, 0], entries[parameter, 1]
            for other in range(len(entries) if own[a, a] * own[b, b] else 0):
                c, d = entries[other, 0], entries[other, 1]
                share = (0.5 if a == b else 1.0) * (0.5 if c == d else 1.0)
                for kind in range(2):
                    trace = own[b, c] * room[kind, a, d] + own[b, d] * room[kind, a, c]
                    trace += own[a, c] * room[kind, b, d] + own[a, d] * room[kind, b, c]
                    traces[kind, parameter, other] += share * trace


@inner
def _dot(short: Floats, long: Floats, start: int) -> float:
    total = 0.0
    for place in range(len(short)):
        total += short[place] * long[start + place]
    return total
