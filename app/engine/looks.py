"""Advancing a trial: which data each look uses, what it concludes, and when it is the last."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np

from app.engine.algorithms.base import Memory, Sight, Verdict
from app.engine.bounds import MIXTURE
from app.engine.claims import SCORE, make_claims
from app.engine.compiled import Bools, Floats, Ints
from app.engine.draws import generator
from app.engine.findings import Case, Finding
from app.engine.problem import NOBODY, Design
from app.engine.rates import sharpen
from app.engine.statuses import (
    CONTROL,
    DOMINATED,
    INFEASIBLE,
    NOT_SELECTED,
    OPTIMAL,
    SETTLED,
    UNDECIDED,
    WITHDRAWN,
    decide,
)
from app.engine.tally import Rows, Tally

# Whether someone has ended enrolment, and if so whether the last look waits for pending values.
Ending = Literal["open", "await-outcomes", "now"]


class Closure(NamedTuple):
    """A person or a safety rule closed an arm, or a person reopened it."""

    arm: int
    closed: bool
    after_look: int


class Breach(NamedTuple):
    """Why an arm was closed as infeasible. Later data may weaken the claim; it was true all the same."""

    look: int
    finding: Finding


@dataclass(eq=False, slots=True)
class Look:
    """All that a trial carries from one look to the next. Number 0 is the start. Never changed in place."""

    tally: Tally
    status: Ints
    strength: Floats  # by arm: how near it is to a status, which it has above 1
    withdrawn: Bools
    broken: Bools  # closed as infeasible
    contender: Bools  # neither the control nor closed
    number: int = 0
    cohorts: int = 0  # whole cohorts analysed
    closures: int = 0  # how many of the trial's closures are applied
    breaches: Mapping[int, Breach] = field(default_factory=dict)
    memory: Memory = field(default_factory=dict)
    verdict: Verdict | None = None
    met: bool = False
    last: bool = False

    @classmethod
    def start(cls, design: Design) -> Self:
        candidate, nobody = np.arange(design.arms) != design.problem.control, np.zeros(design.arms, np.bool_)
        status = np.where(candidate, UNDECIDED, CONTROL)
        return cls(Tally.empty(design), status, np.zeros(design.arms), nobody, nobody, candidate)

    @property
    def finished(self) -> bool:
        return self.met or self.last

    @property
    def closed(self) -> Bools:
        return self.broken | self.withdrawn

    @property
    def selected(self) -> Bools:
        if self.verdict is not None and self.verdict.final:
            return self.verdict.accepted & ~self.closed
        return np.equal(self.status, OPTIMAL)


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
        look = _take(
            design,
            look,
            backlog.arm[start:stop],
            backlog.values[start:stop],
            seed,
            look.number + 1,
            last=False,
        )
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
    yield _take(
        design,
        look,
        backlog.arm[start:ready],
        backlog.values[start:ready],
        seed,
        look.number + news,
        last=True,
    )


def with_closures(look: Look, closures: Sequence[Closure], up_to_look: int | None = None) -> Look:
    """Apply the closures that `look` has not seen. Statuses follow at the next look."""
    for arm, closed, after_look in closures[look.closures :]:
        if up_to_look is not None and after_look > up_to_look:
            break
        withdrawn, broken = look.withdrawn.copy(), look.broken.copy()
        withdrawn[arm] = closed
        broken[arm] &= closed
        look = replace(
            look,
            withdrawn=withdrawn,
            broken=broken,
            contender=~(withdrawn | broken | (look.status == CONTROL)),
            breaches={other: breach for other, breach in look.breaches.items() if broken[other]},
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
        unsettled = (review(design, look)[1].claims.limits.max(axis=0) <= 1) & design.problem.versus
        return not unsettled[look.contender].any()
    return True


def conclusion(design: Design, look: Look) -> Literal["certified", "recommended", "inconclusive", "ongoing"]:
    if look.met:
        return "certified" if design.rule.certifies else "recommended"
    return "inconclusive" if look.last else "ongoing"


def review(design: Design, look: Look) -> tuple[Ints, Case]:
    """The statuses that a look's data give under today's closures, and the evidence for them."""
    status, _, case = _judge(design, look, look.tally)
    return _verdict_statuses(design, look, look.verdict) if design.rule.gives_statuses else status, case


def _take(
    design: Design, look: Look, arms: Ints, values: Floats, seed: bytes, number: int, last: bool
) -> Look:
    rule, tally = design.rule, look.tally.adding(design, arms, values)
    broken, contender, breaches = look.broken, look.contender, look.breaches
    memory, verdict = look.memory, look.verdict

    if not rule.gives_statuses:
        status, met, case = _judge(design, look, tally)
        strength, broken = case.standing[SETTLED], status == INFEASIBLE
        if np.count_nonzero(broken) > len(breaches):
            newly = np.flatnonzero(broken & ~look.broken).tolist()
            breaches = {**breaches, **{arm: Breach(number, case.breach(arm)) for arm in newly}}
            contender = contender & ~broken
    if rule.observe is not None:
        rng = partial(generator, seed, "look", tally.participants)
        verdict, memory = rule.observe(design, Sight(tally, contender, last, rng), memory)
        met = verdict is not None and verdict.final
    if rule.gives_statuses:
        status = _verdict_statuses(design, look, verdict)
        strength = np.where(status == UNDECIDED, 0.0, np.inf)
    return Look(
        tally=tally,
        status=status,
        strength=strength,
        withdrawn=look.withdrawn,
        broken=broken,
        contender=contender,
        number=number,
        cohorts=look.cohorts + (not last),
        closures=look.closures,
        breaches=breaches,
        memory=memory,
        verdict=verdict,
        met=met,
        last=last,
    )


def _judge(design: Design, look: Look, tally: Tally) -> tuple[Ints, bool, Case]:
    problem, bounds = design.problem, design.rule.bounds(design, tally.participants)
    claims = make_claims(problem, bounds, tally, tally.observed, SCORE)
    if bounds.shape == MIXTURE and np.count_nonzero(problem.binary):
        sharpen(claims)
    status, standing, met = decide(claims, look.contender, look.broken)
    return status, met, Case(problem, claims, standing)


def _verdict_statuses(design: Design, look: Look, verdict: Verdict | None) -> Ints:
    status = np.where(look.contender, UNDECIDED, np.where(look.status == CONTROL, CONTROL, WITHDRAWN))
    if verdict is not None:
        # With constraints, such a rule shows that an arm is out without saying why.
        status[look.contender & verdict.rejected] = NOT_SELECTED if len(design.problem.limit) else DOMINATED
        status[look.contender & verdict.accepted] = OPTIMAL
    return status
