"""Browsers that are signed in. Each has a row, so that signing out also ends every copy of its cookie."""

import secrets
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete

from psitrial.clock import timestamp
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import SignIn

LIFETIME = timedelta(hours=12)


def begin(database: Database) -> str:
    """The new sign-in's id. It is no secret: a cookie needs the token too."""
    row = SignIn(id=secrets.token_hex(16), at=timestamp())
    with database.write() as session:
        session.execute(delete(SignIn).where(SignIn.at < _oldest()))
        session.add(row)
    return row.id


def is_live(database: Database, sign_in: str) -> bool:
    with database.read() as session:
        row = session.get(SignIn, sign_in)
        return row is not None and row.at >= _oldest()


def end(database: Database, sign_in: str) -> None:
    with database.write() as session:
        session.execute(delete(SignIn).where(SignIn.id == sign_in))


def _oldest() -> str:
    return timestamp(datetime.now(UTC) - LIFETIME)
