"""Adjusted p-values, intervals and estimates, on invented trials."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from psitrial.certificates.inference import claim_on
from psitrial.certificates.results import result_of
from psitrial.certificates.verify import verify
from psitrial.cli.results import print_result
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.course import Course
from psitrial.engine.tally import Rows
from psitrial.methods.staged.boundaries import planned_z, power
from psitrial.methods.staged.penalised import shrinkage_factor
from psitrial.qualification.reference import values_from_r
from psitrial.simulations.runs.contrasts import contrast_errors
from psitrial.simulations.runs.run import run_trial
from tests.builders import binary, complete_rows, design_of, document, normal, planned
from tests.certificates.test_imbalance import FAIR, LACKING, uploaded
from tests.certificates.test_verify import PEM, resigned
from tests.serving import invented
from tests.simulations.invented import recruits, result

RPACT = values_from_r("rpact_adjusted")  # of rpact 4.4.0
CONTROL = {"name": "C", "control": True}
BETTER = {"endpoint": "x", "at_least": 0, "versus": "control"}
LOWER = {"endpoint": "x", "at_most": 0, "versus": "control"}
GRADE = {"name": "x", "type": "ordinal", "better": "higher", "levels": [0, 1, 2, 3]}
LIFE = {"name": "x", "type": "time-to-event", "better": "higher", "horizon": 10}
TITRE = {"name": "x", "type": "lognormal", "better": "lower", "sd": 1}


def screen(endpoint=None, arms="AB", constraint=BETTER, **fields):
    fields = {"looks": [15, 30], "delta": 0.1} | fields
    endpoints = [endpoint or normal("x")]
    return planned([CONTROL, *arms], endpoints=endpoints, constraints=[constraint], goal="screen", **fields)


def anytime(stopping, endpoint=None, **fields):
    trial = document(
        [CONTROL, *"AB"], endpoints=[endpoint or normal("x")], constraints=[BETTER], goal="screen"
    )
    return (
        trial | {"stopping": stopping, "algorithm": "uniform", "max_participants": 180, "delta": 0.1} | fields
    )


CHOICE = {
    "endpoints": [normal("x", margin=0.3)],
    "goal": "choose",
    "choose_by": {"endpoint": "x"},
    "delta": 0.1,
}
CASES = {
    "normal": (screen(), [0, 0.4, 0.7]),
    "shares": (
        screen(arms=[{"name": "A", "error_share": 3}, {"name": "B", "error_share": 1}]),
        [0, 0.4, 0.7],
    ),
    "lognormal": (screen(TITRE, constraint=LOWER | {"at_most": 1}), [100, 85, 50]),
    "binary": (screen(binary("x", better="lower"), constraint=LOWER), [0.6, 0.4, 0.25]),
    "ordinal": (screen(GRADE), [0.5, 0.6, 0.7]),
    "time": (screen(LIFE), [4, 5.5, 7]),
    "choose": (planned(looks=[15, 30], **CHOICE), [0, 0.3, 0.6]),
    "mixture": (anytime("mixture"), [0, 0.5, 0.9]),
    "concurrent": (anytime("concurrent"), [0, 0.5, 0.9]),
    "concurrent rates": (anytime("concurrent", binary("x")), [0.3, 0.5, 0.8]),
    "concurrent choice": (document("ABCDE", stopping="concurrent", **CHOICE), [0, 0, 0.3, 0.3, 0.6]),
}


def endings(trial, means, runs):
    """The last look of each run, with its result."""
    definition = parse_definition(trial)
    design = translate(definition)
    for seed in range(runs):
        queue, drawn = recruits(trial, [[mean] for mean in means], seed), []
        outcomes = queue.outcomes
        queue.outcomes = lambda first, arms, of=outcomes, kept=drawn: kept.append(of(first, arms)) or kept[-1]
        look, arms, *_ = run_trial(design, queue, bytes([seed]))
        cohorts = np.repeat(np.arange(len(drawn)) + 1, list(map(len, drawn)))
        rows = Rows(arms, cohorts, np.concatenate(drawn), np.zeros((len(arms), 1), bool))
        yield design, look, result_of(definition, design, look, rows=rows)


def one_look_at_a_time(trial, stages, version=None):
    """`stages` has each arm's values."""
    definition = parse_definition(trial, version)
    course = Course(design := translate(definition), b"")
    for number, stage in enumerate(stages, start=1):
        arms = np.repeat(np.arange(len(stage)), list(map(len, stage)))
        course.take_stock(complete_rows(arms, np.concatenate(stage)[:, None], number), number)
        yield result_of(definition, design, course.look).contrasts


def values(n, mean, sd=1):
    scores = stats.norm.ppf((np.arange(n) + 0.5) / n)
    return mean + sd * scores / scores.std(ddof=1)


@pytest.mark.parametrize(("name", "spending"), [("asKD", 2), ("asOF", "obrien-fleming"), ("asP", "pocock")])
def test_one_arm_has_the_repeated_p_values_and_intervals_of_rpact(name, spending):
    """Under rules version 2, whose stages have Student's t test alone, as rpact's do."""
    trial = screen(arms="A", looks=[12, 24, 40], spending=spending, delta=0.025)
    summaries = [(12, 0, 0.3, 1), (12, 0.1, 0.5, 1.1), (16, -0.1, 0.6, 0.9)]
    stages = [(values(n, theirs, sd), values(n, ours, sd)) for n, theirs, ours, sd in summaries]
    found, expected = [only for (only,) in one_look_at_a_time(trial, stages, 2)], RPACT[name]
    assert [each.adjusted_low for each in found] == pytest.approx(expected["low"], abs=2e-4)
    assert [each.adjusted_high for each in found] == pytest.approx(expected["high"], abs=2e-4)
    # rpact stops at ½.
    assert [min(each.adjusted_p_value, 0.5) for each in found] == pytest.approx(expected["p"], rel=1e-3)
    assert found[0].adjusted_level == 0.95


def test_one_look_has_holms_p_values_and_bonferronis_intervals():
    stage = [values(20, mean) for mean in (0, 0.9, 0.62, 0.6)]
    (found,) = one_look_at_a_time(screen(arms="ABD", looks=[20], delta=0.025), [stage], 2)
    tests = [stats.ttest_ind(own, stage[0], alternative="greater") for own in stage[1:]]
    holm = np.maximum.accumulate([3, 2, 1] * np.array([test.pvalue for test in tests]))
    assert [each.adjusted_p_value for each in found] == pytest.approx(holm, rel=1e-3)
    lows = [test.confidence_interval(1 - 0.025 / 3).low for test in tests]
    assert [each.adjusted_low for each in found] == pytest.approx(lows)


def test_counts_have_the_p_value_of_barnards_test():
    stage = [np.arange(30) < events for events in (6, 15)]
    ((found,),) = one_look_at_a_time(screen(binary("x"), "A", looks=[30], delta=0.025), [stage])
    expected = stats.barnard_exact([[15, 6], [15, 24]], alternative="greater").pvalue
    assert expected <= found.adjusted_p_value <= 1.02 * expected
    assert 0 < found.adjusted_low < found.adjusted_estimate < found.estimate < found.adjusted_high


@pytest.mark.parametrize("mean", [0.66, 0.8, 1.2, 3])
def test_one_look_has_the_estimate_that_maximises_the_penalised_likelihood(mean):
    stage = [values(20, 0), values(20, mean)]
    ((found,),) = one_look_at_a_time(screen(arms="A", looks=[20], delta=0.025), [stage])
    boundary = stats.norm.isf(0.025)
    penalty = boundary * 0.025 / stats.norm.pdf(boundary)
    best = optimize.minimize_scalar(
        lambda m: (found.z - m) ** 2 / 2 + penalty * stats.norm.logcdf(m - boundary)
    )
    assert found.adjusted_estimate == pytest.approx(mean * best.x / found.z, abs=1e-4)
    assert found.adjusted_estimate_method == "penalised-likelihood"


@pytest.mark.parametrize("spending", [2, "obrien-fleming", "pocock", [0, 0, 0.5, 1]])
@pytest.mark.parametrize("level", [1e-6, 0.01, 0.2])
def test_the_correction_is_large_on_the_boundary_and_fades_beyond_it(spending, level):
    plan = design_of(screen(looks=[5, 20, 40, 60], spending=spending)).schedule
    for look, boundary in enumerate(planned_z(plan, (level,)), start=1):
        kept = [
            shrinkage_factor(plan, (level,), look, min(boundary, 9) + past) for past in np.arange(0, 12, 0.1)
        ]
        assert kept == sorted(kept) and kept[-1] == 1
        assert look < 4 or 0 <= kept[0] < 0.5


def test_the_power_is_that_of_a_bivariate_normal():
    below = stats.multivariate_normal([2 * 0.4**0.5, 2], [[1, 0.4**0.5], [0.4**0.5, 1]]).cdf([2.6, 2.1])
    assert power([0.4, 1], [2.6, 2.1], 2) == pytest.approx(1 - below, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_adjusted_p_value_is_the_least_delta_that_shows_the_claim(name):
    verdicts = set()
    for design, look, found in endings(*CASES[name], runs=6):
        names = [arm.name for arm in found.arms]
        for contrast in found.contrasts:
            pair, p = [names.index(contrast.arm), names.index(contrast.versus)], contrast.adjusted_p_value
            claim = claim_on(design, *(pair if found.goal == "screen" else pair[::-1]), 0)
            shown = design.rule.weigh(design, look).strength(claim) > 1
            if found.goal == "screen":
                shown = contrast.arm in found.selected
            verdicts.add(shown)
            assert (p <= found.delta) == shown
            # The same data, under a δ just on either side. Only planned looks keep every look's data.
            if found.tests and 1e-6 < p < 0.9:
                anew = look._replace(retired={}, contender=design.before_any_look.contender)
                designs = [replace(design, delta=p * factor) for factor in (0.98, 1.001)]
                assert [other.rule.weigh(other, anew).strength(claim) > 1 for other in designs] == [
                    False,
                    True,
                ]
            assert contrast.adjusted_low < contrast.estimate <= contrast.adjusted_high
            assert (contrast.adjusted_estimate is None) == (not found.tests)
            if found.tests:
                assert contrast.adjusted_low < contrast.adjusted_estimate < contrast.adjusted_high
    assert True in verdicts and (False in verdicts or found.goal == "choose")


@pytest.mark.slow
def test_the_adjusted_intervals_hold_together_at_their_level_and_not_much_more():
    trial, truths = screen(arms="ABD", delta=0.2), {"A": 0.3, "B": 0.3, "D": 0.6}
    missed = [
        any(not each.adjusted_low < truths[each.arm] < each.adjusted_high for each in found.contrasts)
        for _, _, found in endings(trial, [0, *truths.values()], runs=100)
    ]
    assert 0.15 < np.mean(missed) <= 0.4


def test_exact_intervals_hold_at_their_level():
    """Every outcome of one look, at 6 an arm."""
    trial, events = screen(binary("x"), "A", looks=[6], delta=0.1), np.arange(7)
    found = [
        [next(one_look_at_a_time(trial, [[np.arange(6) < y, np.arange(6) < x]]))[0] for y in events]
        for x in events
    ]
    worst = 0
    for ours, theirs in np.random.default_rng(0).random((200, 2)):
        too_high = [[each.adjusted_low > ours - theirs for each in row] for row in found]
        too_low = [[each.adjusted_high < ours - theirs for each in row] for row in found]
        chances = stats.binom.pmf(events, 6, ours) @ [too_high, too_low] @ stats.binom.pmf(events, 6, theirs)
        worst = max(worst, *chances)
    assert 0.08 < worst <= 0.1


def test_a_short_stage_of_counts_leaves_the_interval_of_the_look_before():
    definition = parse_definition(screen(binary("x"), "A"))
    course, found = Course(design := translate(definition), b""), []
    for stage, (size, ending) in enumerate([(15, "open"), (4, "now")], start=1):
        rows = complete_rows(np.tile([0, 1], size), (np.arange(2 * size) % 3 == 1)[:, None], stage)
        course.take_stock(rows, 1, ending)
        found += result_of(definition, design, course.look).contrasts
    assert [each.n for each in found] == [15, 19]
    assert found[1].adjusted_low == pytest.approx(found[0].adjusted_low)


def test_verify_recomputes_the_adjusted_figures_and_the_terminal_shows_them(api, capsys):
    trial = api.create(screen())
    api.play(trial, invented({"C": [0], "A": [0], "B": [1]}, names="x"))
    sealed = api.get(f"{trial}/certificate/bundle").content
    for field in ("adjusted_p_value", "adjusted_low", "adjusted_high", "adjusted_estimate"):
        forged = resigned(sealed, lambda c, _, field=field: c["result"]["contrasts"][1].update({field: 0.5}))
        assert field in verify(forged, PEM).failure
    print_result(found := api.ok("GET", f"{trial}/certificate")["result"])
    assert (
        "{adjusted_low:.3g} to {adjusted_high:.3g}".format(**found["contrasts"][1]) in capsys.readouterr().out
    )


@pytest.mark.parametrize(("lists", "has_them"), [(FAIR, True), (LACKING, False)])
def test_a_result_with_no_guarantee_has_no_adjusted_figures(api, lists, has_them):
    found = api.ok("GET", f"{uploaded(api, lists)}/certificate")["result"]["contrasts"][0]
    fields = ("words", "adjusted_p_value", "adjusted_low", "adjusted_estimate")
    assert {found[field] is not None for field in fields} == {has_them}


def test_a_look_that_spends_nothing_has_no_interval():
    ((found,),) = one_look_at_a_time(screen(arms="A", spending=[0, 1]), [[values(15, 0), values(15, 2)]])
    assert (found.adjusted_p_value, found.adjusted_low, found.adjusted_level) == (1, None, None)


@pytest.mark.slow
def test_a_simulation_shows_that_the_adjusted_figures_of_a_selected_arm_are_nearer_the_truth():
    found = (
        result(screen(delta=0.025, looks=[32, 63]), [[0], [0.25], [0.5]], runs=1_000).arms[1].contrasts["x"]
    )
    assert found.truth == 0.25 and found.runs > 50
    assert abs(found.adjusted.bias) < found.ordinary.bias / 2
    assert found.ordinary.coverage < found.adjusted.coverage


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lognormal", "binary", "ordinal", "concurrent"])
def test_a_simulation_measures_the_figures_that_a_result_gives(name):
    trial, means = CASES[name]
    truth = math.log(means[2] / means[0]) if name == "lognormal" else means[2] - means[0]
    for design, look, found in endings(trial, means, 3):
        engine_means = recruits(trial, [[mean] for mean in means]).population.true_means(1)
        errors, contrast = contrast_errors(design, look, engine_means, wanted=True)[2, 0], found.contrasts[1]
        if "B" not in found.selected:
            assert np.isnan(errors).all()
            continue
        figures = np.array(
            [contrast.estimate, contrast.adjusted_estimate, contrast.adjusted_low, contrast.adjusted_high],
            float,
        )
        figures = np.log(figures) if name == "lognormal" else figures
        assert abs(errors[:, 0]) == pytest.approx(abs(figures[:2] - truth), nan_ok=True)
        assert errors[1, 1] == (figures[2] < truth < figures[3])
