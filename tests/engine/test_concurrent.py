"""Stopping rule `concurrent`: its e-values by their definition, what it ignores, and its error rate."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.engine.claims.evidence import Claim, Evidence, breaks, leads, meets
from psitrial.engine.cohorts import kept_slots, plan_cohort
from psitrial.engine.course import Course
from psitrial.engine.goals.registry import GOALS, goals_of
from psitrial.engine.guesses import best_guess
from psitrial.engine.looks import Closure, review, with_closures
from psitrial.engine.parts import Look
from psitrial.engine.tally import Rows
from psitrial.errors import Invalid
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from tests.builders import GOALS_OF_ARMS, binary, complete_rows, design_of, document, goal_fields, normal, run

CONTROL = [{"name": "A", "control": True}, "B", "C"]


def concurrent(*arms, **fields):
    return design_of(document(*arms, stopping="concurrent", **fields))


def after(design, cohorts, closures=(), whole=None):
    """The look after cohorts of (arms, values). It goes on past a stop, to show the evidence."""
    course = Course(design, b"")
    course.closures = list(closures)
    for number, (arms, values) in enumerate(cohorts, start=1):
        course.look = course.look._replace(met=False)
        is_whole = whole is None or number <= whole
        course.take_stock(
            complete_rows(arms, values, number), number - (not is_whole), "open" if is_whole else "now"
        )
    return course.look


def evidence_after(design, cohorts, **options):
    return review(design, after(design, cohorts, **options))[1]


def uneven_cohorts(seed, means=((0, 0), (0.9, 0.2), (0.1, 0.5)), level=0.0):
    rng = np.random.default_rng(seed)
    for number in range(25):
        arms = rng.choice(3, 12, p=rng.dirichlet([1, 1, 1]))
        values = np.array(means)[arms] + 0.5 * rng.standard_normal((12, 2)) + level * number
        yield arms, np.where(rng.random((12, 2)) < 0.1, np.nan, values)


def log_e_value(cohorts, i, j, theta, rho):
    """As the manual has it, on the first endpoint, with σ = 1."""
    information = total = 0.0
    for arms, values in cohorts:
        x, y = (values[(arms == arm) & ~np.isnan(values[:, 0]), 0] for arm in (i, j))
        if len(x) and len(y):
            weight = len(x) * len(y) / (len(x) + len(y))
            information, total = information + weight, total + weight * (x.mean() - y.mean())
    z = (total - theta * information) / math.sqrt(information + rho / 2)
    return z * z / 2 - math.log1p(2 * information / rho) / 2 + math.log(2 * norm.cdf(z))


@pytest.mark.parametrize(("margin", "halved"), [(0.0, 2), (0.4, 1)])
@pytest.mark.parametrize(("i", "j"), [(1, 0), (0, 2), (2, 1)])
def test_a_claim_has_the_manuals_e_value_and_threshold(i, j, margin, halved):
    design, cohorts = concurrent(max_arms=4), list(uneven_cohorts(1))
    figures = evidence_after(design, cohorts).examine(leads(design.problem, i, j, 0, margin))
    assert figures.evidence == pytest.approx(log_e_value(cohorts, i, j, -margin, rho=15))
    assert figures.threshold == pytest.approx(math.log(halved * 2 * 6 / 0.05))


@pytest.mark.parametrize("delta", [0.05, 0.6])
def test_a_claim_holds_only_above_its_threshold_and_from_just_above(delta):
    design = concurrent("AB", endpoints=[normal("x")], delta=delta)
    evidence = evidence_after(design, [([0, 1] * 20, [[0.3], [0.0]] * 20)])
    for target in np.linspace(-1, 0.3, 400):
        claim = Claim(0, 1, 0, 1.0, float(target))
        figures, holds = evidence.examine(claim), evidence.strength(claim) > 1
        assert (
            figures.evidence > figures.threshold
            if holds
            else figures.evidence < figures.threshold + (0.02 if delta < 0.1 else 0.7)
        )


def test_only_a_claim_that_cannot_be_false_both_ways_gets_its_whole_share():
    limits = [
        {"endpoint": "x", "at_least": 0.3, "versus": "control"},
        {"endpoint": "y", "at_least": 0, "versus": "control", "tolerance": 0.2},
        {"endpoint": "y", "at_most": 3, "tolerance": 0.2},
    ]
    design = concurrent(CONTROL, constraints=limits)
    evidence, whole = evidence_after(design, uneven_cohorts(2)), math.log((2 * 3 + 3 * 3) / 0.05)
    for claim, halved in (meets, [2, 1, 2]), (breaks, [2, 2, 2]):
        thresholds = [evidence.examine(claim(design.problem, 1, k)).threshold for k in range(3)]
        assert np.exp(np.array(thresholds) - whole) == pytest.approx(halved)


def test_the_kernels_table_is_that_of_the_claims_one_by_one():
    endpoints = [normal("x", margin=0.3, cover_margin=0.0), normal("y", cover_margin=0.5)]
    limits = [
        {"endpoint": "y", "at_least": 0, "versus": "control", "tolerance": 0.2},
        {"endpoint": "x", "at_most": 3},
    ]
    design = concurrent(CONTROL, endpoints=endpoints, constraints=limits, goal="cover")
    evidence = evidence_after(design, uneven_cohorts(3))
    pairs, table = Evidence.tabulate(evidence)
    assert evidence.pairs[:, 1:, 1:] == pytest.approx(pairs[:, 1:, 1:])
    assert evidence.limits[:, 1:] == pytest.approx(table[:, 1:])


def test_a_cohorts_common_level_cancels():
    design = concurrent(endpoints=[normal("x", sd=30), normal("y", sd=30)])
    level, drifting = (evidence_after(design, uneven_cohorts(4, level=step)) for step in (0, 1))
    assert drifting.pairs == pytest.approx(level.pairs)
    assert drifting.contrast(1, 0, 0) == pytest.approx(level.contrast(1, 0, 0))
    assert np.diff(drifting.means, axis=0) == pytest.approx(np.diff(level.means, axis=0), abs=1e-3)


def test_a_late_arm_is_not_guessed_to_be_best_for_its_lateness():
    design = concurrent(endpoints=[normal("x", sd=10)])
    look = after(design, [([0, 1], [[1], [0]]), ([0, 1, 2], [[11], [10], [9]])])
    assert best_guess(design, look).tolist() == [True, False, False]


def test_counts_that_may_have_answered_to_the_values_are_not_used():
    design, cohort = concurrent(endpoints=[normal("x")]), ([0, 1, 2], [[1], [0], [5]])

    def information(design, **options):
        return after(design, [cohort, cohort], **options).memory["paired"][:, 0, 0].tolist()

    assert information(design) == [1, 1, 1]
    assert information(design, closures=[Closure(2, True, 1)]) == [1, 0.5, 0.5]
    assert information(design, whole=1) == [0.5, 0.5, 0.5]
    assert information(replace(design, max_participants=6), whole=1) == [1, 1, 1]
    added = replace(design, late=np.array([False, False, True]))
    assert information(added, closures=[Closure(2, False, 0)]) == [1, 1, 1]
    assert information(replace(added, external=True), closures=[Closure(2, False, 0)]) == [1, 0.5, 0.5]


def test_a_closure_strikes_out_its_arms_slots_and_draws_no_others():
    design, unissued = concurrent(), np.array([2, 0, 1, 2, 1])
    look = with_closures(Look.start(design), [Closure(2, True, 0)])
    assert kept_slots(design, look, unissued).tolist() == [0, 1, 1]
    assert not len(kept_slots(design_of(document(stopping="mixture")), look, unissued))
    assert not len(plan_cohort(design, look, Rows.none(design), {}, 1, seed=b"", issued=np.array([0]))[0])


def test_every_place_in_a_burn_in_is_alike_for_every_arm():
    """In blocks, a capped arm would have early places only."""
    design = concurrent([{"name": "A", "max_participants": 1}, "B", "C"], burn_in_per_arm=4)
    orders = [Course(design, bytes([seed])).plan(Rows.none(design), 1).tolist() for seed in range(200)]
    assert np.mean([order.index(0) for order in orders]) == pytest.approx(5.5, abs=0.8)


@pytest.mark.parametrize("goal", GOALS_OF_ARMS)
@pytest.mark.parametrize("endpoint", [normal("x", sd=0.5, margin=0.2), binary("x", margin=0.2)])
def test_every_goal_is_answered(goal, endpoint):
    limits = [{"endpoint": "x", "at_least": 0.1, "versus": "control", "tolerance": 0.05}]
    design = concurrent(CONTROL, endpoints=[endpoint], constraints=limits, **goal_fields(goal))
    look = run(design, [[0.4], [0.95], [0.05]])[-1][1]
    assert (look.met, look.selected.tolist()) == (True, [False, True, False])


def test_choosing_among_added_arms_counts_each_that_could_become_the_best():
    fields = {"endpoints": [normal("x", margin=0.5)]} | goal_fields("choose")
    ways = [GOALS["choose"].ways_to_err(concurrent(**fields, **room)) for room in ({}, {"max_arms": 5})]
    assert ways == [2, 3 * 4]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"cohort_size": 1}, "cohort_size"),
        ({"max_arms": 500, "endpoints": list(map(normal, "xyz"))}, "stopping"),
    ],
)
def test_a_design_that_it_cannot_serve_is_refused(fields, field):
    with pytest.raises(Invalid) as refusal:
        concurrent(**fields)
    assert refusal.value.faults[0].field == field


@pytest.mark.parametrize(
    ("fields", "version", "rule"),
    [
        ({}, None, "concurrent"),
        ({"max_arms": 5}, None, "concurrent"),
        ({"algorithm": "psips"}, None, "concurrent"),
        ({"algorithm": "ege-sh"}, None, "published"),
        ({"stopping": "mixture"}, None, "mixture"),
        ({"cohort_size": 1}, None, "mixture"),
        ({"arms": map(str, range(240)), "endpoints": list(map(normal, "abcdefghi"))}, None, "mixture"),
        ({}, 1, "mixture"),
        ({}, 2, "mixture"),
    ],
)
def test_it_is_the_default_where_it_can_serve_and_any_other_is_warned_of_drift(fields, version, rule):
    trial = document(**fields)
    stored = TrialDefinition.restored(trial).under(version)
    design = translate(stored)
    assert parse_definition(trial, version).stopping == design.rule.name == rule
    is_warned = any("do not drift" in warning for warning in design_warnings(stored, design))
    assert is_warned == (rule != "concurrent")


@pytest.mark.parametrize(
    "algorithm", [each for each in ALGORITHMS.values() if each.burn_in], ids=lambda a: a.name
)
def test_every_sampler_brings_the_arms_of_a_claim_together(algorithm):
    endpoints = [normal("x", margin=0.3), normal("y", margin=0.3)]
    design = concurrent("ABCD", endpoints=endpoints, algorithm=algorithm.name, goal=goals_of(algorithm)[0])
    look = run(design, [[2, 0], [0, 2], [0.5, -1], [-1, 0.5]])[-1][1]
    assert (look.met, look.selected.tolist()) == (True, [True, True, False, False])
