"""How `weakest-link` allows for pending outcomes and shared comparators. All participants are invented."""

from dataclasses import replace

import numpy as np

from psitrial.engine.cohorts import plan_cohort
from psitrial.engine.looks import advance
from psitrial.engine.parts import Look
from psitrial.engine.tally import Rows
from tests.builders import complete_rows, design_of, document, normal


def planned(means, each, waiting, *, margin=0, arrived=False, without="plans_for_pending", **fields):
    """The mean slots by arm of a cohort of 60: as it is planned, and `without` one allowance.

    Each arm has so many values at its mean, and `waiting` has the arms of those who came after them.
    """
    endpoint = normal("x", margin=margin) if margin else normal("x")
    shape = {"endpoints": [endpoint], "cohort_size": 60, "blinded": True, "max_participants": 900}
    design = design_of(document("ABCDEFGH"[: len(means)], **shape | fields))
    plain = replace(design, rulebook=replace(design.rulebook, **{without: False}))
    arms, values = np.arange(each * len(means)) % len(means), np.array(means, float)[:, None]
    (look,) = advance(design, Look.start(design), complete_rows(arms, values[arms]), 1, seed=b"")
    pending = np.full((len(waiting), 1), not arrived)
    backlog = Rows(waiting, np.full(len(waiting), 2), np.where(pending, np.nan, values[waiting]), pending)

    def counts(design):
        plans = [plan_cohort(design, look, backlog, {}, 3, seed=bytes([n]))[0] for n in range(20)]
        return np.bincount(np.concatenate(plans), minlength=len(means)) / len(plans)

    return counts(design), counts(plain)


def test_an_arm_that_pending_outcomes_could_unsettle_is_still_given_slots():
    allowing, plain = planned([0, 0, -0.42], 100, np.arange(300) % 3)
    assert allowing[2] > 0 == plain[2]


def test_a_settled_arm_is_not_unsettled_by_the_pending_outcomes_of_others():
    allowing, _ = planned([0, 0, -0.62], 100, np.arange(300) % 2)
    assert allowing[2] == 0


def test_with_nothing_pending_no_allowance_is_made():
    allowing, plain = planned([0, 0, -0.42], 100, np.arange(300) % 3, arrived=True)
    assert (allowing == plain).all()


def test_the_arm_that_all_are_compared_with_is_given_more():
    allowing, plain = planned([0.5] + [0] * 7, 50, np.arange(8), without="favours_comparators")
    assert allowing[0] > 1.3 * plain[0]


def test_little_is_spent_on_ruling_out_an_arm_that_the_leader_will_cover():
    allowing, plain = planned(
        [0, -0.1, -0.52], 80, np.arange(3), margin=0.33, goal="cover", without="favours_comparators"
    )
    assert allowing[2] == 0 < plain[2]
