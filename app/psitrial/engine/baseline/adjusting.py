"""Comparing arms on an endpoint that is adjusted for baseline values."""

from functools import lru_cache

import numpy as np

from psitrial.engine.baseline.covariates import Covariates
from psitrial.engine.baseline.fits import Fit
from psitrial.engine.baseline.terms import basis_of, filled
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.estimates import Estimates

# Fits of more values than this are not kept.
_KEPT_VALUES = 2_000


def adjusted_fit(
    covariates: Covariates, endpoint: int, values: Floats, arms: Ints, baseline: Floats
) -> Estimates | None:
    """The regression of arms that are numbered from 0, and each have a value. None if it has no fit."""
    fit, columns = covariates.adjustments[endpoint]
    table = np.array([values, arms, *(baseline[:, column] for column in columns)]).tobytes()
    fitted = _fitted if len(values) <= _KEPT_VALUES else _fitted.__wrapped__
    return fitted(fit, tuple(covariates.is_category[column] for column in columns), table)


@lru_cache(maxsize=128)
def _fitted(fit: Fit, is_category: tuple[bool, ...], table: bytes) -> Estimates | None:
    """Kept by its data, because every look asks again for the stages before it."""
    columns = np.frombuffer(table).reshape(2 + len(is_category), -1)
    arms = columns[1].astype(np.int64)
    basis = fit.terms(columns[2:].T, is_category, int(arms.max()) + 1)
    return None if basis is None else fit.estimates(columns[0], arms, basis)


def residuals_of(
    covariates: Covariates, endpoint: int, values: Floats, arms: Ints, baseline: Floats
) -> Floats:
    """Of one linear fit over all arms. The values themselves if they are too few."""
    columns = covariates.adjustments[endpoint].columns
    basis = basis_of(baseline[:, columns], [covariates.is_category[column] for column in columns])
    if basis is None:
        return values
    terms = np.column_stack([basis, arms[:, None] == np.unique(arms)])
    return np.asarray(values - terms @ np.linalg.lstsq(terms, values)[0])


def filled_by_stage(baseline: Floats, stages: Ints, is_category: list[bool]) -> Floats:
    """Mean imputation: a missing number takes the mean of its stage, over all arms."""
    if not np.isnan(baseline).any():
        return baseline
    return np.concatenate([filled(baseline[stages == stage], is_category) for stage in np.unique(stages)])
