"""The σ that a rule uses: what an assay's limit adds to it, and each arm's own."""

import math

import numpy as np
import pytest
from scipy.special import log_ndtr

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.claims.bounds import sd_in_use
from psitrial.engine.tally import Tally
from psitrial.errors import Invalid
from psitrial.methods.anytime.stopping.joint import excess_variance
from tests.builders import design_of, document, normal

TITRE = normal("x", type="lognormal", sd=0.1, lower_limit=10)


def largest_scale(sd, jump):
    """The least sub-Gaussian scale that serves for every mean, from the exact moment generating function."""
    mean, slope = np.linspace(-6, 6, 121)[:, None] * sd, np.geomspace(1e-2, 30, 60) / (sd + jump)
    slope, cut = np.concatenate([slope, -slope]), -mean / sd
    below = np.exp(log_ndtr(cut))
    average = (1 - below) * mean + sd * np.exp(-(cut**2) / 2) / math.sqrt(2 * math.pi) - jump * below
    above = slope * mean + (slope * sd) ** 2 / 2 + log_ndtr(slope * sd - cut)
    log_mgf = np.logaddexp(log_ndtr(cut) - slope * jump, above) - slope * average
    return math.sqrt((2 * log_mgf / slope**2).max())


@pytest.mark.parametrize("sd", [0.01, 0.1, 1])
@pytest.mark.parametrize(("family", "jump"), [("lognormal", math.log(2)), ("normal", 5)])
def test_the_widened_sd_bounds_values_at_an_assays_limit(family, jump, sd):
    widened = design_of(document(endpoints=[TITRE | {"type": family, "sd": sd}])).problem.sd[0]
    assert widened == pytest.approx(sd + jump / 2)
    assert max(sd, jump / 2) < largest_scale(sd, jump) <= widened


def test_a_weighted_sum_is_widened_too_and_version_1_is_not():
    trial = document(
        endpoints=[TITRE | {"better": "lower"}, normal("y")],
        constraints=[{"weights": {"x": -2, "y": 1}, "at_least": 0}],
    )
    assert design_of(trial).problem.sd[2] == pytest.approx(1.2 + math.log(2))
    assert translate(parse_definition(trial, 1)).problem.sd.tolist() == [0.1, 1, 1.2]


def test_a_rule_for_gaussian_values_refuses_a_limit():
    trial = document(endpoints=[TITRE], algorithm="psips", stopping="published")
    with pytest.raises(Invalid, match="assay's limit"):
        parse_definition(trial)
    parse_definition(trial, 1)


@pytest.mark.parametrize(("version", "noisy"), [(1, math.sqrt(180 / 38)), (2, math.sqrt(180 / 19))])
def test_a_noisy_arm_does_not_hide_in_the_pool(version, noisy):
    trial = document("AB", endpoints=[normal("x")], constraints=[{"weights": {"x": 2}, "at_least": 0}])
    design, pooled = translate(parse_definition(trial, version)), math.sqrt(180 / 38)
    values = np.array([3.0, -3.0] * 10 + [0.0] * 20)[:, None]
    tally = Tally.empty(design).adding(design, np.repeat([0, 1], 20), values)
    assert sd_in_use(design.problem, tally) == pytest.approx(np.outer([noisy, pooled], [1, 2]))
    assert excess_variance(design, tally, np.array([0])) == pytest.approx([noisy**2, pooled**2])
