"""Game-cPSI (Kone 2025, sections 6.2.1 and 6.6.5), with the lazy mirror ascent of Ménard (2019).

The weights climb the cost of the nearest alternative, whose moves are the gradient, and the slots track
the weights. Its own stop is the generalised likelihood ratio: that same cost, at the counts so far.

Departures: the ascent is on the cost's logarithm with AdaHedge's rate, so that it needs no tuning to the
size of the gaps; and the proven threshold does not assume independent endpoints.
"""

import math
from functools import lru_cache, partial

import numpy as np
from numpy.random import Generator

from app.engine.algorithms.base import MIXTURE_RULES, Algorithm, Memory, Rule, Sight, Situation, Verdict
from app.engine.algorithms.joint import excess_variance, final_verdict, is_clear, observed_answer, region
from app.engine.algorithms.learners import (
    counts,
    hedge,
    in_play,
    learn,
    recall,
    runs_of,
    steps_worth_taking,
    track,
)
from app.engine.alternatives import Allowance, Answer, Geometry
from app.engine.compiled import Ints
from app.engine.problem import Design

# Least-distance programs for one best response, and pairs of scores compared for one cohort.
_PROGRAMS, _WORK = 40, 5_000_000


@lru_cache(maxsize=16)
def _geometry(design: Design) -> Geometry:
    return Geometry.of(design.problem, design.problem.sd[: design.endpoints], np.eye(design.endpoints))


def plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    geometry, contender, room = _geometry(design), situation.contender, situation.room
    n, wanted = counts(situation, geometry.endpoints), geometry.involved(contender)
    state = recall(memory, contender, hedge=np.zeros(design.arms + 1), target=n.copy())
    scores = geometry.scores(situation.arrived.means)
    # Rates often tie, and at an exact tie the gradient vanishes just where participants are needed.
    answer = Answer(geometry, scores + 1e-6 * rng.standard_normal(scores.shape), contender)

    slots, weights = [], np.empty(design.arms)
    for run in runs_of(
        size, min(steps_worth_taking(size, n), _WORK // (scores.size * (len(answer.front) + 1)))
    ):
        playing, t = in_play(wanted, room), n.sum()
        before, forced = hedge(state["hedge"], playing, weights), 1 / (4 * math.sqrt(t))
        shares = (1 - forced) * weights + forced * playing / playing.sum()
        # An arm that can take no one more keeps the share that it has.
        standing = np.where(playing, shares, n / t)
        nearest = next(answer.alternatives(standing, Allowance(_PROGRAMS)), None)
        if nearest is not None and nearest.moves.any():
            gradient = nearest.gradient
            learn(state["hedge"], playing, weights, before, gradient / (gradient @ standing))
        slots += track(state["target"], n, shares, wanted, room, run)
    return np.array(slots, np.int64), {**state, "contender": contender}


def _observe(design: Design, sight: Sight, memory: Memory, *, proven: bool) -> tuple[Verdict | None, Memory]:
    geometry = _geometry(design)
    answer = observed_answer(geometry, sight)
    if answer is None:
        return None, memory
    n = sight.tally.observed[:, geometry.endpoints]
    if proven:
        weights, threshold = region(design, n, design.delta)
        weights /= excess_variance(design, sight.tally, geometry.endpoints)
    else:
        weights = np.maximum(n.min(axis=1), 1)
        threshold = math.log(math.log(max(sight.tally.participants, 3)) / design.delta)
    return final_verdict(answer, sight) if is_clear(answer, weights, threshold) else None, memory


def _no_tolerance(design: Design) -> tuple[str, str] | None:
    if design.problem.tolerance.any():
        return "stopping", "the likelihood-ratio stop allows no `tolerance`; remove it, or use 'mixture'"
    return None


GAME_CPSI = Algorithm(
    name="game-cpsi",
    source="Kone 2025, section 6.6.5; Ménard 2019",
    summary="Steers towards the allocation that is best in the limit for the feasible Pareto set.",
    plan=plan,
    rules=MIXTURE_RULES
    | {
        "published": Rule(
            "proven",
            "Kone 2025, equation (5.2), with the threshold proven in docs/algorithms.md",
            observe=partial(_observe, proven=True),
            objection=_no_tolerance,
        ),
        "published-heuristic": Rule(
            "none",
            "Kone 2025, equation (5.2), with the threshold of section 6.5: log(log t / δ)",
            observe=partial(_observe, proven=False),
            objection=_no_tolerance,
        ),
    },
    goals=("pareto",),
)
