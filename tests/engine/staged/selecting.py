"""The least favourable cases of designs that `keep` only some arms, for the tests and `benchmarks/keep.py`.

All participants are invented. An error is a false status at the end, and a status once given is never lost.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from psitrial.engine.advice import decided
from psitrial.engine.course import Course
from psitrial.engine.looks import acted_on, advance
from psitrial.engine.parts import Look
from psitrial.engine.truth import Truth
from tests.builders import binary, complete_rows, design_of, draw, engine_means, example, normal, planned

RANGING, THREE = example("dose-ranging-keep"), example("three-dose-keep")
CONTROL, ADVISED = {"name": "control", "control": True}, {"stops": "advised"}
_BETTER = {"at_least": 0, "versus": "control"}


def as_advised(design, held):
    return acted_on(design, held)


def keeping_the_last(design, held):
    """A person overrules the look, even if it would stop the trial, and keeps the last arm."""
    return decided(design, held.keeping([design.arms - 1]), follow=False)


class Case(NamedTuple):
    trial: dict
    truths: list  # each has the true means, by arm and endpoint
    person: object = as_advised

    def design(self, *, doubled=False, **fields):
        design = design_of(self.trial | fields)
        return replace(design, delta=design.delta * (1 + doubled))

    def means(self):
        return [engine_means(self.trial, np.reshape(truth, (len(truth), -1))) for truth in self.truths]


_TWO_LIMITS = RANGING | {
    "arms": [CONTROL, {"name": "useless"}, {"name": "toxic"}],
    "endpoints": [normal("x"), normal("y")],
    "constraints": [{"endpoint": name} | _BETTER for name in "xy"],
}
SIMULATED = {
    "No dose works": Case(RANGING, [[0, 0, 0, 0]]),
    "Two doses are useless, and one is harmful": Case(RANGING, [[0, 0, 0, -1]]),
    "One dose is useless, and one is toxic": Case(_TWO_LIMITS, [[[0, 0], [0, 2], [2, 0]]]),
    "Two doses work, and a person keeps the useless one": Case(
        RANGING | ADVISED, [[0, 2, 2, 0]], keeping_the_last
    ),
    "Rates, with two kept: two doses are useless, and one is toxic": Case(
        THREE, [[[0.2, 0.02], [0.2, 0.02], [0.9, 0.4]]]
    ),
}


def _rates(arms, endpoints, limit, looks, delta):
    constraints = [{"endpoint": name} | limit for name in endpoints]
    fields = {"endpoints": list(map(binary, endpoints)), "constraints": constraints, "goal": "screen"}
    return planned(arms, **fields, looks=looks, keep=[1], delta=delta)


_FLOOR = {"at_least": 0.3}
_ONE_RATE = _rates("ABC", "x", _FLOOR, [5, 10], 0.15)
# Each rate is harmful, on its limit, or good.
_GRID = list(product([0.1, 0.3, 0.6, 1.0], repeat=3))
ENUMERATED = {
    "Three arms' own rates": Case(_ONE_RATE, _GRID),
    "The same, and a person keeps the last arm": Case(_ONE_RATE | ADVISED, _GRID, keeping_the_last),
    "Two rates against a control": Case(
        _rates([CONTROL, *"AB"], "x", _BETTER, [3, 7], 0.2),
        [(p, p, other) for p in (0.2, 0.35, 0.5, 0.65, 0.8) for other in (0.05, p, 1.0)],
    ),
    "One arm is useless, and one is toxic": Case(
        _rates("AB", "xy", _FLOOR, [2, 6], 0.3), [[[0.3, p], [p, 0.3]] for p in (0.3, 0.6, 0.9, 1.0)]
    ),
}


def final_looks(design, means, runs, person=as_advised, missing=0.1):
    """So large a share of the values is missing, except of rates, where that would count as a failure."""
    rng, may_lack = np.random.default_rng(0), ~design.problem.is_rate[: design.endpoints]

    def outcomes(first, arms):
        values = draw(design, means, arms, rng)
        return np.where((rng.random(values.shape) < missing) & may_lack, np.nan, values)

    for run in range(runs):
        course = Course(design, str(run).encode())
        course.decide = partial(person, design)
        list(course.at_once(outcomes))
        yield course.look


def simulated_error(case, design, runs):
    (means,) = case.means()
    truth = Truth(design, means)
    return np.mean(
        [truth.has_false_status(look.status) for look in final_looks(design, means, runs, case.person)]
    )


def enumerated_error(case, design):
    """The greatest chance of an error over the case's truths. An arm's endpoints are independent."""
    rates = np.array(case.means())
    truths, errors, total = (
        [Truth(design, each) for each in rates],
        np.zeros(len(rates)),
        np.zeros(len(rates)),
    )
    for look, chances in _endings(design, Look.start(design), rates, case.person):
        total += chances
        errors += chances * [truth.has_false_status(look.status) for truth in truths]
    assert np.allclose(total, 1)
    return float(errors.max())


def _endings(design, look, rates, person):
    """Each last look that can follow this one, with its chance under each of `rates`."""
    size, stage = design.schedule.growth[look.cohorts] * ~look.closed, look.cohorts + 1
    arms, place = np.repeat(np.arange(design.arms), size), np.concatenate([np.arange(n) for n in size])
    counts = np.reshape(
        list(product(*(range(n + 1) for n in size.repeat(design.endpoints)))), (-1, *rates.shape[1:])
    )
    chances = binom.pmf(counts[:, None], size[:, None], rates).prod(axis=(2, 3))
    for events, chance in zip(counts, chances, strict=True):
        rows = complete_rows(arms, place[:, None] < events[arms], stage)
        *_, after = advance(design, look, rows, stage, seed=b"", decide=partial(person, design))
        for last, later in [(after, 1)] if after.finished else _endings(design, after, rates, person):
            yield last, chance * later
