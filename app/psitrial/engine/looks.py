"""Advancing a trial: which data each look uses, what it concludes, and when it is the last."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.claims.standing import SETTLED
from psitrial.engine.compiled import Bools, Ints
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
    if look.held and not (look := _decided_or_automatic(design, decide, look)).held:
        yield look
    while look.cohorts < whole_cohorts and not (look.finished or look.held):
        stop = backlog.end_of(look.cohorts + 1)
        look = with_closures(look, closures, look.number)
        look = _take(design, look, backlog.between(start, stop), seed, look.number + 1, last=False)
        start, look = stop, _decided_or_automatic(design, decide, look) if look.held else look
        yield look

    if look.finished or look.held or (ready < len(backlog.arm) and ending != "now"):
        return
    look = with_closures(look, closures)
    if ending == "open":
        enrolled = look.tally.enrolled
        if start < len(backlog.arm):
            enrolled = enrolled + np.bincount(backlog.arm[start:], minlength=design.arms)
        if can_enrol(design, look, enrolled) or design.schedule.is_idle(design, look, look.cohorts + 1):
            return
    if ready < len(backlog.arm):
        ready = start + design.schedule.before_pending(design, ready - start)
    # A last look with no new data or closure takes the place of the one before.
    news = ready > start or look.number == 0 or (bool(closures) and closures[-1].after_look >= look.number)
    yield _take(design, look, backlog.between(start, ready), seed, look.number + news, last=True)


def _decided_or_automatic(design: Design, decide: Decide, held: Look) -> Look:
    """Under automatic stops a look is held only to let `decide` name the arms to keep. It never waits."""
    look = decide(held)
    return acted_on(design, look) if look.held and not design.advised else look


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
        look = look._replace(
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
    return look._replace(tally=Tally(*sums), **arrays)


def can_enrol(design: Design, look: Look, enrolled: Ints) -> bool:
    """Whether another participant could still bring an answer nearer."""
    size = sum(enrolled.tolist())
    if size >= design.max_participants:
        return False
    wanted = look.contender & ~look.closed if look.retired else look.contender
    with_room = wanted if size < design.smallest_cap else wanted & (enrolled < design.arm_caps)
    if True not in with_room.tolist():
        return False
    if not design.schedule.has_room(design, look, size):
        return False
    if design.problem.control != NOBODY and look.withdrawn[design.problem.control]:
        unsettled = (review(design, look)[1].limits.max(axis=0) <= 1) & design.problem.versus
        return not unsettled[wanted].any()
    return True


def enrolling(design: Design, look: Look, cohort: int) -> Bools:
    """The arms that get a cohort's slots. Another system goes on giving them to closed arms that are kept."""
    if not design.external:
        return ~look.closed & design.schedule.arms_in(design, cohort)
    if look.still_kept is None:
        return np.ones(design.arms, np.bool_)
    return np.isin(np.arange(design.arms), [design.problem.control, *look.still_kept])


def makes_selection(design: Design, look: Look) -> bool:
    return not look.last and design.schedule.keeps(look.cohorts) is not None


def rule_at(design: Design, look: Look) -> Rule:
    """The rule, with the guarantee that it can give on a look's data."""
    return design.rule.at_look(design, look)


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
    return look._replace(
        tally=look.tally.adding(design, later.arm, later.values),
        memory=design.rule.with_follow_up(design, look.memory, later),
    )


def with_cohort(design: Design, before: Look, cohort: Rows, number: int, last: bool = False) -> Look:
    """The next look, with its data and no conclusions yet. `last` is for a part of a cohort."""
    cohorts = before.cohorts + (not last)
    look = before.but(
        tally=before.tally.adding(design, cohort.arm, cohort.values),
        number=number,
        cohorts=cohorts,
        last=last or design.schedule.is_last(cohorts),
        deferred=False,
    )
    memory = design.rule.remember(design, look, cohort)
    return look if memory is look.memory else look.but(memory=memory)


def _take(design: Design, before: Look, cohort: Rows, seed: bytes, number: int, last: bool) -> Look:
    """Add a cohort's data to the look before, and draw the conclusions."""
    rule, look = design.rule, with_cohort(design, before, cohort, number, last)
    if not look.last and (completed := design.schedule.completed(look.cohorts)):
        # They close by plan, and not on advice. They stay contenders, so that this look tests them.
        closed, complete = look.closed, Retirement(number, Status.UNDECIDED, complete=True)
        look = _retiring(look, {arm: complete for arm in completed if not closed[arm]})
    if not design.advised and makes_selection(design, look):
        return look._replace(held=True)
    if design.advised or design.min_participants:
        return _held_if_advised(design, look)
    if not rule.gives_statuses:
        look = acted_on(design, look) if design.safety_minimum else _concluded(design, look)
    return _with_verdict(design, look, seed) if rule.observe else look


def _with_verdict(design: Design, look: Look, seed: bytes) -> Look:
    """Under a rule that stops on a verdict of its own."""
    assert design.rule.observe is not None
    rng = partial(generator, seed, "look", look.tally.participants)
    verdict, memory = design.rule.observe(
        design, Interim(look.tally, look.contender, look.last, rng), look.memory
    )
    look = look._replace(verdict=verdict, memory=memory, met=verdict is not None and verdict.final)
    if not design.rule.gives_statuses:
        return look
    status = _verdict_statuses(design, look)
    return look._replace(status=status, strength=np.where(status == Status.UNDECIDED.value, 0.0, np.inf))


def _held_if_advised(design: Design, look: Look) -> Look:
    """A new look is held if its stop or closure is only advice, and the trial could go on without it."""
    acted = acted_on(design, look)
    has_news = acted.met or bool((acted.closed & ~look.closed).any())
    if not (design.advised and has_news) or look.last:
        return acted
    # A closure can make room for a stage that would have passed the cap.
    enrolled = look.tally.enrolled
    if can_enrol(design, look, enrolled) or (not acted.met and can_enrol(design, acted, enrolled)):
        return look._replace(status=acted.status, strength=acted.strength, held=True)
    return acted


def acted_on(design: Design, look: Look) -> Look:
    """A look that has done nothing yet, once it has closed what it closes and stopped if it may."""
    look = look._replace(held=False)
    acted = _concluded(design, look)
    if acted.met and not look.last and awaits_safety_minimum(design, acted):
        return going_on(design, _tested(design, look)[0])
    if look.last or look.tally.participants >= design.min_participants:
        return acted
    if design.rulebook.enrols_to_minimum:
        # If a selected arm closed now, the trial would end as soon as the others did.
        acted = _with_selected_open(look, acted)
    if acted.met or _largest_size(design, acted) < design.min_participants:
        return going_on(design, _tested(design, look)[0])
    return acted


def awaits_safety_minimum(design: Design, look: Look) -> bool:
    """Whether a selected arm is still too small for a safety rule to close it.

    An arm whose rivals have all closed is unbeaten on no evidence at all.
    """
    tally = look.tally
    for endpoint, least in design.safety_minimum:
        # No look waits for a secondary value, so none may depend on how many have come.
        counted = tally.observed[:, endpoint] if design.in_claims[endpoint] else tally.enrolled
        if (look.selected & (counted < least)).any():
            return True
    return False


def going_on(design: Design, look: Look) -> Look:
    """A look that does not stop the trial, and closes only the arms that the next cohort has no room for."""
    if makes_selection(design, look):
        evidence = design.rule.weigh(design, look)
        look = _narrowed(design, look._replace(status=_decide(design, look, evidence)[0]), evidence)
    return look._replace(held=False, met=False, deferred=True)


def _with_selected_open(before: Look, acted: Look) -> Look:
    """`acted`, as if it had not retired the arms that it selected."""
    arms = [arm for arm in acted.retired.keys() - before.retired.keys() if acted.selected[arm]]
    contender = acted.contender.copy()
    contender[arms] = True
    retired = {arm: why for arm, why in acted.retired.items() if arm not in arms}
    return acted._replace(contender=contender, retired=retired)


def _largest_size(design: Design, look: Look) -> int:
    goes_on = can_enrol(design, look, look.tally.enrolled)
    return design.schedule.largest_size(design, look) if goes_on else look.tally.participants


def _concluded(design: Design, look: Look) -> Look:
    """Test the claims, then retire the arms that the goal has settled and those that the rule gives up."""
    while True:
        look, evidence = _tested(design, look)
        if design.goal.retires and (settled := _settled(design, look, evidence)):
            look = _retiring(look, settled)
        if look.finished:
            return look
        if dropped := design.rule.retire(design, look, evidence):
            look = _retiring(look, dropped)
        look = _narrowed(design, look, evidence)
        # With a rival gone for good, the goal may be met, so the claims are read again.
        if not dropped or all(each.status == Status.UNDECIDED for each in dropped.values()):
            return look


def _narrowed(design: Design, look: Look, evidence: Evidence) -> Look:
    """The look with its selection made, if it makes one. Such arms are not rivals, so `evidence` stands."""
    if not (selection := design.rule.select(design, look, evidence)):
        return look
    look = _retiring(look.keeping(selection.kept), selection.dropped)
    status, met = _decide(design, look, evidence)
    return look._replace(status=status, met=met)


def _tested(design: Design, look: Look) -> tuple[Look, Evidence]:
    """The look with its statuses, and with the arms closed that are shown to break a constraint."""
    evidence = design.rule.weigh(design, look)
    status, met = _decide(design, look, evidence)
    look = look.but(status=status, met=met, strength=evidence.standing[SETTLED])
    if evidence.status.tolist().count(Status.INFEASIBLE) <= len(look.breaches):
        return look, evidence
    infeasible = evidence.status == Status.INFEASIBLE.value
    breaches = {
        arm: Breach(look.number, None if evidence.lasts else evidence.breach(arm))
        for arm in (infeasible > look.infeasible).nonzero()[0].tolist()
    }
    look = look.but(
        infeasible=infeasible, contender=look.contender & ~infeasible, breaches={**look.breaches, **breaches}
    )
    return look, evidence


def _settled(design: Design, look: Look, evidence: Evidence) -> dict[int, Retirement]:
    """The arms that have just got a status at which the goal enrols no more."""
    goal, settled = design.goal, {}
    for arm, code in enumerate(evidence.status.tolist()):
        if code not in goal.retires:
            continue
        if earlier := look.retired.get(arm):
            if earlier.complete:
                settled[arm] = earlier._replace(status=Status(code))
        else:
            findings = () if evidence.lasts else goal.grounds(evidence, arm, Status(look.status[arm]))
            settled[arm] = Retirement(look.number, Status(code), tuple(findings))
    return settled


def _retiring(look: Look, retirements: Mapping[int, Retirement]) -> Look:
    contender = look.contender.copy()
    for arm, retirement in retirements.items():
        if retirement.status != Status.UNDECIDED:
            contender[arm] = False
    return look.but(retired={**look.retired, **retirements}, contender=contender)


def _decide(design: Design, look: Look, evidence: Evidence) -> tuple[Ints, bool]:
    for arm, retirement in look.retired.items():
        if retirement.status != Status.UNDECIDED:
            evidence.status[arm] = Status.WITHDRAWN if look.withdrawn[arm] else retirement.status
        elif retirement.complete and evidence.status[arm] == Status.UNDECIDED:
            evidence.status[arm] = Status.NOT_SELECTED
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
