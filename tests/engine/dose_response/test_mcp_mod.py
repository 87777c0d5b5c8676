"""MCP-Mod against the values of R's DoseFinding, which `dose_finding.R` wrote. All data here are invented."""

import math

import numpy as np
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import chi

import psitrial
from benchmarks.dose_response import CASES, error_rate
from psitrial.certificates.verify import _differences
from psitrial.engine.dose_response.contrasts import contrast_test
from psitrial.engine.dose_response.multivariate_t import LargestT
from psitrial.engine.dose_response.shapes import Shape
from psitrial.engine.families.estimates import Estimates
from psitrial.engine.families.negative_binomial import fit_counts
from psitrial.qualification.reference import values_from_r
from tests.builders import binary, normal, planned

REFERENCE = values_from_r("dose_finding")["cases"]
# DoseFinding integrates at random, and is itself no more exact than this.
P_VALUE = {"rel": 0.01, "abs": 2e-4}


def analysed(doses, values, endpoint=None, baseline=None, **fields):
    """The result of one look at these participants."""
    levels, sizes = np.unique(doses, return_counts=True)
    arms = [
        {"name": f"{dose:g}", "dose": dose, "control": dose == min(doses), "ratio": round(size / sizes.min())}
        for dose, size in zip(levels.tolist(), sizes.tolist(), strict=True)
    ]
    trial = planned(
        arms,
        endpoints=[endpoint or normal("x")],
        looks=[-(-len(doses) // sum(arm["ratio"] for arm in arms))],
        goal="dose-response",
        dose_response={"endpoint": "x"} | fields,
        delta=0.025,
        covariates=[{"name": "before", "type": "number"}] if baseline else [],
    )
    rows = [
        {"participant": n + 1, "arm": f"{dose:g}", "x": value} | ({"before": baseline[n]} if baseline else {})
        for n, (dose, value) in enumerate(zip(doses, values, strict=True))
    ]
    return psitrial.analyse(trial, rows, ended=True)


def like_biom():
    """Invented values that have the means and the pooled SD of `biom`, and no skewness."""
    case, scores = REFERENCE["biom"], ndtri((np.arange(20) + 0.5) / 20)
    scatter = scores / scores.std(ddof=1) * math.sqrt(20 * case["covariance"][0][0])
    return case["doses"] * 20, (scatter[:, None] + case["means"]).ravel().tolist()


@pytest.mark.parametrize("name", REFERENCE)
def test_the_contrast_test_agrees_with_dose_finding(name):
    case, doses = REFERENCE[name], np.array(REFERENCE[name]["doses"], float)
    shapes = [
        Shape(model, tuple(guesses)).at(doses) for model, *guesses in (s.values() for s in case["shapes"])
    ]
    estimates = Estimates(np.array(case["means"]), np.array(case["covariance"]), case["freedom"] or math.inf)
    test = contrast_test(np.array(shapes), estimates)
    assert test.statistics == pytest.approx(case["statistics"], abs=1e-6)
    assert test.p_values == pytest.approx(case["p_values"], **P_VALUE)
    assert test.largest.critical_value(0.025) == pytest.approx(case["critical_value"], abs=0.003)


@pytest.mark.parametrize(("count", "correlation", "freedom"), [(3, 0.8, 12), (6, 0.5, 60), (12, 0.9, 200)])
def test_the_multivariate_t_agrees_with_a_double_integral(count, correlation, freedom):
    own, shared, statistics = math.sqrt(1 - correlation), math.sqrt(correlation), np.array([-0.7, 2.4, 3.5])
    scale = chi(freedom, scale=freedom**-0.5)
    (z, wz), (s, ws) = np.polynomial.hermite_e.hermegauss(80), np.polynomial.legendre.leggauss(200)
    s, ws = 1.5 * (s + 1), 1.5 * ws * scale.pdf(1.5 * (s + 1))
    below = ndtr((statistics[:, None, None] * s[:, None] - shared * z) / own) ** count
    directions = np.column_stack([own * np.eye(count), np.full(count, shared)])
    exact = (1 - below) @ (wz / wz.sum()) @ ws
    assert LargestT(directions, freedom).tail(statistics) == pytest.approx(exact, rel=0.03)


def test_the_worked_values():
    found = analysed(*like_biom(), target=0.4, shapes=REFERENCE["biom"]["shapes"]).dose_response
    assert [round(shape.statistic, 4) for shape in found.shapes] == [2.9715, 3.4641, 2.8719, 3.1191]
    assert (found.shown, found.critical_value) == (True, pytest.approx(2.305, abs=0.002))
    emax = found.shapes[1]
    assert emax.parameters == pytest.approx({"e0": 0.3216, "emax": 0.7463, "ed50": 0.1422}, abs=5e-5)
    assert round(emax.target_dose, 4) == 0.1642
    # The guard has Welch's fewer degrees of freedom, so it costs a little even here.
    assert REFERENCE["biom"]["p_values"][1] < found.p_value == emax.p_value < 0.002


@pytest.mark.parametrize(
    ("name", "endpoint"),
    [("normal", normal("x")), ("adjusted", normal("x", adjust_for=["before"])), ("binary", binary("x"))],
)
def test_a_trials_data_give_what_dose_finding_gives(name, endpoint):
    case = REFERENCE[name]
    doses, baseline, values = case["invented"].values()
    fields = {"target": case["target"], "shapes": case["shapes"]}
    result = analysed(doses, values, endpoint, baseline if name == "adjusted" else None, **fields)
    found, aic = result.dose_response, np.array([fit["aic"] for fit in case["fits"]])
    assert result.guarantee == ("large-sample" if name == "binary" else "proven")
    assert [shape.statistic for shape in found.shapes] == pytest.approx(case["statistics"], abs=1e-5)
    p_values = [shape.p_value for shape in found.shapes]
    if name == "binary":
        assert p_values == pytest.approx(np.maximum(case["p_values"], case["guard_p_values"]), **P_VALUE)
    else:
        assert all(0.98 * theirs < ours for ours, theirs in zip(p_values, case["p_values"], strict=True))
    assert found.p_value == min(p_values)
    weights = np.exp(-aic / 2) / np.exp(-aic / 2).sum()
    assert [shape.weight for shape in found.shapes] == pytest.approx(weights, abs=1e-5)
    for shape, fit in zip(found.shapes, case["fits"], strict=True):
        assert shape.target_dose == pytest.approx(fit["target_dose"], rel=2e-4)
        e0, *others = shape.parameters.values()
        assert e0 == pytest.approx(fit["parameters"][0], abs=0.01 if name == "adjusted" else 1e-4)
        # Where ED50 is beyond its bound the criterion is almost level, and R stops short of the bound.
        assert others == pytest.approx(fit["parameters"][1:], rel=0.04 if shape.on_bound else 1e-3, abs=1e-8)


def test_where_lower_is_better_the_curve_falls_and_the_test_is_the_same():
    doses, values = like_biom()
    rising = analysed(doses, values, target=0.4).dose_response
    titre = normal("x", type="lognormal", better="lower")
    falling = analysed(doses, np.exp(-np.array(values)).tolist(), titre, target=math.exp(0.4)).dose_response
    assert falling.p_value == pytest.approx(rising.p_value)
    assert dict(falling.target_dose) == pytest.approx(dict(rising.target_dose))
    assert falling.shapes[1].parameters == pytest.approx(
        {"e0": -0.3216, "emax": -0.7463, "ed50": 0.1422}, abs=1e-4
    )
    top, other = falling.curve[-1], rising.curve[-1]
    assert np.log([top.mean, top.low, top.effect_high]) == pytest.approx(
        [-other.mean, -other.high, -other.effect_low]
    )


def test_a_linear_models_band_is_its_textbook_interval():
    (doses, values), case = like_biom(), REFERENCE["biom"]
    top = analysed(doses, values, shapes=[{"model": "linear"}]).dose_response.curve[-1]
    error = math.sqrt(case["covariance"][0][0] / (5 * np.var(case["doses"])))
    assert (top.effect - top.effect_low, top.effect_high - top.effect) == pytest.approx(
        [1.985 * error] * 2, rel=0.05
    )


def test_a_fit_that_does_not_converge_is_left_out_and_the_result_says_so():
    # Every arm has the same mean, so no ED50 is better than another.
    result = analysed([0, 10, 20, 40] * 6, np.repeat([1.0, 2, 4, 5, 7, 8], 4).tolist(), target=1)
    shapes = {shape.model: shape for shape in result.dose_response.shapes}
    assert [model for model, shape in shapes.items() if shape.converged] == ["linear", "quadratic"]
    assert (shapes["emax"].weight, shapes["emax"].parameters) == (0, None)
    assert shapes["linear"].weight == pytest.approx(1 / (1 + math.exp(-1)))
    assert "The Emax model is left out of the averaged curve. The fit did not converge." in result.warnings
    assert (result.conclusion, result.dose_response.target_dose.estimate) == ("inconclusive", None)


def test_a_trend_with_no_dose_above_the_control_has_a_warning():
    result = analysed(
        [0, 10, 20, 40] * 8, (np.tile([0, -9, -5, -0.1], 8) + np.repeat(np.arange(8), 4)).tolist()
    )
    assert result.dose_response.shown
    assert any("no dose did better than the control" in warning for warning in result.warnings)


@pytest.mark.parametrize("lowest", [0, 8])
@pytest.mark.parametrize(
    "means", [(0, 0.3, 0.4, 0.5), (0, 0, 3, 3), (0, 2, 2, 2), (0, 0, 0, 2), (0, 0, 0, 0)]
)
def test_rounding_moves_no_figure_by_as_much_as_verify_notices(means, lowest):
    """Steps and plateaus leave a sigmoid curve's parameters all but undetermined."""
    rng = np.random.default_rng(0)
    values = rng.normal(np.tile(means, 10))
    ours, theirs = (
        analysed(
            [lowest, 10, 20, 40] * 10, (values * (1 + noise)).tolist(), target=0.3
        ).dose_response.model_dump()
        for noise in (0, 1e-14 * rng.standard_normal(40))
    )
    assert ours != theirs
    assert list(_differences("result", ours, theirs, 1e-9)) == []


@pytest.mark.parametrize("small", [0, 1e-6, 0.01])
def test_an_arm_that_is_hardly_in_a_contrast_of_counts_hardly_moves_its_guard(small):
    arms = np.arange(3).repeat(100)
    events = np.random.default_rng(0).negative_binomial(2, 2 / (4 + arms)).astype(float)
    fit = fit_counts(events, np.ones(300), arms, 1.0)
    of_two = next(fit.effect(2, 0).guards()).z_score(0)
    assert fit.guard(np.array([-1, small, 1 - small])).z_score(0) == pytest.approx(of_two, rel=0.05)


@pytest.mark.slow
def test_the_error_rate_is_within_delta_and_is_not_if_the_level_is_doubled():
    case, runs = CASES["Flat; one look at 20 an arm"], 1_200
    most = 0.025 + 1.645 * math.sqrt(0.025 * 0.975 / runs)
    assert error_rate(case, runs) <= most < error_rate(case, runs, doubled=True)
