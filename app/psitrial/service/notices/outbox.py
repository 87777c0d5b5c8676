"""Writing notices, in the transaction of the change that they tell of. They are sent once it commits."""

import json
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.service.access import people, teams
from psitrial.service.access.roles import Actor
from psitrial.service.notices.kinds import INVITATION, KINDS, Topic
from psitrial.service.settings import Settings
from psitrial.service.storage.tables import Notice, Person, Webhook

# A lane sends one notice at a time. Each webhook has its own, so that a slow one holds up no other.
# Confidential mail has its own too, so that no one else's comes later because of it.
MAIL, CONFIDENTIAL_MAIL = "mail", "confidential mail"
Recipient = Person | Webhook


def post(session: Session, settings: Settings, topic: Topic, data: Mapping[str, Any]) -> None:
    """One notice for each person and webhook that may know. `data` has the `trial` and the `site`."""
    trial_id = data["trial"]
    content = json.dumps({"type": topic, "timestamp": timestamp(), "data": data})
    mail = CONFIDENTIAL_MAIL if KINDS[topic].is_confidential else MAIL
    # A flush here would write the trial's row twice, and no change of who is told gives a notice.
    with session.no_autoflush:
        candidates = list(_candidates(session, settings, trial_id))
    for recipient in candidates:
        if is_told(recipient, topic, trial_id, data["site"]):
            lane = mail if isinstance(recipient, Person) else recipient.id
            put(session, topic, lane, recipient.id, content, trial_id)


def _candidates(session: Session, settings: Settings, trial_id: str) -> Iterator[Recipient]:
    yield from session.scalars(select(Webhook).where(Webhook.trial_id == trial_id))
    if settings.smtp_host:
        yield from teams.on_trial(session, trial_id)


def is_told(recipient: Recipient, topic: str, trial_id: str, site: str | None) -> bool:
    """Asked when a notice is written, and again at each attempt, since a role may have changed."""
    if isinstance(recipient, Webhook):
        sites = tuple(json.loads(recipient.sites)) if recipient.sites else None
        return KINDS[topic].is_for(Actor(recipient.id, recipient.name, recipient.role, sites=sites), site)
    # Until they have taken up their account, the address may be a slip of the keyboard.
    if not recipient.joined_at or trial_id not in people.grants_of(recipient):
        return False
    if topic == "participant.randomised" and recipient.randomisations_muted_at:
        return False
    return KINDS[topic].is_for(people.actor_of(recipient).on(trial_id), site)


def put(
    session: Session, topic: str, lane: str, recipient: str, content: str, trial_id: str | None = None
) -> None:
    # The id is random. A gap in a count would show a blinded recipient that others were told something.
    notice = Notice(id=f"msg_{secrets.token_hex(16)}", topic=topic, lane=lane, recipient=recipient)
    notice.trial_id, notice.content = trial_id, content
    notice.created_at = notice.due_at = timestamp()
    session.add(notice)


def hold_after_restore(session: Session) -> None:
    """A backup's notices may have gone since, or be true no more, and its webhooks may have been removed."""
    session.execute(delete(Notice).where(Notice.topic == INVITATION))
    why = "it was waiting when the backup was made, and may have been sent since"
    session.execute(update(Notice).values(due_at=None, error=why))
    for webhook in session.scalars(select(Webhook)):
        webhook.suspended_at = timestamp()
