"""Kernels that the fits share. On a trial's small matrices, NumPy's cost for each call exceeds the work."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psitrial.engine.compiled import Floats, Ints, kernel

# Odd, and with bits that follow no pattern: 2⁶² over the golden ratio.
_MIXER = 0x278DDE6E5FD29F05


@kernel
def invert(matrix: Floats) -> float:
    """A symmetric matrix, in place. Gives its log determinant, or NaN unless it is positive definite."""
    size, log_determinant = len(matrix), 0.0
    for step in range(size):
        own = matrix[step]
        pivot, own[step] = own[step], 1.0
        if not pivot > 0:
            return math.nan
        log_determinant += math.log(pivot)
        for column in range(size):
            own[column] /= pivot
        for place in range(size):
            if place != step:
                row = matrix[place]
                factor, row[step] = row[step], 0.0
                for column in range(size):
                    row[column] -= factor * own[column]
    return log_determinant


def inverse_of(matrix: Floats) -> Floats | None:
    """Of a symmetric matrix. None unless it is positive definite."""
    inverse = matrix.copy()
    return None if math.isnan(invert(inverse)) else inverse


@kernel
def newton_step(terms: Floats, weights: Floats, scores: Floats, inverse: Floats, step: Floats) -> float:
    """Of a generalised linear model, given each participant's information and score for their predictor.

    It fills the `step` and the `inverse` of the information. Gives score · step, or NaN if there is no step.
    """
    size, promise = len(step), 0.0
    for term in range(size):
        step[term] = 0.0
        for other in range(size):
            inverse[term, other] = 0.0
    for person in range(len(terms)):
        for term in range(size):
            weight = weights[person] * terms[person, term]
            if weight:
                for other in range(size):
                    inverse[term, other] += weight * terms[person, other]
    if math.isnan(invert(inverse)):
        return math.nan
    for term in range(size):
        score = 0.0
        for person in range(len(terms)):
            score += scores[person] * terms[person, term]
        # So far the step has only the earlier terms' scores, and the inverse is symmetric.
        promise += score * (2 * step[term] + score * inverse[term, term])
        for other in range(size):
            step[other] += score * inverse[term, other]
    return promise


def distinct_rows(*columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """Each row's number among the distinct rows, in the order in which they come, and each one's first."""
    table, rows = np.array(columns, np.float64), len(columns[0])
    table += 0.0  # gives −0 the bits of 0
    labels, firsts, places = (
        np.zeros(rows, np.int64),
        np.empty(rows, np.int64),
        np.zeros(2 << rows.bit_length(), np.int32),
    )
    return labels, firsts[: _label(table.view(np.int64), places, labels, firsts)]


@kernel
def _label(bits: Ints, places: NDArray[np.int32], labels: Ints, firsts: Ints) -> int:
    """`places` is a hash table of labels, counted from 1. Until a row has its label, that holds its hash."""
    for column in range(len(bits)):
        for row in range(len(labels)):
            mixed = (labels[row] ^ bits[column, row] ^ (bits[column, row] >> 32)) * _MIXER
            labels[row] = mixed ^ (mixed >> 32)
    found = 0
    for row in range(len(labels)):
        place, differences = labels[row], 1
        while differences:
            place = (place + 1) & (len(places) - 1)
            if not places[place]:
                firsts[found] = row
                places[place] = found = found + 1
            first, differences = firsts[places[place] - 1], 0
            for column in range(len(bits)):
                differences |= bits[column, row] ^ bits[column, first]
        labels[row] = places[place] - 1
    return found
