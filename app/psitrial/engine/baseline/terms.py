"""Baseline values as the terms of a regression."""

from collections.abc import Sequence

import numpy as np

from psitrial.engine.compiled import Floats

VALUES_PER_TERM = 5
# So that a site for each participant cannot make a fit slow.
MOST_TERMS = 200
# Of a category. Other levels are whole numbers from 0.
MISSING_LEVEL = -1.0
_DEPENDENT = 1e-8


def filled(baseline: Floats, is_category: Sequence[bool]) -> Floats:
    """A missing number takes the mean of the others, if there are any. A missing level is a level."""
    missing = np.isnan(baseline)
    if not missing.any():
        return baseline
    with np.errstate(invalid="ignore"):
        means = np.where(missing, 0, baseline).sum(axis=0) / (~missing).sum(axis=0)
    return np.where(missing, np.where(is_category, MISSING_LEVEL, means), baseline)


def basis_of(baseline: Floats, is_category: Sequence[bool], arms: int = 2) -> Floats | None:
    """[participant, term]: orthonormal, for the intercept and the covariates. None with too few values.

    The terms are the intercept, each arm but one, each number that varies, and each level present but one.
    """
    n = len(baseline)
    room = min(n // VALUES_PER_TERM, MOST_TERMS) - arms
    if room < 0:
        return None
    columns = [np.ones(n)]
    for column, category in zip(filled(baseline, is_category).T, is_category, strict=True):
        if category:
            columns += [column == level for level in sorted(set(column.tolist()))[1 : room + 2]]
        elif column.min() < column.max():
            centred = column - column.mean()
            columns.append(centred / np.abs(centred).max())
        if len(columns) - 1 > room:
            return None
    basis, sizes, _ = np.linalg.svd(np.array(columns).T, full_matrices=False)
    return np.asarray(basis[:, sizes > _DEPENDENT * sizes[0]])


def strata_of(baseline: Floats, is_category: Sequence[bool], arms: int = 2) -> Floats:
    """A number for each participant's combination of levels."""
    return np.unique(filled(baseline, is_category), axis=0, return_inverse=True)[1].ravel().astype(np.float64)
