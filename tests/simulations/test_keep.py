"""What a study says of a design that keeps only its leading arms."""

import pytest

import psitrial
from psitrial.definition.checks import parse_definition
from psitrial.service.web.design.variants import Variants
from tests.builders import example

pytestmark = pytest.mark.slow
RANGING, ACTIVE = example("dose-ranging-keep"), example("dose-ranging-active")
TOP_ONLY = {"name": "top", "means": {arm: {"fev1": 0.46 * (arm == "40 mg")} for arm in ACTIVE["means"]}}


def test_a_report_says_how_often_each_arm_is_kept_and_what_is_given_up():
    active, top = psitrial.simulate(RANGING, [ACTIVE, TOP_ONLY], runs=60).scenarios
    control, *doses = active.arms
    assert control.kept_rate is None and max(doses, key=lambda arm: arm.kept_rate).name == "40 mg"
    assert all(arm.selected_rate <= arm.kept_rate for arm in doses)
    # All three are good, and each is either kept or dropped.
    assert sum(arm.kept_rate for arm in doses) + active.selection.good_dropped.mean == pytest.approx(3)
    assert active.selection.good_shown.mean == pytest.approx(sum(arm.selected_rate for arm in doses))
    assert (active.participants.max, active.selection.follow_up.mean) == (252, 0)
    assert (top.selection.good_arms, top.selection.no_good_kept_rate) == (
        1,
        pytest.approx(1 - top.arms[3].kept_rate),
    )


def test_waiting_costs_time_and_running_on_costs_participants():
    delayed = ACTIVE | {"delay": {"fev1": 40}}
    others = [
        RANGING | {"name": "a", "max_open_cohorts": 2},
        RANGING | {"name": "b", "allocation": "external"},
    ]
    report = psitrial.simulate(RANGING, delayed, runs=10, compare=others)
    waits, runs_on, external, equal = (each.scenarios[0] for each in (report, *report.comparisons))
    assert waits.paused.mean > 30 > runs_on.paused.mean
    assert 15 < runs_on.selection.follow_up.mean < 25 and runs_on.participants.max > 252
    assert (waits.participants.max, external.participants.max, equal.participants.max) == (252, 252, 252)
    assert equal.selection is None


def test_sizing_counts_only_the_arms_that_are_kept():
    sizing = psitrial.simulate(RANGING, ACTIVE, runs=10, size=0.5, up_to=200).sizing
    first, last = sizing.looks
    assert 0 <= sizing.max_participants - (4 * first + 2 * (last - first)) < 4


def test_the_workbench_offers_other_selections_of_the_same_size():
    offers = {}
    for name in ("dose-ranging", "dose-ranging-keep"):
        variants = Variants(parse_definition(example(name)))
        for key, _, edits in variants._offers():
            if key in ("once", "keep-1", "keep-2", "keep-all"):
                found = variants.edited(edits[0])
                offers[name, key] = found.looks, found.keep, found.max_participants
    assert offers["dose-ranging", "keep-1"] == ([32, 94], [1], 252)
    assert offers["dose-ranging-keep", "keep-2"] == ([32, 73], [2], 251)
    assert offers["dose-ranging-keep", "keep-all"] == ([32, 63], None, 252)
    assert offers["dose-ranging-keep", "once"] == ([63], None, 252)
