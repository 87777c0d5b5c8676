"""Each goal's error under planned looks, and that the same checks fail if every level is doubled.

Small binary designs are enumerated whole. `benchmarks/staged_errors.py` has the long simulations.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from psitrial.engine.course import Course
from psitrial.engine.looks import advance
from psitrial.engine.parts import Look
from psitrial.engine.truth import Truth
from psitrial.methods.staged.plan import planned_claims
from tests.builders import binary, complete_rows, design_of, draw, goal_fields, normal

DELTA = 0.3


def staged(arms, looks, endpoint, constraints, **fields):
    arms = [{"name": arm} if isinstance(arm, str) else arm for arm in arms]
    trial = {"name": "Invented", "arms": arms, "endpoints": [endpoint], "constraints": constraints}
    return design_of(trial | {"stopping": "staged", "looks": looks, "delta": DELTA, "spending": 1} | fields)


def every_ending(design, look=None, events=(), sizes=(), statuses=()):
    """Each way that a trial on one binary endpoint can go: [stage, arm] counts, and every look's statuses."""
    look = look or Look.start(design)
    size = design.schedule.growth[look.cohorts] * ~look.closed
    arms = np.repeat(np.arange(design.arms), size)
    for counts in product(*(range(n + 1) for n in size)):
        values = np.concatenate([np.arange(n) < x for n, x in zip(size, counts, strict=True)])[:, None]
        stage = look.cohorts + 1
        *_, after = advance(design, look, complete_rows(arms, values, stage), stage, seed=b"")
        path = (*events, counts), (*sizes, size), (*statuses, tuple(after.status))
        if after.finished:
            yield path
        else:
            yield from every_ending(design, after, *path)


def worst_error(design, truths):
    endings, looks = list(every_ending(design)), len(design.schedule.looks)
    events, sizes = (
        np.array([[*ending[part], *[[0] * design.arms] * (looks - len(ending[part]))] for ending in endings])
        for part in (0, 1)
    )
    errors = []
    for rates in truths:
        chance, truth = (
            binom.pmf(events, sizes, rates).prod(axis=(1, 2)),
            Truth(design, np.array(rates)[:, None]),
        )
        assert chance.sum() == pytest.approx(1)
        false = {
            s: truth.false_statuses(np.array(s)).any() for s in {s for ending in endings for s in ending[2]}
        }
        errors.append(chance @ [any(false[status] for status in ending[2]) for ending in endings])
    return max(errors)


def doubled(design):
    return replace(design, delta=2 * design.delta)


RATE, FLOOR = binary("x", margin=0.2), {"endpoint": "x", "at_least": 0.3}
CONTROL = {"name": "control", "control": True}
GRID = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.9, 1.0]
SMALL = {
    "screen": staged("AB", [4, 8], RATE, [FLOOR], goal="screen"),
    "screen, with shares and futility": staged(
        [{"name": "A", "error_share": 3}, "B"], [4, 8], RATE, [FLOOR], goal="screen", futility=0.1
    ),
    "screen against a control": staged(
        [CONTROL, "A"],
        [4, 8],
        RATE,
        [FLOOR | {"at_least": 0, "versus": "control"}],
        goal="screen",
        delta=0.15,
    ),
    "choose": staged("AB", [4, 8], RATE, [], goal="choose", choose_by={"endpoint": "x"}, delta=0.15),
    "choose, with a limit": staged(
        "AB", [4, 8], RATE, [FLOOR | {"tolerance": 0.1}], goal="choose", choose_by={"endpoint": "x"}
    ),
    "pareto": staged("AB", [4, 8], binary("x"), [], delta=0.2),
    "cover": staged("AB", [4, 8], RATE, [], goal="cover", delta=0.2),
    "shortlist": staged("AB", [4, 8], RATE, [], **goal_fields("shortlist"), delta=0.2),
    "best-per-endpoint": staged("AB", [4, 8], RATE, [], goal="best-per-endpoint", delta=0.2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_by_enumeration_the_error_is_within_delta_and_would_not_be_at_twice_the_level(name):
    # The grid has every arm on the limit and past its tolerance, tied, and a margin apart.
    design, truths = SMALL[name], list(product(GRID, repeat=2))
    assert worst_error(design, truths) <= design.delta < worst_error(doubled(design), truths)


def simulated_error(design, means, runs, sd=1.0):
    rng, means, wrong = np.random.default_rng(0), np.array(means, float)[:, None], 0
    truth = Truth(design, means)
    for run in range(runs):
        course = Course(design, str(run).encode())
        for _ in course.at_once(
            lambda first, arms: np.where(
                rng.random((len(arms), 1)) < 0.15,
                np.nan,
                draw(design, 0 * means, arms, rng) * sd + means[arms],
            )
        ):
            pass
        wrong += truth.false_statuses(course.look.status).any()
    return wrong / runs


@pytest.mark.slow
def test_t_tests_keep_their_level_with_tiny_stages_missing_values_and_a_wrong_sd():
    design = staged("AB", [2, 5], normal("x"), [{"endpoint": "x", "at_least": 0}], goal="screen")
    slack = 2 * (DELTA * (1 - DELTA) / 800) ** 0.5
    assert DELTA / 2 < simulated_error(design, [0, 0], 800, sd=7) < DELTA + slack
    assert simulated_error(doubled(design), [0, 0], 300, sd=7) > DELTA + slack


@pytest.mark.slow
def test_a_closed_arm_keeps_its_share_of_delta():
    design = staged(
        "ABC",
        [30, 60],
        normal("x"),
        [{"endpoint": "x", "at_least": 0}],
        goal="screen",
        futility=0.3,
        delta=0.1,
    )
    first, *others = (p.levels for p in planned_claims(design).values() if p.purpose == "meets")
    assert first == pytest.approx([0.1 / 3, 0.05, 0.1]) and others == [first, first]
    # With the good arm passed and one of the others closed, the last has half of δ and not all of it.
    course, values = Course(design, b""), np.add.outer([3, -0.1, 0.2], np.tile([-1, -0.5, 0, 0.5, 1], 6))
    course.take_stock(complete_rows(np.repeat(range(3), 30), values.reshape(-1, 1)), 1)
    assert sorted(course.look.retired) == [0, 1]
    shown = design.rule.weigh(design, course.look)
    assert [shown.levels(claim)[0] for claim, p in shown.planned.items() if p.purpose == "meets"][2] == 0.05
