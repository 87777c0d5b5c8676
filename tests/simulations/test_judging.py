"""What a simulation counts as wrong, and participants who leave or are still being followed."""

import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.engine.goals.registry import GOALS
from psitrial.engine.parts import Look
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Tally
from psitrial.engine.truth import Truth
from psitrial.errors import Invalid
from psitrial.simulations.runs.judge import Judge
from psitrial.simulations.studies.request import parse_request
from tests.builders import GOALS_OF_ARMS, binary, design_of, document, goal_fields, normal, planned
from tests.simulations.invented import SMALL, one_run, recruits, result, study

HARM = binary("harm", better="lower")
RULE = {"endpoint": "harm", "at_most": 0.4, "probability": 0.9, "min_participants": 3}
EVENTS_FIRST = {"delay": {"harm": 28}, "event_delay": {"harm": 2}, "recruitment_rate": 2}


def test_a_false_status_at_an_earlier_look_is_counted():
    trial = document(
        algorithm="uniform", stopping="published-heuristic", delta=0.5, cohort_size=3, max_participants=90
    )
    found = result(trial, [[0, 0], [0, 3], [0, 6]], runs=60)
    assert found.false_claim_ever_rate > found.false_claim_rate + 0.05
    assert found.false_claim_ever_bound > found.false_claim_ever_rate


@pytest.mark.slow
@pytest.mark.parametrize("goal", GOALS_OF_ARMS)
def test_remembering_true_statuses_changes_no_judgement(goal):
    endpoints = [normal("x", margin=0.5), normal("y", margin=0.5)]
    fields = {"constraints": [{"endpoint": "y", "at_least": 0}]} | goal_fields(goal)
    design, rng = design_of(document(endpoints=endpoints, **fields)), np.random.default_rng(0)
    for _ in range(5):
        truth = Truth(design, rng.integers(-1, 3, (3, 2)) / 2)
        for status in rng.choice([code for code in Status if code != Status.CONTROL], (400, 3)):
            assert truth.has_false_status(status) == truth.false_statuses(status).any()


def test_an_arm_must_win_the_endpoint_that_it_is_said_to():
    trial = document("AB", goal="best-per-endpoint", stopping="mixture")
    design, seen = design_of(trial), np.array([[9.0, 0], [0, 9]])
    tally = Tally.empty(design).adding(design, np.repeat([0, 1], 20), seen.repeat(20, axis=0))
    look = Look.start(design)._replace(tally=tally, status=np.full(2, Status.OPTIMAL.value), met=True)
    for means, is_false in (([[1, 0], [0, 1]], False), ([[0, 1], [1, 0]], True)):
        judged = Judge(design, recruits(trial, means).population).judge(look, look.selected)
        assert (judged.false_claim, judged.false_claim_ever) == (is_false, is_false)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_wrong_recommendation_is_a_false_claim(version):
    trial = SMALL | {"algorithm": "ege-sh", "max_participants": 10, "cohort_size": 10}
    found = result(trial, [[0], [0.1]], runs=50, rules_version=version)
    assert found.correct_rate < 0.8
    assert found.false_claim_ever_rate == pytest.approx(1 - found.correct_rate)
    assert found.false_claim_rate == found.false_claim_ever_rate


def test_closing_the_best_arm_is_not_correct_unless_it_is_harmful():
    endpoints = [normal("x"), HARM | {"better": "neither"}]
    trial = document("AB", endpoints=endpoints, safety_rules=[RULE | {"probability": 0.5}], burn_in_per_arm=5)
    wrongly, rightly = (result(trial, [[0, 0], [3, rate]], runs=50) for rate in (0.39, 0.9))
    assert wrongly.correct_rate == 1 and wrongly.closed_good_rate > 0.3
    assert wrongly.correct_overall_rate == pytest.approx(1 - wrongly.closed_good_rate)
    assert "closed an arm that is feasible" in wrongly.warnings[0]
    assert (rightly.correct_overall_rate, rightly.closed_good_rate, rightly.warnings) == (1, 0, [])


def test_a_selection_that_is_exactly_a_margin_behind_is_not_correct():
    trial = planned("AB", endpoints=[normal("x", margin=0.5)], goal="choose", choose_by={"endpoint": "x"})
    found = result(trial | {"looks": [10], "delta": 0.3}, [[0], [0.5]], runs=100)
    assert found.false_claim_rate > 0.05
    assert found.correct_rate == pytest.approx(1 - found.arms[0].selected_rate)


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_an_ordinal_truth_is_exactly_on_its_margin(better):
    grade = {"name": "g", "type": "ordinal", "better": better, "levels": [0, 1, 2, 3]}
    side, chance = ("at_least", 0.4) if better == "higher" else ("at_most", 0.6)
    limit = {"endpoint": "g", side: round(chance - 0.5, 1), "versus": "control"}
    trial = planned([{"name": "C", "control": True}, "A"], endpoints=[grade], constraints=[limit])
    trial |= {"goal": "screen", "looks": [20], "delta": 0.3}
    found = result(trial, [[0.5], [chance]], {"shares": {"g": {"C": [0.7, 0.15, 0.1, 0.05]}}}, runs=40)
    assert found.arms[1].estimates["g"].true_mean == pytest.approx(chance, abs=1e-12)
    assert found.false_claim_rate == found.recommended_rate > 0


def test_losing_the_best_arm_to_futility_is_a_false_claim():
    endpoints, limit = [normal("x", margin=0.5), normal("y")], [{"endpoint": "y", "at_least": 0}]
    trial = planned("AB", endpoints=endpoints, constraints=limit, goal="choose", choose_by={"endpoint": "x"})
    trial |= {"looks": [10, 20], "futility": 0.2}
    found = result(trial, [[0, 2], [2, 0.2]], runs=40, rules_version=2)
    assert found.false_claim_rate == found.wrong_rate > 0.2


def test_an_arm_that_is_no_better_than_its_limit_is_not_a_good_one():
    trial = planned("AB", endpoints=[normal("x")], constraints=[{"endpoint": "x", "at_least": 0}])
    trial |= {"goal": "screen", "looks": [10, 20], "futility": 0.2}
    found = result(trial, [[0], [2]])
    assert found.arms[0].status_rates["withdrawn"] > 0.5
    assert (found.closed_good_rate, [arm.feasible for arm in found.arms]) == (0, [False, True])


@pytest.mark.slow
@pytest.mark.parametrize("goal", GOALS_OF_ARMS)
@pytest.mark.parametrize("stopping", ["staged", "published-heuristic"])
def test_the_figures_of_a_report_agree(goal, stopping):
    """The means are on a grid of margins, limits and tolerances, and δ is large, so that runs err."""
    rng = np.random.default_rng([list(GOALS).index(goal), len(stopping)])
    trial = planned(
        endpoints=[normal("x", margin=0.5), normal("y", margin=0.5), HARM | {"better": "neither"}],
        constraints=[{"endpoint": "y", "at_least": 0, "tolerance": 0.5}],
        delta=0.5,
        **goal_fields(goal),
    )
    if stopping == "staged":
        trial |= {"looks": [15, 40], "futility": 0.2}
    else:
        trial |= {"stopping": stopping, "algorithm": "uniform", "cohort_size": 30, "max_participants": 120}
    for safety in ([], [], [RULE | {"probability": 0.5}]):
        means = np.column_stack([rng.integers(-1, 3, (3, 2)) / 2, rng.choice([0.1, 0.4, 0.6], 3)])
        s = result(trial | {"safety_rules": safety}, means.tolist(), runs=32)
        assert s.right_rate + s.wrong_rate + s.no_answer_rate == 1
        assert s.certified_rate + s.recommended_rate + s.inconclusive_rate == 1
        assert s.wrong_rate == s.false_claim_rate + s.wrong_by_closure_rate
        assert s.right_rate <= s.correct_overall_rate <= s.correct_rate <= 1 - s.false_claim_rate
        assert s.correct_overall_rate <= 1 - s.wrong_rate
        assert s.no_answer_rate <= s.inconclusive_rate <= 1 - s.right_rate
        assert s.false_claim_rate <= s.false_claim_ever_rate <= s.false_claim_ever_bound
        assert s.wrong_by_closure_rate <= s.correct_rate - s.correct_overall_rate
        assert safety or s.correct_rate == s.correct_overall_rate
        assert s.closed_good_rate <= sum(arm.status_rates["withdrawn"] for arm in s.arms if arm.feasible)


def test_the_time_spent_paused_is_reported_with_a_warning():
    trial, slow = SMALL | {"burn_in_per_arm": 10, "delta": 1e-9}, {"delay": {"x": 10}, "recruitment_rate": 2}
    waits, runs_on = (result(trial | {"max_open_cohorts": n}, [[0], [0]], slow, runs=2) for n in (1, 5))
    # Each of four pauses lasts from half a unit after a cohort's last enrolment until its value.
    assert (waits.paused.mean, waits.duration.mean) == (4 * 9.5, 49.5 + 4 * 9.5 + 10)
    assert "allow more open cohorts" in waits.warnings[0]
    assert (runs_on.paused.mean, runs_on.warnings) == (0, [])


@pytest.mark.parametrize(
    ("fields", "seen", "true"),
    [
        # The half who leave count as harmed, and so do 30% of the rest.
        ({}, 0.65, 0.65),
        # Of those with an event 2/28 of the dropout is lost, and of the others all of it.
        ({"one_visit": True}, 0.3 * 0.5 ** (2 / 28) / (0.3 * 0.5 ** (2 / 28) + 0.7 * 0.5), 0.3),
        ({"window": 28}, 0.3, 0.3),
        ({"window": 28, "early_leavers": "failure"}, 0.65, 0.65),
    ],
)
def test_dropout_biases_a_rate_only_if_it_is_wrongly_said_to_be_of_one_visit(fields, seen, true):
    trial = document(
        "AB", endpoints=[HARM | fields], algorithm="uniform", max_participants=4_000, burn_in_per_arm=2_000
    )
    found = result(trial, [[0.3], [0.3]], EVENTS_FIRST | {"dropout": {"share": {"A": 0.5}}}, runs=5)
    leaving, staying = (arm.estimates["harm"] for arm in found.arms)
    assert (leaving.true_mean, staying.true_mean) == pytest.approx((true, 0.3))
    assert leaving.true_mean + leaving.bias == pytest.approx(seen, abs=0.02)
    assert staying.bias == pytest.approx(0, abs=0.02)


@pytest.mark.slow
def test_a_window_spares_a_safe_arm_whose_events_come_first_and_still_closes_a_harmful_one():
    def closed(window, rate):
        trial = document(
            "AB", endpoints=[HARM | window], safety_rules=[RULE], burn_in_per_arm=20, max_participants=40
        )
        runs = (
            one_run(trial, [[0], [rate]], seed, **EVENTS_FIRST | {"recruitment_rate": 1})
            for seed in range(20)
        )
        return np.mean([run.look.withdrawn[1] for run in runs])

    assert closed({}, 0.2) > closed({"window": 28}, 0.2) + 0.2
    assert closed({"window": 28}, 0.8) == 1


@pytest.mark.parametrize(
    ("departures", "field"),
    [
        ({"dropout": {"share": 0.1}}, "dropout"),
        ({"delay": {"x": 1}, "dropout": {"share": {"Z": 0.1}}}, "dropout.share"),
    ],
)
def test_dropout_needs_a_delay_and_known_arms(departures, field):
    with pytest.raises(Invalid) as refused:
        parse_request(study(departures=departures))
    assert [fault.field for fault in refused.value.faults] == [f"scenarios[0].{field}"]


@pytest.mark.parametrize(
    ("endpoint", "version", "words"),
    [
        (normal("x", window=28), 2, "only a binary endpoint"),
        (binary("x", early_leavers="failure"), 2, "only with a `window`"),
        (binary("x", window=28), 1, "rules version 1 has none"),
    ],
)
def test_a_window_is_refused_where_it_has_no_meaning(endpoint, version, words):
    with pytest.raises(Invalid, match=words):
        parse_definition(document(endpoints=[endpoint]), version)
