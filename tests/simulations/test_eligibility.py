"""Arms that not everyone can have, in the simulator. All participants are invented."""

import numpy as np
import pytest

from benchmarks.eligibility import CASES, RULES, case, rates
from psitrial.certificates.comparisons import compare_at
from psitrial.engine.claims.evidence import meets
from psitrial.engine.looks import advance
from psitrial.engine.parts import Look
from psitrial.errors import Invalid
from psitrial.simulations.studies.request import parse_request
from tests.builders import binary, complete_rows, design_of, document, normal, planned
from tests.simulations.invented import one_run, result, study

SITES = {"site": {"shares": {"Leeds": 0.5, "Hull": 0.5}, "effects": {"x": {"Hull": -3}}}}
ARMS = [{"name": "P", "control": True}, {"name": "A", "eligible": {"site": ["Leeds"]}}, {"name": "B"}]
SCREEN = {
    "endpoints": [normal("x", sd=2)],
    "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
    "goal": "screen",
}
STAGED = planned(ARMS, looks=[40, 80], **SCREEN)
CONCURRENT = document(ARMS, max_participants=300, cohort_size=60, **SCREEN)
LEVEL = [[0], [0], [0]]


def unrestricted(trial):
    return trial | {"arms": [{"name": "P", "control": True}, {"name": "A"}, {"name": "B"}]}


@pytest.mark.parametrize("trial", [STAGED, CONCURRENT], ids=["staged", "concurrent"])
def test_a_useless_arm_that_the_sickest_site_lacks_looks_good_and_is_not_selected(trial):
    runs = [one_run(trial, LEVEL, seed, baseline=SITES) for seed in range(30)]
    # Its participants are 1.8 above the control's, which is over four standard errors.
    assert np.mean([np.diff(run.look.tally.means[:2, 0]) for run in runs]) > 1.4
    assert sum(run.look.selected[1] for run in runs) <= 3
    assert (
        sum(one_run(trial, [[0], [2], [-3]], seed, baseline=SITES).look.selected[1] for seed in range(5)) == 5
    )


@pytest.mark.parametrize(
    "trial",
    [
        STAGED | {"randomisation": "blocks"},
        STAGED | {"strata": ["site"]},
        STAGED | {"allocation": "external"},
        CONCURRENT | {"blinded": True},
        CONCURRENT | {"strata": ["site"]},
        CONCURRENT | {"allocation": "external"},
        unrestricted(STAGED),
        unrestricted(CONCURRENT) | {"algorithm": "uniform"},
    ],
)
def test_no_one_has_a_barred_arm_or_a_single_one_though_an_arm_closes_and_values_are_delayed(trial):
    more = {"baseline": SITES} if trial["arms"] == ARMS else {}
    excluded = {"A": {"share": 0.2}, "B": {"share": 0.3}}
    run = one_run(trial, [[0], [0], [-4]], exclude_arms=excluded, delay={"x": 15}, **more)
    barred = run.entrants.barred[: len(run.arms)]
    assert run.look.closed[2] and set(barred) == {0, 2, 4}
    assert not (barred >> run.arms & 1).any()


@pytest.mark.parametrize("randomisation", ["simple", "blocks"])
def test_two_arms_have_the_same_odds_whichever_others_are_barred(randomisation):
    arms = [{"name": "P", "control": True, "ratio": 2}, *ARMS[1:]]
    trial = planned(arms, looks=[1500], randomisation=randomisation, **SCREEN)
    run = one_run(trial, LEVEL, baseline=SITES)
    for barred in (0, 2):
        counts = np.bincount(run.arms[run.entrants.barred[: len(run.arms)] == barred])
        assert counts[0] / counts[2] == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize(
    ("endpoint", "mean", "effect", "more"),
    [
        (normal("x"), 0, -3, {}),
        (normal("x", adjust_for=["age"]), 0, -3, {}),
        (normal("x", visits=["w1", "w2"]), 0, -3, {}),
        (binary("x"), 0.5, -0.8, {}),
        (binary("x", adjust_for=["age"]), 0.5, -0.8, {}),
        ({"name": "x", "type": "ordinal", "better": "higher", "levels": [1, 2, 3]}, 0.5, -0.6, {"shares": 1}),
        ({"name": "x", "type": "time-to-event", "better": "higher", "horizon": 10}, 5, -7, {}),
        (
            {"name": "x", "type": "count", "better": "higher", "exposure": 1},
            4,
            0.1,
            {"dispersion": {"x": 0.1}},
        ),
    ],
)
def test_every_family_is_tested_and_described_among_those_who_could_have_had_either(
    endpoint, mean, effect, more
):
    """With one look the default is Dunnett's test, and the rates that are not adjusted have exact tests."""
    limit = {"endpoint": "x", "at_least": 1 if endpoint["type"] == "count" else 0, "versus": "control"}
    trial = unrestricted(STAGED) | {"endpoints": [endpoint], "constraints": [limit], "looks": [150]}
    trial |= {"covariates": [{"name": "age", "type": "number"}], "delta": 0.01}
    more = {"shares": {"x": {"P": [0.3, 0.4, 0.3]}}} if "shares" in more else more
    excluded = {"A": {"share": 0.5, "effects": {"x": effect}}}
    run = one_run(trial, [[mean]] * 3, exclude_arms=excluded, **more)
    design = design_of(trial)
    evidence = design.rule.weigh(design, run.look)
    contrast, _, sizes = compare_at(design, run.look, evidence)(1, 0, 0)
    assert not run.look.selected.any()
    assert abs(evidence.steps(meets(design.problem, 1, 0))[-1].statistic) < 3
    assert contrast.p_value > 0.005 and sizes[1] < 0.6 * run.look.tally.enrolled[0]
    assert evidence.means[1, 0] - evidence.means[0, 0] == pytest.approx(contrast.estimate, abs=0.1)
    assert design.rule.at_look(design, run.look).guarantee == "large-sample"


def test_a_limit_on_one_arm_is_judged_among_those_who_can_have_it():
    trial = STAGED | {"constraints": [{"endpoint": "x", "at_least": 0.2}]}
    found = result(trial, LEVEL, {"baseline": SITES})
    assert found.arms[1].selected_rate > 0.7 and found.false_claim_rate <= 0.1


def test_sites_that_no_one_lists_are_those_that_are_named_and_one_more():
    scenario = parse_request(study(STAGED, LEVEL)).scenarios[0]
    barred = one_run(STAGED, LEVEL).entrants.barred[:120]
    assert not scenario.exclude_arms and 40 < np.count_nonzero(barred) < 80


@pytest.mark.parametrize(
    ("trial", "departures", "said"),
    [
        (
            STAGED,
            {"baseline": {"site": {"shares": {"York": 0.5, "Hull": 0.5}}}},
            "hardly anyone could have 'A'",
        ),
        (STAGED, {"exclude_arms": {"C": {"share": 0.1}}}, "unknown arm 'C'"),
        (STAGED, {"exclude_arms": {"B": {"share": 0.1, "effects": {"y": 1}}}}, "unknown endpoint 'y'"),
        (
            unrestricted(CONCURRENT) | {"stopping": "mixture"},
            {"exclude_arms": {"B": {"share": 0.1}}},
            "whole arms",
        ),
    ],
)
def test_a_scenario_that_cannot_be_run_is_refused(trial, departures, said):
    with pytest.raises(Invalid, match=said):
        parse_request(study(trial, LEVEL, departures))


@pytest.mark.parametrize("rule", RULES)
def test_false_claims_are_rare_where_sites_exclusions_and_a_late_arm_under_drift_all_flatter_one_arm(rule):
    false_claims, _, by_z_test = rates(*case(rule, "normal", CASES["all three"]), 60)
    assert false_claims <= 0.1 < 0.8 < by_z_test


def test_dunnetts_test_merges_a_stage_for_every_arm_though_each_has_controls_of_its_own():
    """B has too few values in stage 1, so A's comparison must span both stages too."""
    design = design_of(STAGED | {"looks": [6, 12], "multiplicity": "dunnett"})
    values = np.random.default_rng(0).normal(size=(36, 1))
    values[2:18:3] = np.nan
    rows = complete_rows([0, 1, 2] * 12, values)._replace(
        cohort=np.repeat([1, 2], 18), barred=np.tile([2, 0, 0, 0, 0, 0], 6)
    )
    *_, look = advance(design, Look.start(design), rows, 2, seed=b"")
    (stage,) = design.rule.weigh(design, look).tests.test(meets(design.problem, 1, 0)).stages
    assert {effect.span for effect in stage.effects.values()} == {(1, 2)}
    assert stage.effects[1].effect.estimate == pytest.approx(values[1::3].mean() - values[3::6].mean())
