"""Empirical Gap Elimination (Kone 2025, Algorithms 2.1 and 2.2).

Each round shares its participants equally among the active arms, then classes those with the largest
observed gaps. Successive Rejects classes one arm a round, and Sequential Halving half of them. With goal
`shortlist`, Successive Rejects stops once enough arms are accepted (EGE-SR-k).

Departures: the share of an arm that is closed or full goes to the other active arms, and a control is
sampled in the first round only.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import accumulate

import numpy as np
from numpy.random import Generator

from app.engine.algorithms.base import Algorithm, Memory, Rule, Situation
from app.engine.algorithms.rounds import Elimination, Schedule, short_budget
from app.engine.algorithms.uniform import equal_slots
from app.engine.compiled import Floats, Ints
from app.engine.problem import Design
from app.engine.tally import Tally


@lru_cache(maxsize=16)
def successive_rejects(design: Design) -> Schedule:
    arms, budget = design.arms, design.max_participants
    log_bar = 0.5 + sum(1 / i for i in range(2, arms + 1))
    active = range(arms, 1, -1)
    per_arm = [math.ceil((budget - arms) / (log_bar * count)) for count in active]
    sizes = active * np.diff(per_arm, prepend=0)
    return Schedule(tuple(accumulate(sizes.tolist())), tuple(count - 1 for count in active))


@lru_cache(maxsize=16)
def sequential_halving(design: Design) -> Schedule:
    rounds = _halvings(design)
    active = [math.ceil(design.arms / 2**r) for r in range(rounds + 1)]
    sizes = [count * (design.max_participants // (count * rounds)) for count in active[:-1]]
    return Schedule(tuple(accumulate(sizes)), tuple(active[1:]))


def _halvings(design: Design) -> int:
    return math.ceil(math.log2(design.arms))


def _observed_means(design: Design, tally: Tally) -> Floats:
    means = np.where(tally.observed > 0, tally.means, np.nan) / design.problem.sd
    return means.take(design.problem.compared, axis=1)


def _plan(
    elimination: Elimination, design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    look = situation.look
    now = elimination.progress(design, look.tally, look.contender, look.memory)
    room = situation.room * now.wanted(design)
    return equal_slots(situation.arrived.enrolled, room, now.places(situation, size), rng), memory


def _ege(
    name: str,
    source: str,
    summary: str,
    goals: tuple[str, ...],
    schedule: Callable[[Design], Schedule],
    least_budget: Callable[[Design], int],
) -> Algorithm:
    elimination = Elimination(schedule, _observed_means)
    return Algorithm(
        name=name,
        source=source,
        summary=summary,
        plan=partial(_plan, elimination),
        rules={"published": Rule("none", source, observe=elimination.observe)},
        goals=goals,
        constraints=False,
        burn_in=False,
        objection=lambda design: short_budget(design, least_budget(design)),
    )


EGE_SR = _ege(
    "ege-sr",
    "Kone 2025, Algorithms 2.1 and 2.2 with Successive Rejects",
    "Spends a fixed budget, settling one arm a round. Recommends without proof.",
    ("pareto", "shortlist"),
    successive_rejects,
    lambda design: design.arms + 1,
)
EGE_SH = _ege(
    "ege-sh",
    "Kone 2025, Algorithm 2.1 with Sequential Halving",
    "Spends a fixed budget in few rounds, so it suits slow outcomes. Recommends without proof.",
    ("pareto",),
    sequential_halving,
    lambda design: design.arms * _halvings(design),
)
