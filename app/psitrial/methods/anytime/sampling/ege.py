"""Empirical Gap Elimination (Kone 2025, Algorithms 2.1 and 2.2).

Each round shares its participants equally among the active arms, then classes those with the largest
observed gaps. The rounds are in `stopping/ege.py`.

Departures: the share of an arm that is closed or full goes to the other active arms, and a control is
sampled in the first round only.
"""

from functools import partial

from numpy.random import Generator

from psitrial.engine.compiled import Ints
from psitrial.engine.parts import Algorithm, Design, Memory, Situation
from psitrial.engine.sampling.uniform import equal_slots
from psitrial.methods.anytime.stopping.ege import (
    SEQUENTIAL_HALVING,
    SH_SOURCE,
    SR_SOURCE,
    SUCCESSIVE_REJECTS,
    arm_halvings,
)
from psitrial.methods.anytime.stopping.rounds import Elimination, short_budget


def _plan(
    elimination: Elimination, design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    look = situation.look
    now = elimination.progress(design, look.tally, look.contender, look.memory)
    room = situation.room * now.wanted(design)
    return equal_slots(situation.arrived.enrolled, room, now.places(situation, size), rng), memory


EGE_SR = Algorithm(
    name="ege-sr",
    source=SR_SOURCE,
    summary="Spends a fixed budget, settling one arm a round. Recommends without proof.",
    plan=partial(_plan, SUCCESSIVE_REJECTS),
    goals=("pareto", "shortlist"),
    constraints=False,
    burn_in=False,
    objection=lambda design: short_budget(design, design.arms + 1),
)
EGE_SH = Algorithm(
    name="ege-sh",
    source=SH_SOURCE,
    summary="Spends a fixed budget in few rounds, so it suits slow outcomes. Recommends without proof.",
    plan=partial(_plan, SEQUENTIAL_HALVING),
    goals=("pareto",),
    constraints=False,
    burn_in=False,
    objection=lambda design: short_budget(design, design.arms * arm_halvings(design)),
)
