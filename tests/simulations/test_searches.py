import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import problem_of
from psitrial.engine.geometry.pareto import slack, with_sums
from psitrial.errors import Invalid
from psitrial.simulations.scenarios.hard import hard_correlations, hard_scenarios
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import binary, document, example, normal
from tests.simulations.invented import GAP, SMALL, result, study


def test_sizing_finds_the_first_whole_cohort_that_certifies_often_enough():
    report = simulate(parse_request(study(SMALL, GAP, runs=100, sizing={"probability": 0.8})))
    found, rates = (
        report.sizing.max_participants,
        {t.max_participants: t.certified_rate for t in report.sizing.tried},
    )
    assert rates[found - 20] < 0.8 <= rates[found]
    assert report.comparisons[0].design.max_participants == found
    assert report.comparisons[0].scenarios[0].certified_rate > 0.7


def test_sizing_says_when_no_size_will_do():
    report = simulate(parse_request(study(SMALL, [[0], [0]], sizing={"probability": 0.8, "up_to": 90})))
    assert (report.sizing.max_participants, report.sizing.tried[-1].max_participants) == (None, 84)


@pytest.mark.slow
def test_a_calibrated_threshold_saves_participants_keeps_delta_and_fits_only_its_design():
    report = simulate(parse_request(study(SMALL, GAP, runs=200, calibrate=True)))
    found = report.calibration.calibration
    assert found.threshold < report.calibration.proven_threshold
    assert found.scenarios == ["invented", "hard 1: all tied"]
    assert found.false_claim_bound <= 0.1
    assert report.comparisons[0].scenarios[0].participants.mean < report.scenarios[0].participants.mean

    trial = SMALL | {"stopping": "calibrated", "calibration": found.model_dump()}
    assert 0.02 < result(trial, [[3], [3]], runs=1_000, seed=99).false_claim_rate <= 0.1
    with pytest.raises(Invalid, match="made for another design"):
        parse_definition(trial | {"max_participants": 200})


def test_no_calibration_is_given_when_a_scenario_defeats_every_threshold():
    # One participant in fifty has a huge value, so most trials see only a gap that is not there.
    rows = [("A", 0)] * 49 + [("A", 250), ("B", 5)]
    data = [{"arm": arm, "values": {"x": x}} for arm, x in rows]
    request = study(SMALL, GAP, runs=40, calibrate=True) | {"scenarios": [{"name": "rare", "data": data}]}
    report = simulate(parse_request(request))
    assert (report.calibration.calibration, report.comparisons) == (None, [])
    assert report.calibration.search[-1].scenario == "rare"


def hard_means(trial, typical):
    definition = parse_definition(trial)
    scenarios = hard_scenarios(definition, np.array(typical, float))
    parse_request({"trial": trial, "scenarios": [scenario.model_dump() for scenario in scenarios]})
    means = {s.name.partition(": ")[2]: population_of(definition, s).true_means(0) for s in scenarios}
    return problem_of(definition), means


def test_the_four_doses_hard_scenarios_sit_exactly_on_the_edges():
    _, means = hard_means(example("four-dose"), [0.5, 0.8])
    tied = means["a ladder, tied on toxicity"]
    assert tied[:, 1] == pytest.approx([0.8] * 4, abs=1e-12)
    assert np.diff(tied[:, 0]).min() > 0.3
    ahead = means["one arm a margin ahead on all"]
    assert ahead[3] - ahead[0] == pytest.approx([0.2, 0.15], abs=1e-12)
    assert means["all tied, on the limit of constraint 1"][:, 1] == pytest.approx([0.7] * 4, abs=1e-12)
    assert means["a ladder, on the limit plus tolerance of constraint 1"][:, 1] == pytest.approx([0.6] * 4)


def test_hard_scenarios_respect_controls_sums_ratios_and_assay_limits():
    trial = document(
        [{"name": "placebo", "control": True}, *"ABC"],
        endpoints=[
            normal("x", type="lognormal", margin=1.5, lower_limit=90),
            binary("y"),
            normal("z", better="neither"),
        ],
        constraints=[
            {"endpoint": "x", "at_least": 2, "tolerance": 1.2, "versus": "control"},
            {"weights": {"y": 2, "z": -1}, "at_most": 3},
        ],
    )
    problem, means = hard_means(trial, [4.6, 0.5, 0])
    slacks = {name: slack(problem, with_sums(problem, table))[1:] for name, table in means.items()}
    assert slacks["a ladder, on the limit of every constraint"] == pytest.approx(0, abs=1e-12)
    assert slacks["all tied, on the limit plus tolerance of constraint 1"][:, 0] == pytest.approx(
        -np.log(1.2)
    )
    assert slacks["a ladder, tied on x"].min() > 1
    assert np.diff(means["a ladder, a margin apart on x"][1:, 0]) == pytest.approx(np.log(1.5), abs=1e-12)


def test_a_limit_on_a_rare_event_still_has_hard_scenarios():
    trial = example("four-dose") | {"constraints": [{"endpoint": "toxicity", "at_most": 0.01}]}
    _, means = hard_means(trial, [0.5, 0.8])
    assert means["all tied, on the limit of constraint 1"][:, 1] == pytest.approx([0.99] * 4, abs=1e-12)
    assert "a ladder, tied on response" in means


def test_the_extreme_correlations_follow_directions_and_weights():
    trial = document(
        endpoints=[normal("x"), normal("y", better="lower"), normal("z")],
        constraints=[{"weights": {"x": 1, "y": 2, "z": 1}, "at_least": 0}],
    )
    found = {(matrix[0][1], matrix[0][2]) for matrix in hard_correlations(parse_definition(trial))}
    assert found == {(-0.99, 0.99), (0.99, 0.99), (0.495, -0.495)}


@pytest.mark.slow
def test_a_calibration_holds_when_the_terms_of_a_sum_move_together():
    trial = SMALL | {
        "endpoints": [normal("x"), normal("y", better="neither"), normal("z", better="neither")],
        "arms": [{"name": "A", "control": True}, {"name": "B"}],
        "constraints": [{"weights": dict.fromkeys("xyz", 1), "at_least": 0}],
        "max_participants": 44,
    }
    request = study(trial, [[1] * 3] * 2, runs=100, calibrate=True)
    found = simulate(parse_request(request)).calibration.calibration
    together = {"correlation": (0.9 + 0.1 * np.eye(3)).tolist()}
    trial |= {"stopping": "calibrated", "calibration": found.model_dump()}
    assert result(trial, [[0] * 3] * 2, together, runs=400).false_claim_ever_rate <= 0.1
