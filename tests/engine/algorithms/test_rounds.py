import numpy as np
import pytest

from psitrial.engine.looks import review
from psitrial.engine.truth import Truth
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from tests.builders import design_of
from tests.engine.easy_trial import Trial, arms_for, easy


def troubled_trial(algorithm, seed):
    """Near ties, missing values, full arms, a control, and closures and reopenings at random."""
    rng = np.random.default_rng(seed)
    means = rng.integers(-2, 3, (6, 2)) * (0.1 if algorithm == "gege" else 1.0)
    extras = {
        "A": {"control": bool(rng.integers(2))},
        "B": {"max_participants": int(rng.choice([1, 20, 9_999]))},
    }
    design = design_of(easy(algorithm, arms=arms_for(means, **extras), delta=0.001))
    trial = Trial(design, means, seed, missing=rng.choice([0, 0.3, 0.95]))
    while not trial.look.finished:
        closed, given = trial.look.closed, [trial.enrol() for _ in range(rng.integers(1, 3))]
        assert not closed[np.concatenate(given)].any()
        if rng.random() < 0.3:
            arm = int(rng.integers(6))
            trial.close(arm, not closed[arm])
            yield trial
        trial.report(ending="open" if len(given[0]) else "now")
        yield trial


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if not ALGORITHMS[name].burn_in])
def test_rounds_keep_their_caps_their_truth_and_their_replay_through_any_trouble(algorithm):
    for seed in range(15):
        for trial in troubled_trial(algorithm, seed):
            truth = Truth(trial.design, trial.means)
            assert not truth.false_statuses(review(trial.design, trial.look)[0]).any()
        assert trial.enrolled.sum() <= trial.design.max_participants
        assert (trial.enrolled <= trial.design.arm_caps).all()
        assert not (trial.look.selected & ~trial.look.contender).any()
        assert trial.replayed().selected.tolist() == trial.look.selected.tolist()

        # A correction: the same allocations, with the endpoints' order of merit reversed.
        trial.rows.values[:] *= -1
        corrected = trial.replayed()
        assert not Truth(trial.design, -trial.means).false_statuses(corrected.status).any()
