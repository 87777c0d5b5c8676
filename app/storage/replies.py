"""Replies kept for good under an Idempotency-Key, in the transaction of the change that they report."""

import hashlib
from typing import NamedTuple, Self

from sqlalchemy import bindparam, insert, select
from sqlalchemy.orm import Session

from app.errors import Fault, Invalid
from app.storage.tables import StoredReply

_FIND = select(StoredReply.request, StoredReply.body).where(StoredReply.key == bindparam("key"))
_KEEP = insert(StoredReply)


class Retry(NamedTuple):
    """A request that may come again. Use it under the lock that serialises such requests."""

    key: str
    request: str

    @classmethod
    def of(cls, token: str, route: str, key: str, request: bytes) -> Self:
        scope = hashlib.sha256(f"{token}\n{route}\n{key}".encode()).hexdigest()
        return cls(scope, hashlib.sha256(request).hexdigest())

    def stored(self, session: Session) -> bytes | None:
        row = session.connection().execute(_FIND, {"key": self.key}).first()
        if row is not None and row.request != self.request:
            raise Invalid(
                Fault("was used for a different request; give each request its own", "Idempotency-Key")
            )
        return None if row is None else bytes(row.body)

    def keep(self, session: Session, body: bytes) -> None:
        session.connection().execute(_KEEP, {"key": self.key, "request": self.request, "body": body})
