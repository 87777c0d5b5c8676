"""Comparing arms on an endpoint that is adjusted for baseline values."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from psitrial.engine.baseline.covariates import Covariates
from psitrial.engine.baseline.fits import Fit
from psitrial.engine.baseline.terms import basis_of, filled
from psitrial.engine.compiled import Bools, Floats, Ints, kernel
from psitrial.engine.families.estimates import Estimates

# Fits of more values than this are not kept.
_KEPT_VALUES = 2_000


def adjusted_fit(
    covariates: Covariates, endpoint: int, arms: Sequence[int], rows: tuple[Floats, Ints, Bools, Floats]
) -> Estimates | None:
    """The regression of these arms, in their order. None if one has no value, or if it has no fit.

    `rows` are participants' values, their arms, whether they count, and their baseline values.
    """
    fit, columns = covariates.adjustments[endpoint]
    table, sizes = np.empty((len(rows[0]), 2 + len(columns))), np.zeros(len(arms), np.int64)
    values, arm, counted, baseline = rows
    values, baseline = np.ascontiguousarray(values), np.ascontiguousarray(baseline)
    n = _gather(values, arm, counted, baseline, np.array(arms), np.array(columns, np.int64), table, sizes)
    if 0 in sizes.tolist():
        return None
    fitted = _fitted if n <= _KEPT_VALUES else _fitted.__wrapped__
    return fitted(fit, tuple(covariates.is_category[column] for column in columns), table[:n].tobytes())


@kernel
def _gather(
    values: Floats,
    arm: Ints,
    counted: Bools,
    baseline: Floats,
    arms: Ints,
    columns: Ints,
    table: Floats,
    sizes: Ints,
) -> int:
    """Gives how many rows of the `table` it fills: a value, its arm's place in `arms`, and the `columns`."""
    n = 0
    for row in range(len(values)):
        # No branch asks for the arm, since a processor cannot predict a random one.
        place, is_in, has_value = 0, 0, counted[row] & (not math.isnan(values[row]))
        for each in range(len(arms)):
            is_its = has_value & (arm[row] == arms[each])
            place, is_in, sizes[each] = place + each * is_its, is_in + is_its, sizes[each] + is_its
        table[n, 0], table[n, 1] = values[row], place
        for column in range(len(columns)):
            table[n, 2 + column] = baseline[row, columns[column]]
        n += is_in
    return n


@lru_cache(maxsize=128)
def _fitted(fit: Fit, is_category: tuple[bool, ...], table: bytes) -> Estimates | None:
    """Kept by its data, because every look asks again for the stages before it."""
    columns = np.frombuffer(table).reshape(-1, 2 + len(is_category)).T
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
