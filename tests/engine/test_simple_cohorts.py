"""Simple randomisation within the cohorts of an open-label adaptive trial."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import binom, chisquare

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.engine.cohorts import plan_cohort
from psitrial.engine.looks import Closure, advance, with_closures
from psitrial.engine.parts import Look
from psitrial.errors import Invalid
from psitrial.methods.anytime.simple import independent_slots
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import complete_rows, design_of, document, normal, run

CONTROLLED = [{"name": "placebo", "control": True}, "B", "C"]


def second_cohorts(design, times, closed=(), issued=None):
    rows = complete_rows(list(range(design.arms)), np.zeros((design.arms, 2)))
    (look,) = advance(design, Look.start(design), rows, 1, seed=b"")
    look = with_closures(look, [Closure(arm, True, 1) for arm in closed])
    seeds = (str(seed).encode() for seed in range(times))
    return np.array(
        [plan_cohort(design, look, design.no_rows, {}, 2, seed=seed, issued=issued)[0] for seed in seeds]
    )


@pytest.mark.parametrize("algorithm", ["weakest-link", "uniform", "racing"])
def test_an_open_cohorts_counts_are_binomial(algorithm):
    in_b = second_cohorts(design_of(document("AB", algorithm=algorithm, cohort_size=6)), 800).sum(axis=1)
    assert chisquare(np.bincount(in_b, minlength=7), 800 * binom.pmf(range(7), 6, 0.5)).pvalue > 0.001


@pytest.mark.parametrize(
    ("fields", "version"), [({"blinded": True}, 3), ({"randomisation": "blocks"}, 3), ({}, 2)]
)
def test_other_trials_keep_the_planned_numbers(fields, version):
    design = translate(parse_definition(document("AB", stopping="concurrent", **fields), version))
    assert set(second_cohorts(design, 20).sum(axis=1).tolist()) == {6}


def test_the_burn_in_keeps_its_numbers():
    arms, _ = run(design_of(document(burn_in_per_arm=5)), np.zeros((3, 2)))[0]
    assert np.bincount(arms).tolist() == [5, 5, 5]


def test_a_cap_is_never_passed_and_favours_no_position():
    rng, room = np.random.default_rng(1), np.array([1, 9, 9])
    cohorts = np.array([independent_slots(np.array([4.0, 1, 1]), room, 6, rng) for _ in range(1_200)])
    assert (cohorts == 0).sum(axis=1).max() == 1
    assert chisquare((cohorts == 0).sum(axis=0)).pvalue > 0.001


@pytest.mark.parametrize("algorithm", ["weakest-link", "uniform"])
def test_the_controls_share_is_each_slots_chance(algorithm):
    cohorts = second_cohorts(design_of(document(CONTROLLED, algorithm=algorithm, control_share=0.5)), 300)
    assert (cohorts == 0).mean() == pytest.approx(0.5, abs=0.03)
    assert len(Counter((cohorts == 0).sum(axis=1).tolist())) > 5


def test_a_redraw_leaves_out_the_closed_arm_and_owes_nothing_for_the_slots_before():
    design = design_of(document(CONTROLLED, control_share=0.5, stopping="mixture"))
    cohorts = second_cohorts(design, 300, closed=[2], issued=np.zeros(6, np.int64))
    assert cohorts.shape == (300, 6) and 2 not in cohorts
    assert (cohorts == 0).mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ("fields", "size"), [({}, 40), ({"blinded": True}, 10), ({"stopping": "mixture"}, 10)]
)
def test_an_open_trial_has_few_cohorts_by_default(fields, size):
    assert design_of(document(cohort_size=None, max_participants=1_000, **fields)).cohort_size == size


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        ({}, None),
        ({"cohort_size": 6}, "to 12 or more"),
        ({"cohort_size": 6, "blinded": True}, None),
        ({"randomisation": "blocks"}, "to 'simple'"),
        ({"algorithm": "ege-sr"}, "use 'weakest-link'"),
    ],
)
def test_a_design_that_a_recruiter_could_bias_is_warned(fields, remedy):
    definition = parse_definition(document(**fields))
    found = [str(line) for line in design_warnings(definition, translate(definition)) if "recruiter" in line]
    assert [remedy in line for line in found] == [True] * bool(remedy)


def test_an_algorithm_with_its_own_rounds_refuses_simple_randomisation():
    with pytest.raises(Invalid, match="plans its own rounds; remove it, or use 'weakest-link'"):
        parse_definition(document(algorithm="ege-sr", randomisation="simple"))


@pytest.mark.slow
def test_a_recruiter_who_guesses_gains_from_planned_numbers_and_not_from_the_default():
    trial = document(
        [{"name": "Control", "control": True}, "Drug"],
        endpoints=[normal("x")],
        constraints=[{"endpoint": "x", "at_least": 0, "versus": "control"}],
        goal="screen",
        delta=0.025,
        max_participants=1_000,
        cohort_size=None,
    )
    scenario = {
        "name": "null",
        "means": {"Control": {"x": 0}, "Drug": {"x": 0}},
        "recruiter": {"prefers_by": 0.2},
    }

    def wrong(runs, **fields):
        request = {"trial": trial | fields, "scenarios": [scenario], "runs": runs, "seed": 1}
        return simulate(parse_request(request)).scenarios[0].wrong_rate

    assert wrong(200) <= binom.ppf(0.95, 200, 0.025) / 200
    assert wrong(50, randomisation="blocks", cohort_size=10) > 0.1
