"""The mixed model of some participants of a trial, by the trial's own arms and columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psitrial.engine.baseline.mixed import FEWEST_VALUES, MixedEstimates, MixedFit, mixed_fit
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.estimates import Effect
from psitrial.engine.parts import Design


class ArmsFit(NamedTuple):
    """At one visit."""

    arms: tuple[int, ...]  # those that have enough values there, in the order of `estimates`
    model: MixedFit
    visit: int
    adjusted: bool  # for the endpoint's covariates
    left_out: tuple[int, ...]  # the columns of the visits that the fallback has left out

    @property
    def estimates(self) -> MixedEstimates:
        return self.model.at(self.visit)

    def among(self, arms: Sequence[int]) -> MixedEstimates | None:
        """In that order. None if one of them is not in the fit."""
        if not set(arms) <= set(self.arms):
            return None
        return self.estimates.among([self.arms.index(arm) for arm in arms])

    def effect(self, *arms: int) -> Effect | None:
        """Of one arm, or of one less another."""
        estimates = self.among(arms)
        return estimates.effect(*range(len(arms))) if estimates else None

    def size(self, arm: int) -> int:
        """Those with a value at any of its visits."""
        return len(self.estimates.residuals[self.arms.index(arm)])


def fit_visits(
    design: Design,
    measure: int,
    arm: Ints,
    values: Floats,
    baseline: Floats | None = None,
    stages: Ints | None = None,
) -> ArmsFit | None:
    """It is adjusted if it is given a `baseline`, and has a term for each of several `stages`."""
    columns, primary = design.visits[measure]
    has_enough = np.bincount(arm[~np.isnan(values[:, measure])], minlength=design.arms) >= FEWEST_VALUES
    if not has_enough.any():
        return None
    terms, is_category = list[Floats](), list[bool]()
    if (
        baseline is not None
        and design.covariates
        and (adjustment := design.covariates.adjustments.get(primary))
    ):
        terms += [baseline[:, column] for column in adjustment.columns]
        is_category += [design.covariates.is_category[column] for column in adjustment.columns]
    has_covariates = bool(terms)
    if stages is not None and np.ptp(stages):
        terms, is_category = [*terms, stages.astype(np.float64)], [*is_category, True]
    rows, visit, numbers = has_enough[arm], columns.index(measure), has_enough.cumsum() - 1
    (kept,) = rows.nonzero()
    table = np.array(terms).T.take(kept, 0) if terms else None
    fit = mixed_fit(values.take(kept, 0).take(columns, 1), visit, numbers[arm[kept]], table, is_category)
    if fit is None:
        return None
    return ArmsFit(
        tuple(has_enough.nonzero()[0].tolist()),
        fit,
        visit,
        has_covariates and fit.adjusted,
        tuple(column for place, column in enumerate(columns) if place not in fit.visits),
    )


def with_mixed_means(design: Design, means: Floats, arm: Ints, values: Floats) -> Floats:
    """`means` [arm, measure], with each visit's from its model, which has no covariates."""
    whole, present = dict[tuple[int, ...], ArmsFit](), np.count_nonzero(np.bincount(arm))
    for measure, (columns, _) in design.visits.items():
        if fit := whole.get(columns) or fit_visits(design, measure, arm, values):
            means[list(fit.arms), measure] = fit.model.means(columns.index(measure))
            if not fit.left_out and len(fit.arms) == present:
                # It is then the model of its other visits too.
                whole[columns] = fit
    return means
