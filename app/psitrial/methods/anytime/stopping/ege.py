"""The rounds of Empirical Gap Elimination (Kone 2025, Algorithms 2.1 and 2.2), and their verdict.

Successive Rejects classes one arm a round, and Sequential Halving half of them. With goal `shortlist`,
Successive Rejects stops once enough arms are accepted (EGE-SR-k).
"""

import math
from functools import lru_cache
from itertools import accumulate

import numpy as np

from psitrial.engine.compiled import Floats
from psitrial.engine.parts import Design
from psitrial.engine.tally import Tally
from psitrial.methods.anytime.stopping.mixture import observing
from psitrial.methods.anytime.stopping.rounds import Elimination, Schedule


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
    rounds = arm_halvings(design)
    active = [math.ceil(design.arms / 2**r) for r in range(rounds + 1)]
    sizes = [count * (design.max_participants // (count * rounds)) for count in active[:-1]]
    return Schedule(tuple(accumulate(sizes)), tuple(active[1:]))


def arm_halvings(design: Design) -> int:
    return math.ceil(math.log2(design.arms))


def _observed_means(design: Design, tally: Tally) -> Floats:
    means = np.where(tally.observed > 0, tally.means, np.nan) / design.problem.sd
    return means.take(design.problem.compared, axis=1)


SUCCESSIVE_REJECTS = Elimination(successive_rejects, _observed_means)
SEQUENTIAL_HALVING = Elimination(sequential_halving, _observed_means)
SR_SOURCE = "Kone 2025, Algorithms 2.1 and 2.2 with Successive Rejects"
SH_SOURCE = "Kone 2025, Algorithm 2.1 with Sequential Halving"

EGE_RULES = (
    observing("published", "none", SR_SOURCE, observe=SUCCESSIVE_REJECTS.observe, algorithms=("ege-sr",)),
    observing("published", "none", SH_SOURCE, observe=SEQUENTIAL_HALVING.observe, algorithms=("ege-sh",)),
)
