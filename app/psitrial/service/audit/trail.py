"""Writing and reading a chain. A transaction's last event carries the seals of all that it changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import event, select
from sqlalchemy.orm import Session, SessionTransaction

from psitrial.clock import timestamp
from psitrial.service.audit import seals
from psitrial.service.audit.chain import Author, StoredEvent, canonical, frozen
from psitrial.service.storage.database import Database, Transaction
from psitrial.service.storage.tables import SERVICE, AuditEvent, Chained, Service, Trial

SYSTEM = Author(name="psitrial", role="system", token=None)
_PAGE = 100
# Servers that share a database never agree exactly.
_CLOCK_SKEW = timedelta(seconds=1)


@dataclass
class _Unwritten:
    """Of one chain. The latest event is held back, since more may change before the commit."""

    latest: tuple[Chained, dict[str, Any]] | None = None
    cells: dict[str, tuple[Any, Any]] = field(default_factory=dict)


def _unwritten(session: Session) -> dict[str, _Unwritten]:
    return session.info.setdefault("trail", defaultdict(_Unwritten))  # type: ignore[no-any-return]


def record_event(
    session: Session,
    owner: Chained,
    by: Author,
    action: str,
    details: Mapping[str, Any],
    reason: str | None = None,
) -> None:
    """Append an event in the caller's transaction, which must hold the owner's lock.

    It is in the table, and counted in the owner's head, once there is another event or `seal_now`.
    """
    chain = _unwritten(session)[owner.id]
    if chain.latest:
        _append(session, *chain.latest)
    chain.latest = owner, _entry(by, action, details, reason)


def seal_now(session: Session, owner: Chained) -> None:
    """Bring the chain up to date with the transaction. The commit does this by itself."""
    session.flush()
    _seal(session, owner)


def _seal(session: Session, owner: Chained) -> None:
    chain = _unwritten(session).pop(owner.id, _Unwritten())
    changed = {
        cell: [seals.seal(owner, cell, before), seals.seal(owner, cell, after)]
        for cell, (before, after) in chain.cells.items()
        if before != after
    }
    if chain.latest or changed:
        entry = chain.latest[1] if chain.latest else _entry(SYSTEM, "state.changed", {})
        _append(session, owner, entry | {"seals": changed})


@event.listens_for(Transaction, "before_flush")
def _note_changes(session: Session, *_: object) -> None:
    for chain, cell, before, after in seals.unflushed_changes(session):
        cells = _unwritten(session)[chain].cells
        cells[cell] = cells.get(cell, (before,))[0], after


@event.listens_for(Transaction, "after_transaction_create")
def _note_savepoint(session: Session, transaction: SessionTransaction) -> None:
    if transaction.nested:
        chains = {
            name: replace(chain, cells=dict(chain.cells)) for name, chain in _unwritten(session).items()
        }
        session.info[transaction] = defaultdict(_Unwritten, chains)


@event.listens_for(Transaction, "after_soft_rollback")
def _return_to_savepoint(session: Session, transaction: SessionTransaction) -> None:
    if transaction.nested:
        session.info["trail"] = session.info[transaction]


@event.listens_for(Transaction, "before_commit")
def _seal_before_commit(session: Session) -> None:
    if session.in_nested_transaction():
        return
    # Without a flush, so that the owner's row is written once.
    _note_changes(session)
    for name, chain in list(_unwritten(session).items()):
        owner = chain.latest[0] if chain.latest else _locked_owner(session, name)
        if owner is not None:
            _seal(session, owner)


def _locked_owner(session: Session, chain: str) -> Chained | None:
    if chain == SERVICE:
        return session.get(Service, chain, with_for_update=True, populate_existing=True)
    return session.get(Trial, chain, with_for_update=True, populate_existing=True)


def _entry(by: Author, action: str, details: Mapping[str, Any], reason: str | None = None) -> dict[str, Any]:
    kept, author = frozen(details), by.model_dump(exclude_defaults=True)
    return {"at": timestamp(), "by": author, "action": action, "details": kept, "reason": reason}


def _append(session: Session, owner: Chained, entry: dict[str, Any]) -> None:
    if owner.audit_at is not None and entry["at"] < owner.audit_at:
        if datetime.fromisoformat(owner.audit_at) - datetime.fromisoformat(entry["at"]) <= _CLOCK_SKEW:
            entry["at"] = owner.audit_at
        else:
            note = _entry(SYSTEM, "clock.went_back", {"from": owner.audit_at, "to": entry["at"]})
            _write(session, owner, note | {"at": entry["at"]})
    _write(session, owner, entry)


def _write(session: Session, owner: Chained, entry: dict[str, Any]) -> None:
    number = owner.audit_length + 1
    body, digest = canonical({"chain": owner.id, "number": number, "previous_hash": owner.audit_head} | entry)
    session.add(AuditEvent(chain=owner.id, number=number, body=body, hash=digest))
    owner.audit_length, owner.audit_head, owner.audit_at = number, digest, entry["at"]


def seal_older_chains(database: Database) -> None:
    """Commit each chain that an earlier release wrote to its state as it now stands."""
    with database.read() as session:
        older = [
            *session.scalars(select(Service.id).where(Service.audit_at.is_(None), Service.audit_length > 0)),
            *session.scalars(select(Trial.id).where(Trial.audit_at.is_(None))),
        ]
    for name in older:
        with database.write() as session:
            owner = _locked_owner(session, name)
            # By the last event, so that emptying a column is no way to have an edit sealed.
            if owner is not None and "seals" not in next(events(session, name, owner.audit_length - 1), {}):
                cells = {cell: (None, value) for cell, value in seals.stored_cells(session, owner)}
                record_event(session, owner, SYSTEM, seals.BASELINE, {})
                _unwritten(session)[name].cells = cells


def events(session: Session, chain: str, after: int = 0) -> Iterator[dict[str, Any]]:
    """The events in order, as they are stored, a page at a time."""
    while rows := session.execute(
        select(AuditEvent.number, AuditEvent.body, AuditEvent.hash)
        .where(AuditEvent.chain == chain, AuditEvent.number > after)
        .order_by(AuditEvent.number)
        .limit(_PAGE)
    ).all():
        for row in rows:
            yield StoredEvent(row.body, row.number, row.hash)
        after = rows[-1].number
