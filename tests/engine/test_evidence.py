"""The worked values of docs/statistics.md, and the guarantee itself."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.claims.standing import BEATS, MEETS, SPARES
from psitrial.engine.course import Course
from psitrial.engine.families.binary import log_e_value, pair_log_e_value
from psitrial.engine.looks import review
from psitrial.engine.parts import Look
from psitrial.engine.problem import NOBODY
from psitrial.engine.tally import Tally
from psitrial.engine.truth import Truth
from psitrial.methods.anytime.stopping.mixture import mixture_threshold
from psitrial.methods.anytime.stopping.published_bounds import gaussian_calibration
from tests.builders import binary, design_of, document, engine_means, example, normal, run


def case_of(endpoint, limit, first, second, **fields):
    """Two arms with these values. A cap of 200 makes ρ 10."""
    constraints = [{"endpoint": "x", "at_least": limit}]
    fields = {"max_participants": 200, "stopping": "mixture"} | fields
    design = design_of(document("AB", endpoints=[endpoint], constraints=constraints, **fields))
    arms = np.repeat([0, 1], [len(first), len(second)])
    tally = Tally.empty(design).adding(design, arms, np.array([*first, *second], float)[:, None])
    return design, review(design, Look.start(design)._replace(tally=tally))[1]


def evidence(case, other, target):
    return case.examine(Claim(0, other, 0, 1.0, target)).evidence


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
            claims = case_of(endpoint, limit, first, second, delta=3 * math.exp(-value - step))[1]
            strength = (claims.pairs[BEATS, 0, 1], claims.pairs[SPARES, 1, 0], claims.limits[MEETS, 0, 0])[
                index
            ]
            assert (strength > 1) == holds


def test_the_threshold_counts_pairs_endpoints_and_constraints():
    assert mixture_threshold(design_of(example("cov-boost"))) == pytest.approx(math.log((3 * 190 + 20) / 0.1))


def test_a_pooled_sd_above_the_declared_one_is_used():
    _, case = case_of(normal("x", sd=1), 0, [3, -3] * 20, [3, -3] * 20)
    assert case.sd[0, 0] == pytest.approx(math.sqrt(720 / 78))


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.9])
def test_the_binary_e_value_has_mean_one_at_the_true_rate(rate):
    e_values = [math.exp(log_e_value(events, 50, rate, 7.0)) for events in range(51)]
    assert binom.pmf(np.arange(51), 50, rate) @ e_values == pytest.approx(1)


@pytest.mark.slow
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


@pytest.mark.slow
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
    truth = Truth(design, means)
    wrong = [
        any(truth.false_statuses(look.status).any() for _, look in run(design, means, seed))
        for seed in range(60)
    ]
    assert np.mean(wrong) <= 0.2


LOOKS, STAGE, STEP, LEVEL = 8, 40, 0.98, 0.6


def crossing_rate(paths=100_000):
    """How often two tied arms on a limit get a false status, by the formulas of docs/statistics.md alone."""
    n, rho, threshold = STAGE * np.arange(1, LOOKS + 1), 2 * STAGE * LOOKS / 20, math.log(3 / LEVEL)
    ups = np.random.default_rng(0).binomial(STAGE, 0.5, (2, paths, LOOKS)).cumsum(axis=2)
    means, spread, penalty = STEP * (2 * ups - n) / n, (n + rho) / n**2, np.log1p(n / rho) / 2
    on_limit = (means**2 / (2 * spread) - penalty > threshold).any(axis=(0, 2))
    apart = (means[0] - means[1]) ** 2 / (4 * spread) - 2 * penalty > threshold
    # An arm is dominated only by one that is acceptable, which on the limit is a false status itself.
    acceptable = (means > 0) & (means**2 / (2 * spread) - penalty > threshold)
    infeasible = (means < 0) & (means**2 / (2 * spread) - penalty > threshold)
    assert on_limit.mean() <= 2 * LEVEL / 3 and apart.any(axis=1).mean() <= LEVEL / 3
    return (infeasible.any(axis=0) | (acceptable.any(axis=0) & apart)).any(axis=1).mean()


@pytest.mark.slow
@pytest.mark.parametrize(("nats_too_low", "agrees"), [(0, True), (0.7, False), (-0.7, False)])
def test_tied_arms_err_just_as_often_as_the_threshold_implies(nats_too_low, agrees):
    trial = document(
        "AB",
        endpoints=[normal("x")],
        constraints=[{"endpoint": "x", "at_least": 0}],
        algorithm="uniform",
        burn_in_per_arm=STAGE,
        cohort_size=2 * STAGE,
        max_participants=2 * STAGE * LOOKS,
        delta=LEVEL,
    )
    design, runs, wrong = design_of(trial), 1_500, 0
    design = replace(design, delta=LEVEL * math.exp(nats_too_low))
    truth, rng = Truth(design, np.zeros((2, 1))), np.random.default_rng(1)
    for _ in range(runs):
        course = Course(design, b"")
        # Values of ±STEP are sub-Gaussian, and their sample SD never passes the declared 1.
        looks = course.at_once(lambda first, arms: np.where(rng.random((len(arms), 1)) < 0.5, STEP, -STEP))
        wrong += any(truth.false_statuses(course.look.status).any() for _ in looks)
    expected = crossing_rate()
    assert (abs(wrong / runs - expected) < 3 * math.sqrt(expected * (1 - expected) / runs)) == agrees
