"""G-optimal Empirical Gap Elimination (Kone 2025, Algorithms 4.2 and 4.3).

Means are linear in the arms' features, so each round follows a G-optimal design on the active arms and
classes arms by the gaps of the fitted means. The cost grows with the features, hardly with the arms.
"""

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.geometry.g_optimal import optimal_counts
from psitrial.engine.geometry.spans import span, within
from psitrial.engine.parts import Algorithm, Design, Memory, Situation
from psitrial.methods.anytime.stopping.gege import ON_A_BUDGET, confirmed_progress, first_round, rank_halvings
from psitrial.methods.anytime.stopping.linear import coordinates
from psitrial.methods.anytime.stopping.rounds import Progress, short_budget


def _plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    look = situation.look
    now = confirmed_progress(design, look.tally, look.contender, look.memory)
    return _follow_design(design, now, situation, memory, size, rng)


def _follow_design(
    design: Design, now: Progress, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    size = now.places(situation, size)
    if not size:
        return np.zeros(0, np.int64), memory
    wanted, has_room, participants = now.wanted(design), situation.room > 0, now.end - int(now.start.sum())
    purpose = np.concatenate([wanted, has_room, [participants]])
    if not (memory and np.array_equal(memory["purpose"], purpose)):
        memory = {"purpose": purpose, "quota": _quota(design, wanted, has_room, participants)}
    owed = np.clip(memory["quota"] - (situation.arrived.enrolled - now.start), 0, situation.room)
    # Each cohort takes its share of every arm's debt, so that arms are enrolled side by side.
    total = int(owed.sum())
    edges = (owed.cumsum() * min(size, total) + rng.integers(total)) // total
    return np.repeat(np.arange(design.arms), np.diff(edges, prepend=0)), memory


def _quota(design: Design, wanted: Bools, has_room: Bools, participants: int) -> Ints:
    points, pool = coordinates(design), wanted & has_room
    # Other arms can stand in for one that is full.
    if not pool.any() or not within(points[wanted & ~has_room], span(points[pool])).all():
        pool = has_room
    quota = np.zeros(design.arms, np.int64)
    quota[pool] = optimal_counts(points[pool], participants)
    return quota


def _plan_on_a_budget(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    look = situation.look
    now = ON_A_BUDGET.progress(design, look.tally, look.contender, look.memory)
    return _follow_design(design, now, situation, memory, size, rng)


def _unusable_features(design: Design) -> tuple[str, str] | None:
    if design.features is None:
        return "arms", "give every arm the same number of `features`, or use 'weakest-link'"
    if coordinates(design).shape[1] < 2:
        return "arms", "all arms have the same `features`; give features that tell them apart"
    return None


GEGE = Algorithm(
    name="gege",
    source="Kone 2025, Algorithm 4.2",
    summary="For many arms whose means are linear in a few features. Its rounds take thousands.",
    plan=_plan,
    goals=("pareto",),
    constraints=False,
    burn_in=False,
    features=True,
    objection=lambda design: _unusable_features(design) or short_budget(design, first_round(design)),
)

GEGE_FIXED_BUDGET = Algorithm(
    name="gege-fixed-budget",
    source="Kone 2025, Algorithm 4.3",
    summary="Spends a fixed budget on many arms whose means are linear in a few features. No proof.",
    plan=_plan_on_a_budget,
    goals=("pareto",),
    constraints=False,
    burn_in=False,
    features=True,
    objection=lambda design: (
        _unusable_features(design)
        or short_budget(design, coordinates(design).shape[1] * rank_halvings(design))
    ),
)
