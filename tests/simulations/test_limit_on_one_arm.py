"""A limit on one arm is about all who could have had it. All participants are invented."""

import numpy as np
import pytest

from benchmarks.eligibility import RULES, limit_case, limit_rates
from psitrial.engine.claims.evidence import meets
from psitrial.engine.looks import advance, with_follow_up
from psitrial.engine.parts import Look
from psitrial.errors import Invalid
from psitrial.simulations.studies.request import parse_request
from tests.builders import binary, complete_rows, design_of, document, normal, planned
from tests.simulations.invented import recruits, study

ARMS = [{"name": name} for name in "ABCD"]
BOTH = pytest.mark.parametrize("rule", RULES)
ONLY_A_AND_B = 0b1100


def screen(rule, endpoint, limit, stages=1, arms=ARMS):
    fields = {
        "endpoints": [endpoint],
        "constraints": [{"endpoint": "x", "at_least": limit}],
        "goal": "screen",
    }
    if rule == "staged":
        return planned(arms, looks=[80 * (stage + 1) for stage in range(stages)], **fields)
    return document(arms, cohort_size=320, max_participants=2000, **fields)


def weighed(trial, *cohorts):
    """Each cohort is its participants' arms, values and barred arms."""
    design = design_of(trial)
    arms, values, barred = map(np.concatenate, zip(*cohorts, strict=True))
    numbers = np.repeat(np.arange(len(cohorts)) + 1, [len(cohort[0]) for cohort in cohorts])
    rows = complete_rows(arms.tolist(), values[:, None])._replace(cohort=numbers, barred=barred)
    *_, look = advance(design, Look.start(design), rows, len(cohorts), seed=b"")
    return design, look, design.rule.weigh(design, look)


def two_sets(few, many):
    """Half can have only A and B. They are two thirds of A, and have the rate `few` in every arm."""
    arms = np.concatenate([np.repeat([0, 1], 80), np.repeat([0, 1, 2, 3], 40)])
    barred = np.repeat([ONLY_A_AND_B, 0], 160)
    return arms, (np.arange(320) % 10 < 10 * np.where(barred, few, many)).astype(float), barred


@BOTH
@pytest.mark.parametrize("endpoint", [binary("x"), normal("x", sd=0.5)], ids=["binary", "normal"])
def test_a_limit_that_only_the_arms_own_participants_meet_is_not_shown(rule, endpoint):
    """A's own mean is 0.67, and that of the eligible is 0.55."""
    design, look, evidence = weighed(screen(rule, endpoint, 0.55), two_sets(0.9, 0.2))
    assert look.tally.means[0, 0] == pytest.approx(2 / 3) and not look.selected.any()
    assert evidence.describe(0, 0)[:2] == pytest.approx((120, 0.55))
    assert evidence.means[0, 0] == pytest.approx(0.55)
    assert design.rule.at_look(design, look).guarantee == "large-sample"

    design, look, evidence = weighed(screen(rule, endpoint, 0.25), two_sets(0.9, 0.2))
    figures = evidence.examine(meets(design.problem, 0, 0))
    assert look.selected[0] and 0.25 < figures.bound < 0.48 and figures.observed == pytest.approx(0.55)


@BOTH
def test_nothing_is_shown_of_an_arm_that_no_one_in_a_large_set_has_had(rule):
    arms, values, barred = two_sets(1.0, 1.0)
    arms[160:200] = 1
    design, look, evidence = weighed(screen(rule, binary("x"), 0.2), (arms, values, barred))
    assert look.selected[1] and not look.selected[0]
    assert evidence.proven_bound(meets(design.problem, 0, 0)) is None
    assert np.isnan(evidence.describe(0, 0).low)


@BOTH
def test_one_exclusion_costs_next_to_nothing(rule):
    arms, values = np.arange(320) % 4, np.random.default_rng(0).normal(size=320)
    bounds = []
    for barred in (np.zeros(320, np.int64), np.where(np.arange(320) == 1, 0b1000, 0)):
        design, _, evidence = weighed(screen(rule, normal("x"), -2), (arms, values, barred))
        bounds.append(evidence.proven_bound(meets(design.problem, 0, 0)))
    assert bounds[1] == pytest.approx(bounds[0], abs=0.02)


@BOTH
def test_those_before_the_first_barred_arm_count_among_the_eligible(rule):
    """They are three quarters of the eligible, with those of the second cohort who can have every arm."""
    first = np.arange(320) % 4, (np.arange(320) // 4 % 2).astype(float), np.zeros(320, np.int64)
    _, look, evidence = weighed(screen(rule, binary("x"), 0.55, 2), first, two_sets(1.0, 0.5))
    assert look.cohorts == 2 and evidence.describe(0, 0).mean == pytest.approx(0.75 * 0.5 + 0.25)


@BOTH
def test_follow_up_is_standardised_too(rule):
    design, look, _ = weighed(screen(rule, binary("x"), 0.55, 2), two_sets(0.9, 0.2))
    arms, values, barred = two_sets(0.9, 0.6)
    later = complete_rows(arms.tolist(), values[:, None])._replace(cohort=np.full(320, 2), barred=barred)
    assert design.rule.weigh(design, with_follow_up(design, look, later)).describe(
        0, 0
    ).mean == pytest.approx(0.65)


@pytest.mark.drill
@BOTH
def test_false_claims_are_rare_where_a_site_with_few_arms_flatters_one(rule):
    wrongly, by_z_test = limit_rates(*limit_case(rule, "binary", "two sites"), 12)
    assert wrongly < 0.2 < 0.6 < by_z_test


@pytest.mark.parametrize(
    "endpoint",
    [
        {"name": "x", "type": "time-to-event", "better": "higher", "horizon": 10},
        {"name": "x", "type": "count", "better": "higher", "exposure": 1},
        normal("x", visits=["w1", "w2"]),
    ],
)
def test_no_arm_can_be_barred_where_a_limit_on_one_arm_is_not_a_plain_mean(endpoint):
    trial, means = screen("staged", endpoint, 2), [[3]] * 4
    more = {"dispersion": {"x": 0}} if endpoint["type"] == "count" else {}
    parse_request(study(trial, means, more))
    with pytest.raises(Invalid, match="versus the control"):
        parse_request(study(trial, means, more | {"exclude_arms": {"B": {"share": 0.1}}}))
    trial["arms"] = [*ARMS[:3], {"name": "D", "eligible": {"site": ["York"]}}]
    with pytest.raises(Invalid, match="versus the control"):
        parse_request(study(trial, means, more))


@BOTH
def test_a_small_set_that_loses_many_values_keeps_its_share(rule):
    """A tenth can have every arm, and all of them fail. Three quarters of their values are missing."""
    arms = np.concatenate([np.repeat([0, 1], 72), np.repeat([0, 1, 2, 3], 4)])
    barred = np.repeat([ONLY_A_AND_B, 0], [144, 16])
    values = np.concatenate([np.ones(144), np.tile([0, np.nan, np.nan, np.nan], 4)])
    _, _, evidence = weighed(screen(rule, binary("x"), 0.5), (arms, values, barred))
    # Weighted by its chance of the arm alone, the set would leave 0.97.
    assert 0.9 <= evidence.describe(0, 0).mean < 0.93


GRADES = {"name": "x", "type": "ordinal", "better": "lower", "levels": ["a", "b", "c"]}
IN_SHARES = {"shares": {"x": {arm: [0.5, 0.3, 0.2] for arm in "ABCD"}}}


@pytest.mark.parametrize(
    ("endpoint", "limit", "mean", "effect", "more"),
    [
        (GRADES, {"from_level": "c"}, 0.5, 0.3, IN_SHARES),
        (binary("x", better="lower"), {}, 0.3, 0.3, {"missing": {"x": 0.4}}),
        (normal("x", better="lower", lower_limit=0.2), {}, 0.3, 0.9, {"apply_lower_limit": True}),
        (normal("x", better="lower", upper_limit=0.5), {}, 0.3, 0.9, {"apply_lower_limit": True}),
    ],
    ids=["share of grades", "missing as worse", "lower limit", "upper limit"],
)
def test_the_simulator_judges_a_limit_by_the_mean_of_the_eligible(endpoint, limit, mean, effect, more):
    """The sicker half cannot have B. A limit just either side of the rest's mean is met or broken."""
    departures = more | {"exclude_arms": {"B": {"share": 0.5, "effects": {"x": effect}}}}

    def trial(at_most):
        constraints = [{"endpoint": "x", "at_most": at_most} | limit]
        return screen("staged", endpoint, 0) | {"constraints": constraints}

    queue, size = recruits(trial(0.5), [[mean]] * 4, **departures), 40_000
    could = queue.barred(0, size, np.ones(4, bool)) == 0
    values = queue.population.counted(queue.outcomes(0, np.ones(size, np.int64)))
    drawn = design_of(trial(0.5)).problem.values_of(values, int(bool(limit)))
    for arm, whom in ((0, slice(None)), (1, could)):
        found = drawn[whom].mean()
        found = found if limit else 1 - found if endpoint["type"] == "binary" else -found
        verdicts = [queue.population.truth(design_of(trial(found + gap)), 320) for gap in (-0.012, 0.012)]
        assert [truth.feasible[arm] for truth in verdicts] == [False, True]
