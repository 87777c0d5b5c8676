"""The mixed model for repeated measures (MMRM), and what takes its place if it has no fit.

Every arm and covariate has its own effect at each visit. docs/visits.md has the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from psitrial.engine.baseline.reml import Patterns, Point, Reml, Slopes
from psitrial.engine.baseline.terms import VALUES_PER_TERM, basis_of
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.estimates import Effect, Estimates

# Of an arm at a visit. With fewer it has no variance of its own there.
FEWEST_VALUES = 2
# Terms × visits, so that a site for every few participants cannot make a fit slow.
MOST_COEFFICIENTS = 400
# Fits of more values than this are not kept.
_KEPT_VALUES = 20_000
_ROUNDING = 1e-10


class VisitModel(NamedTuple):
    """The model that estimates one visit's means."""

    columns: tuple[int, ...]  # of its visits, in their order
    primary: int  # the column that claims are about. Its adjustment is the model's


@dataclass(frozen=True, eq=False)
class MixedEstimates(Estimates):
    """At one visit. `freedom` is the least that any difference has. See `MixedFit._residuals` too."""

    slopes: (
        Floats  # [parameter, arm, arm]: the derivatives of `covariance` by those of the visits' covariance
    )
    of_parameters: Floats  # their own covariance
    # The rest is for the guard.
    shifts: Floats  # by arm: what a slope of its own adds to its mean
    added: Floats  # [arm, arm]: what estimating the parameters and those slopes adds to `covariance`
    variances: Floats  # by arm: of its mean under the model, were the covariates' effects known
    sizes: Ints  # by arm: those who were seen at the visit
    spent: float  # the residual degrees of freedom without the covariates, as a multiple of those with them

    def effect(self, arm: int, other: int | None = None) -> Effect:
        each = np.eye(len(self.means))
        contrast = each[[arm]] - (0 if other is None else each[[other]])
        freedom = _satterthwaite(contrast, self.covariance, self.slopes, self.of_parameters)
        return super().effect(arm, other)._replace(freedom=freedom)

    def welch(self, contrast: Floats) -> Effect:
        """Each arm has the variance of its own residuals, and its own slope on the other visits."""
        own = (squares := contrast * contrast) * self._own_variances
        ratio = (in_all := float(own.sum())) / (squares @ self.variances)
        variance = float(contrast @ (ratio * self.covariance + self.added) @ contrast)
        freedom = float(in_all * in_all / (own @ (own / (self.sizes - 1)))) / self.spent
        return Effect(float(contrast @ (self.means + self.shifts)), math.sqrt(variance), freedom)

    @cached_property
    def _own_variances(self) -> Floats:
        squares = np.array([own @ own / len(own) ** 2 for own in self.residuals])
        return np.asarray(squares * self.sizes / (self.sizes - 1) * self.spent)

    def among(self, arms: list[int]) -> "MixedEstimates | None":
        """The same fit, of some of its arms. None if no value varies in them, so that they have no guard."""
        residuals, variances = [self.residuals[arm] for arm in arms], self.variances[arms]
        if all(own @ own <= _ROUNDING * variance for own, variance in zip(residuals, variances, strict=True)):
            return None
        covariance, slopes, added = (
            each.take(arms, -2).take(arms, -1) for each in (self.covariance, self.slopes, self.added)
        )
        return MixedEstimates(
            self.means[arms],
            covariance,
            _satterthwaite(_differences(len(arms)), covariance, slopes, self.of_parameters),
            slopes,
            self.of_parameters,
            self.shifts[arms],
            added,
            variances,
            self.sizes[arms],
            self.spent,
            residuals=residuals,
        )


@cache
def _differences(arms: int) -> Floats:
    """Of every two arms. One arm alone has its mean."""
    each = np.eye(arms)
    return np.array([one - other for one, other in combinations(each, 2)] or each)


def _satterthwaite(contrasts: Floats, covariance: Floats, slopes: Floats, of_parameters: Floats) -> float:
    """The least degrees of freedom among the contrasts."""
    variances, gradients = (((contrasts @ each) * contrasts).sum(axis=-1) for each in (covariance, slopes))
    return float((2 * variances**2 / ((of_parameters @ gradients) * gradients).sum(axis=0)).min())


class _OfMeans(NamedTuple):
    """By visit, the small part of a fit's derivatives that is about the arms' means. The rest is not kept."""

    covariance: Floats  # [visit, arm, arm]
    slopes: Floats  # [visit, parameter, arm, arm]: its derivatives
    moves: Floats  # [visit, parameter, arm]: those of the means
    of_parameters: Floats

    @classmethod
    def of(cls, point: Point, slopes: Slopes, arms: int) -> "_OfMeans":
        (visits, terms), size = point.coefficients.shape, len(point.variance)
        rows = point.variance.reshape(visits, terms, size)[:, :arms]
        moved = (slopes.of_precision.reshape(-1, size) @ rows.swapaxes(1, 2)).reshape(visits, -1, size, arms)
        each = np.arange(visits)
        return cls(
            rows.reshape(visits, arms, visits, terms)[each, :, each, :arms],
            rows[:, None] @ moved,
            slopes.of_coefficients.reshape(-1, visits, terms)[..., :arms].swapaxes(0, 1),
            np.asarray(2 * np.linalg.inv(slopes.observed)),
        )


@dataclass(frozen=True, eq=False)
class MixedFit:
    """Of arms that are numbered from 0. Its methods take a visit by its place among those that were given."""

    visits: tuple[int, ...]  # those that are in it
    adjusted: bool
    _arms: Ints
    _terms: Floats
    _values: Floats  # less `_centre`, in `_unit`s
    _centre: Floats
    _unit: Floats
    _patterns: Patterns
    _ranks: Ints
    _point: Point
    _of_means: _OfMeans

    def at(self, visit: int) -> MixedEstimates:
        """Least squares means, at the mean covariates of everyone in the fit."""
        if visit not in self._found:
            self._found[visit] = self._estimates(self.visits.index(visit))
        return self._found[visit]

    def means(self, visit: int) -> Floats:
        """Those of `at`, which takes much longer."""
        place = self.visits.index(visit)
        coefficients = self._point.coefficients[place, : self._arms.max() + 1]
        return np.asarray(coefficients * self._unit[place] + self._centre[place])

    def _estimates(self, place: int) -> MixedEstimates:
        sizes = np.bincount(self._arms[~np.isnan(self._values[:, place])])
        unit = self._unit[place]
        covariance, slopes = (
            self._of_means.covariance[place] * unit**2,
            self._of_means.slopes[place] * unit**2,
        )
        moves, of_parameters = self._of_means.moves[place] * unit, self._of_means.of_parameters
        shifts, of_shifts = self._own_slopes(place)
        return MixedEstimates(
            self.means(self.visits[place]),
            covariance,
            _satterthwaite(_differences(len(sizes)), covariance, slopes, of_parameters),
            slopes,
            of_parameters,
            shifts,
            moves.T @ of_parameters @ moves + np.diag(of_shifts),
            self._variances[:, place, place] * unit**2,
            sizes,
            float((sizes.sum() - len(sizes)) / (sizes.sum() - self._ranks[place])),
            residuals=self._residuals(place),
        )

    def _residuals(self, place: int) -> list[Floats]:
        """By arm: what each participant adds to the error of its mean, times its number of participants.

        With no value missing these are the ordinary residuals at the visit.
        """
        variances = self._variances[:, place] * self._unit[place]
        shares = np.einsum("pv,pv->p", self._weighted, variances.take(self._arms, 0))
        return [(own := shares[self._arms == arm]) * len(own) for arm in range(len(self._variances))]

    def _own_slopes(self, place: int) -> tuple[Floats, Floats]:
        """By arm: how far its mean moves if it has its own slope on the model's prediction, and the variance.

        The model predicts a missing value with slopes that all arms share. An arm that varies more at this
        visit has steeper ones, so its mean is biased if those who left it were not typical.
        """
        point, arms, seen = self._point, self._arms, ~np.isnan(self._values[:, place])
        # Each value as it is predicted from the covariates and the other visits, and its departure from that.
        surprise = self._weighted[seen, place] / point.weights[self._patterns.of[seen], place, place]
        predicted = self._terms @ point.coefficients[place] + self._weighted @ point.covariance[place]
        predicted[seen] -= surprise
        total, sizes = partial(np.bincount, arms[seen]), np.bincount(arms[seen])
        predicted -= (total(predicted[seen]) / sizes)[arms]
        surprise -= (total(surprise) / sizes)[arms[seen]]
        gaps, squares = np.bincount(arms, predicted) / np.bincount(arms), total(predicted[seen] ** 2)
        squares = np.where((sizes >= VALUES_PER_TERM) & (squares > _ROUNDING), squares, np.inf)
        slopes, unit = total(predicted[seen] * surprise) / squares, self._unit[place]
        return slopes * gaps * unit, total(surprise**2) / (sizes - 1) / squares * (gaps * unit) ** 2

    @cached_property
    def _weighted(self) -> Floats:
        """[participant, visit]: their residuals, times the inverse of their covariance."""
        left = np.where(np.isnan(self._values), 0, self._values - self._terms @ self._point.coefficients.T)
        return np.asarray(np.einsum("pvw,pw->pv", self._point.weights.take(self._patterns.of, 0), left))

    @cached_property
    def _variances(self) -> Floats:
        """[arm, visit, visit]"""
        arms, weights = np.arange(self._arms.max() + 1), self._point.weights
        sums = self._patterns.products[:, arms, arms].T @ weights.reshape(len(weights), -1)
        return np.asarray(np.linalg.inv(sums.reshape(len(arms), *weights.shape[1:])))

    @cached_property
    def _found(self) -> dict[int, MixedEstimates]:
        return {}


def mixed_fit(
    values: Floats, visit: int, arms: Ints, baseline: Floats | None = None, is_category: Sequence[bool] = ()
) -> MixedFit | None:
    """The fullest model that has a fit at `visit`, where each arm has `FEWEST_VALUES`.

    `values` are [participant, visit]. Other visits are left out, the earliest first, and then the covariates.
    """
    counts = (arms == np.arange(arms.max() + 1)[:, None]) @ (~np.isnan(values)).astype(np.float64)
    usable = [
        each for each, n in enumerate(counts.min(axis=0).tolist()) if each != visit and n >= FEWEST_VALUES
    ]
    fitted = _fitted if values.size <= _KEPT_VALUES else _fitted.__wrapped__
    for covariates in dict.fromkeys([tuple(is_category), ()]):
        for first in range(len(usable) + 1):
            kept = sorted([*usable[first:], visit])
            table = [
                arms[:, None],
                values.take(kept, 1),
                *([baseline] if covariates and baseline is not None else []),
            ]
            if fit := fitted(tuple(kept), covariates, np.concatenate(table, axis=1).tobytes()):
                return fit
    return None


@lru_cache(maxsize=64)
def _fitted(visits: tuple[int, ...], is_category: tuple[bool, ...], table: bytes) -> MixedFit | None:
    """Kept by its data, because its visits share it, and every look asks again for the stages before it."""
    rows = np.frombuffer(table).reshape(-1, 1 + len(visits) + len(is_category))
    seen = ~np.isnan(rows[:, 1 : 1 + len(visits)].T.copy())  # by visit, along which NumPy sums faster
    if not (has_any := seen.any(axis=0)).all():
        rows, seen = rows.compress(has_any, 0), seen.compress(has_any, 1)
    arms, baseline = rows[:, 0].astype(np.int64), rows[:, 1 + len(visits) :]
    count = int(arms.max()) + 1
    terms = np.eye(count).take(arms, 0)
    if is_category:
        if (covariates := _centred(baseline, is_category, count)) is None:
            return None
        terms = np.concatenate([terms, covariates], axis=1)
    sizes, by_visit = seen.sum(axis=1), rows[:, 1 : 1 + len(visits)].T.copy()
    centre = by_visit.sum(axis=1, where=seen) / sizes
    by_visit -= centre[:, None]
    unit = np.sqrt((by_visit * by_visit).sum(axis=1, where=seen) / sizes)
    if (unit <= _ROUNDING * np.abs(centre)).any() or terms.shape[1] * len(visits) > MOST_COEFFICIENTS:
        return None
    values = (by_visit / unit[:, None]).T
    reml = Reml(patterns := Patterns.in_data(terms, values))
    needed = np.maximum(reml.ranks + len(visits), VALUES_PER_TERM * reml.ranks * bool(is_category))
    is_confounded = reml.idle.any() and np.ptp(reml.idle[:, :count], axis=1).max() > math.sqrt(_ROUNDING)
    if (sizes < needed).any() or is_confounded or not (found := reml.maximum()):
        return None
    point, slopes = found
    if point.covariance.diagonal().min() < _ROUNDING:
        return None
    data = arms, terms, values, centre, unit, patterns
    return MixedFit(visits, bool(is_category), *data, reml.ranks, point, _OfMeans.of(point, slopes, count))


def _centred(baseline: Floats, is_category: Sequence[bool], arms: int) -> Floats | None:
    """[participant, term] for the covariates, each with mean 0 and variance 1. None with too few values."""
    if (basis := basis_of(baseline, is_category, arms)) is None:
        return None
    return np.asarray(basis[:, 1:] * math.sqrt(len(basis)))
