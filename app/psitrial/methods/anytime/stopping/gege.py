"""The rounds of G-optimal Empirical Gap Elimination (Kone 2025, Algorithms 4.2 and 4.3), and their verdict.

Departures: the model has a constant term, and the fit keeps earlier rounds' data. The thesis's proof needs
every round to go as planned, which missing values, closures and corrections all break. So here an arm takes
the class that Algorithm 4.2 gives it only if bounds that hold under any allocation agree.
"""

import math
from functools import lru_cache

import numpy as np

from psitrial.engine.claims.bounds import sd_in_use
from psitrial.engine.compiled import Bools, Floats
from psitrial.engine.geometry.gaps import gaps_from, leads
from psitrial.engine.geometry.spans import span
from psitrial.engine.parts import Design, Interim, Memory, Verdict
from psitrial.engine.tally import Tally
from psitrial.methods.anytime.stopping.linear import coordinates, fitted_means, radii
from psitrial.methods.anytime.stopping.mixture import observing
from psitrial.methods.anytime.stopping.rounds import Elimination, Progress, Schedule, opening, restored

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
def first_round(design: Design) -> int:
    return round_size(design, np.arange(design.arms) != design.problem.control, 1)


def confirmed_progress(design: Design, tally: Tally, contender: Bools, memory: Memory) -> Progress:
    now = restored(memory) if memory else opening(design, contender, first_round(design))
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
    sd = sd_in_use(problem, tally).max(axis=0)
    prior_weight = first_round(design) / (8 * design.arms)
    beats, spared = np.ones((design.arms, design.arms), np.bool_), np.eye(design.arms, dtype=np.bool_)
    for column, measure in enumerate(problem.compared):
        reach = radii(design, tally.observed[:, measure], prior_weight) * sd[measure] / problem.sd[measure]
        # NaN, for an arm that the data do not determine, shows nothing.
        least = means[:, None, column] - means[:, column] - reach - _ROUNDING
        beats &= least > 0
        spared |= least > -margin[column]
    return beats, spared


def _observe(design: Design, interim: Interim, memory: Memory) -> tuple[Verdict, Memory]:
    now = confirmed_progress(design, interim.tally, interim.contender, memory)
    return now.verdict(), now.stored()


def rank_halvings(design: Design) -> int:
    return math.ceil(math.log2(coordinates(design).shape[1]))


@lru_cache(maxsize=16)
def _schedule(design: Design) -> Schedule:
    rank, numbers = coordinates(design).shape[1], range(1, rank_halvings(design) + 1)
    size = design.max_participants // len(numbers)
    return Schedule(tuple(size * r for r in numbers), tuple(math.ceil(rank / 2**r) for r in numbers))


ON_A_BUDGET = Elimination(_schedule, fitted_means)


_LINEAR_MODEL = (
    "On each endpoint, every arm's mean (of the logarithm, if lognormal) is exactly a constant plus a linear "
    "function of the arm's features."
)

GEGE_RULES = (
    observing(
        "published",
        "proven",
        "Kone 2025, Algorithm 4.2, with each class confirmed as in docs/algorithms.md",
        observe=_observe,
        algorithms=("gege",),
        assumptions=(_LINEAR_MODEL,),
    ),
    observing(
        "published",
        "none",
        "Kone 2025, Algorithm 4.3",
        observe=ON_A_BUDGET.observe,
        algorithms=("gege-fixed-budget",),
        assumptions=(_LINEAR_MODEL,),
    ),
)
