"""The notices that have failed, as far as the reader may know of them."""

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, delete, func, or_, select, update
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.service.access.roles import Action, Permit
from psitrial.service.notices.kinds import CONFIDENTIAL
from psitrial.service.storage.tables import Notice, Person, Webhook

FAILED = Notice.error.is_not(None)
OPEN = Notice.topic.not_in(CONFIDENTIAL)


class Undelivered(BaseModel):
    """Those of one type to one recipient, that failed in the same way."""

    trial: str | None = Field(description="None for an invitation.")
    type: str
    to: str = Field(description="An email address, or a webhook's name.")
    count: int
    since: str = Field(description="When the oldest was written.")
    error: str
    next_attempt_at: str | None = Field(description="None once psitrial has given up.")


class Counted(BaseModel):
    notices: int


def _seen_by(permit: Permit) -> list[ColumnElement[bool]]:
    """An administrator's account is blind, so it neither sees nor counts a confidential notice."""
    actor, conditions = permit.actor, list[ColumnElement[bool]]([FAILED])
    if permit.trial_id:
        conditions.append(Notice.trial_id == permit.trial_id)
    if actor.account is not None:
        conditions.append(
            or_(OPEN, Notice.trial_id.in_(actor.account.trials_for(Action.READ_ANALYSIS) or ()))
        )
    elif not actor.may(Action.READ_ANALYSIS):
        conditions.append(OPEN)
    return conditions


def undelivered(session: Session, permit: Permit) -> list[Undelivered]:
    """Of the permit's trial, or of all. The oldest come first."""
    to, since = func.coalesce(Person.email, Webhook.name), func.min(Notice.created_at)
    rows = session.execute(
        select(Notice.trial_id, Notice.topic, to, func.count(), since, Notice.error, func.min(Notice.due_at))
        .outerjoin(Person, Person.id == Notice.recipient)
        .outerjoin(Webhook, Webhook.id == Notice.recipient)
        .where(*_seen_by(permit), to.is_not(None))
        .group_by(Notice.trial_id, Notice.topic, Notice.recipient, to, Notice.error, Notice.due_at.is_(None))
        .order_by(since, to, Notice.topic)
    )
    return [Undelivered(**dict(zip(Undelivered.model_fields, row, strict=True))) for row in rows]


def resend(session: Session, permit: Permit) -> Counted:
    """At once, and with every retry afresh."""
    again = update(Notice).where(*_seen_by(permit)).values(attempts=0, error=None, due_at=timestamp())
    return Counted(notices=session.connection().execute(again).rowcount)


def discard(session: Session, permit: Permit) -> Counted:
    """Only those that psitrial has given up."""
    given_up = delete(Notice).where(*_seen_by(permit), Notice.due_at.is_(None))
    return Counted(notices=session.connection().execute(given_up).rowcount)
