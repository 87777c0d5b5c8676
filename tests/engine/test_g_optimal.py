import numpy as np
import pytest

from psitrial.engine.geometry.g_optimal import TOLERANCE, optimal_counts, optimal_weights


def largest_variance(points, weights):
    return np.einsum("ij,jk,ik->i", points, np.linalg.pinv(points.T * weights @ points), points).max()


def random_points(arms, rank, columns):
    rng = np.random.default_rng(arms)
    return rng.normal(size=(arms, rank)) @ rng.normal(size=(rank, columns))


SHAPES = [(1, 1, 3), (5, 1, 1), (4, 4, 4), (30, 2, 6), (60, 8, 8), (200, 12, 20)]


@pytest.mark.parametrize(("arms", "rank", "columns"), SHAPES)
def test_the_design_meets_the_kiefer_wolfowitz_bound(arms, rank, columns):
    points = random_points(arms, rank, columns)
    weights = optimal_weights(points)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert rank - 1e-6 <= largest_variance(points, weights) <= rank * (1 + TOLERANCE) + 1e-6


def test_a_quadratic_in_dose_takes_the_ends_and_the_middle():
    dose = np.linspace(-1, 1, 5)
    assert optimal_counts(np.column_stack([dose**0, dose, dose**2]), 30).tolist() == [10, 0, 10, 0, 10]


@pytest.mark.parametrize(("arms", "rank", "columns"), SHAPES)
def test_whole_numbers_add_up_span_the_arms_and_lose_little(arms, rank, columns):
    points = random_points(arms, rank, columns)
    for participants in (rank, rank + 1, 3 * rank, 45 * rank, 5_000):
        counts = optimal_counts(points, participants)
        assert counts.sum() == participants
        assert np.linalg.matrix_rank(points[counts > 0]) == rank
        if participants >= 45 * rank:
            assert largest_variance(points, counts) <= 1.1 * rank / participants


def test_too_few_participants_go_to_different_arms():
    assert sorted(optimal_counts(np.eye(4), 2)) == [0, 0, 1, 1]
