import math

import numpy as np
import pytest

from psitrial.engine.looks import review
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Tally
from psitrial.engine.truth import Truth
from psitrial.errors import Invalid
from psitrial.methods.anytime.stopping.linear import coordinates, fitted_means, radii
from tests.builders import binary, design_of, document, normal
from tests.engine.easy_trial import MEANS, Trial, arms_for

both = pytest.mark.parametrize("algorithm", ["gege", "gege-fixed-budget"])


def gege(features, algorithm="gege", **fields):
    arms = [{"name": str(arm), "features": list(map(float, row))} for arm, row in enumerate(features)]
    sizes = {"max_participants": 300_000, "cohort_size": 300_000} if algorithm == "gege" else {}
    return design_of(document(arms, algorithm=algorithm, **sizes | fields))


def refusal(*arguments, **fields):
    with pytest.raises(Invalid) as error:
        gege(*arguments, **fields)
    return error.value.faults[0].message


def test_a_cap_below_the_first_round_is_refused_with_its_size():
    # ε₁ = ¼, δ₁ = 6δ/π², h = 3, and 2 · 2 endpoints · 4 arms.
    size = math.ceil(32 * 1.75 * 3 * math.log(16 / (6 * 0.05 / math.pi**2)) * 16)
    assert f"at least {size:,};" in refusal(MEANS, max_participants=size - 1)
    trial = Trial(gege(MEANS, max_participants=size))
    assert trial.finish().met
    assert trial.enrolled.sum() == size


def test_a_fixed_budget_may_be_below_the_number_of_arms():
    doses = np.arange(10.0)[:, None]
    assert "at least 2;" in refusal(doses, "gege-fixed-budget", max_participants=1)
    trial = Trial(gege(doses, "gege-fixed-budget", max_participants=4), doses * [10, 10])
    assert trial.finish().met
    assert trial.enrolled.tolist() == [2, *[0] * 8, 2]
    assert trial.selected == "J"


@both
def test_unusable_features_are_refused(algorithm):
    assert "tell them apart" in refusal([[1, 2], [1, 2]], algorithm)
    assert "same number of `features`" in refusal([[1, 2], [1]], algorithm)
    with pytest.raises(Invalid, match="features"):
        design_of(document(algorithm=algorithm))


@both
def test_repeated_features_and_their_units_change_nothing(algorithm):
    clumsy = np.column_stack([MEANS * [1e9, 1e-9], MEANS.sum(axis=1) + 1e6, np.ones(4)])
    assert coordinates(gege(clumsy, algorithm)).shape == (4, 3)
    plain, other = Trial(gege(MEANS, algorithm)), Trial(gege(clumsy, algorithm))
    assert plain.finish().selected.tolist() == other.finish().selected.tolist()
    assert plain.enrolled.sum() == other.enrolled.sum()


def test_a_rate_that_is_better_lower_is_linear_too():
    doses = np.array([[1.0], [2.0], [3.0]])
    endpoints = [binary("response"), binary("toxicity", better="lower")]
    trial = Trial(gege(doses, endpoints=endpoints), np.column_stack([doses / 4, 1 - doses / 4]))
    assert trial.finish().met
    assert trial.selected == "ABC"


def test_a_later_round_spans_only_the_arms_still_active():
    means = np.array([[0, 0], [0.1, 0.1], [-5, -3], [-3, -5]])
    trial = Trial(gege(means), means)
    assert trial.finish().met
    assert trial.selected == "B"
    assert len(trial.cohorts) == 2
    assert np.bincount(trial.cohorts[1]) == pytest.approx([len(trial.cohorts[1]) / 2] * 2, abs=1)


def test_a_margin_ends_a_tie_that_would_otherwise_never_settle():
    def finished(**margin):
        endpoints = [normal("x", **margin), normal("y", **margin)]
        trial = Trial(gege([[0], [1]], endpoints=endpoints, max_participants=100_000), np.zeros((2, 2)))
        return trial.finish().met, trial.selected, len(trial.cohorts)

    assert finished(margin=1) == (True, "AB", 1)
    assert finished(margin=0.5) == (True, "AB", 2)
    assert finished() == (False, "", 3)


def test_arms_with_the_same_features_are_never_told_apart():
    means = np.array([[1e9, 1e9], [1e9, 1e9], [1e9 - 1, 1e9 - 1]])
    trial = Trial(gege([[1], [1], [0]], max_participants=40_000), means)
    assert trial.finish().status.tolist() == [Status.UNDECIDED, Status.UNDECIDED, Status.DOMINATED]


def test_a_rejection_lapses_with_the_arm_that_it_rested_on():
    means = np.array([[8, 4], [0, 8], [6, 2], [-0.05, 7.95]])
    trial = Trial(gege(means), means)
    trial.step()
    assert trial.look.status[2] == Status.DOMINATED
    trial.close(0)
    assert review(trial.design, trial.look)[0][2] != Status.DOMINATED
    assert trial.finish().met
    assert trial.selected == "BC"


def test_a_round_that_lost_nearly_all_its_values_proves_nothing():
    trial = Trial(gege(MEANS), np.zeros((4, 2)), missing=0.999)
    trial.step()
    assert trial.look.status.tolist() == [Status.UNDECIDED] * 4


def test_other_arms_stand_in_for_one_that_is_full():
    doses = np.array([[1], [0], [-20]])
    arms = arms_for(doses, A={"max_participants": 1})
    sizes = {"max_participants": 100_000, "cohort_size": 100_000}
    trial = Trial(design_of(document(arms, algorithm="gege", **sizes)), doses * [0.1, 0.1])
    assert trial.finish().met
    assert trial.selected == "A"
    # C was rejected in the first round.
    assert set(trial.cohorts[-1]) == {1, 2}


@pytest.mark.slow
def test_tied_arms_rarely_get_a_false_status_even_with_most_values_missing():
    # The published thresholds alone, which expect every value, gave a false status in most of these runs.
    ladder = np.column_stack([np.zeros(5), np.arange(5)])
    design = gege(np.eye(5), delta=0.1, max_participants=30_000)
    truth = Truth(design, ladder)
    runs = [Trial(design, ladder, seed, missing=0.995).finish() for seed in range(60)]
    assert sum(truth.false_statuses(look.status).any() for look in runs) <= 6


def test_the_bounds_hold_at_every_look_when_allocation_chases_the_noise():
    design = gege(MEANS, endpoints=[normal("x")], delta=0.2)
    rng, worst = np.random.default_rng(0), np.zeros(50)
    for run in range(len(worst)):
        tally, arms = Tally.empty(design), np.arange(4)
        for _ in range(25):
            tally = tally.adding(design, arms, rng.normal(size=(len(arms), 1)))
            error = fitted_means(design, tally)[:, 0]
            reach = radii(design, tally.observed[:, 0], prior_weight=5.0) + np.eye(4)
            worst[run] = max(worst[run], ((error[:, None] - error) / reach).max())
            arms = np.repeat(np.abs(error).argmin(), 8)
    assert (worst > 1).mean() <= 0.2


def test_the_bounds_have_their_closed_form_when_each_arm_has_its_own_feature():
    n = np.array([10.0, 40.0, 90.0])
    threshold = 2 * math.log(2 / 0.05) + math.log(2 * 5 * 10)
    expected = math.sqrt(threshold * (20 / 10**2 + 50 / 40**2))
    assert radii(gege(np.eye(3)), n, prior_weight=10.0)[0, 1] == pytest.approx(expected)
