"""Baseline values as the terms of a regression."""

import math
from collections.abc import Sequence

import numpy as np

from psitrial.engine.compiled import Bools, Floats, kernel, least, most

VALUES_PER_TERM = 5
# So that a site for each participant cannot make a fit slow.
MOST_TERMS = 200
# Of a category. Other levels are whole numbers from 0.
MISSING_LEVEL = -1.0
_DEPENDENT = 1e-8
_FEW_TERMS = 7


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
    The intercept comes first.
    """
    n = len(baseline)
    room = min(n // VALUES_PER_TERM, MOST_TERMS) - arms
    if room < 0:
        return None
    columns, kinds = (
        np.array(filled(baseline, is_category).T, np.float64, order="C"),
        np.array(is_category, np.bool_),
    )
    # Most have few terms, and need not set memory aside for many.
    for terms in dict.fromkeys([min(room, _FEW_TERMS), room]):
        rows = np.zeros((1 + terms, n))
        if count := _lay_out(columns, kinds, np.empty(2 + terms), rows):
            return rows[: _orthonormalise(rows[:count])].T
    return None


@kernel
def _lay_out(columns: Floats, is_category: Bools, levels: Floats, rows: Floats) -> int:
    """Fills the `rows` with terms of at most unit size, and gives their number. 0 if they do not fit."""
    count, n = 1, rows.shape[1]
    for person in range(n):
        rows[0, person] = 1.0
    for place in range(len(columns)):
        column = columns[place]
        if is_category[place]:
            found, levels[0] = 1, column[0]
            for person in range(n):
                # Every level is tried, since a processor cannot predict where a search would stop.
                level = found
                for other in range(found):
                    level = other if levels[other] == column[person] else level
                if level == found:
                    if count + found > len(rows):
                        return 0
                    levels[found], found = column[person], found + 1
                rows[count + level - 1, person] += level > 0
            count += found - 1
            continue
        low, high = math.inf, -math.inf
        for person in range(n):
            low, high = least(column[person], low), most(column[person], high)
        if low < high:
            if count == len(rows):
                return 0
            for person in range(n):
                rows[count, person] = (column[person] - (low + high) / 2) / ((high - low) / 2)
            count += 1
    return count


@kernel
def _orthonormalise(rows: Floats) -> int:
    """Gram and Schmidt's method. The independent rows come first, and it gives their number."""
    kept, n = 0, rows.shape[1]
    for place in range(len(rows)):
        row, length, before = rows[place], math.sqrt(n), math.inf
        # A row that loses much of its length keeps rounding errors, which another pass takes out.
        while _DEPENDENT * math.sqrt(n) < length < before / 2:
            taken = squares = 0.0
            for other in range(kept):
                share = 0.0
                for person in range(n):
                    share += row[person] * rows[other, person]
                for person in range(n):
                    row[person] -= share * rows[other, person]
                taken += share * share
            for person in range(n):
                squares += row[person] * row[person]
            length, before = math.sqrt(squares), math.sqrt(squares + taken)
        if length > _DEPENDENT * math.sqrt(n):
            for person in range(n):
                rows[kept, person] = row[person] / length
            kept += 1
    return kept


def strata_of(baseline: Floats, is_category: Sequence[bool], arms: int = 2) -> Floats:
    """A number for each participant's combination of levels."""
    return np.unique(filled(baseline, is_category), axis=0, return_inverse=True)[1].ravel().astype(np.float64)
