import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.draws import generator
from psitrial.library.sources import read_request
from psitrial.resources import EXAMPLES
from psitrial.simulations.runs.bench import Bench
from psitrial.simulations.runs.run import run_trial
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.scenarios.scenario import Scenario, scenario_faults
from tests.builders import binary, example, normal

TRIAL, ACTIVE = example("dose-ranging-stratified"), example("dose-ranging-stratified-active")
ARMS = list(ACTIVE["means"])


def recruits(document, scenario, seed=b"seed"):
    return Recruits(population_of(parse_definition(document), Scenario(**scenario)), generator(seed, "", 0))


def drawn(document, scenario, arm=0, count=40_000):
    queue, arms = recruits(document, scenario), np.full(count, arm)
    return queue.outcomes(0, arms)[:, 0], queue.baseline(0, arms), queue.population


def simulate(document, scenario, runs):
    return Bench(runs, 1, None, None, runs).trial(parse_definition(document), Scenario(**scenario), "test")


def faults(document, scenario):
    return list(scenario_faults(Scenario(**scenario), parse_definition(document), ARMS))


def test_baseline_values_are_as_the_scenario_says_and_leave_the_means_alone():
    values, baseline, _ = drawn(TRIAL, ACTIVE | {"missing": {}}, arm=3)
    severe = baseline[:, 1] == 1
    assert (values.mean(), severe.mean()) == pytest.approx((0.46, 0.4), abs=0.015)
    assert values[severe].mean() - values[~severe].mean() == pytest.approx(-0.5, abs=0.03)
    alike = severe & (baseline[:, 2] == baseline[0, 2])
    assert np.corrcoef(values[alike], baseline[alike, 0])[0, 1] == pytest.approx(0.4, abs=0.04)


def test_a_number_leaves_the_same_participants_with_the_same_outcomes():
    plain, tied = example("dose-ranging-active"), {"baseline": {"fev1_0": {"correlation": {"fev1": 0.4}}}}
    without = recruits(example("dose-ranging"), plain).outcomes(0, np.zeros(1_500, np.int64))[:, 0]
    np.testing.assert_array_equal(drawn(TRIAL, plain | tied, count=1_500)[0], without)


@pytest.mark.parametrize(
    ("endpoint", "mean", "effect"),
    [
        (binary("fev1", better="lower"), 0.3, 0.4),
        (normal("fev1", type="lognormal", better="lower", sd=0.3, lower_limit=10), 12, 3),
    ],
)
def test_the_truth_allows_for_the_levels_effects(endpoint, mean, effect):
    limit = {"endpoint": "fev1", "at_most": mean}
    scenario = {
        "name": "levels",
        "means": {arm: {"fev1": mean} for arm in ARMS},
        "baseline": {"severity": {"shares": [0.7, 0.3], "effects": {"fev1": {"severe": effect}}}},
    }
    values, baseline, population = drawn(TRIAL | {"endpoints": [endpoint], "constraints": [limit]}, scenario)
    assert values.mean() == pytest.approx(population.true_means(252)[0, 0], abs=0.01)
    assert values[baseline[:, 1] == 1].mean() < values.mean() - 0.2


def test_resampled_arms_meet_the_same_baseline_values():
    def row(arm, start, severity):
        return {
            "arm": arm,
            "values": {"fev1": start},
            "baseline": {"fev1_0": start, "severity": severity, "site": "A"},
        }

    rows = [
        row(arm, n + (n % 2) * place, "severe" if n <= place else "mild")
        for place, arm in enumerate(ARMS)
        for n in range(6)
    ]
    scenario = {"name": "rows", "data": rows}
    assert faults(TRIAL, scenario) == []
    (_, first, _), (values, last, population) = drawn(TRIAL, scenario, 0), drawn(TRIAL, scenario, 3)
    assert (first[:, 1] == last[:, 1]).all()
    assert first[:, 0].mean() == pytest.approx(last[:, 0].mean(), abs=0.05)
    assert np.corrcoef(values, last[:, 0])[0, 1] == pytest.approx(1)
    assert values.mean() == pytest.approx(population.true_means(252)[3, 0], abs=0.05)
    (fault,) = faults(TRIAL, {"name": "rows", "data": rows[1:]})
    assert "arm 'Placebo' has no row with severity severe" in fault.message


@pytest.mark.parametrize(
    ("baseline", "field"),
    [
        ({"fev0": {}}, "baseline"),
        ({"fev1_0": {"correlation": {"fvc": 0.4}}}, "baseline.fev1_0.correlation"),
        ({"fev1_0": {"shares": [0.5, 0.5]}}, "baseline.fev1_0.shares"),
        ({"severity": {"correlation": {"fev1": 0.4}}}, "baseline.severity.correlation"),
        ({"severity": {"shares": {"mild": 1}}}, "baseline.severity.shares"),
        ({"severity": {"shares": [0.5, 0.6]}}, "baseline.severity.shares"),
        ({"severity": {"effects": {"fev1": {"grave": 1}}}}, "baseline.severity.effects.fev1"),
        ({"severity": {"effects": {"fev1": [1, 2, 3]}}}, "baseline.severity.effects.fev1"),
    ],
)
def test_a_wrong_scenario_is_refused(baseline, field):
    assert [fault.field for fault in faults(TRIAL, ACTIVE | {"baseline": baseline})] == [field]


def test_the_report_sets_balance_against_guessing():
    blocks = simulate(TRIAL, ACTIVE, 20).strata
    minimised = simulate(TRIAL | {"randomisation": "minimisation"}, ACTIVE, 20).strata
    assert blocks.worst_stratum.mean <= 3 < minimised.worst_stratum.mean
    assert blocks.chance_rate + 0.1 < blocks.guessed_rate < minimised.guessed_rate
    sizes = {level.level: level.participants.mean for level in blocks.levels}
    assert sizes["Leeds"] + sizes["York"] + sizes["Hull"] == pytest.approx(sizes["mild"] + sizes["severe"])


@pytest.mark.slow
@pytest.mark.parametrize("randomisation", ["blocks", "minimisation"])
def test_a_stage_never_passes_its_planned_total_when_arms_close_within_it(randomisation):
    document = TRIAL | {
        "endpoints": [*TRIAL["endpoints"], binary("tox", better="neither")],
        "safety_rules": [{"endpoint": "tox", "at_most": 0.3, "probability": 0.95}],
        "randomisation": randomisation,
        "looks": [12, 24],
    }
    means = {arm: {"fev1": 0, "tox": rate} for arm, rate in zip(ARMS, (0.1, 0.1, 0.45, 0.6), strict=True)}
    scenario, design = (
        ACTIVE | {"means": means, "delay": {"fev1": 20, "tox": 3}},
        translate(parse_definition(document)),
    )
    closed = 0
    for seed in range(30):
        run = run_trial(design, recruits(document, scenario, bytes([seed])), bytes([seed]))
        assert np.bincount(run.entrants.stage[: len(run.arms)]).max() <= 48
        closed += run.look.withdrawn.any()
    assert closed > 20


@pytest.mark.slow
def test_ancova_holds_its_level_under_strata_that_matter_and_has_no_slack():
    """At δ = 20%, 1,000 runs have an SE of 1.3%."""
    two = TRIAL | {"arms": TRIAL["arms"][:2], "looks": [15, 30], "delta": 0.2}
    null = ACTIVE | {"means": {arm: {"fev1": 0} for arm in ARMS[:2]}, "missing": {}}
    null["baseline"] = null["baseline"] | {"severity": {"effects": {"fev1": [0, 3]}}}
    assert simulate(two, null, 1_000).certified_rate == pytest.approx(0.2, abs=0.04)


def test_a_file_of_rows_brings_its_baseline_columns(tmp_path):
    rows = "".join(f"{n},{ARMS[n % 4]},Leeds,mild,{n},{n / 2}\n" for n in range(8))
    (tmp_path / "rows.csv").write_text(f"participant,arm,site,severity,fev1_0,fev1\n{rows}")
    (tmp_path / "rows.json").write_text('{"name": "rows", "data": {"file": "rows.csv"}}')
    request = read_request(EXAMPLES / "dose-ranging-stratified.json", [tmp_path / "rows.json"], [])
    row = request.scenarios[0].data[3]
    assert (row.values, row.baseline) == ({"fev1": 1.5}, {"fev1_0": 3, "severity": "mild", "site": "Leeds"})
