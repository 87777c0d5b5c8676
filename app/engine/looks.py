"""Advancing a trial: which data each look uses, what it concludes, and when it is the last."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from app.engine.claims.evidence import Evidence
from app.engine.claims.standing import SETTLED
from app.engine.compiled import Ints
from app.engine.draws import generator
from app.engine.parts import Breach, Design, Interim, Look
from app.engine.problem import NOBODY
from app.engine.statuses import Status
from app.engine.tally import Rows

# Whether someone has ended enrolment, and if so whether the last look waits for pending values.
Ending = Literal["open", "await-outcomes", "now"]


class Closure(NamedTuple):
    """A person or a safety rule closed an arm, or a person reopened it."""

    arm: int
    closed: bool
    after_look: int


def advance(
    design: Design,
    look: Look,
    backlog: Rows,
    whole_cohorts: int,
    *,
    seed: bytes,
    closures: Sequence[Closure] = (),
    ending: Ending = "open",
) -> Iterator[Look]:
    """Every look that is now due, in order.

    `backlog` is everyone enrolled after `look`, and the first `whole_cohorts` cohorts are fully enrolled.
    Bad outcomes often arrive first, so a look never reaches past a pending value.
    """
    ready, start = backlog.ready(), 0
    if ready < len(backlog.arm):
        whole_cohorts = min(whole_cohorts, int(backlog.cohort[ready]) - 1)
    while look.cohorts < whole_cohorts and not look.finished:
        stop = int(backlog.cohort.searchsorted(look.cohorts + 1, side="right"))
        look = with_closures(look, closures, look.number)
        look = _take(design, look, backlog.between(start, stop), seed, look.number + 1, last=False)
        start = stop
        yield look

    if look.finished or (ready < len(backlog.arm) and ending != "now"):
        return
    look = with_closures(look, closures)
    if ending == "open":
        enrolled = look.tally.enrolled
        if start < len(backlog.arm):
            enrolled = enrolled + np.bincount(backlog.arm[start:], minlength=design.arms)
        if can_enrol(design, look, enrolled):
            return
    # A last look with no new data or closure takes the place of the one before.
    news = ready > start or look.number == 0 or (bool(closures) and closures[-1].after_look >= look.number)
    yield _take(design, look, backlog.between(start, ready), seed, look.number + news, last=True)


def with_closures(look: Look, closures: Sequence[Closure], up_to_look: int | None = None) -> Look:
    """Apply the closures that `look` has not seen. Statuses follow at the next look."""
    for arm, closed, after_look in closures[look.closures :]:
        if up_to_look is not None and after_look > up_to_look:
            break
        withdrawn, infeasible = look.withdrawn.copy(), look.infeasible.copy()
        withdrawn[arm] = closed
        infeasible[arm] &= closed
        look = replace(
            look,
            withdrawn=withdrawn,
            infeasible=infeasible,
            contender=~(withdrawn | infeasible | (look.status == Status.CONTROL.value)),
            breaches={other: breach for other, breach in look.breaches.items() if infeasible[other]},
            closures=look.closures + 1,
            # An arm may have been rejected on account of this one.
            verdict=look.verdict if look.finished else None,
        )
    return look


def can_enrol(design: Design, look: Look, enrolled: Ints) -> bool:
    """Whether another participant could still bring an answer nearer."""
    if sum(enrolled.tolist()) >= design.max_participants:
        return False
    if not np.count_nonzero(look.contender & (enrolled < design.arm_caps)):
        return False
    if design.problem.control != NOBODY and look.withdrawn[design.problem.control]:
        unsettled = (review(design, look)[1].limits.max(axis=0) <= 1) & design.problem.versus
        return not unsettled[look.contender].any()
    return True


def conclusion(design: Design, look: Look) -> Literal["certified", "recommended", "inconclusive", "ongoing"]:
    if look.met:
        return "certified" if design.rule.certifies else "recommended"
    return "inconclusive" if look.last else "ongoing"


def review(design: Design, look: Look) -> tuple[Ints, Evidence]:
    """The statuses that a look's data give under today's closures, and the evidence for them."""
    evidence = design.rule.weigh(design, look)
    if design.rule.gives_statuses:
        return _verdict_statuses(design, look), evidence
    return design.goal.decide(evidence)[0], evidence


def _take(design: Design, before: Look, cohort: Rows, seed: bytes, number: int, last: bool) -> Look:
    rule = design.rule
    look = Look(
        before.tally.adding(design, cohort.arm, cohort.values),
        before.status,
        before.strength,
        before.withdrawn,
        before.infeasible,
        before.contender,
        number=number,
        cohorts=before.cohorts + (not last),
        closures=before.closures,
        breaches=before.breaches,
        memory=before.memory,
        verdict=before.verdict,
        last=last,
    )
    if rule.remember is not None:
        look.memory = rule.remember(design, look, cohort)
    if not rule.gives_statuses:
        evidence = rule.weigh(design, look)
        look.status, look.met = design.goal.decide(evidence)
        look.strength, look.infeasible = evidence.standing[SETTLED], look.status == Status.INFEASIBLE.value
        if np.count_nonzero(look.infeasible) > len(look.breaches):
            newly = np.flatnonzero(look.infeasible & ~before.infeasible).tolist()
            look.breaches = {**look.breaches, **{arm: Breach(number, evidence.breach(arm)) for arm in newly}}
            look.contender = look.contender & ~look.infeasible
    if rule.observe is not None:
        rng = partial(generator, seed, "look", look.tally.participants)
        interim = Interim(look.tally, look.contender, last, rng)
        look.verdict, look.memory = rule.observe(design, interim, look.memory)
        look.met = look.verdict is not None and look.verdict.final
    if rule.gives_statuses:
        look.status = _verdict_statuses(design, look)
        look.strength = np.where(look.status == Status.UNDECIDED.value, 0.0, np.inf)
    return look


def _verdict_statuses(design: Design, look: Look) -> Ints:
    status = np.where(look.contender, Status.UNDECIDED.value, Status.WITHDRAWN.value)
    status[look.status == Status.CONTROL.value] = Status.CONTROL
    if look.verdict is not None:
        # With constraints, such a rule shows that an arm is out without saying why.
        out = Status.NOT_SELECTED if len(design.problem.limit) else Status.DOMINATED
        status[look.contender & look.verdict.rejected] = out
        status[look.contender & look.verdict.accepted] = Status.OPTIMAL
    return status
