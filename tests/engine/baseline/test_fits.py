"""The two fits against R's `lm`, `glm` and `sandwich`. `lm_glm.R` made the values."""

import csv

import numpy as np
import pytest

from psitrial.engine.baseline.fits import ANCOVA, LOGISTIC
from psitrial.engine.baseline.terms import basis_of
from psitrial.engine.families.negative_binomial import fit_counts
from psitrial.qualification.reference import values_from_r

IN_R = values_from_r("lm_glm")
ARMS = np.arange(40) % 2


def agrees_with_r(columns, case):
    arms = np.array(columns["arm"][: case["rows"]])
    names = [case["value"], *case["numbers"], *case["categories"]]
    table = np.array([columns[name][: case["rows"]] for name in names], float).T
    kept = np.isin(arms, case["arms"]) & ~np.isnan(table[:, 0])
    basis = basis_of(table[kept, 1:], [name in case["categories"] for name in names[1:]])
    fit = LOGISTIC if case["binary"] else ANCOVA
    effect = fit.estimates(table[kept, 0], (arms[kept] != case["arms"][0]) * 1, basis).effect(0, 1)
    assert effect == pytest.approx((case["estimate"], case["error"], case["freedom"]), rel=1e-6)
    # The usual delta method holds the covariates fixed, which changes little.
    if case["binary"]:
        assert effect.error / case["guard"] ** 0.5 == pytest.approx(case["delta_method_error"], rel=0.02)


@pytest.mark.parametrize("case", IN_R["invented"], ids=lambda case: case["value"])
def test_with_missing_covariates_and_a_site_without_events(case):
    agrees_with_r(IN_R["invented_data"], case)


def test_on_actg_175(shared_data):
    with (shared_data / "actg175.csv").open() as file:
        rows = list(csv.DictReader(file))
    for case in IN_R["actg175"]:
        agrees_with_r({name: [row[name] or None for row in rows] for name in rows[0]}, case)


def test_each_term_needs_five_values():
    baseline = np.column_stack([np.arange(25.0), np.arange(25) % 3])
    assert basis_of(baseline, [False, True]).shape == (25, 4)
    assert basis_of(baseline[:24], [False, True]) is None


def test_a_covariate_that_never_varies_or_repeats_another_changes_nothing():
    age, values = np.random.default_rng(1).normal(size=(2, 40))
    alone = ANCOVA.estimates(values, ARMS, basis_of(age[:, None], [False])).effect(0, 1)
    idle = np.column_stack([age, 1e9 + 12e3 * age, np.full(40, 0.1), np.full(40, np.nan)])
    assert ANCOVA.estimates(values, ARMS, basis_of(idle, [False] * 4)).effect(0, 1) == pytest.approx(alone)


@pytest.mark.parametrize("fit", [ANCOVA, LOGISTIC], ids=lambda fit: fit.name)
def test_there_is_no_fit_if_a_covariate_gives_away_the_arm_or_the_value(fit):
    values = (np.arange(40) % 3 == 0).astype(float)
    assert fit.estimates(values, ARMS, basis_of(np.arange(40.0)[:, None], [False])) is not None
    assert fit.estimates(values, ARMS, basis_of(ARMS[:, None] * 1.0, [True])) is None
    assert fit.estimates(values, ARMS, basis_of(values[:, None], [False])) is None


def test_there_is_no_logistic_fit_if_an_arm_has_no_events():
    values = (np.arange(40) % 4 == 0).astype(float)
    assert LOGISTIC.estimates(values, ARMS, basis_of(np.arange(40.0)[:, None], [False])) is None


def test_under_separation_the_order_of_the_rows_does_not_move_the_error():
    """Rare events leave some levels with none. The order changes the rounding, as another machine does."""
    rng = np.random.default_rng(0)
    for _ in range(30):
        levels, order = rng.choice(4, (40, 1), p=[0.6, 0.25, 0.1, 0.05]).astype(float), rng.permutation(40)
        levels[:6], values = 0, (np.arange(40) < 3).astype(float)
        one, other = (
            LOGISTIC.estimates(values[rows], ARMS[rows], basis_of(levels[rows], [True])).effect(0, 1)
            for rows in (slice(None), order)
        )
        assert one.error == pytest.approx(other.error, rel=1e-9)


def test_an_adjusted_rate_ratio_that_is_infinite_is_no_fit():
    """One level has events in only one arm. The other arm has all its events in a level of its own."""
    levels, events = np.where((np.arange(40) >= 30) & (ARMS == 1), 1.0, 0.0)[:, None], np.zeros(40)
    events[[0, 2, 4, 31, 33]] = 1
    assert fit_counts(events, np.ones(40), ARMS, 1.0, basis_of(levels, [True])) is None
    events[1] = 1
    assert fit_counts(events, np.ones(40), ARMS, 1.0, basis_of(levels, [True])).effect(0, 1).error < 2
