"""Emptying the outbox, from any number of workers.

A worker claims a notice by putting off its next attempt, sends it with no transaction open, and then deletes
it. If the worker dies in between, the notice falls due again. So it goes at least once, and perhaps twice.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.errors import PsitrialError, Unavailable
from psitrial.service.notices import invitations, kinds, outbox, sending
from psitrial.service.settings import Settings
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Notice, Person, Webhook

log = logging.getLogger("psitrial")
BEAT_SECONDS = 1.0
LEASE_SECONDS = 180
# After each failure in turn.
WAITS = (5, 60, 300, 1_800, 2 * 3_600, 5 * 3_600, 10 * 3_600, 24 * 3_600, 24 * 3_600)
# All of a worker's lanes share one turn at the database, so that they crowd out no request.
_QUEUE = "notices"
_GRACE_SECONDS = 2


@contextmanager
def delivering(database: Database, settings: Settings) -> Iterator[None]:
    """Send notices in the background, with a thread for each lane that has some due."""
    stopping, lanes = threading.Event(), dict[str, threading.Thread]()

    def drain(lane: str) -> None:
        with _carrying_on():
            while not stopping.is_set() and _send_next(database, settings, lane):
                pass

    def watch() -> None:
        while not stopping.wait(BEAT_SECONDS):
            with _carrying_on():
                # An idle server only reads.
                with database.read() as session:
                    due = set(
                        session.scalars(select(Notice.lane).where(Notice.due_at <= timestamp()).distinct())
                    )
                for lane in due - {lane for lane, thread in lanes.items() if thread.is_alive()}:
                    lanes[lane] = threading.Thread(target=drain, args=(lane,), name="notices", daemon=True)
                    lanes[lane].start()

    watcher = threading.Thread(target=watch, name="outbox", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stopping.set()
        watcher.join()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in lanes.values():
            thread.join(deadline - time.monotonic())


@contextmanager
def _carrying_on() -> Iterator[None]:
    try:
        with suppress(Unavailable):  # the database: the next beat tries again
            yield
    except Exception as error:
        log.error("could not send notices: %s", type(error).__name__)


def _send_next(database: Database, settings: Settings, lane: str) -> bool:
    """Whether the lane had one that was due."""
    due = select(Notice).where(Notice.lane == lane, Notice.due_at <= timestamp())
    with database.write(_QUEUE) as session:
        notice = session.scalar(due.order_by(Notice.due_at).limit(1).with_for_update(skip_locked=True))
        if notice is None:
            return False
        notice.attempts, notice.due_at = notice.attempts + 1, _after(LEASE_SECONDS)
    error = _attempt(database, settings, notice)
    with database.write(_QUEUE) as session:
        if error is None:
            session.execute(delete(Notice).where(Notice.id == notice.id))
        else:
            again = _after(WAITS[notice.attempts - 1]) if notice.attempts <= len(WAITS) else None
            # Unless someone else has taken it up meanwhile.
            ours = update(Notice).where(Notice.id == notice.id, Notice.due_at == notice.due_at)
            session.execute(ours.values(error=error, due_at=again))
    return True


def _attempt(database: Database, settings: Settings, notice: Notice) -> str | None:
    """Why it failed, if it did."""
    try:
        with database.read(_QUEUE) as session:
            send = _sender(session, settings, notice)
        if send is not None:
            send()
    except PsitrialError as error:
        return str(error.detail)
    except Exception as error:
        return f"it could not be sent ({type(error).__name__})"
    return None


def _sender(session: Session, settings: Settings, notice: Notice) -> Callable[[], None] | None:
    """None if the notice is no longer for its recipient."""
    recipient = session.get(Person, notice.recipient) or session.get(Webhook, notice.recipient)
    if recipient is None:
        return None
    if notice.trial_id is None:
        letter = invitations.letter(session, settings, notice.content)
    else:
        content = json.loads(notice.content)
        if not outbox.is_told(recipient, notice.topic, notice.trial_id, content["data"]["site"]):
            return None
        letter = kinds.letter(content, settings.public_url or "")
    if letter is None:
        return None
    if recipient.suspended_at:
        raise Unavailable("the recipient is suspended by a restore, until an administrator confirms it")
    if isinstance(recipient, Webhook):
        return partial(sending.send_webhook, recipient.url, recipient.secret, notice.id, notice.content)
    if not settings.smtp_host:
        raise Unavailable("no mail server is set")
    return partial(sending.send_mail, settings, recipient.email, notice.id, *letter)


def _after(seconds: float) -> str:
    return timestamp(datetime.now(UTC) + timedelta(seconds=seconds))
