"""Writing and reading a chain."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit.chain import Author, canonical
from app.clock import timestamp
from app.storage.tables import AuditEvent, Chained

SYSTEM = Author(name="psitrial", role="system", token=None)
_PAGE = 100


def record_event(
    session: Session,
    owner: Chained,
    by: Author,
    action: str,
    details: Mapping[str, Any],
    reason: str | None = None,
) -> None:
    """Append an event in the caller's transaction, which must hold the owner's lock."""
    number = owner.audit_length + 1
    body, digest = canonical(
        {
            "chain": owner.id,
            "number": number,
            "at": timestamp(),
            "by": by.model_dump(),
            "action": action,
            "details": details,
            "reason": reason,
            "previous_hash": owner.audit_head,
        }
    )
    session.add(AuditEvent(chain=owner.id, number=number, body=body, hash=digest))
    owner.audit_length, owner.audit_head = number, digest


def events(session: Session, chain: str, after: int = 0) -> Iterator[dict[str, Any]]:
    """The events in order, as they are stored, a page at a time."""
    while rows := session.execute(
        select(AuditEvent.number, AuditEvent.body, AuditEvent.hash)
        .where(AuditEvent.chain == chain, AuditEvent.number > after)
        .order_by(AuditEvent.number)
        .limit(_PAGE)
    ).all():
        for row in rows:
            yield json.loads(row.body) | {"hash": row.hash}
        after = rows[-1].number
