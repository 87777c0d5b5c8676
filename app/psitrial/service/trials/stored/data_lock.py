"""The lock of a finished trial's data. Every change writes an audit event, so the lock refuses those."""

from sqlalchemy.orm import Session

from psitrial.certificates.documents.account import Unlocking
from psitrial.clock import timestamp
from psitrial.errors import Conflict
from psitrial.service.audit.trail import SYSTEM, record_event
from psitrial.service.storage.tables import Trial
from psitrial.service.trials.stored.events import VIEWS, Wanted, search
from psitrial.service.trials.stored.restores import is_held, keep_restores, restores_of

LOCKED, UNLOCKED = "data.locked", "data.unlocked"
# The events that change no data. Any other is refused, so a new kind of change is locked by default.
WHILE_LOCKED = frozenset({*VIEWS, "participant.unblinded", "board.recommended"})


def lock_after_restore(session: Session, row: Trial) -> None:
    """A lock that followed the backup has left no trace, so a finished trial is taken to have had one."""
    if not row.finished or row.data_locked_at is not None or is_held(row):
        return
    *earlier, last = restores_of(row)
    row.data_locked_at = last.data_locked_at = timestamp()
    keep_restores(row, [*earlier, last])
    record_event(session, row, SYSTEM, LOCKED, {}, "a restore may have lost the lock")


def is_provisional(row: Trial) -> bool:
    """Whether the lock is a restore's, which no one has confirmed. The data may still lack what was lost."""
    at = row.data_locked_at
    return at is not None and any(restore.data_locked_at == at for restore in restores_of(row))


def confirmed_lock(row: Trial) -> str | None:
    """When a person locked the data. Without that, a report is a draft."""
    return None if is_provisional(row) else row.data_locked_at


def refuse_if_locked(row: Trial) -> None:
    if row.data_locked_at is not None:
        why = " by a restore" if is_provisional(row) else ""
        raise Conflict(
            f"the trial's data were locked on {row.data_locked_at[:10]}{why}, so nothing can be recorded, "
            "corrected or voided; a statistician can unlock them, with a reason"
        )


def unlockings(session: Session, row: Trial) -> list[Unlocking]:
    """Oldest first."""
    events = search(session, row.id, Wanted([UNLOCKED])) if row.finished else ()
    return [
        Unlocking(locked_at=e["details"]["locked_at"], at=e["at"], by=e["by"]["name"], reason=e["reason"])
        for e in events
    ]
