"""The audit check of any chain: does it hold, and is what is stored what it sealed?"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from pydantic import BaseModel
from sqlalchemy.orm import Session

from psitrial import limits
from psitrial.service.audit.chain import first_break
from psitrial.service.audit.seals import SealCheck
from psitrial.service.audit.trail import events
from psitrial.service.storage.tables import Chained

_UNREADABLE = (ValueError, KeyError, TypeError, IndexError, AttributeError)


class AuditCheck(BaseModel):
    intact: bool
    events: int
    head: str
    problems: list[str]


def check_chain(
    session: Session,
    owner: Chained,
    replay: Callable[[Mapping[str, Any]], None] = lambda event: None,
    discrepancies: Callable[[], Iterable[str]] = tuple,
) -> AuditCheck:
    """`replay` is given each sound event, and `discrepancies` then compares what they spell out."""
    sealed, count, last_at = SealCheck(), 0, None

    def replaying() -> Iterator[Mapping[str, Any]]:
        nonlocal count, last_at
        for event in events(session, owner.id):
            yield event
            count, last_at = count + 1, event["at"]
            replay(event)
            sealed.apply(event)

    def differences() -> Iterator[str]:
        try:
            yield from discrepancies()
        except _UNREADABLE:
            yield "a stored participant, closure or certificate cannot be read"
        try:
            yield from sealed.discrepancies(session, owner)
        except _UNREADABLE:
            yield "a stored row cannot be read"
        if owner.audit_at != last_at:
            yield "the stored time of the last event differs from the trail"

    try:
        fault = first_break(replaying(), owner.audit_length, owner.audit_head)
    except _UNREADABLE:
        fault = f"event {count + 1}, or the one before it, cannot be read"
    if fault is None and count > owner.audit_length:
        fault = f"event {owner.audit_length + 1} was not written by the service"
    problems = [fault] if fault else list(islice(differences(), limits.LISTED_FAULTS))
    return AuditCheck(
        intact=not problems, events=owner.audit_length, head=owner.audit_head, problems=problems
    )
