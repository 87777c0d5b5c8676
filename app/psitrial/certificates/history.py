"""When and why each arm closed, reopened, or was only advised to close."""

from collections.abc import Container, Iterator, Sequence

from psitrial.certificates.conduct import Conduct
from psitrial.certificates.data import BREACH, STOPPING_RULE, decided_closures, retirement_text
from psitrial.certificates.documents.account import ArmAccount, ArmEvent
from psitrial.certificates.documents.certificate import LookRecord
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import after_look
from psitrial.engine.advice import advice_of
from psitrial.engine.parts import Design, Look

_ADVICE = ("advised", "overruled")


def history_of(definition: TrialDefinition, design: Design, look: Look, conduct: Conduct) -> list[ArmEvent]:
    """In the order of the looks."""
    names = definition.arm_names
    # The latest look knows the closures that stand. Only the records know those of an arm since reopened.
    standing = [
        *(closed_by_look(names[arm], breach.look) for arm, breach in look.breaches.items()),
        *(closed_by_look(names[arm], why.look, retirement_text(why)) for arm, why in look.retired.items()),
    ]
    by_looks = {(event.look, event.arm): event for event in (*standing, *_in_records(conduct.looks))}
    advised = [
        ArmEvent(
            arm=names[arm],
            action="advised",
            cause="look",
            look=look.number,
            reason="",
            by=STOPPING_RULE,
            at=None,
            in_result=True,
        )
        for arm in (advice_of(design, look).close if look.held else ())
    ]
    others = closures_by_others(conduct, look.closures)
    # An arm can be closed and reopened while a look is held, before that look closes it.
    reopened = {(event.look, event.arm) for event in others if event.action == "reopened" and event.in_result}
    last = reopened.intersection((event.look, event.arm) for event in standing)
    events = [
        *conduct.superseded,
        *overrulings(conduct, by_looks if design.schedule.selects else ()),
        *(by_looks[key] for key in sorted(by_looks.keys() - last)),
        *others,
        *(by_looks[key] for key in sorted(last)),
        *advised,
    ]
    return sorted(events, key=lambda event: event.look)


def closed_by_look(arm: str, look: int, reason: str = BREACH, *, in_result: bool = True) -> ArmEvent:
    return ArmEvent(
        arm=arm,
        action="closed",
        cause="look",
        look=look,
        reason=reason,
        by=STOPPING_RULE,
        at=None,
        in_result=in_result,
    )


def _in_records(looks: Sequence[LookRecord]) -> Iterator[ArmEvent]:
    for record in looks:
        yield from (closed_by_look(arm, record.number) for arm in record.closed_as_infeasible)
        yield from (closed_by_look(each.arm, record.number, each.reason) for each in record.retired)


def overrulings(conduct: Conduct, closed: Container[tuple[int, str]] = ()) -> list[ArmEvent]:
    """A selection closes some arms even if it is overruled. Those are `closed`, each with its look."""
    return [
        ArmEvent(
            arm=arm,
            action="overruled",
            cause="person",
            look=d.look,
            reason=d.reason,
            by=d.by,
            at=d.at,
            in_result=True,
        )
        for d in conduct.decisions
        if d.decision == "overrule"
        for arm in d.close
        if (d.look, arm) not in closed
    ]


def closures_by_others(conduct: Conduct, applied: int) -> list[ArmEvent]:
    """By people and safety rules. The result takes in the first so many."""
    return [
        ArmEvent(
            **closure.model_dump(exclude={"after_look"}), look=closure.after_look, in_result=place < applied
        )
        for place, closure in enumerate(decided_closures(conduct.closures))
    ]


def closure_in_result(arm: ArmAccount) -> ArmEvent | None:
    """The latest closure that the result takes in, unless the arm has opened since."""
    changes = [event for event in arm.history if event.in_result and event.action not in _ADVICE]
    return changes[-1] if changes and changes[-1].action == "closed" else None


def event_text(event: ArmEvent) -> str:
    arm, why = event.arm, event.reason.rstrip(".")
    if event.action == "advised":
        return f"Look {event.look:,} advises closing {arm}, which awaits a decision."
    if event.action == "overruled":
        return f"Look {event.look:,} advised closing {arm}. That was overruled by {event.by}: {why}."
    if event.cause != "look":
        return f"{arm} was {event.action} {after_look(event.look)} by {event.by}: {why}."
    data = "" if event.in_result else ", before the data were corrected"
    because = f"as it was {why}" if why.startswith("shown") else why
    return f"{arm} was closed at look {event.look:,} by {event.by}{data}, {because}."


def caution_of(arm: ArmAccount, final_look: int) -> str | None:
    """What must be said wherever this arm is put forward: that it was closed, perhaps for harm."""
    changes = [event for event in arm.history if event.cause != "look" and event.action not in _ADVICE]
    is_closed = bool(changes) and changes[-1].action == "closed"
    # A person's reason may be a harm too. One who reopens the arm has withdrawn it.
    found = [event for event in changes if event.cause == "safety-rule"]
    if not found and is_closed:
        found = changes[-1:]
    if found:
        return event_text(found[-1]) + ("" if is_closed else " It was reopened later.")
    # A correction that moves the stop to before a breach was shown does not refute it.
    breaches = [event for event in arm.history if event.reason == BREACH and event.look > final_look]
    return event_text(breaches[-1]) if breaches else None
