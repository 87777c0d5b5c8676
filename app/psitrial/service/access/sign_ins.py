"""Browsers that are signed in. Each has a row, so that ending a sign-in ends every copy of its cookie."""

import secrets
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.service.access.hashing import hashed
from psitrial.service.storage.tables import SignIn

LIFETIME = timedelta(hours=12)


def begin(session: Session, person_id: str | None) -> str:
    """The new sign-in's secret. Only its hash is stored, since a backup also has the key to the cookies."""
    secret = secrets.token_urlsafe(32)
    session.execute(delete(SignIn).where(SignIn.at < _oldest()))
    session.add(SignIn(id=hashed(secret), at=timestamp(), person_id=person_id))
    return secret


def live(session: Session, secret: str) -> SignIn | None:
    row = session.get(SignIn, hashed(secret))
    return row if row is not None and row.at >= _oldest() else None


def end(session: Session, secret: str) -> None:
    session.execute(delete(SignIn).where(SignIn.id == hashed(secret)))


def end_all(session: Session, person_id: str, but: str = "") -> None:
    session.execute(delete(SignIn).where(SignIn.person_id == person_id, SignIn.id != hashed(but)))


def _oldest() -> str:
    return timestamp(datetime.now(UTC) - LIFETIME)
