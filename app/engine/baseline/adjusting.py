"""Comparing arms on an endpoint that is adjusted for baseline values."""

import numpy as np

from app.engine.baseline.covariates import Covariates
from app.engine.baseline.terms import basis_of, filled
from app.engine.compiled import Bools, Floats, Ints
from app.engine.families.base import Effect


def adjusted_effect(
    covariates: Covariates, endpoint: int, values: Floats, first: Bools, baseline: Floats
) -> Effect | None:
    """Of the participants in the `first` arm over the others. None if the unadjusted one must serve."""
    basis = None if first.all() or not first.any() else _basis(covariates, endpoint, baseline)
    return None if basis is None else covariates.adjustments[endpoint].fit.effect(values, first, basis)


def residuals_of(
    covariates: Covariates, endpoint: int, values: Floats, arms: Ints, baseline: Floats
) -> Floats:
    """Of one linear fit over all arms. The values themselves if they are too few."""
    basis = _basis(covariates, endpoint, baseline)
    if basis is None:
        return values
    terms = np.column_stack([basis, arms[:, None] == np.unique(arms)])
    return np.asarray(values - terms @ np.linalg.lstsq(terms, values)[0])


def filled_by_stage(baseline: Floats, stages: Ints, is_category: list[bool]) -> Floats:
    """A missing number takes the mean of its stage, over all arms."""
    if not np.isnan(baseline).any():
        return baseline
    return np.concatenate([filled(baseline[stages == stage], is_category) for stage in np.unique(stages)])


def _basis(covariates: Covariates, endpoint: int, baseline: Floats) -> Floats | None:
    columns = covariates.adjustments[endpoint].columns
    return basis_of(baseline[:, columns], [covariates.is_category[column] for column in columns])
