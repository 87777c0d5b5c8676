"""The worked values of docs/statistics.md, and the guarantee itself."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from app.engine.algorithms.thresholds import gaussian_calibration
from app.engine.bounds import mixture_threshold
from app.engine.claims import BEATS, MEETS, SPARES
from app.engine.evidence.binary import log_e_value, pair_log_e_value
from app.engine.looks import Look, review
from app.engine.problem import NOBODY
from app.engine.tally import Tally
from app.engine.truth import Truth
from tests.builders import binary, design_of, document, engine_means, example, normal, run


def case_of(endpoint, limit, first, second, **fields):
    """Two arms with these values. A cap of 200 makes ρ 10."""
    constraints = [{"endpoint": "x", "at_least": limit}]
    design = design_of(
        document("AB", endpoints=[endpoint], constraints=constraints, max_participants=200, **fields)
    )
    arms = np.repeat([0, 1], [len(first), len(second)])
    tally = Tally.empty(design).adding(design, arms, np.array([*first, *second], float)[:, None])
    return design, review(design, replace(Look.start(design), tally=tally))[1]


def evidence(case, other, target):
    return case._finding("better", 0, other, 0, None, 1.0, target).evidence


@pytest.mark.parametrize(
    ("endpoint", "limit", "first", "second", "worked"),
    [
        (normal("x", sd=2, margin=0.5), 0.5, [1.5] * 40, [0] * 60, (3.77027, 8.08534, 3.19528)),
        (binary("x", margin=0.1), 0.4, [1] * 28 + [0] * 12, [1] * 18 + [0] * 42, (4.73496, 8.30626, 5.04018)),
    ],
)
def test_the_worked_values(endpoint, limit, first, second, worked):
    design, case = case_of(endpoint, limit, first, second)
    assert design.problem.rho == 10
    found = evidence(case, 1, 0.0), evidence(case, 1, -endpoint["margin"]), evidence(case, NOBODY, limit)
    assert found == pytest.approx(worked, abs=1e-5)

    # Each claim holds just when its log e-value passes L = log(3 / δ).
    for index, value in enumerate(worked):
        for step, holds in ((-1e-4, True), (1e-4, False)):
            claims = case_of(endpoint, limit, first, second, delta=3 * math.exp(-value - step))[1].claims
            strength = (claims.pairs[BEATS, 0, 1], claims.pairs[SPARES, 1, 0], claims.limits[MEETS, 0, 0])[
                index
            ]
            assert (strength > 1) == holds


def test_the_threshold_counts_pairs_endpoints_and_constraints():
    assert mixture_threshold(design_of(example("cov-boost"))) == pytest.approx(math.log((3 * 190 + 20) / 0.1))


def test_a_pooled_sd_above_the_declared_one_is_used():
    _, case = case_of(normal("x", sd=1), 0, [3, -3] * 20, [3, -3] * 20)
    assert case.sd[0] == pytest.approx(math.sqrt(720 / 78))


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.9])
def test_the_binary_e_value_has_mean_one_at_the_true_rate(rate):
    e_values = [math.exp(log_e_value(events, 50, rate, 7.0)) for events in range(51)]
    assert binom.pmf(np.arange(51), 50, rate) @ e_values == pytest.approx(1)


def test_the_search_over_two_rates_finds_the_minimum_and_its_short_cuts_never_cross_the_threshold():
    rng = np.random.default_rng(0)
    for _ in range(150):
        first, second = (
            (float(rng.choice([0, n, rng.integers(n + 1)])), float(n)) for n in rng.integers(1, 60, 2)
        )
        difference = rng.choice([0, -0.1, 0.25, -0.8])
        grid = np.linspace(max(0, difference) + 1e-9, min(1, 1 + difference) - 1e-9, 400)
        brute = min(log_e_value(*first, x, 5.0) + log_e_value(*second, x - difference, 5.0) for x in grid)
        exact = pair_log_e_value(first, second, difference, 5.0, math.nan)
        assert brute - 0.05 < exact <= brute + 1e-9
        for threshold in (exact - 1, exact - 0.01, exact + 0.01):
            assert (pair_log_e_value(first, second, difference, 5.0, threshold) > threshold) == (
                exact > threshold
            )


def test_the_calibration_function_is_the_exact_one():
    assert [gaussian_calibration(1.151), gaussian_calibration(4.324)] == pytest.approx(
        [2.671, 6.047], abs=1e-3
    )


@pytest.mark.parametrize(
    ("fields", "means"),
    [
        ({}, [[0, 0], [0, 3], [0, 6]]),
        ({"algorithm": "ape", "stopping": "published"}, [[0, 0], [0, 3], [0, 6]]),
        ({"algorithm": "e-cape", "stopping": "published"}, [[0, 0], [0, 3], [0, 6]]),
        (
            {"goal": "cover", "endpoints": [normal("x", margin=0.5), normal("y", margin=0.5)]},
            [[0, 0], [0.5, 3], [1, 6]],
        ),
        ({"goal": "best-per-endpoint"}, [[0, 0], [0, 3], [0, 6]]),
        (
            {
                "endpoints": [binary("x"), binary("y", better="lower")],
                "constraints": [{"endpoint": "y", "at_most": 0.3}],
            },
            [[0.1, 0.3], [0.5, 0.3], [0.9, 0.3]],
        ),
        ({"constraints": [{"weights": {"x": 1, "y": -1}, "at_most": 0}]}, [[0, 0], [1, 1], [2, 2]]),
    ],
)
def test_tied_arms_get_a_false_status_no_more_often_than_delta(fields, means):
    trial = document(delta=0.2, max_participants=300, cohort_size=15, **fields)
    design, means = design_of(trial), engine_means(trial, means)
    truth = Truth(design.problem, means)
    wrong = [
        any(truth.false_statuses(look.status).any() for _, look in run(design, means, seed))
        for seed in range(60)
    ]
    assert np.mean(wrong) <= 0.2
