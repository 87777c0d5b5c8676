"""The lock of a finished trial's data. Every change writes an audit event, so the lock refuses those."""

from sqlalchemy.orm import Session

from psitrial.certificates.documents import Unlocking
from psitrial.errors import Conflict
from psitrial.service.storage.tables import Trial
from psitrial.service.trials.stored.events import VIEWS, Wanted, search

LOCKED, UNLOCKED = "data.locked", "data.unlocked"
# The events that change no data. Any other is refused, so a new kind of change is locked by default.
WHILE_LOCKED = frozenset({*VIEWS, "participant.unblinded", "board.recommended"})


def refuse_if_locked(row: Trial) -> None:
    if row.data_locked_at is not None:
        raise Conflict(
            f"the trial's data were locked on {row.data_locked_at[:10]}, so nothing can be recorded, "
            "corrected or voided; a statistician can unlock them, with a reason"
        )


def unlockings(session: Session, row: Trial) -> list[Unlocking]:
    """Oldest first."""
    events = search(session, row.id, Wanted([UNLOCKED])) if row.finished else ()
    return [
        Unlocking(locked_at=e["details"]["locked_at"], at=e["at"], by=e["by"]["name"], reason=e["reason"])
        for e in events
    ]
