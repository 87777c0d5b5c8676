"""Dunnett's closed test, on invented trials."""

import math

import numpy as np
import pytest
from scipy import stats

from psitrial.certificates.results import result_of
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.claims.evidence import meets
from psitrial.engine.course import Course
from psitrial.engine.looks import Closure, advance
from psitrial.engine.parts import Look
from psitrial.methods.staged.data import Span
from psitrial.methods.staged.dunnett import (
    critical_score,
    loadings_of,
    single_step_score,
)
from psitrial.methods.staged.look import weigh
from psitrial.qualification.reference import values_from_r
from tests.builders import binary, complete_rows, normal, run
from tests.certificates.test_adjusted import GRADE, LIFE, LOWER, endings, screen, values
from tests.simulations.invented import result

RPACT = values_from_r("rpact_closed")  # of rpact 4.4.0
EQUAL = np.full(3, 0.5**0.5)


def dunnett(endpoint=None, arms="ABD", **fields):
    return screen(endpoint, arms, **{"multiplicity": "dunnett", "delta": 0.025} | fields)


def looks_of(trial, stages, closures=(), baseline=None):
    """`stages` has each arm's values, with the control first. Each look's evidence and result."""
    definition = parse_definition(trial)
    design = translate(definition)
    look = Look.start(design)
    for number, stage in enumerate(stages, start=1):
        arms = np.repeat(np.arange(len(stage)), list(map(len, stage)))
        rows = complete_rows(arms, np.concatenate(stage)[:, None], number)._replace(baseline=baseline)
        look = next(advance(design, look, rows, number, seed=b"", closures=closures))
        yield weigh(design, look), result_of(definition, design, look)


def score_of(evidence, arm):
    return evidence.steps(meets(evidence.problem, arm, 0))[-1].statistic


@pytest.mark.parametrize(
    ("arms", "freedom", "level", "tabled"),
    [(2, 5, 0.05, 2.44), (3, 20, 0.05, 2.19), (8, math.inf, 0.05, 2.38)],
)
def test_the_critical_values_are_those_of_dunnetts_table(arms, freedom, level, tabled):
    z = critical_score(stats.norm.isf(level), np.full(arms, 0.5**0.5), freedom)
    assert stats.t.isf(stats.norm.sf(z), min(freedom, 1e9)) == pytest.approx(tabled, abs=0.006)


@pytest.mark.parametrize("t", [-1.5, 0.3, 2.5])
def test_unequal_arms_have_the_multivariate_t_of_scipy(t):
    loadings = np.append(loadings_of(np.array([100.0, 10, 4]), 10), 0)
    shape = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    below = stats.multivariate_t(shape=shape, df=9).cdf([t] * 4, maxpts=20_000, random_state=0)
    found = single_step_score(stats.norm.ppf(stats.t.cdf(t, 9)), loadings, 9)
    assert stats.norm.cdf(found) == pytest.approx(below, abs=1e-4)


def test_a_score_rises_with_the_arms_own_however_far_out():
    own = np.linspace(-30, 30, 121)
    adjusted = np.array([single_step_score(score, EQUAL, 40) for score in own])
    assert (np.diff(adjusted) > 0).all() and (adjusted < own).all()
    # Bonferroni's inequality bounds the adjustment.
    assert (stats.norm.logsf(adjusted) <= stats.norm.logsf(own) + math.log(3) + 1e-6).all()


def rpacts_looks(case):
    stages, closures = [], []
    for look, row in enumerate(zip(case["n"], case["means"], case["sds"], strict=True)):
        *arms, control = (values(*each) if each[0] else np.zeros(0) for each in zip(*row, strict=True))
        stages.append([control, *arms])
        closures += [Closure(arm, True, look) for arm, own in enumerate(stages[-1]) if not len(own)]
    trial = dunnett(arms="ABDE"[: len(case["sets"][0])], looks=case["looks"])
    return looks_of(trial, stages, closures)


@pytest.mark.parametrize("case", RPACT.values(), ids=RPACT)
def test_it_agrees_with_rpact_without_the_guard(case, monkeypatch):
    monkeypatch.setattr("psitrial.methods.staged.joint_stage._Pooled.z_score", unguarded)
    for look, (evidence, found) in enumerate(rpacts_looks(case)):
        for contrast in found.contrasts:
            if case["n"][look][arm := "ABDE".index(contrast.arm)] is None:
                continue
            ours = evidence.tests.test(meets(evidence.problem, arm + 1, 0)).combined[-1]
            theirs = [z[look] for held, z in zip(case["sets"], case["z"], strict=True) if held[arm]]
            assert sorted(ours) == pytest.approx(sorted(theirs), abs=3e-3)
            assert (contrast.arm in found.selected) == case["rejected"][arm][look]
            if (p_value := case["p"][arm][look]) < 0.49:
                assert contrast.adjusted_p_value == pytest.approx(p_value, rel=6e-3)
            ends = case["low"][arm][look], case["high"][arm][look]
            assert (contrast.adjusted_low, contrast.adjusted_high) == pytest.approx(ends, abs=2e-3)
    assert look == len(case["looks"]) - 1 and found.guarantee == "proven"


@pytest.mark.parametrize("case", RPACT.values(), ids=RPACT)
def test_the_guard_leaves_rpacts_verdicts_and_at_equal_ratios_the_leaders_p_value(case):
    for look, (_, found) in enumerate(rpacts_looks(case)):
        assert found.selected == [
            arm for arm, row in zip("ABDE", case["rejected"], strict=False) if row[look]
        ]
        ours, theirs = found.contrasts[0].adjusted_p_value, case["p"][0][look]
        if case is RPACT["unequal sizes"]:
            # At 2 : 1 Welch's test has fewer degrees of freedom, so the guard always binds a little.
            assert ours > theirs
        elif theirs < 0.49:
            assert ours == pytest.approx(theirs, rel=6e-3)


def unguarded(self, side, target):
    return side * self.effect.z_score(target)


def test_with_equal_sizes_and_like_sds_the_guard_leaves_the_textbook_test():
    stage = [values(30, 0), values(30, 0.66), values(30, 0.2, 0.93), values(30, 0.5)]
    ((_, found),) = looks_of(dunnett(looks=[30]), [stage])
    expected = stats.dunnett(*stage[1:], control=stage[0], alternative="greater", random_state=0)
    assert found.contrasts[0].adjusted_p_value == pytest.approx(expected.pvalue[0], abs=2e-4)
    assert found.selected == ["A"]


def test_the_sd_of_other_arms_is_not_borrowed_when_it_is_plainly_smaller():
    stage = [values(30, 0), values(30, 0.55), values(30, 0, 0.3), values(30, 0, 0.3)]
    ((evidence, found),) = looks_of(dunnett(looks=[30]), [stage])
    assert stats.dunnett(*stage[1:], control=stage[0], alternative="greater").pvalue[0] < 0.01
    own = stats.norm.isf(stats.ttest_ind(stage[1], stage[0], alternative="greater").pvalue)
    assert score_of(evidence, 1) == pytest.approx(single_step_score(own, EQUAL, 116), abs=1e-6)
    assert found.selected == []


@pytest.mark.parametrize("sign", [1, -1])
def test_no_sd_is_borrowed_from_an_arm_that_did_better(sign):
    stage = [values(30, 0), values(30, 0.5), values(30, 2, 0.85), values(30, 2, 0.85)]
    assert stats.ttest_ind(stage[1], stage[0], alternative="greater").pvalue > 0.025
    trial = dunnett(looks=[30]) if sign > 0 else dunnett(looks=[30], constraint=LOWER)
    ((_, found),) = looks_of(trial, [[sign * arm for arm in stage]])
    assert found.selected == ["B", "D"]


def test_no_sd_is_borrowed_among_skewed_values():
    tail = stats.expon.ppf((np.arange(30) + 0.5) / 30) - 1
    ((evidence, _),) = looks_of(dunnett(looks=[30]), [[tail, tail + 0.6, 0.85 * tail, 0.85 * tail]])
    own = evidence.tests.test(meets(evidence.problem, 1, 0)).own.statistics()[-1]
    assert score_of(evidence, 1) == pytest.approx(single_step_score(own, EQUAL, 116), abs=1e-6)


def test_a_wider_sd_in_the_smaller_arms_costs_no_more_than_welchs_test():
    stage = [values(40, 0), *(values(20, mean, 1.5) for mean in (1, 0, 0))]
    ((evidence, _),) = looks_of(dunnett(looks=[25]), [stage])
    welch = stats.norm.isf(stats.ttest_ind(stage[1], stage[0], equal_var=False, alternative="greater").pvalue)
    expected = single_step_score(welch, loadings_of(np.full(3, 20.0), 40), 96)
    assert score_of(evidence, 1) == pytest.approx(float(expected), abs=1e-6)


def test_an_arm_that_closes_within_a_stage_still_counts_and_ends_the_proof():
    two, part = [values(30, 0), values(30, 0.6), values(30, 0.1)], values(9, -1)
    (((closed, lapsed),), ((never, proven),)) = (
        looks_of(dunnett(looks=[30]), [[*two, last]], [Closure(3, True, 0)]) for last in (part, part[:0])
    )
    ((there, _),) = looks_of(dunnett(looks=[30]), [[*two, values(30, -1)]])
    assert score_of(closed, 1) < score_of(there, 1) < score_of(never, 1)
    assert (proven.guarantee, proven.conclusion) == ("proven", "certified")
    assert lapsed.guarantee == "large-sample"


def test_a_stage_that_one_arm_cannot_be_tested_in_is_merged_for_all():
    first = [values(10, 0), values(10, 2), values(10, 0), np.array([0.3, *[np.nan] * 9])]
    second = [values(10, mean) for mean in (0, 2, 0, 0)]
    (early, waiting), (late, found) = looks_of(dunnett(looks=[10, 20]), [first, second])
    assert not early.steps(meets(early.problem, 1, 0)) and waiting.selected == []
    assert [stage.span for stage in late.tests.test(meets(late.problem, 1, 0)).stages] == [Span(1, 2)]
    assert (found.selected, found.guarantee) == (["A"], "proven")


def test_an_arm_with_no_values_does_not_hold_up_the_last_look():
    ((_, found),) = looks_of(
        dunnett(looks=[10]), [[values(10, 0), values(10, 2), values(10, 0), [np.nan] * 10]]
    )
    assert (found.selected, found.guarantee) == (["A"], "proven")


def test_ancova_is_at_most_a_little_more_cautious_than_its_exact_multivariate_t(monkeypatch):
    monkeypatch.setattr("psitrial.methods.staged.joint_stage._Pooled.z_score", unguarded)
    rng, arms = np.random.default_rng(3), np.arange(4).repeat(20)
    before = rng.standard_normal(80) + 0.4 * (arms == 2)
    after = before + rng.standard_normal(80) + 0.8 * (arms == 1)
    trial = dunnett(normal("x", adjust_for=["b"]), looks=[20], covariates=[{"name": "b", "type": "number"}])
    ((evidence, found),) = looks_of(trial, [after.reshape(4, 20)], baseline=before[:, None])
    terms = np.column_stack([arms[:, None] == [1, 2, 3], np.ones(80), before])
    fitted, (squares,), *_ = np.linalg.lstsq(terms, after, rcond=None)
    covariance = np.linalg.inv(terms.T @ terms)[:3, :3] * squares / 75
    errors = np.sqrt(covariance.diagonal())
    joint = stats.multivariate_t(shape=covariance / np.outer(errors, errors), df=75)
    t = fitted[:3] / errors
    exact = stats.norm.ppf(joint.cdf([t.max()] * 3, maxpts=50_000, random_state=0))
    assert exact - 0.02 < score_of(evidence, 1 + int(t.argmax())) < exact + 2e-3
    assert found.guarantee == "proven"


def test_selection_tells_apart_arms_whose_closed_tests_tie():
    stage = [values(20, mean) for mean in (0, 0.29, 0.3, 0.295)]
    design = translate(parse_definition(dunnett(looks=[20, 60], keep=[1])))
    course = Course(design, b"")
    course.take_stock(complete_rows(np.arange(4).repeat(20), np.concatenate(stage)[:, None]), 1)
    evidence = weigh(design, course.look)
    assert score_of(evidence, 1) == score_of(evidence, 2)
    assert course.look.kept[1] == (2,)


LARGE = {"looks": [610], "delta": 0.1}
ENDINGS = {
    "normal": (dunnett(delta=0.1), [0, 0.2, 0.5, 0.7]),
    "kept": (dunnett(delta=0.1, keep=[2], futility=0.05), [0, 0.2, 0.5, 0.5]),
    "lower": (dunnett(constraint=LOWER, delta=0.1), [0, -0.2, -0.5, -0.7]),
    "rates": (dunnett(binary("x"), **LARGE), [0.3, 0.3, 0.34, 0.36]),
    "ordinal": (dunnett(GRADE, delta=0.1), [0.5, 0.5, 0.6, 0.7]),
    "time": (dunnett(LIFE, delta=0.1), [4, 4, 5.5, 7]),
    "per-arm": (dunnett(delta=0.1, multiplicity="per-arm"), [0, 0.2, 0.5, 0.7]),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_the_adjusted_figures_agree_with_the_verdict(name):
    (trial, means), verdicts = ENDINGS[name], set()
    sign = -1 if name == "lower" else 1
    for _, _, found in endings(trial, means, 3):
        for contrast in found.contrasts:
            verdicts.add(shown := contrast.arm in found.selected)
            # Held to the verdict's side by rounding alone, a p-value would be δ itself.
            assert contrast.adjusted_p_value != pytest.approx(0.1, rel=1e-6)
            assert (contrast.adjusted_p_value <= 0.1) == shown == (sign * contrast.bound >= 0)
            assert shown or contrast.adjusted_low < 0 < contrast.adjusted_high or sign * contrast.estimate < 0
    assert verdicts == {True, False}


def test_an_adjusted_p_value_is_the_delta_at_which_the_verdict_changes():
    stages = [[values(20, mean) for mean in means] for means in ((0, 0.5, 0.1, 0.4), (0, 0.5, 0.2, 0.5))]
    *_, (_, found) = looks_of(dunnett(looks=[20, 40]), stages)
    least = found.contrasts[2].adjusted_p_value
    for delta in (0.99 * least, 1.01 * least):
        *_, (_, again) = looks_of(dunnett(looks=[20, 40], delta=delta), stages)
        assert ("D" in again.selected) == (delta > least)


@pytest.mark.slow
def test_the_error_is_near_delta_and_would_be_noticed_at_twice_the_level():
    def error(delta):
        design = translate(parse_definition(dunnett(looks=[12, 30], keep=[1], delta=delta)))
        return np.mean([run(design, [[0]] * 4, seed)[-1][1].met for seed in range(400)])

    # Three standard errors.
    assert 0.14 < error(0.2) < 0.26 < error(0.4)


def test_the_simulator_judges_per_arm_by_each_arms_own_error():
    found = result(dunnett(looks=[12], delta=0.2, multiplicity="per-arm"), [[0]] * 4, runs=200)
    assert found.false_claim_rate > 0.3
    assert found.false_claim_per_arm_rate == max(arm.selected_rate for arm in found.arms) < 0.27
    assert not any("above δ" in warning for warning in found.warnings)
