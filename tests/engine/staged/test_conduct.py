"""Futility, an end within a stage and allocation in an open trial, on invented participants."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.engine.course import Course
from psitrial.engine.looks import Closure, advance, with_closures
from psitrial.engine.parts import Look
from psitrial.engine.sampling.simple import drawn_sizes
from psitrial.engine.sampling.strata import BigStick, Person
from psitrial.engine.statuses import Status
from tests.builders import binary, complete_rows, design_of, example, normal, planned

CONTROL = {"name": "P", "control": True}
TWO_RATES = planned(
    [CONTROL, "A"],
    endpoints=[binary("x")],
    constraints=[{"endpoint": "x", "at_least": 0, "versus": "control"}],
    goal="screen",
    looks=[6, 12],
    delta=0.1,
)
ONE_RATE = TWO_RATES | {"constraints": [{"endpoint": "x", "at_least": 0.3}], "looks": [12, 24]}
CHOICE = planned(
    endpoints=[binary("x", margin=0.2), binary("harm", better="neither")],
    constraints=[{"endpoint": "harm", "at_most": 0.3, "tolerance": 0.1}],
    goal="choose",
    choose_by={"endpoint": "x"},
    looks=[40, 80],
    futility=0.1,
    delta=0.1,
)


def under(version, trial):
    return translate(parse_definition(trial, version))


def stage(size, events, number):
    """`events` are [arm, endpoint], among `size` in each arm."""
    values = np.concatenate([np.arange(size)[:, None] < np.atleast_1d(each) for each in events])
    return complete_rows(np.arange(len(events)).repeat(size), values, number)


def looked(design, look, rows, whole, ending="open"):
    return list(advance(design, look, rows, whole, seed=b"", ending=ending))[-1]


def error_of_the_worst_sponsor(design, rate, counts):
    """Whatever the first look shows, they give the second stage the size that is likeliest to err."""
    half, error = design.schedule.looks[0], 0.0

    def chance(events, size):
        return binom.pmf(events[1:] if counts is of_one else events, size, rate).prod()

    for first in counts(half):
        look = looked(design, Look.start(design), stage(half, first, 1), 1)
        by_size = [float(look.met)]
        for size in () if look.finished else (1, half - 2, half):
            ends = {
                events: looked(design, look, stage(size, events, 2), 1 + (size == half), "await-outcomes")
                for events in counts(size)
            }
            by_size.append(sum(chance(events, size) for events, last in ends.items() if last.met))
        error += chance(first, half) * max(by_size)
    return error


def of_one(size):
    return [(0, events) for events in range(size + 1)]


def of_two(size):
    return list(product(range(size + 1), repeat=2))


@pytest.mark.parametrize(
    ("trial", "rate", "counts"),
    [(ONE_RATE, 0.3, of_one), pytest.param(TWO_RATES, 0.5, of_two, marks=pytest.mark.slow)],
)
def test_no_choice_of_when_to_end_raises_an_exact_tests_error(trial, rate, counts):
    assert 0.05 < error_of_the_worst_sponsor(under(3, trial), rate, counts) <= 0.1
    assert error_of_the_worst_sponsor(under(2, trial), rate, counts) > 0.1


def test_a_short_stage_keeps_its_planned_weight_and_boundary():
    trial = TWO_RATES | {"endpoints": [normal("x")], "looks": [10, 20, 30]}
    design, rng = design_of(trial), np.random.default_rng(1)
    first, second = (complete_rows([0, 1] * n, rng.normal(size=(2 * n, 1)), k) for k, n in ((1, 10), (2, 4)))
    look = looked(design, Look.start(design), first, 1)

    def last_step(whole, ending):
        evidence = design.rule.weigh(design, looked(design, look, second, whole, ending))
        return evidence.steps(next(iter(evidence.planned)))[-1]

    # A whole stage with the same few values is what the plan allows for.
    assert last_step(1, "await-outcomes") == last_step(2, "open")


@pytest.mark.parametrize(("pending", "analysed"), [(9, 0), (30, 20), (39, 20), (40, 30), (None, 48)])
def test_a_look_that_does_not_wait_stops_well_short_of_the_pending_value(pending, analysed):
    design = design_of(ONE_RATE | {"looks": [40]})
    rows = complete_rows([0, 1] * 24, np.zeros((48, 1)))
    if pending:
        rows.pending[pending] = True
    assert looked(design, Look.start(design), rows, 0, "now").tally.participants == analysed


def first_look(design, events):
    return looked(design, Look.start(design), stage(40, events, 1), 1)


def test_futility_leaves_open_an_arm_that_could_be_the_best_and_closes_one_that_could_not():
    events = [(20, 2), (32, 16), (8, 16)]
    look = first_look(under(3, CHOICE), events)
    assert not look.met and not look.closed[1]
    old = first_look(under(2, CHOICE), events)
    assert old.met and old.selected.tolist() == [True, False, False]

    # Both are futile, and C is behind each of the others by less than would drop it.
    look = first_look(under(3, CHOICE), [(24, 12), (32, 16), (16, 16)])
    assert look.closed.tolist() == [False, False, True] and look.retired[2].chance < 0.1


def test_when_every_arm_is_futile_all_close_and_one_that_is_reopened_still_has_its_rivals():
    design = design_of(CHOICE)
    look = first_look(design, [(8, 16), (32, 16), (20, 16)])
    assert look.finished and not look.met and look.closed.all()

    look = next(advance(design, Look.start(design), stage(40, [(8, 16), (32, 16), (20, 16)], 1), 1, seed=b""))
    reopened = with_closures(look, [Closure(0, False, 1)])
    last = looked(design, reopened, stage(40, [(8, 0)], 2), 2)
    assert last.finished and not last.met and Status.OPTIMAL not in last.status


def test_drawn_sizes_keep_the_total_and_at_least_half_of_each_share():
    rng, shares = np.random.default_rng(0), np.array([60, 30, 4, 1])
    sizes = np.array([drawn_sizes(tuple(shares), rng) for _ in range(500)])
    assert (sizes.sum(axis=1) == 95).all() and (abs(sizes - shares) <= shares // 2).all()
    assert sizes.mean(axis=0) == pytest.approx(shares, abs=0.6)


@pytest.mark.parametrize(
    ("planned", "furthest", "sd"), [([32, 32], 12, 4), ([32, 32, 32, 32], 3, 2.4), ([2, 2, 2], 1, 0.8)]
)
def test_two_arms_are_drawn_freely_and_more_are_kept_near_their_shares(planned, furthest, sd):
    rng = np.random.default_rng(0)
    strays = np.array([drawn_sizes(tuple(planned), rng) - planned for _ in range(1_000)])
    assert abs(strays).max() == furthest and strays.std() == pytest.approx(sd, rel=0.1)


@pytest.mark.parametrize(
    ("trial", "is_level"),
    [
        (example("dose-ranging"), False),
        (example("dose-ranging") | {"blinded": True}, True),
        (example("dose-ranging") | {"randomisation": "blocks"}, True),
        (example("three-dose"), True),
    ],
)
def test_an_open_trial_keeps_planned_counts_only_for_an_exact_test(trial, is_level):
    design = design_of(trial)
    spreads = [np.ptp(np.bincount(Course(design, bytes([n])).plan(design.no_rows, 1))) for n in range(5)]
    assert any(spreads) != is_level


def test_closing_and_reopening_an_arm_moves_no_arms_size():
    design = design_of(example("dose-ranging"))
    course = Course(design, b"seed")
    slots, closures = course.plan(design.no_rows, 1), [Closure(1, True, 0), Closure(1, False, 0)]
    issued = slots[:20]
    for seen, taken in ((1, 30), (2, None)):
        course.look = with_closures(course.look, closures[:seen])
        rest = course.plan(complete_rows(issued, np.zeros((len(issued), 1))), 1, issued)
        assert (1 in rest) == (seen == 2)
        issued = np.concatenate([issued, rest[:taken]])
    assert np.bincount(issued).tolist() == np.bincount(slots).tolist()


def test_the_big_stick_draws_by_the_ratios_until_an_arm_is_at_its_limit():
    def weights(*counts):
        stick = BigStick(np.array([2, 1, 1]), b"")
        for arm, count in enumerate(counts):
            stick.count((0.0,), arm, count)
        return stick.weights(*Person((0.0,), [0, 1, 2]))

    assert weights(0, 0, 0) == weights(3, 0, 0) == weights(60, 18, 22) == [2, 1, 1]
    assert weights(65, 17, 17) == [0, 1, 1]
    assert weights(58, 30, 11) == [0, 0, 1]


@pytest.mark.parametrize(
    ("trial", "words"),
    [(CHOICE, "futility may close the best"), (TWO_RATES, "spends all the error"), (TWO_RATES, "recruiter")],
)
def test_only_a_trial_under_the_earlier_rules_is_warned(trial, words):
    def is_warned(version):
        definition = parse_definition(trial, version)
        return any(words in line for line in design_warnings(definition, translate(definition)))

    assert is_warned(2) and not is_warned(3)
