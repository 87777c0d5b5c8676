"""A value above an assay's limit counts as that limit: live, in the certificate and in the simulator."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from psitrial.certificates.verify import verify
from psitrial.definition.checks import parse_definition
from psitrial.definition.scales import to_engine
from psitrial.definition.values import as_analysed
from psitrial.errors import Invalid
from psitrial.methods.staged.kinds import method_for
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.scenario import Scenario
from tests.builders import binary, design_of, document, normal

UNSTAGED = ("cohort_size", "max_participants")


def titre(**fields):
    return normal("titre", type="lognormal", lower_limit=10, upper_limit=1280) | fields


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"endpoints": [titre(upper_limit=10)]}, "above lower_limit"),
        ({"endpoints": [titre(range=[5, 5])]}, "then the highest"),
        ({"endpoints": [binary("ae", upper_limit=1)]}, "has none"),
        (
            {"endpoints": [titre(lower_limit=None)], "algorithm": "psips", "stopping": "published"},
            "needs Gaussian",
        ),
    ],
)
def test_a_limit_that_cannot_hold_is_refused(fields, message):
    with pytest.raises(Invalid, match=message):
        parse_definition(document(**fields))


def test_a_staged_test_of_values_that_are_cut_off_is_not_called_exact():
    def method(**limit):
        trial = document(endpoints=[titre(lower_limit=None, **limit)], stopping="staged", looks=[10, 20])
        return method_for(design_of({k: v for k, v in trial.items() if k not in UNSTAGED}), 0, 1, 0)

    assert (method(upper_limit=None), method()) == ("gaussian", "large-sample")


@pytest.mark.parametrize("median", [10, 100, 1280, 4000])
@pytest.mark.parametrize("limits", [{"lower_limit": None}, {"lower_limit": 640}, {}])
def test_the_counted_values_are_sub_gaussian_with_the_scale_that_the_rule_uses(median, limits):
    trial = document(endpoints=[titre(sd=0.5, **limits)])
    endpoint, scale = parse_definition(trial).endpoints[0], design_of(trial).problem.sd[0]
    noise = np.linspace(-12, 12, 4001)
    weights = stats.norm.pdf(noise) / stats.norm.pdf(noise).sum()
    counted = np.log([as_analysed(endpoint, median * math.exp(0.5 * z)) for z in noise])
    for slope in (-8, -2, -0.3, 0.3, 2, 8):
        log_moment = math.log(weights @ np.exp(slope * (counted - weights @ counted)))
        assert log_moment <= (slope * scale) ** 2 / 2 + 1e-9


@pytest.mark.parametrize("better", ["higher", "lower"])
@pytest.mark.parametrize("freedom", [None, 5])
def test_the_simulator_draws_and_judges_the_counted_values(better, freedom):
    definition = parse_definition(document("AB", endpoints=[titre(better=better, lower_limit=300)]))
    scenario = Scenario(
        name="s", means={"A": {"titre": 900}, "B": {"titre": 2000}}, degrees_of_freedom=freedom
    )
    population = population_of(definition, scenario)
    noise = stats.t(freedom, scale=math.sqrt(1 - 2 / freedom)) if freedom else stats.norm()
    low, high = math.log(300 / 900), math.log(1280 / 900)
    middle = integrate.quad(lambda z: (math.log(900) + z) * noise.pdf(z), low, high)[0]
    exact = noise.cdf(low) * math.log(150) + middle + noise.sf(high) * math.log(1280)
    expected = to_engine(definition, np.array([[math.exp(exact)]]))[0, 0]
    assert population.true_means(100)[0, 0] == pytest.approx(expected, abs=1e-8)
    drawn = population.values(population.noise(40_000, np.random.default_rng(0)), np.zeros(40_000, int), 0)
    assert drawn.mean() == pytest.approx(expected, abs=0.02)


def test_a_certificate_says_what_they_count_as_and_how_many_there_were(api):
    trial = api.create(document("AB", endpoints=[titre(sd=0.3)], cohort_size=12))
    high = iter([">1280", 5000, 1280, ">2560"] * 100)
    api.play(trial, lambda arm: {"titre": next(high) if arm == "A" else "<10"})
    certificate = api.ok("GET", f"{trial}/certificate")
    assert "Values of titre above 1,280 count as 1,280, in true means too." in certificate["assumptions"]
    flow = certificate["flow"][0]
    above = flow["analysed"] - (flow["analysed"] + 1) // 4
    assert flow["share_above_limit"] == {"titre": pytest.approx(above / flow["analysed"])}
    assert certificate["result"]["arms"][0]["estimates"]["titre"]["mean"] == pytest.approx(1280)
    bundle, key = api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content
    assert verify(bundle, key).failure is None
