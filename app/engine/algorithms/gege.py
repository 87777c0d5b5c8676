"""G-optimal Empirical Gap Elimination (Kone 2025, Algorithms 4.2 and 4.3).

Means are linear in the arms' features, so each round follows a G-optimal design on the active arms and
classes arms by the gaps of the fitted means. The cost grows with the features, hardly with the arms.

Departures: the model has a constant term, and the fit keeps earlier rounds' data. The thesis's proof needs
every round to go as planned, which missing values, closures and corrections all break. So here an arm takes
the class that Algorithm 4.2 gives it only if bounds that hold under any allocation agree.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from app.engine.algorithms.base import Algorithm, Memory, Rule, Sight, Situation, Verdict
from app.engine.algorithms.rounds import Elimination, Progress, Schedule, opening, restored, short_budget
from app.engine.bounds import estimate
from app.engine.compiled import Bools, Floats, Ints
from app.engine.g_optimal import optimal_counts
from app.engine.gaps import gaps_from, leads
from app.engine.linear import coordinates, fitted_means, radii, span, within
from app.engine.problem import Design
from app.engine.tally import Tally

# In SDs. Arms with the same features tie exactly, and rounding must not part them.
_ROUNDING = 1e-6


def precision(number: int) -> float:
    """ε_r, in SDs."""
    return 0.5 ** (number + 1)


def round_size(design: Design, active: Bools, number: int) -> int:
    """t_r, with the logarithm that the union bound over Lemma 4.2.2 needs."""
    epsilon, delta = precision(number), 6 * design.delta / (math.pi * number) ** 2
    rank: int = span(coordinates(design)[active]).shape[1]
    bounds = 2 * len(design.problem.compared) * np.count_nonzero(active)
    return math.ceil(32 * (1 + 3 * epsilon) * rank * math.log(bounds / delta) / epsilon**2)


@lru_cache(maxsize=16)
def _first_round(design: Design) -> int:
    return round_size(design, np.arange(design.arms) != design.problem.control, 1)


def _progress(design: Design, tally: Tally, contender: Bools, memory: Memory) -> Progress:
    now = restored(memory) if memory else opening(design, contender, _first_round(design))
    over = tally.participants >= now.end or not (contender & (tally.enrolled < design.arm_caps)).any()
    if over and not np.array_equal(tally.enrolled, now.start):
        now = _classed(design, now._replace(rounds=now.rounds + 1, start=tally.enrolled), tally, contender)
        size = round_size(design, now.active, now.rounds + 1) if now.active.any() else 0
        return now._replace(end=min(tally.participants + size, design.max_participants))
    if np.array_equal(now.contender, contender):
        return now
    # One arm's class may rest on another, so a closure or a reopening has them all made again.
    return _classed(design, now, tally, contender) if now.rounds else opening(design, contender, now.end)


def _classed(design: Design, now: Progress, tally: Tally, contender: Bools) -> Progress:
    means, epsilon = fitted_means(design, tally), precision(now.rounds)
    margin = design.problem.margin / design.problem.sd[design.problem.compared]
    beats, spared = _shown(design, tally, means, margin)
    dominated = contender & beats[contender].any(axis=0)
    threats = ~spared & contender & ~dominated
    optimal = contender & ~dominated & ~threats.any(axis=1)

    gap, known = np.zeros(design.arms), contender & ~np.isnan(means).any(axis=1)
    if known.any():
        gap[known] = gaps_from(leads(means[known]))
    accepted, rejected = optimal & (gap >= epsilon), dominated & (gap >= epsilon / 2)
    precise_enough = margin.any() and epsilon <= margin[margin > 0].min() / 4
    if precise_enough or np.count_nonzero(contender & ~accepted & ~rejected) <= 1:
        accepted, rejected = optimal, dominated

    undecided = contender & ~accepted & ~rejected
    return now._replace(
        contender=contender,
        accepted=accepted,
        rejected=rejected,
        active=undecided | threats[undecided].any(axis=0),
        final=bool(accepted.any() and not undecided.any()),
    )


def _shown(design: Design, tally: Tally, means: Floats, margin: Floats) -> tuple[Bools, Bools]:
    """[i, j]: arm i is shown better than j on every endpoint; and within the margin of it on some."""
    problem = design.problem
    sd = estimate(problem, design.rule.bounds(design, tally.participants), tally, tally.observed)["sd"][0]
    prior_weight = _first_round(design) / (8 * design.arms)
    beats, spared = np.ones((design.arms, design.arms), np.bool_), np.eye(design.arms, dtype=np.bool_)
    for column, measure in enumerate(problem.compared):
        reach = radii(design, tally.observed[:, measure], prior_weight) * sd[measure] / problem.sd[measure]
        # NaN, for an arm that the data do not determine, shows nothing.
        least = means[:, None, column] - means[:, column] - reach - _ROUNDING
        beats &= least > 0
        spared |= least > -margin[column]
    return beats, spared


def _observe(design: Design, sight: Sight, memory: Memory) -> tuple[Verdict, Memory]:
    now = _progress(design, sight.tally, sight.contender, memory)
    return now.verdict(), now.stored()


def _plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    look = situation.look
    now = _progress(design, look.tally, look.contender, look.memory)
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


def _halvings(design: Design) -> int:
    return math.ceil(math.log2(coordinates(design).shape[1]))


@lru_cache(maxsize=16)
def _schedule(design: Design) -> Schedule:
    rank, numbers = coordinates(design).shape[1], range(1, _halvings(design) + 1)
    size = design.max_participants // len(numbers)
    return Schedule(tuple(size * r for r in numbers), tuple(math.ceil(rank / 2**r) for r in numbers))


_ON_A_BUDGET = Elimination(_schedule, fitted_means)


def _plan_on_a_budget(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    look = situation.look
    now = _ON_A_BUDGET.progress(design, look.tally, look.contender, look.memory)
    return _follow_design(design, now, situation, memory, size, rng)


def _unusable_features(design: Design) -> tuple[str, str] | None:
    if design.features is None:
        return "arms", "give every arm the same number of `features`, or use 'weakest-link'"
    if coordinates(design).shape[1] < 2:
        return "arms", "all arms have the same `features`; give features that tell them apart"
    return None


_LINEAR_MODEL = (
    "On each endpoint, every arm's mean (of the logarithm, if lognormal) is exactly a constant plus a linear "
    "function of the arm's features."
)

GEGE = Algorithm(
    name="gege",
    source="Kone 2025, Algorithm 4.2",
    summary="For many arms whose means are linear in a few features. Its rounds take thousands.",
    plan=_plan,
    rules={
        "published": Rule(
            "proven",
            "Kone 2025, Algorithm 4.2, with each class confirmed as in docs/algorithms.md",
            observe=_observe,
            assumptions=(_LINEAR_MODEL,),
        )
    },
    goals=("pareto",),
    constraints=False,
    burn_in=False,
    features=True,
    objection=lambda design: _unusable_features(design) or short_budget(design, _first_round(design)),
)

GEGE_FIXED_BUDGET = Algorithm(
    name="gege-fixed-budget",
    source="Kone 2025, Algorithm 4.3",
    summary="Spends a fixed budget on many arms whose means are linear in a few features. No proof.",
    plan=_plan_on_a_budget,
    rules={
        "published": Rule(
            "none", "Kone 2025, Algorithm 4.3", observe=_ON_A_BUDGET.observe, assumptions=(_LINEAR_MODEL,)
        )
    },
    goals=("pareto",),
    constraints=False,
    burn_in=False,
    features=True,
    objection=lambda design: (
        _unusable_features(design) or short_budget(design, coordinates(design).shape[1] * _halvings(design))
    ),
)
