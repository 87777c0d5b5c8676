"""Serve the claim that holds a status back.

Each arm's strength is a min and max over claims, so one claim limits it. Even slots go to the claim
behind the lowest strength, which is what delays the stop. Odd slots go to a random undecided arm, so
that a trial that runs out has still settled what it could. Where arms are compared within cohorts,
an arm that is given a slot for a claim brings the other into the cohort. Source: docs/statistics.md.
"""

import math

import numpy as np
from numpy.random import Generator

from psitrial.engine.claims.standing import (
    ACCEPTABLE,
    BEATEN,
    BEATS,
    BREAKS,
    COVERS,
    IN_BREACH,
    LEADS_ON,
    MATCHED,
    MEETS,
    OUT,
    SETTLED,
    SPARES,
    SPARES_ON,
    UNBEATEN,
    WITNESS,
)
from psitrial.engine.claims.strengths import SCORE, Claims
from psitrial.engine.compiled import Bools, Floats, Ints, inner, kernel, least, most
from psitrial.engine.parts import Algorithm, Design, Memory, Situation
from psitrial.engine.problem import NOBODY
from psitrial.methods.anytime.sampling.slots import (
    Seats,
    catch_up,
    empty_slots,
    has_room,
    lowest,
    seat,
    start,
)

# Dunnett's square-root rule would count each partner in full. It assumes that all are served equally.
_PER_PARTNER = 1 / 3
# How much stronger an arm that is on its way to being optimal is expected to become.
_PROMISE = 1.4


def plan(
    design: Design, situation: Situation, memory: Memory, size: int, rng: Generator
) -> tuple[Ints, Memory]:
    return serve(design, situation, size, rng, no_links(design)), memory


def no_links(design: Design) -> Bools:
    """[arm, arm]: the pairs that a cohort has served, as it opens. It is empty if they do not matter."""
    arms = design.arms if design.rulebook.favours_comparators and design.rule.within_cohorts else 0
    return np.zeros((arms, arms), np.bool_)


def serve(design: Design, situation: Situation, size: int, rng: Generator, links: Bools) -> Ints:
    """The slots. `links` gains each pair of arms that is served."""
    problem, contender, slots = design.problem, situation.contender, empty_slots(size)
    claims, standing, seats = start(design, situation, SCORE)
    # A task is an arm to settle or, for goal best-per-endpoint, an endpoint to find a winner for.
    tasks = np.ones(len(problem.compared), np.bool_) if problem.comparison.by_endpoint else contender.copy()
    # Parity runs over the whole trial, so that cohorts of one still alternate.
    parity = situation.arrived.participants % 2
    _fill(
        claims,
        contender,
        standing,
        seats,
        tasks,
        np.empty((1, len(tasks))),
        parity,
        rng.random((size, 2)),
        links,
        slots,
    )
    return slots


@kernel
def _fill(
    claims: Claims,
    contender: Bools,
    standing: Floats,
    seats: Seats,
    tasks: Bools,
    progress: Floats,
    parity: int,
    draws: Floats,
    links: Bools,
    slots: Ints,
) -> None:
    by_endpoint, paired = claims.question.by_endpoint, len(claims.bounds.paired) > 0
    # A difference within cohorts is noisier, so the weakest link is more often one that will lead nowhere.
    period = 4 if paired and not claims.question.shortlist_size else 2
    turn, partner = parity - 1, NOBODY
    for slot in range(len(slots)):
        catch_up(claims, contender, standing, seats, slots, slot)
        if has_room(seats, partner) and claims.estimates[partner, 0].planned == 0:
            slots[slot] = seat(seats, partner)
            continue
        turn += 1
        if len(links) and claims.question.covers:
            _expect_covers(claims.pairs, standing)
        for task in range(len(tasks)):
            if by_endpoint:
                progress[0, task] = standing[LEADS_ON + task, _highest(standing, LEADS_ON + task)]
            else:
                progress[0, task] = standing[SETTLED, task]

        arm = NOBODY
        while not has_room(seats, arm):
            task = lowest(progress, 0, tasks)
            if task == NOBODY:
                break
            aim = SETTLED
            if turn % period:
                task = _random_unsettled(progress, tasks, draws[slot, 0], task)
            elif claims.question.shortlist_size:
                hopeful = _last_on_shortlist(standing, claims.question.shortlist_size)
                if tasks[hopeful] and progress[0, task] < standing[UNBEATEN, hopeful] <= 1:
                    task, aim = hopeful, UNBEATEN
            if by_endpoint:
                first, second = _link(
                    claims, standing, _highest(standing, LEADS_ON + task), UNBEATEN, SPARES_ON + task
                )
            else:
                first, second = _link(claims, standing, task, aim, SPARES)
            if paired and second != NOBODY:
                arm = _outnumbered(claims, seats, first, second, draws[slot, 1])
                if len(links) and arm != NOBODY:
                    links[first, second] = links[second, first] = True
                    arm = _or_shared(claims, links, arm, first + second - arm)
                partner = NOBODY if arm == NOBODY else first + second - arm
            else:
                arm = _either(seats, first, second, draws[slot, 1])
            tasks[task] = has_room(seats, arm)
        slots[slot] = seat(seats, arm)


@inner
def _link(claims: Claims, standing: Floats, arm: int, aim: int, spares: int) -> tuple[int, int]:
    """Follow the table of statuses down from `aim` to the limiting claim, and give its arms."""
    pairs = claims.pairs
    if aim == SETTLED:
        aim = OUT
        if most(standing[UNBEATEN, arm], standing[MATCHED, arm]) > standing[OUT, arm]:
            aim = UNBEATEN if standing[UNBEATEN, arm] >= standing[MATCHED, arm] else MATCHED
    if aim == MATCHED:
        cover = _best_witness(standing, UNBEATEN, pairs, COVERS, arm)
        if pairs[COVERS, cover, arm] <= standing[UNBEATEN, cover]:
            return cover, arm
        arm, aim = cover, UNBEATEN
    if aim == UNBEATEN and claims.question.alone:
        aim = ACCEPTABLE
    if aim == UNBEATEN:
        rival, weakest = NOBODY, standing[ACCEPTABLE, arm]
        for other in range(standing.shape[1]):
            if most(standing[OUT, other], pairs[spares, other, arm]) < weakest:
                rival, weakest = other, most(standing[OUT, other], pairs[spares, other, arm])
        if rival == NOBODY:
            aim = ACCEPTABLE
        elif pairs[spares, rival, arm] >= standing[OUT, rival]:
            return arm, rival
        else:
            arm, aim = rival, OUT
    if aim == OUT and standing[BEATEN, arm] > standing[IN_BREACH, arm]:
        better = _best_witness(standing, WITNESS, pairs, BEATS, arm)
        if pairs[BEATS, better, arm] <= standing[WITNESS, better]:
            return better, arm
        arm, aim = better, WITNESS

    # What is left is a constraint: the least met, or the most nearly broken.
    other, best = NOBODY, -math.inf
    meets = len(claims.limits) - 1 if aim == WITNESS else MEETS
    for k in range(claims.limits.shape[2]):
        value = claims.limits[BREAKS, arm, k] if aim == OUT else -claims.limits[meets, arm, k]
        if value > best:
            other, best = claims.question.limits[k].other, value
    return arm, other


@inner
def _expect_covers(pairs: Floats, standing: Floats) -> None:
    """Spend little on ruling out an arm that will be covered once a leading arm is shown to be optimal."""
    for cover in range(standing.shape[1]):
        if not standing[UNBEATEN, cover] >= standing[SETTLED, cover] > 0:
            continue
        standing[UNBEATEN, cover] = _PROMISE * standing[SETTLED, cover]
        for arm in range(standing.shape[1]):
            if standing[UNBEATEN, arm] < standing[SETTLED, arm]:
                matched = least(standing[UNBEATEN, cover], pairs[COVERS, cover, arm])
                standing[MATCHED, arm] = most(standing[MATCHED, arm], matched)
                standing[SETTLED, arm] = most(standing[SETTLED, arm], matched)


@inner
def _either(seats: Seats, first: int, second: int, toss: float) -> int:
    if not (has_room(seats, first) and has_room(seats, second)):
        return first if has_room(seats, first) else second
    return (
        first if toss * (seats.assigned[first] + seats.assigned[second]) < seats.assigned[second] else second
    )


@inner
def _outnumbered(claims: Claims, seats: Seats, first: int, second: int, toss: float) -> int:
    """Where arms are compared within cohorts: the one with fewer in this cohort. Alone, neither is of use."""
    if not (has_room(seats, first) and has_room(seats, second)):
        return NOBODY
    lead = claims.estimates[first, 0].planned - claims.estimates[second, 0].planned
    return _either(seats, first, second, toss) if lead == 0 else second if lead > 0 else first


@inner
def _or_shared(claims: Claims, links: Bools, smaller: int, larger: int) -> int:
    """A slot in an arm that many are compared with serves them all, so that arm should be the larger."""
    mine = theirs = 0
    for other in range(len(links)):
        mine, theirs = mine + links[smaller, other], theirs + links[larger, other]
    due = claims.estimates[smaller, 0].planned * math.sqrt(1 + _PER_PARTNER * theirs)
    return larger if theirs > mine and claims.estimates[larger, 0].planned < due else smaller


@inner
def _random_unsettled(progress: Floats, tasks: Bools, pick: float, otherwise: int) -> int:
    unsettled = 0
    for task in range(len(tasks)):
        unsettled += tasks[task] and progress[0, task] <= 1
    skip = pick * unsettled
    for task in range(len(tasks)):
        if tasks[task] and progress[0, task] <= 1:
            skip -= 1
            if skip < 0:
                return task
    return otherwise


@inner
def _last_on_shortlist(standing: Floats, size: int) -> int:
    """The arm that a full shortlist waits for: the last of the `size` nearest to optimal."""
    for arm in range(standing.shape[1]):
        mine, ahead = standing[UNBEATEN, arm], 0
        for other in range(standing.shape[1]):
            ahead += standing[UNBEATEN, other] > mine or (standing[UNBEATEN, other] == mine and other < arm)
        if ahead == size - 1:
            break
    return arm


@inner
def _best_witness(standing: Floats, qualified: int, pairs: Floats, relation: int, arm: int) -> int:
    witness, best = arm, -math.inf
    for other in range(standing.shape[1]):
        strength = least(standing[qualified, other], pairs[relation, other, arm])
        if strength > best:
            witness, best = other, strength
    return witness


@inner
def _highest(standing: Floats, row: int) -> int:
    best = 0
    for arm in range(standing.shape[1]):
        if standing[row, arm] > standing[row, best]:
            best = arm
    return best


WEAKEST_LINK = Algorithm(
    name="weakest-link",
    source="psitrial (docs/statistics.md)",
    summary="The default. It serves every goal and constraint, and aims at the claim that delays the stop.",
    plan=plan,
)
