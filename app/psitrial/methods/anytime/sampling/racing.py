"""Racing (Auer et al. 2016; with constraints, R-CP of Kone 2025, sections 6.4 and 6.5).

The active arms are sampled equally. An arm leaves once it is shown infeasible, or dominated by an arm shown
acceptable, or optimal and no threat to an undecided arm.

Departures: the active set is read afresh from each look's statuses, so an arm comes back if its status
lapses; and the control races while a comparison with it is unsettled.
"""

import numpy as np
from numpy.random import Generator

from psitrial.engine.claims.standing import OUT, SPARES
from psitrial.engine.compiled import Ints
from psitrial.engine.looks import review
from psitrial.engine.parts import Algorithm, Design, Memory, Situation
from psitrial.engine.sampling.uniform import equal_slots
from psitrial.engine.statuses import Status


def plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    status, evidence = review(design, situation.look)
    undecided = status == Status.UNDECIDED.value
    threatens = (evidence.pairs[SPARES][:, undecided] <= 1).any(axis=1)
    active = undecided | (threatens & (evidence.standing[OUT] <= 1))
    if np.any((evidence.limits.max(axis=0)[undecided] <= 1) & design.problem.versus):
        active[design.problem.control] = True
    return equal_slots(situation.arrived.enrolled, situation.room * active, size, rng), memory


RACING = Algorithm(
    name="racing",
    source="Auer et al. 2016; Kone 2025, section 6.5 (R-CP)",
    summary="Equal allocation among the arms in doubt. Simple, but slow if an arm is near a limit.",
    plan=plan,
    goals=("pareto", "cover", "shortlist"),
)
