"""The mixed model against R's mmrm (mmrm.R made the values), and its fallback."""

import csv

import numpy as np
import pytest
from scipy.stats import t, ttest_ind

import psitrial
from psitrial.engine.baseline.mixed import mixed_fit
from psitrial.qualification.reference import values_from_r
from tests.visits.invented import design, people

R = values_from_r("mmrm")
# R's optimiser stops at about this accuracy.
CLOSE = {"rel": 2e-4, "abs": 2e-4}


def invented():
    data = R["invented"]["data"]
    values = np.array([data[f"v{n}"] for n in range(1, 5)], float).T
    baseline = np.column_stack([data["base"], list(map("xyz".index, data["site"]))])
    return values, np.array(list(map("ABC".index, data["arm"]))), baseline


@pytest.mark.parametrize("model", ["plain", "adjusted"])
def test_estimates_errors_and_freedom_are_mmrms_at_every_visit(model):
    values, arms, baseline = invented()
    fit = mixed_fit(values, 3, arms, *((baseline, (False, True)) if model == "adjusted" else ()))
    assert (fit.visits, fit.adjusted) == ((0, 1, 2, 3), model == "adjusted")
    for visit, expected in enumerate(R["invented"][model].values()):
        for arm, figures in enumerate(expected["differences"], start=1):
            assert list(fit.at(visit).effect(arm, 0)) == pytest.approx(figures, **CLOSE)
        for arm, figures in enumerate(expected["means"]):
            assert list(fit.at(visit).effect(arm)) == pytest.approx(figures, **CLOSE)


@pytest.mark.parametrize("model", ["plain", "adjusted"])
def test_a_real_trials_contrasts_are_mmrms(shared_data, model):
    with (shared_data / "cdystonia.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    trial = design(
        score={"adjust_for": ["base"] * (model == "adjusted")},
        covariates=[{"name": "base", "type": "number"}],
    ) | {"arms": [{"name": "T3", "control": True}, {"name": "T1"}, {"name": "T2"}], "looks": [len(rows) // 3]}
    mapping = {"endpoints": {"score": {"visits": {visit: visit for visit in ("w2", "w4", "w8")}}}}
    found = {(c.arm, c.endpoint): c for c in psitrial.analyse(trial, rows, mapping=mapping).contrasts}
    for name, expected in zip(("score_w2", "score_w4", "score"), R["cdystonia"][model].values(), strict=True):
        for arm, (estimate, error, freedom) in zip(("T1", "T2"), expected["differences"], strict=True):
            contrast, reach = found[arm, name], t.ppf(0.975, freedom) * error
            assert (contrast.low, contrast.high) == pytest.approx(
                (estimate - reach, estimate + reach), **CLOSE
            )
            assert contrast.p_value == pytest.approx(2 * t.sf(abs(estimate) / error, freedom), rel=1e-3)


def test_with_nothing_missing_it_is_students_test_and_its_guard_is_welchs():
    rng, arms = np.random.default_rng(0), np.repeat([0, 1], [9, 21])
    values = (rng.normal(size=(30, 3)) + rng.normal(size=(30, 1))) * (2 - arms[:, None])
    found, groups = mixed_fit(values, 2, arms).at(2), (values[:9, 2], values[9:, 2])
    for effect, equal in ((found.effect(0, 1), True), (found.welch(np.array([1.0, -1.0])), False)):
        expected = ttest_ind(*groups, equal_var=equal)
        assert (effect.statistic(0), effect.freedom) == pytest.approx((expected.statistic, expected.df))


def test_the_guard_has_no_bias_where_an_arm_that_varies_more_loses_its_worst():
    rng, arms = np.random.default_rng(0), np.arange(40_000) % 2
    values = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], len(arms))
    values[arms == 1, 1] *= 2
    values[(arms == 1) & (values[:, 0] < -0.5), 1] = np.nan
    found = mixed_fit(values, 1, arms).at(1)
    assert found.effect(1, 0).estimate > 0.2
    assert abs(found.welch(np.array([-1.0, 1.0])).estimate) < 0.04


def test_the_fit_does_not_depend_on_units():
    values, arms, _ = invented()
    plain, moved = (mixed_fit(each, 3, arms).at(3).effect(1, 0) for each in (values, 1e9 + 1e5 * values))
    assert list(moved) == pytest.approx([1e5 * plain.estimate, 1e5 * plain.error, plain.freedom], rel=1e-8)


def test_the_fallback_leaves_out_visits_and_then_covariates():
    values, arms, baseline = invented()
    sparse, copied, constant = values.copy(), values.copy(), values.copy()
    sparse[arms == 1, 1], copied[:, 1], constant[:, 0] = np.nan, 2 * values[:, 0], 7
    assert [mixed_fit(each, 3, arms).visits for each in (sparse, copied, constant)] == [
        (0, 2, 3),
        (1, 2, 3),
        (1, 2, 3),
    ]
    for useless in (np.arange(90.0), arms * 1.0):
        fit = mixed_fit(values, 3, arms, useless[:, None], (True,))
        assert (fit.visits, fit.adjusted) == ((0, 1, 2, 3), False)
    assert mixed_fit(np.ones((90, 4)), 3, arms, baseline, (False, True)) is None
    assert mixed_fit(values * 0 + arms[:, None], 3, arms) is None


def test_small_and_ragged_data_give_a_sound_fit_or_none():
    rng, fits = np.random.default_rng(0), 0
    for _ in range(60):
        arms = np.arange(rng.integers(4, 16)) % 2
        values = (rng.normal(size=(len(arms), 4)) + 3 * rng.normal(size=(len(arms), 1))).round()
        values[4:][rng.random((len(arms) - 4, 4)) < 0.3] = np.nan
        if fit := mixed_fit(values, 3, arms):
            effect, fits = fit.at(3).effect(0, 1), fits + 1
            assert np.isfinite(effect).all() and min(effect.error, effect.freedom) > 0
    assert fits > 55


def test_a_result_tells_of_a_fallback():
    rows = [row | {"score_w2": None} for row in people(15)]
    assert any("fitted without score_w2" in line for line in psitrial.analyse(design(), rows).warnings)
    assert not any("fitted without" in line for line in psitrial.analyse(design(), people(15)).warnings)


def test_a_titre_is_fitted_by_its_log():
    rows = people(15)
    titres = [{key: np.exp(y / 10) if isinstance(y, float) else y for key, y in row.items()} for row in rows]
    ratio = [{"endpoint": "score", "at_most": 1, "versus": "control"}]
    logged = psitrial.analyse(design(score={"type": "lognormal", "sd": 0.8}, constraints=ratio), titres)
    for plain, other in zip(psitrial.analyse(design(), rows).contrasts, logged.contrasts, strict=True):
        assert (other.estimate, other.z) == pytest.approx((np.exp(plain.estimate / 10), plain.z))


@pytest.mark.parametrize(
    "fields",
    [
        {"looks": [8, 16], "keep": [1]},
        {"looks": [16], "multiplicity": "dunnett"},
        {"looks": [8, 16], "futility": 0.05, "constraints": [{"endpoint": "score", "at_most": 38}]},
        {"looks": [8, 16], "goal": "choose", "choose_by": {"endpoint": "score"}, "score": {"margin": 3}},
        {"looks": [8, 16], "goal": "pareto", "constraints": [], "score": {"margin": 3}},
    ],
)
def test_every_kind_of_design_selects_the_better_arm_and_reads_the_earlier_visits(fields):
    rows = people(8, seed=3)
    rows += [row | {"participant": f"later {n}"} for n, row in enumerate(people(8, seed=4))]
    rows = [
        row for row in rows if not ("keep" in fields and row["arm"] == "A" and "later" in row["participant"])
    ]
    # A is a little better than P too, so a screen may rightly take both.
    moved = [row | {"score_w2": 30.0} if row["score_w8"] is None else row for row in rows]
    result, other = (psitrial.analyse(design(**fields), each) for each in (rows, moved))
    assert "B" in result.selected and result.guarantee == "large-sample"
    assert [test.steps[0].z for test in result.tests] != [test.steps[0].z for test in other.tests]
