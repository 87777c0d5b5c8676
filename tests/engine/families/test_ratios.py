"""Rate ratios, hazard ratios and risk ratios against R (ratios.R) and statsmodels 0.15."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.engine.baseline.terms import basis_of
from psitrial.engine.families.base import Sample
from psitrial.engine.families.negative_binomial import fit_counts
from psitrial.engine.families.risk_ratio import RISK_RATIO, Table, fit_stratified
from psitrial.qualification.reference import values_from_r

R = values_from_r("ratios")
either_way = pytest.mark.parametrize(("better", "sign"), [("higher", 1), ("lower", -1)])


def table_of(name, request):
    if "data" in R[name]:
        return pd.DataFrame(R[name]["data"])
    if not (path := request.getfixturevalue("shared_data") / f"{name}.csv").exists():
        pytest.skip("ratios.R writes this public data")
    return pd.read_csv(path)


@either_way
@pytest.mark.parametrize("name", ["counts", "cgd"])
def test_a_rate_ratio_and_its_error_are_those_of_glm_nb(name, better, sign, request):
    data, family = table_of(name, request), family_of(Endpoint(name="x", type="count", better=better))
    values = sign * np.array([family.coded(each) for each in data[["events", "exposure"]].to_dict("records")])
    arms = data["arm"].to_numpy()
    for r in R[name]["fits"]:
        if r["terms"]:
            basis = basis_of(data[r["terms"]].to_numpy(float), [False] * len(r["terms"]))
            fit = family.fit.estimates(values, arms, basis)
        else:
            fit = family.statistics.fit([Sample.of(values[arms == arm]) for arm in range(arms.max() + 1)])
        effects = [fit.effect(arm, arms.max()) for arm in range(arms.max())]
        assert [sign * each.estimate for each in effects] == pytest.approx(r["estimates"], 1e-5)
        assert [each.error for each in effects] == pytest.approx(r["errors"], 1e-5)
        assert fit.dispersion == pytest.approx(r["dispersion"], 1e-5)


def test_counts_that_vary_too_little_are_fitted_as_poisson_counts():
    events, arms = np.array([2.0, 3, 2, 3, 1, 1, 2, 1]), np.repeat([0, 1], 4)
    fit = fit_counts(events, np.ones(8), arms, 1.0)
    assert (fit.dispersion, *fit.effect(0, 1)[:2]) == pytest.approx((0, math.log(2), math.sqrt(0.3)))


def test_a_level_with_no_event_changes_nothing_but_an_arm_with_none_has_no_adjusted_fit():
    data = pd.DataFrame(R["counts"]["data"])
    events, exposure, arms = (data[name].to_numpy() for name in ("events", "exposure", "arm"))
    is_empty = np.arange(len(arms)) < 12
    basis = basis_of(is_empty[:, None] * 1.0, [True])
    whole = fit_counts(events * ~is_empty * 1.0, exposure, arms, 1.0, basis)
    rest = fit_counts(events[12:] * 1.0, exposure[12:], arms[12:], 1.0)
    assert whole.effect(0, 2)[:2] == pytest.approx(rest.effect(0, 2)[:2], 1e-5)
    assert fit_counts(events * (arms > 0) * 1.0, exposure, arms, 1.0, basis) is None


@pytest.mark.parametrize(("events", "exposure"), [(0, 0.01), (100_000, 36_500), (7, 365.25), (0, 36_500)])
def test_one_float_keeps_a_count_and_its_exposure(events, exposure):
    family = family_of(Endpoint(name="x", type="count", better="lower"))
    coded = family.coded({"events": events, "exposure": exposure})
    assert np.ravel(family.statistics.parts(-np.array([coded]))) == pytest.approx([events, exposure], 1e-9)


@either_way
@pytest.mark.parametrize("name", ["times", "veteran"])
def test_a_hazard_ratio_and_its_error_are_those_of_coxph(name, better, sign, request):
    data = table_of(name, request)
    for r in R[name]["fits"]:
        family = family_of(Endpoint(name="x", type="time-to-event", better=better, horizon=r["horizon"]))
        values = sign * np.array([family.coded(each) for each in data[["time", "event"]].to_dict("records")])
        first, period = data["arm"].to_numpy() == 0, data["period"].to_numpy()
        found = family.log_ratio(sign, values, first, period)
        error = (found.high - found.low) / 2 / 1.959964
        assert (found.estimate, error) == pytest.approx((r["estimate"], r["error"]), 1e-6)
        assert family.log_ratio(sign, np.where(first, -sign * np.abs(values), values), first, period) is None


@pytest.mark.parametrize(
    ("counts", "z", "low", "high"),
    [
        ((8, 100, 25, 100), -2.14080132, 0.15262904, 0.65772070),
        ((1, 30, 9, 90), -0.74199148, 0.05491648, 1.87011364),
        ((27, 30, 24, 30), 3.45515257, 0.89397278, 1.46217659),
        ((0, 40, 12, 40), -3.08209304, 0, 0.30070568),
    ],
)
def test_the_score_of_a_risk_ratio_and_its_interval_are_those_of_statsmodels(counts, z, low, high):
    """From `score_test_proportions_2indep`, against a ratio of 0.7."""
    table = Table(*np.array(counts, float))
    assert table.score(math.log(0.7))[0] == pytest.approx(z)
    assert np.exp(table.log_ratio()[1:3]) == pytest.approx([low, high])


def test_over_periods_a_risk_ratio_is_that_of_mantel_and_haenszel():
    table = Table(*np.array([[3.0, 10], [20, 40], [9, 21], [20, 60]]))
    assert math.exp(table.log_ratio().estimate) == pytest.approx(0.58139535)


def test_a_stratified_risk_ratio_is_that_of_statsmodels_and_r():
    """The test is `mantelhaen.test(correct = FALSE)`. The last stratum has one arm, and so says nothing."""
    cells = [(0, 0, 3, 20), (1, 0, 9, 20), (0, 1, 10, 40), (1, 1, 21, 60), (0, 2, 4, 5)]
    rows = [(n < events, arm, stratum) for arm, stratum, events, size in cells for n in range(size)]
    values, arms, strata = np.array(rows).T
    fit = fit_stratified(values * 1.0, arms, strata * 1.0)
    effect, reverse = fit.effect(0, 1), fit.effect(1, 0)
    assert (math.exp(effect.estimate), effect.statistic(0) ** 2) == pytest.approx((0.58139535, 3.97313057))
    assert reverse.statistic(0.3) == pytest.approx(-effect.statistic(-0.3))


@pytest.mark.parametrize(("n", "m", "ratio"), [(30, 30, 1.25), (30, 90, 1.0), (30, 90, 0.5)])
def test_the_guard_keeps_a_risk_ratio_at_its_level_where_the_score_alone_does_not(n, m, ratio):
    """By summing over every table."""
    shown, target = np.zeros((2, 2, n + 1, m + 1)), math.log(ratio)
    for x, y in list(np.ndindex(n + 1, m + 1))[1:]:
        samples = Sample(n, x, 0), Sample(m, y, 0)
        z = (effect := RISK_RATIO.effect(*samples)).z_score(target)
        for way, (side, guard) in enumerate(zip((1, -1), RISK_RATIO.guards(effect, samples), strict=True)):
            shown[0, way, x, y] = side * z > 1.645
            shown[1, way, x, y] = side * z > 1.645 and side * guard.z_score(target) > 1.645
    rates = np.linspace(0.02, 0.75, 40)[:, None]
    ours, theirs = binom.pmf(np.arange(n + 1), n, ratio * rates), binom.pmf(np.arange(m + 1), m, rates)
    alone, guarded = np.einsum("rx,gwxy,ry->gwr", ours, shown, theirs).max(axis=(1, 2))
    assert guarded < 0.055 < alone
