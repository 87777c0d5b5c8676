import numpy as np
import pytest

from psitrial.engine.looks import advance
from psitrial.engine.parts import Look
from psitrial.errors import Invalid
from psitrial.methods.anytime.stopping.ege import sequential_halving, successive_rejects
from tests.builders import complete_rows, design_of, document, normal
from tests.engine.easy_trial import MEANS, Trial, easy

both = pytest.mark.parametrize("algorithm", ["ege-sr", "ege-sh"])


def ege(algorithm, arms="ABCD", **fields):
    return design_of(document(arms, algorithm=algorithm, **fields))


def test_the_schedules_are_the_published_ones():
    # log-bar 5 = 107/60, so n_r = ceil(95 · 60 / (107 · (6 − r))) = 11, 14, 18, 27.
    assert successive_rejects(ege("ege-sr", "ABCDE", max_participants=100)) == (
        (55, 67, 79, 97),
        (4, 3, 2, 1),
    )
    # Three rounds, with 6 for each of 5 arms, 11 for each of 3 and 16 for each of 2.
    assert sequential_halving(ege("ege-sh", "ABCDE", max_participants=100)) == ((30, 63, 95), (3, 2, 1))


@pytest.mark.parametrize(
    ("algorithm", "schedule"), [("ege-sr", successive_rejects), ("ege-sh", sequential_halving)]
)
def test_no_schedule_exceeds_its_budget_or_starts_empty(algorithm, schedule):
    for arms in (2, 3, 7, 20):
        for budget in range(arms * 5, arms * 5 + 40):
            ends, _ = schedule(ege(algorithm, map(str, range(arms)), max_participants=budget))
            assert arms <= ends[0] <= ends[-1] <= budget


@pytest.mark.parametrize(("algorithm", "needed"), [("ege-sr", 6), ("ege-sh", 15)])
def test_a_budget_below_the_first_round_is_refused_with_the_number(algorithm, needed):
    with pytest.raises(Invalid) as refusal:
        ege(algorithm, "ABCDE", max_participants=needed - 1)
    assert f"at least {needed};" in refusal.value.faults[0].message
    assert Trial(ege(algorithm, "ABCDE", max_participants=needed), np.zeros((5, 2))).finish().met


@pytest.mark.parametrize(
    ("algorithm", "counts"), [("ege-sr", [11, 14, 18, 27, 27]), ("ege-sh", [6, 6, 17, 33, 33])]
)
@pytest.mark.parametrize("cohort", [1, 7, 100])
def test_each_arm_gets_its_rounds_whatever_the_cohort_size(algorithm, counts, cohort):
    ladder = np.outer([0, 100, 200, 300, 400], [1, 1])
    trial = Trial(ege(algorithm, "ABCDE", max_participants=100, cohort_size=cohort), ladder, missing=0.2)
    trial.finish()
    assert trial.enrolled.tolist() == counts
    assert trial.selected == "E"


@pytest.mark.parametrize("best", [0, 1])
def test_on_a_tie_the_optimal_arm_stays(best):
    # With two arms the gaps always tie. Were the optimal arm to leave first, both would be selected.
    design = ege("ege-sr", "AB", max_participants=4)
    rows = complete_rows([best, 1 - best], [[1, 1], [0, 0]])
    *_, look = advance(design, Look.start(design), rows, 1, seed=b"")
    assert np.flatnonzero(look.selected).tolist() == [best]


def test_a_shortlist_stops_before_the_budget_is_spent():
    front = [[0, 30], [10, 20], [20, 10], [30, 0]]
    trial = Trial(ege("ege-sr", goal="shortlist", shortlist_size=1), front)
    assert trial.finish().met
    assert len(trial.selected) == 1
    assert trial.enrolled.sum() == successive_rejects(trial.design).ends[0]


@both
def test_a_round_waits_for_its_outcomes(algorithm):
    trial = Trial(ege(algorithm, max_open_cohorts=99))
    while len(trial.enrol()):
        pass
    assert len(set(trial.enrolled)) == 1
    assert trial.enrolled.sum() < 400
    trial.report()
    assert len(trial.enrol())


@both
def test_an_arm_rejected_on_account_of_one_that_is_then_closed_comes_back(algorithm):
    means = [[90, 40], [0, 50], [60, 10], [-1, 49]]
    trial = Trial(ege(algorithm), means)
    while not (trial.look.verdict and trial.look.verdict.rejected[2]):
        trial.step()
    trial.close(0)
    assert trial.finish().met
    assert trial.selected == "BC"


@both
def test_a_correction_that_changes_the_rounds_still_ends_in_a_recommendation(algorithm):
    trial = Trial(design_of(easy(algorithm)), MEANS)
    trial.finish()
    trial.rows.values[trial.rows.arm == 3] += 100
    again = trial.replayed()
    assert again.met
    assert np.flatnonzero(again.selected).tolist() == [3]


@both
def test_an_arm_without_values_is_not_taken_to_have_a_mean_of_zero(algorithm):
    trial = Trial(ege(algorithm, "AB", endpoints=[normal("x")]), [[np.nan], [-5]])
    assert not trial.finish().met


@both
def test_the_control_is_sampled_in_the_first_round_only(algorithm):
    trial = Trial(ege(algorithm, [{"name": "A", "control": True}, "B", "C", "D"]))
    trial.finish()
    assert 0 < trial.enrolled[0] == trial.enrolled.min() < trial.enrolled.max()
