"""Each stage's test and its guard, on invented data. `guards.R` has the values from R."""

import math

import numpy as np
import pytest
from scipy.stats import binom, norm, skew, t, ttest_ind

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.engine.claims.evidence import meets
from psitrial.engine.course import Course
from psitrial.engine.families.base import Sample
from psitrial.engine.families.estimates import Effect
from psitrial.engine.families.rank_score import rank_score
from psitrial.engine.families.scored import adjusted_score
from psitrial.engine.families.skewness import moments_of, pooled_skewness
from psitrial.engine.looks import review
from psitrial.methods.staged.counts import _hypergeometric, carried_forward
from psitrial.methods.staged.exact import planned_counts
from psitrial.methods.staged.schedule import stages_of
from psitrial.qualification.reference import values_from_r
from tests.builders import binary, complete_rows, normal

R = values_from_r("guards")
DELTA = 0.025
ABOVE_CONTROL = {"at_least": 0, "versus": "control"}
ADJUSTED = {"covariates": [{"name": "age", "type": "number"}]}


def defined(looks, endpoint, limit, ratio=1, version=3, **fields):
    arms = [{"name": "control", "control": True, "ratio": ratio}, {"name": "new"}]
    trial = {"name": "Invented", "arms": arms, "endpoints": [endpoint], "goal": "screen", "delta": DELTA}
    trial |= {"constraints": [{"endpoint": "x"} | limit], "stopping": "staged", "looks": looks}
    return parse_definition(trial | fields).under(version)


def screen(*parts, **fields):
    return translate(defined(*parts, **fields))


def look_at(design, *stages, age=None):
    """Each stage is its arms' values, with the control's first."""
    course = Course(design, b"")
    for number, arms in enumerate(stages, start=1):
        numbers = np.repeat(range(len(arms)), [len(arm) for arm in arms])
        rows = complete_rows(numbers, np.concatenate(arms)[:, None], number)
        course.take_stock(rows if age is None else rows._replace(baseline=age[:, None]), number)
    return course.look


def evidence_of(design, *stages, age=None):
    return review(design, look_at(design, *stages, age=age))[1]


def z_of(design, *stages, age=None):
    return [
        step.statistic for step in evidence_of(design, *stages, age=age).steps(meets(design.problem, 1, 0))
    ]


def spared(events, n):
    return np.arange(n) >= events


def error_of_counts(design, control, new, age=None):
    """Each arm is (size, rate). Counts that are all but impossible are taken to pass."""
    theirs, ours = (np.arange(binom.ppf(1e-4, *arm), binom.isf(1e-4, *arm) + 1) for arm in (control, new))
    fails = [
        [not look_at(design, (spared(y, control[0]), spared(x, new[0])), age=age).met for x in ours]
        for y in theirs
    ]
    return 1 - binom.pmf(theirs, *control) @ fails @ binom.pmf(ours, *new)


def test_with_no_skewness_and_a_noisy_small_arm_the_stages_are_rpact_s_combined_welch_tests():
    control, new = (np.reshape(R["welch"][arm], (2, -1)) for arm in ("control", "new"))
    design = screen([10, 20], normal("x"), ABOVE_CONTROL, 3)
    assert z_of(design, *zip(control, new, strict=True)) == pytest.approx(R["welch"]["z"], 1e-9)


def test_the_real_counts_decide_and_not_the_declared_ratios():
    control, new = (np.reshape(R["welch"][arm], (2, -1))[0] for arm in ("control", "new"))
    assert z_of(screen([30], normal("x"), ABOVE_CONTROL), (control, new)) == pytest.approx(
        R["welch"]["z"][:1]
    )


@pytest.mark.parametrize("adjust_for", [[], ["age"]])
def test_a_guard_never_raises_the_z_of_the_exact_fit_and_a_later_stage_never_changes_it(adjust_for):
    endpoint, rng = normal("x", adjust_for=adjust_for), np.random.default_rng(0)
    now, before = (screen([8, 16], endpoint, ABOVE_CONTROL, 2, version, **ADJUSTED) for version in (3, 2))
    lowered = 0
    for _ in range(30):
        stages = [[rng.exponential(1, n) * rng.choice([-2, -1, 1, 2]) for n in (16, 8)] for _ in range(2)]
        stages[0][1] += stages[0][0].mean() - stages[0][1].mean() + rng.normal(0, 0.1)
        age = rng.normal(size=24)
        guarded, plain = (z_of(design, *stages, age=age) for design in (now, before))
        assert all(ours <= theirs + 1e-12 for ours, theirs in zip(guarded, plain, strict=True))
        assert z_of(now, stages[0], age=age) == guarded[:1]
        lowered += guarded[-1] < plain[-1] - 0.01
    assert lowered > 10


def test_an_adjusted_comparison_takes_each_arm_s_own_residual_variance():
    half = np.random.default_rng(0).normal(size=20) * np.repeat([1, 3], [15, 5])
    left = np.concatenate([half[:15], -half[:15]]), 2 + np.concatenate([half[15:], -half[15:]])
    # Balanced between the arms, and unrelated to what is left.
    age = np.concatenate([*[np.arange(-7.0, 8)] * 2, *[np.arange(-2.0, 3)] * 2])
    design = screen([10], normal("x", adjust_for=["age"]), ABOVE_CONTROL, 3, **ADJUSTED)
    welch = ttest_ind(left[1], left[0], equal_var=False)
    expected = norm.isf(t.sf(welch.statistic * math.sqrt(37 / 38), welch.df * 37 / 38))
    assert z_of(design, (left[0] + 5 * age[:30], left[1] + 5 * age[30:]), age=age) == pytest.approx(
        [expected]
    )


def test_the_skewness_of_one_sample_is_scipy_s():
    values = np.random.default_rng(0).exponential(size=25)
    assert pooled_skewness(moments_of([0], [values], 1)) == pytest.approx(skew(values, bias=False))


@pytest.mark.parametrize(("version", "least", "most"), [(2, 0.045, 1), (3, 0.01, 1.2 * DELTA)])
def test_skewed_values_on_a_limit_keep_their_level(version, least, most):
    design = screen([20], normal("x", better="lower"), {"at_most": 2}, version=version)
    runs = -np.random.default_rng(0).gamma(2, size=(1_000, 2, 20))
    assert least < np.mean([look_at(design, arms).met for arms in runs]) < most


def test_a_long_tail_in_a_small_stage_keeps_its_level():
    design = screen([10], normal("x", better="lower"), {"at_most": math.exp(0.5)})
    runs = -np.random.default_rng(0).lognormal(size=(2_000, 2, 10))
    assert np.mean([look_at(design, arms).met for arms in runs]) < 1.1 * DELTA


def test_a_guarded_bound_is_the_limit_at_which_the_claim_would_just_be_shown():
    arms = -np.random.default_rng(1).gamma(2, size=(2, 30))
    design = screen([30], normal("x", better="lower"), {"at_most": 5})
    bound = -evidence_of(design, arms).proven_bound(meets(design.problem, 1, 0))
    on_it = screen([30], normal("x", better="lower"), {"at_most": bound})
    assert z_of(on_it, arms) == pytest.approx([norm.isf(DELTA)])


@pytest.mark.parametrize("case", R["scores"])
def test_the_guards_of_two_grades_and_of_an_idle_adjustment_are_rpact_s_score_test(case):
    (x, n, y, m), target = case["counts"], case["target"]
    # A difference of rates is twice that of the chance. The ranks' variance has n − 1 in place of n.
    ranks = rank_score(Effect((x / n - y / m) / 2, 1, 1), ((n - x) * 1e8, x * 1e8), ((m - y) * 1e8, y * 1e8))
    assert ranks.statistic(target / 2) / 1e4 == pytest.approx(case["z"], 1e-6)
    logistic = adjusted_score(Effect(x / n - y / m, 1, 1), Sample(n, x, 0), Sample(m, y, 0))
    assert logistic.statistic(target) == pytest.approx(case["z"], 1e-9)


@pytest.mark.parametrize(("rate", "margin"), [(0.1, 0), (0.05, 0.1), (0.3, 0.2)])
def test_a_rare_grade_keeps_its_level_with_unequal_ratios(rate, margin):
    grade = {"name": "x", "type": "ordinal", "better": "lower", "levels": ["none", "some"]}
    design = screen([20], grade, {"at_most": margin / 2, "versus": "control"}, 3)
    assert error_of_counts(design, (60, rate), (20, rate + margin)) < 1.1 * DELTA
    assert look_at(design, (spared(30, 60), spared(1, 20))).met


@pytest.mark.parametrize(("version", "keeps_it"), [(2, False), (3, True)])
def test_a_rare_event_that_is_adjusted_keeps_its_level_on_a_margin(version, keeps_it):
    endpoint, limit = binary("x", better="lower", adjust_for=["age"]), {"at_most": 0.1, "versus": "control"}
    design, age = screen([30], endpoint, limit, 3, version, **ADJUSTED), np.random.default_rng(0).random(120)
    assert (error_of_counts(design, (90, 0.05), (30, 0.15), age) < 1.1 * DELTA) == keeps_it


def test_two_large_rates_keep_their_level_on_a_margin_with_unequal_ratios():
    design = screen([250], binary("x", better="lower"), {"at_most": 0.1, "versus": "control"}, 3)
    theirs, ours = np.arange(4, 30, 2), np.arange(36)
    passes = [[look_at(design, (spared(y, 750), spared(x, 250))).met for x in ours] for y in theirs]
    error = 2 * binom.pmf(theirs, 750, 0.02) @ passes @ binom.pmf(ours, 250, 0.12)
    assert DELTA / 2 < error < 1.2 * DELTA


@pytest.mark.parametrize(("size", "guarantee"), [(2_500, "proven"), (25_000, "large-sample")])
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_a_dozen_expected_events_keep_their_level_at_any_size(size, guarantee, better):
    limit = {"at_least" if better == "higher" else "at_most": 12.1 / size}
    design, counts = screen([size], binary("x", better=better), limit), np.arange(35)
    arms = [spared(events, size) ^ (better == "higher") for events in counts]
    passes = [look_at(design, (arms[0][:2], arm)).met for arm in arms]
    assert design.rule.guarantee == guarantee and passes[0 if better == "lower" else -1]
    assert DELTA / 4 < binom.pmf(counts, size, 12.1 / size) @ passes < DELTA


@pytest.mark.parametrize("case", R["exact"])
def test_the_exact_boundaries_of_a_large_arm_are_r_s(case):
    design = screen([2_500, 5_000], binary("x"), {"at_least": case["limit"]})
    needed = planned_counts(stages_of(design), meets(design.problem, 1, 0), (DELTA,))
    assert [counts[0] for counts in needed] == case["needed"]


@pytest.mark.parametrize("rate", [0.002, 0.4, 0.99])
def test_a_large_arm_s_paths_are_carried_as_a_small_one_s_are_and_never_understated(rate):
    crossed = 1.0 * (np.arange(601) >= binom.isf(0.01, 600, rate))
    found, exact = carried_forward(crossed, 1_500, rate), _hypergeometric(1_500, 600) @ crossed
    possible = binom.pmf(range(1_501), 1_500, rate) > 1e-60
    assert found[possible] == pytest.approx(exact[possible], rel=1e-8, abs=1e-70)
    assert (found >= exact - 1e-9).all()


@pytest.mark.parametrize(
    ("assay", "sd", "pooled"),
    [({"upper_limit": 99}, 3, False), ({"upper_limit": 99}, 0.3, True), ({}, 3, True)],
)
def test_version_2_takes_welch_s_test_only_for_a_large_sample_one_that_it_makes_stricter(assay, sd, pooled):
    rng = np.random.default_rng(0)
    control, new = rng.normal(0, 1, 60), rng.normal(1, sd, 20)
    expected = norm.isf(ttest_ind(new, control, equal_var=pooled, alternative="greater").pvalue)
    assert z_of(screen([20], normal("x", **assay), ABOVE_CONTROL, 3, 2), (control, new)) == pytest.approx(
        [expected]
    )


MARGIN = {"at_least": -0.1, "versus": "control"}
GRADE = {"name": "x", "type": "ordinal", "better": "higher", "levels": [1, 2, 3]}


@pytest.mark.parametrize(
    ("size", "endpoint", "limit", "ratio", "says"),
    [
        (40, normal("x"), {"at_least": 0}, 1, "skewed"),
        (40, normal("x"), MARGIN, 1, "skewed"),
        (40, normal("x"), ABOVE_CONTROL, 2, "larger SD"),
        (40, normal("x"), ABOVE_CONTROL, 1, None),
        (40, binary("x", adjust_for=["age"]), MARGIN, 1, "near 0 or 100%"),
        (40, binary("x", adjust_for=["age"]), ABOVE_CONTROL, 1, None),
        (40, binary("x"), MARGIN, 1, None),
        (40, GRADE, MARGIN, 1, "one level"),
        (2_500, binary("x"), {"at_least": 0.01}, 1, "a dozen events"),
    ],
)
def test_only_a_trial_of_version_2_that_is_exposed_is_warned(size, endpoint, limit, ratio, says):
    def warned(version):
        definition = defined([size], endpoint, limit, ratio, version, **ADJUSTED)
        return [line for line in design_warnings(definition, translate(definition)) if " can err " in line]

    assert [says in line for line in warned(2)] == ([True] if says else [])
    assert not warned(3)
