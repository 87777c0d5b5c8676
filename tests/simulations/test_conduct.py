"""A scenario's sponsor and recruiter."""

import numpy as np
import pytest

from psitrial.errors import Invalid
from tests.builders import normal, planned
from tests.simulations.invented import one_run, result

TRIAL = planned(
    [{"name": "P", "control": True}, "A"],
    endpoints=[normal("x")],
    constraints=[{"endpoint": "x", "at_least": 0, "versus": "control"}],
    goal="screen",
    looks=[50, 100],
    spending=[0.001, 1],
    delta=0.025,
)
NULL, RECRUITER = [[0], [0]], {"recruiter": {"prefers_by": 1}}


def test_a_sponsor_ends_enrolment_only_after_a_look_that_is_good_enough():
    sponsor = {"early_end": {"at": 110, "if_strength": 0.2}}
    assert len(one_run(TRIAL, [[0], [0.4]], **sponsor).arms) == 110
    assert len(one_run(TRIAL, [[0], [-0.3]], **sponsor).arms) == 200


@pytest.mark.parametrize(("wait", "analysed"), [(True, 170), (False, 130)])
def test_a_sponsor_may_not_wait_for_values(wait, analysed):
    run = one_run(TRIAL, NULL, early_end={"at": 170, "wait": wait}, delay={"x": 25})
    assert (len(run.arms), run.look.tally.participants) == (170, analysed)


@pytest.mark.parametrize("more", [{}, {"delay": {"x": 5}}])
@pytest.mark.parametrize("fields", [{}, {"strata": ["site"]}])
def test_a_recruiter_gains_from_blocks_unless_the_trial_is_blinded(fields, more):
    def bias(**design):
        runs = [one_run(TRIAL | fields | design, NULL, seed, **RECRUITER | more) for seed in range(8)]
        return np.mean([np.diff(run.look.tally.means[:, 0]) for run in runs])

    assert bias(randomisation="blocks") > 0.4
    assert abs(bias()) < 0.2 and abs(bias(blinded=True)) < 0.15


def test_a_recruiter_favours_only_arms_that_the_trial_has():
    with pytest.raises(Invalid, match=r"recruiter\.favours"):
        result(TRIAL, NULL, {"recruiter": {"prefers_by": 1, "favours": ["Z"]}})
