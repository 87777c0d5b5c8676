"""Restricted means and Brunner and Munzel's test, against R (survival_and_ranks.R) and SciPy."""

import math

import numpy as np
import pytest
from scipy.stats import brunnermunzel, mannwhitneyu

from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.scales import scale_of
from psitrial.engine.families.base import Sample
from psitrial.qualification.reference import values_from_r

R = values_from_r("survival_and_ranks")
either_way = pytest.mark.parametrize("better", ["higher", "lower"])


def samples(arms, **fields):
    endpoint = Endpoint(**{"name": "x", "better": "higher"} | fields)
    family, scale = family_of(endpoint), scale_of(endpoint)
    coded = ([scale.level(family.coded(value)) for value in arm] for arm in arms)
    return family.statistics, scale, *(Sample.of(np.array(arm)) for arm in coded)


def timed(arms, horizon, **fields):
    values = [[{"time": t, "event": e} for t, e in zip(*arm, strict=True)] for arm in arms]
    return samples(values, type="time-to-event", horizon=horizon, **fields)


@either_way
@pytest.mark.parametrize("case", R["times"], ids=lambda case: case["name"])
def test_a_restricted_mean_and_its_error_are_those_of_r(case, better):
    horizon, (one, two) = case["horizon"], case["arms"]
    family, scale, *arms = timed([(a["time"], a["event"]) for a in (one, two)], horizon, better=better)
    for sample, r in zip(arms, (one, two), strict=True):
        found = family.estimate(sample, None)
        assert (scale.user_level(found.estimate), found.error) == pytest.approx(
            (r["mean"], r["error"]), 1e-10
        )
        assert family.curve(sample.values).event_free[-1] == pytest.approx(r["event_free"], 1e-10)
    found = family.contrast(*arms)
    assert scale.user_difference(found.estimate) == pytest.approx(one["mean"] - two["mean"])
    assert (found.high - found.low) / 2 == pytest.approx(1.959964 * math.hypot(one["error"], two["error"]))
    assert (family.effect(*arms) is None) == ("ends short" in case["name"])


@either_way
def test_with_many_events_the_score_is_near_the_ordinary_z(better):
    case = R["times"][2]
    family, _, *arms = timed([(a["time"], a["event"]) for a in case["arms"]], 365, better=better)
    for effect in (family.effect(*arms), family.effect(arms[0])):
        for errors in (-2, 2):
            assert effect.statistic(effect.estimate - errors * effect.error) == pytest.approx(
                errors, rel=0.06
            )


def test_a_stage_with_no_event_is_no_surer_than_a_rate_of_none():
    family, _, arm = timed([([100] * 20, [0] * 20)], 100)
    assert family.effect(arm).statistic(90) == pytest.approx(0.1 / math.sqrt(0.9 * 0.1 / 20))


@either_way
@pytest.mark.parametrize("case", R["ranks"], ids=lambda case: case["name"])
def test_the_chance_of_being_higher_is_r_s_rank_sum_and_its_test_is_scipy_s(case, better):
    first, second = case["first"], case["second"]
    levels = sorted({*first, *second})
    family, scale, *arms = samples([first, second], type="ordinal", levels=levels, better=better)
    effect, theirs = family.effect(*arms), brunnermunzel(first, second)
    chance = case["rank_sum"] / (len(first) * len(second))
    assert scale.user_difference(effect.estimate) == pytest.approx(chance - 0.5, 1e-10)
    assert scale.user_level(family.estimate(*arms).estimate) == pytest.approx(chance, 1e-10)
    assert scale.sign * effect.statistic(0) == pytest.approx(-theirs.statistic, 1e-10)
    assert family.contrast(*arms).p_value == pytest.approx(theirs.pvalue, 1e-8)


def test_arms_that_do_not_overlap_get_the_rank_sum_test_and_arms_all_alike_none():
    first, second = [3, 4, 4, 4, 3], [1, 2, 1, 1]
    family, _, *arms, alike = samples([first, second, [2, 2, 2]], type="ordinal", levels=[1, 2, 3, 4])
    theirs = mannwhitneyu(first, second, use_continuity=False, method="asymptotic")
    assert family.contrast(*arms).p_value == pytest.approx(theirs.pvalue)
    assert family.effect(alike, alike) is None
