"""The tests for rates under `concurrent`: by their definition, and their error by exact enumeration."""

import math
from itertools import product

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.special import rel_entr
from scipy.stats import binom, halfnorm, norm, truncnorm

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.claims.evidence import Claim, Evidence, leads, meets
from psitrial.engine.parts import Look
from psitrial.engine.problem import NOBODY
from tests.builders import binary, complete_rows, document
from tests.engine.test_concurrent import CONTROL, concurrent


def adding(design, look, *counts):
    """The look after one more cohort, of (events, n) by arm."""
    arms = [arm for arm, (_, n) in enumerate(counts) for _ in range(n)]
    rows = complete_rows(arms, [[float(k < events)] for events, n in counts for k in range(n)], 1)
    look = look._replace(tally=look.tally.adding(design, rows.arm, rows.values))
    return look._replace(memory=design.rule.remember(design, look, rows))


def weighed(design, *cohorts):
    look = Look.start(design)
    for counts in cohorts:
        look = adding(design, look, *counts)
    return design.rule.weigh(design, look)


def test_a_bet_is_the_likelihood_ratio_to_the_nearest_pair_on_the_nulls_edge():
    design = concurrent("AB", endpoints=[binary("x", margin=0.15)], max_participants=200)
    cohorts, target, prior = [((5, 6), (3, 4)), ((9, 9), (2, 3)), ((4, 5), (7, 8))], -0.15, 5
    wealth, information, total, sums = 0.0, 0.0, 0.0, np.zeros((2, 2))
    for cohort in np.array(cohorts):
        (x, a), (y, b) = cohort
        mean, sd = (total - target * information) / (information + prior), 0.5 / (information + prior) ** 0.5
        lead = target + truncnorm.mean(-mean / sd, np.inf, mean, sd)
        guess = np.mean((sums[:, 0] + 0.5) / (sums[:, 1] + 1)) + np.array([lead, -lead]) / 2

        def divergence(rate, guess=guess, n=(a, b)):
            edge = np.array([rate, rate - target])
            return (rel_entr(guess, edge) + rel_entr(1 - guess, 1 - edge)) @ n

        nearest = minimize_scalar(divergence, bounds=(0, 1 + target), options={"xatol": 1e-9}).x
        wealth += binom.logpmf([x, y], [a, b], guess).sum()
        wealth -= binom.logpmf([x, y], [a, b], [nearest, nearest - target]).sum()
        weight, sums = a * b / (a + b), sums + cohort
        information, total = information + weight, total + weight * (x / a - y / b)
    z = 2 * (total - target * information) / math.sqrt(information + prior)
    mixture = math.exp(z * z / 2) * 2 * norm.cdf(z) / math.sqrt(1 + information / prior)
    figures = weighed(design, *cohorts).examine(leads(design.problem, 0, 1, 0, 0.15))
    assert figures.evidence == pytest.approx(math.log(0.8 * math.exp(wealth) + 0.2 * mixture), abs=1e-3)
    assert figures.threshold == pytest.approx(math.log(1 / 0.05))


def mean_e_value(difference, levels):
    """At the true difference, over every outcome of three cohorts. `levels` are the first arm's rates."""
    design = concurrent("AB", endpoints=[binary("x", margin=0.2)], max_participants=40)
    paths = [(1.0, Look.start(design))]
    for rate, (a, b) in zip(levels, [(2, 1), (1, 3), (2, 2)], strict=True):
        chances = np.outer(binom.pmf(range(a + 1), a, rate), binom.pmf(range(b + 1), b, rate - difference))
        paths = [
            (chance * chances[x, y], adding(design, look, (x, a), (y, b)))
            for (chance, look), x, y in product(paths, range(a + 1), range(b + 1))
        ]
    claim = Claim(0, 1, 0, 1.0, difference)
    return sum(p * math.exp(design.rule.weigh(design, look).examine(claim).evidence) for p, look in paths)


@pytest.mark.parametrize(
    ("difference", "levels"),
    [(-0.2, (0.0, 0.8, 0.3)), (-0.35, (0.1, 0.6, 0.0)), (0.0, (0.05, 0.95, 0.5)), (0.3, (0.3, 0.9, 1.0))],
)
def test_the_e_value_has_a_mean_of_at_most_1_whatever_the_drift(difference, levels):
    assert mean_e_value(difference, levels) <= 1


@pytest.mark.parametrize(("difference", "rate"), [(-0.2, 0.4), (-0.2, 0.02), (0.0, 0.5), (0.0, 0.97)])
def test_on_the_nulls_edge_it_could_not_be_doubled(difference, rate):
    assert 0.5 < mean_e_value(difference, [rate] * 3) <= 1


def random_cohorts(seed, rates, cohorts=12):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, 9, (cohorts, len(rates)))
    return np.stack([rng.binomial(sizes, rates), sizes], axis=2).tolist()


@pytest.mark.parametrize("seed", range(12))
def test_claims_are_nested_and_hold_just_above_their_thresholds_and_up_to_their_bounds(seed):
    design = concurrent("AB", endpoints=[binary("x", margin=0.1, cover_margin=0.12)], goal="cover")
    evidence = weighed(design, *random_cohorts(seed, (0.9, 0.9 - 0.05 * seed)))
    targets = sorted([-0.12, -0.1, 0.0, *np.linspace(-0.9, 0.9, 40).tolist()])
    claims = [Claim(0, 1, 0, 1.0, target) for target in targets]
    figures = list(map(evidence.examine, claims))
    assert (np.diff([each.evidence for each in figures]) <= 0).all()
    for claim, each in zip(claims, figures, strict=True):
        assert (
            (evidence.strength(claim) > 1) == (each.evidence > each.threshold) == (each.bound >= claim.target)
        )
        assert -1 < each.bound < each.observed


def test_the_kernels_table_is_that_of_the_claims_one_by_one():
    limits = [
        {"endpoint": "x", "at_least": 0.1, "versus": "control", "tolerance": 0.2},
        {"endpoint": "x", "at_most": 0.9, "tolerance": 0.05},
    ]
    design = concurrent(CONTROL, endpoints=[binary("x", margin=0.2)], constraints=limits)
    evidence = weighed(design, *random_cohorts(1, (0.3, 0.8, 0.1)))
    pairs, table = Evidence.tabulate(evidence)
    assert evidence.pairs[:, 1:, 1:] == pytest.approx(pairs[:, 1:, 1:])
    assert evidence.limits[:, 1:] == pytest.approx(table[:, 1:])


@pytest.mark.parametrize(("better", "limit"), [("higher", "at_least"), ("lower", "at_most")])
def test_a_limit_versus_the_control_is_tested_as_a_margin_is(better, limit):
    cohorts = random_cohorts(2, (0.9, 0.9))
    constraint = {"endpoint": "x", limit: -0.1 if better == "higher" else 0.1, "versus": "control"}
    versus = concurrent(CONTROL[:2], endpoints=[binary("x", better=better)], constraints=[constraint])
    margin = concurrent("AB", endpoints=[binary("x", margin=0.1)])
    assert weighed(versus, *cohorts).examine(meets(versus.problem, 1, 0)).evidence == pytest.approx(
        weighed(margin, *cohorts).examine(leads(margin.problem, 1, 0, 0, 0.1)).evidence
    )


def screening(limit, **fields):
    constraints = [{"endpoint": "x", "at_least": limit}]
    return concurrent("AB", endpoints=[binary("x")], constraints=constraints, goal="screen", **fields)


@pytest.mark.parametrize(("limit", "events", "n"), [(0.3, 30, 60), (0.9, 99, 100), (0.05, 90, 1200)])
def test_a_limit_on_one_arm_has_nearly_the_half_normal_mixture_of_likelihood_ratios(limit, events, n):
    design = screening(limit, max_participants=200)
    prior = halfnorm(scale=1 / math.sqrt(10 * limit * (1 - limit)))

    def ratio(tilt):
        rate = limit * math.exp(tilt) / (1 - limit + limit * math.exp(tilt))
        return prior.pdf(tilt) * binom.pmf(events, n, rate) / binom.pmf(events, n, limit)

    found = weighed(design, [(events, n)]).examine(meets(design.problem, 0, 0)).evidence
    assert found == pytest.approx(math.log(quad(ratio, 0, 8, points=[0.5, 1])[0]), abs=0.1)


@pytest.mark.parametrize(("limit", "swing", "least"), [(0.5, 0, 1 / 2), (0.1, 0, 1 / 3), (0.5, 0.2, 1 / 3)])
def test_an_arm_on_its_limit_passes_with_at_most_its_share_of_delta(limit, swing, least):
    """Exactly, with a look after every two. The rate swings about the limit, and averages it at each look."""
    design, alpha = screening(limit, max_participants=40, delta=0.2), 0.1
    start, going_on, needed = Look.start(design), np.ones(1), 0

    def passes(events, n):
        tally = start.tally._replace(observed=np.full((2, 1), float(n)), total=np.full((2, 1), float(events)))
        return (
            design.rule.weigh(design, start._replace(tally=tally)).strength(Claim(0, NOBODY, 0, 1.0, limit))
            > 1
        )

    for n in range(2, 1001, 2):
        for rate in (limit - swing, limit + swing):
            going_on = np.convolve(going_on, [1 - rate, rate])
        while needed <= n and not passes(needed, n):
            needed += 1
        going_on[needed:] = 0
    assert least * alpha < 1 - going_on.sum() <= alpha


def test_version_2_takes_a_rate_to_vary_as_at_a_half():
    trial = document("AB", endpoints=[binary("x", margin=0.1)], stopping="concurrent", max_participants=200)
    claim, z = Claim(0, 1, 0, 1.0, -0.1), 2 * 0.1 * 50 / math.sqrt(55)
    old, new = (
        weighed(translate(parse_definition(trial, version)), *[((10, 10), (10, 10))] * 10)
        for version in (2, 3)
    )
    assert old.examine(claim).evidence == pytest.approx(z * z / 2 + math.log(2 * norm.cdf(z) / math.sqrt(11)))
    assert old.strength(claim) < 1 < new.strength(claim)
