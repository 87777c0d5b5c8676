import math

import numpy as np
import pytest

from psitrial.engine.matrices import distinct_rows, inverse_of, invert, newton_step


@pytest.mark.parametrize("levels", [1, 3, 1_000])
def test_rows_share_a_label_only_if_they_are_equal(levels):
    table = np.random.default_rng(0).integers(levels, size=(2_000, 2)) * [1.0, 0.1]
    table[::2] = np.where(table[::2], table[::2], -0.0)
    labels, firsts = distinct_rows(*table.T)
    assert firsts.tolist() == sorted(np.unique(table, axis=0, return_index=True)[1])
    assert (table[firsts][labels] == table).all()


def test_a_newton_step_solves_the_weighted_normal_equations():
    rng = np.random.default_rng(0)
    terms, weights, scores = rng.normal(size=(30, 4)), rng.random(30), rng.normal(size=30)
    information, inverse, step = (terms.T * weights) @ terms, np.empty((4, 4)), np.empty(4)
    assert newton_step(terms, weights, scores, inverse, step) == pytest.approx(scores @ terms @ step)
    assert step == pytest.approx(np.linalg.solve(information, scores @ terms))
    assert invert(inverse) == pytest.approx(-np.linalg.slogdet(information)[1])
    assert inverse == pytest.approx(information)


@pytest.mark.parametrize("corner", [1.0, 0.5, math.nan])
def test_a_matrix_that_is_not_positive_definite_has_no_inverse(corner):
    assert inverse_of(np.array([[1.0, 1.0], [1.0, corner]])) is None
