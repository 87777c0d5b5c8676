"""Advancing a trial: which data each look uses, what it concludes, and when it is the last."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.claims.standing import SETTLED
from psitrial.engine.compiled import Ints
from psitrial.engine.draws import generator
from psitrial.engine.parts import Breach, Design, Interim, Look, Retirement, Rule
from psitrial.engine.problem import NOBODY
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Rows, Tally

# Whether someone has ended enrolment, and if so whether the last look waits for pending values.
Ending = Literal["open", "await-outcomes", "now"]
# What becomes of a look that is held for a decision. It may stay so.
Decide = Callable[[Look], Look]


class Closure(NamedTuple):
    """A person or a safety rule closed an arm, or a person reopened or added it."""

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
    decide: Decide = lambda held: held,
) -> Iterator[Look]:
    """Every look that is now due, in order.

    `backlog` is everyone enrolled after `look`, and the first `whole_cohorts` cohorts are fully enrolled.
    Bad outcomes often arrive first, so a look never reaches past a pending value.
    """
    ready, start = backlog.ready(), 0
    if ready < len(backlog.arm):
        whole_cohorts = cohorts_ready(backlog, whole_cohorts)
    if look.held and not (look := decide(look)).held:
        yield look
    while look.cohorts < whole_cohorts and not (look.finished or look.held):
        stop = int(backlog.cohort.searchsorted(look.cohorts + 1, side="right"))
        look = with_closures(look, closures, look.number)
        look = _take(design, look, backlog.between(start, stop), seed, look.number + 1, last=False)
        start, look = stop, decide(look) if look.held else look
        yield look

    if look.finished or look.held or (ready < len(backlog.arm) and ending != "now"):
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


def cohorts_ready(backlog: Rows, whole_cohorts: int) -> int:
    """How many of the fully enrolled cohorts come before the first pending value."""
    ready = backlog.ready()
    return min(whole_cohorts, int(backlog.cohort[ready]) - 1) if ready < len(backlog.arm) else whole_cohorts


def with_closures(look: Look, closures: Sequence[Closure], up_to_look: int | None = None) -> Look:
    """Apply the closures that `look` has not seen. Statuses follow at the next look."""
    for arm, closed, after_look in closures[look.closures :]:
        if up_to_look is not None and after_look > up_to_look:
            break
        withdrawn, infeasible = look.withdrawn.copy(), look.infeasible.copy()
        withdrawn[arm] = closed
        infeasible[arm] &= closed
        contender = look.contender.copy()
        contender[arm] = not closed and look.status[arm] != Status.CONTROL
        look = replace(
            look,
            withdrawn=withdrawn,
            infeasible=infeasible,
            contender=contender,
            retired={other: why for other, why in look.retired.items() if closed or other != arm},
            breaches={other: breach for other, breach in look.breaches.items() if infeasible[other]},
            closures=look.closures + 1,
            # An arm may have been rejected on account of this one.
            verdict=look.verdict if look.finished else None,
        )
    return look


def with_more_arms(design: Design, look: Look) -> Look:
    """The same look, of a design that has gained arms. They are closed, as they have been from its start."""
    start, had = Look.start(design), len(look.status)
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(look, name), getattr(start, name)[had:]])
        for name in ("status", "strength", "withdrawn", "infeasible", "contender")
    }
    sums: list[Any] = [
        np.concatenate([old, new[had:]]) for old, new in zip(look.tally, start.tally, strict=True)
    ]
    return replace(look, tally=Tally(*sums), **arrays)


def can_enrol(design: Design, look: Look, enrolled: Ints) -> bool:
    """Whether another participant could still bring an answer nearer."""
    size = sum(enrolled.tolist())
    if size >= design.max_participants:
        return False
    wanted = look.contender & ~look.closed if look.retired else look.contender
    with_room = wanted if size < design.smallest_cap else wanted & (enrolled < design.arm_caps)
    if True not in with_room.tolist():
        return False
    between_stages = design.stages is not None and size == look.tally.participants
    if between_stages and not stage_fits(design, look, look.cohorts + 1, look.tally.participants):
        return False
    if design.problem.control != NOBODY and look.withdrawn[design.problem.control]:
        unsettled = (review(design, look)[1].limits.max(axis=0) <= 1) & design.problem.versus
        return not unsettled[wanted].any()
    return True


def open_ratios(design: Design, look: Look) -> Ints:
    """By arm: its slots in each round of a stage. Another system goes on giving them to closed arms."""
    assert design.stages is not None
    return design.stages.ratios if design.external else design.stages.ratios * ~look.closed


def stage_size(design: Design, look: Look, stage: int) -> int:
    assert design.stages is not None
    return design.stages.growth[stage - 1] * int(sum(open_ratios(design, look).tolist()))


def stage_fits(design: Design, look: Look, stage: int, enrolled: int) -> bool:
    """A stage that would pass the cap is not begun."""
    stages = design.stages
    assert stages is not None
    if stage > len(stages.looks):
        return False
    # Without a cap of its own every stage fits.
    cap = design.max_participants
    return cap >= stages.ends[-1] or enrolled + stage_size(design, look, stage) <= cap


def rule_at(design: Design, look: Look) -> Rule:
    """The rule, with the guarantee that it can give on a look's data."""
    rule = design.rule
    return replace(rule, guarantee="large-sample") if rule.lapsed and rule.lapsed(design, look) else rule


def conclusion(design: Design, look: Look) -> Literal["certified", "recommended", "inconclusive", "ongoing"]:
    if look.met:
        return "certified" if rule_at(design, look).certifies else "recommended"
    return "inconclusive" if look.last else "ongoing"


def review(design: Design, look: Look) -> tuple[Ints, Evidence]:
    """The statuses that a look's data give under today's closures, and the evidence for them."""
    evidence = design.rule.weigh(design, look)
    if design.rule.gives_statuses:
        return _verdict_statuses(design, look), evidence
    return _decide(design, look, evidence)[0], evidence


def with_follow_up(design: Design, look: Look, later: Rows) -> Look:
    """To describe all the data that has arrived. It is no look, and proves nothing."""
    memory = design.rule.follow(design, look.memory, later) if design.rule.follow else look.memory
    return replace(look, tally=look.tally.adding(design, later.arm, later.values), memory=memory)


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
        retired=before.retired,
        memory=before.memory,
        verdict=before.verdict,
        last=last or (design.stages is not None and before.cohorts + 1 == len(design.stages.looks)),
    )
    if rule.remember is not None:
        look.memory = rule.remember(design, look, cohort)
    if design.advised or design.min_participants:
        return _put_off(design, look)
    if not rule.gives_statuses:
        _settle(design, look)
    if rule.observe is not None:
        rng = partial(generator, seed, "look", look.tally.participants)
        interim = Interim(look.tally, look.contender, last, rng)
        look.verdict, look.memory = rule.observe(design, interim, look.memory)
        look.met = look.verdict is not None and look.verdict.final
    if rule.gives_statuses:
        look.status = _verdict_statuses(design, look)
        look.strength = np.where(look.status == Status.UNDECIDED.value, 0.0, np.inf)
    return look


def _put_off(design: Design, look: Look) -> Look:
    """A new look, held if its stop or closure is only advice and the trial could go on without it."""
    acted = acted_on(design, look)
    has_news = acted.met or bool((acted.closed & ~look.closed).any())
    if not (design.advised and has_news) or look.last:
        return acted
    # A closure can make room for a stage that would have passed the cap.
    enrolled = look.tally.enrolled
    if can_enrol(design, look, enrolled) or (not acted.met and can_enrol(design, acted, enrolled)):
        return replace(look, status=acted.status, strength=acted.strength, held=True)
    return acted


def acted_on(design: Design, look: Look) -> Look:
    """A look that has done nothing yet, once it has closed what it closes and stopped if it may."""
    acted = replace(look, held=False)
    _settle(design, acted)
    too_soon = look.tally.participants < design.min_participants and not look.last
    if too_soon and (acted.met or _largest_size(design, acted) < design.min_participants):
        acted = replace(look, held=False, deferred=True)
        _settle(design, acted, retiring=False)
        acted.met = False
    return acted


def _largest_size(design: Design, look: Look) -> int:
    """That the trial can still reach, with the arms that this look leaves open."""
    enrolled, stages = look.tally.enrolled, design.stages
    if not can_enrol(design, look, enrolled):
        return look.tally.participants
    if stages is None:
        return int(np.where(look.closed, enrolled, design.arm_caps).sum())
    # As locked, so that no later amendment changes what this look does in a replay.
    return look.tally.participants + sum(stages.weights[look.cohorts :]) * int(
        open_ratios(design, look).sum()
    )


def _settle(design: Design, look: Look, retiring: bool = True) -> None:
    """Give a new look its statuses, and close the arms in breach and, if `retiring`, the settled ones."""
    rule, goal = design.rule, design.goal
    evidence = rule.weigh(design, look)
    look.status, look.met = _decide(design, look, evidence)
    look.strength, table = evidence.standing[SETTLED], evidence.status.tolist()
    if table.count(Status.INFEASIBLE) > len(look.breaches):
        before, look.infeasible = look.infeasible, evidence.status == Status.INFEASIBLE.value
        look.contender, look.breaches = look.contender & ~look.infeasible, dict(look.breaches)
        for arm in np.flatnonzero(look.infeasible & ~before).tolist():
            look.breaches[arm] = Breach(look.number, None if evidence.lasts else evidence.breach(arm))
    if not retiring:
        return
    for arm, code in enumerate(table) if goal.retires else ():
        if code in goal.retires and arm not in look.retired:
            findings = () if evidence.lasts else goal.grounds(evidence, arm, Status(look.status[arm]))
            _retire(look, arm, Retirement(look.number, Status(code), tuple(findings)))

    if rule.retire is not None and not look.finished:
        dropped = rule.retire(design, look, evidence)
        for arm, retirement in dropped.items():
            _retire(look, arm, retirement)
        # With a rival gone, the goal may be met.
        if any(retirement.status != Status.UNDECIDED for retirement in dropped.values()):
            _settle(design, look)


def _retire(look: Look, arm: int, retirement: Retirement) -> None:
    look.retired = {**look.retired, arm: retirement}
    if retirement.status != Status.UNDECIDED:
        look.contender = look.contender.copy()
        look.contender[arm] = False


def _decide(design: Design, look: Look, evidence: Evidence) -> tuple[Ints, bool]:
    for arm, retirement in look.retired.items():
        if retirement.status != Status.UNDECIDED:
            evidence.status[arm] = Status.WITHDRAWN if look.withdrawn[arm] else retirement.status
    return design.goal.decide(evidence, look.last)


def _verdict_statuses(design: Design, look: Look) -> Ints:
    status = np.where(look.contender, Status.UNDECIDED.value, Status.WITHDRAWN.value)
    status[look.status == Status.CONTROL.value] = Status.CONTROL
    if look.verdict is not None:
        # With constraints, such a rule shows that an arm is out without saying why.
        out = Status.NOT_SELECTED if len(design.problem.limit) else Status.DOMINATED
        status[look.contender & look.verdict.rejected] = out
        status[look.contender & look.verdict.accepted] = Status.OPTIMAL
    return status
