"""Simulated platforms with planned looks."""

import math

import numpy as np
import pytest

from psitrial.engine.looks import advance
from psitrial.engine.parts import Look
from psitrial.errors import Invalid
from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import parse_request
from tests.builders import example
from tests.simulations.late_arms import (
    DRIFTING,
    OTHER_FAMILIES,
    errors_by_choice_of_arm,
    false_claim_rate,
    platform,
    simulated,
    useless,
)


def allowed(delta, runs):
    return delta + 2.5 * math.sqrt(delta * (1 - delta) / runs)


@pytest.mark.parametrize(
    "case", [*DRIFTING, *(pytest.param(case, marks=pytest.mark.drill) for case in OTHER_FAMILIES)]
)
def test_a_useless_arm_that_joins_late_under_drift_is_selected_no_more_often_than_delta(case):
    assert false_claim_rate(*(DRIFTING | OTHER_FAMILIES)[case], 100) <= allowed(0.1, 100)


@pytest.mark.slow
def test_an_arm_cannot_be_chosen_so_as_to_pass_its_share_back():
    assert 0.2 < errors_by_choice_of_arm(1_000, 0.3) <= allowed(0.3, 1_000)


@pytest.mark.parametrize("timing", [{}, {"delay": {"x": 5}}])
def test_an_arm_that_is_due_after_the_others_have_ended_still_has_all_its_stages(timing):
    trial = platform(spending=[0, 1], randomisation="blocks", max_arms=5)
    found = simulated(trial, useless(added_arms={"B": 40, "C": 10_000}, **timing), 3)
    assert [arm.participants.mean for arm in found.arms] == [100, 40, 40, 40]


@pytest.mark.parametrize("name", ["survival", "exacerbations", "visits", "dose-ranging-stratified"])
def test_in_every_family_a_late_arm_is_tested_as_in_a_trial_of_its_own_stages(name):
    fixed, truth = example(name), example(f"{name}-active")
    fixed |= {"looks": [40, 80], "spending": [1e-9, 1], "multiplicity": "per-arm", "futility": None}
    if fixed.pop("dose_response", None):
        fixed |= {"goal": "screen", "constraints": [{"endpoint": "score", "at_most": 0, "versus": "control"}]}
        fixed["arms"] = [{"name": arm["name"], "control": "control" in arm} for arm in fixed["arms"]]
    last = len(fixed["arms"]) - 1
    fixed["arms"] += [{"name": "Early"}]
    truth["means"]["Early"] = truth["means"][fixed["arms"][1]["name"]]
    late = {"added_arms": {fixed["arms"][last]["name"]: 10_000}}
    asked = parse_request({"trial": fixed | {"max_arms": last + 2}, "scenarios": [truth | late]})
    people = population_of(asked.trial, asked.scenarios[0])
    run = run_trial(simulated_design(asked.trial, [last]), Recruits(people, np.random.default_rng(0)), b"")

    rows, _ = run.design.rule.kept_rows(run.design, run.look)
    own = rows.between(int(rows.cohort.searchsorted(3)), len(rows.arm))
    design = simulated_design(asked.trial.model_copy(update={"max_arms": None}))
    *_, alone = advance(design, Look.start(design), own._replace(cohort=own.cohort - 2), 2, seed=b"")
    ours, theirs = run.design.rule.weigh(run.design, run.look), design.rule.weigh(design, alone)
    claims = [claim for claim in ours.planned if claim.arm == last]
    assert all(len(ours.steps(claim)) == 2 for claim in claims)
    assert [ours.steps(claim) for claim in claims] == [theirs.steps(claim) for claim in claims]


def test_late_arms_need_max_arms():
    with pytest.raises(Invalid, match="give it `max_arms`"):
        simulated(platform(max_arms=None), useless(), 1)
