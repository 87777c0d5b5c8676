"""Replies kept for good under an Idempotency-Key, in the transaction of the change that they report."""

import hashlib
from typing import NamedTuple, Self

from sqlalchemy import bindparam, insert, select
from sqlalchemy.orm import Session

from app.errors import Fault, Invalid
from app.storage.prepared import Prepared
from app.storage.tables import StoredReply

_FIND = Prepared(select(StoredReply.request, StoredReply.body).where(StoredReply.key == bindparam("key")))
_KEEP = Prepared(insert(StoredReply))


class Retry(NamedTuple):
    """A request that may come again. Use it under the lock that serialises such requests."""

    key: str
    request: str

    @classmethod
    def of(cls, token: str, route: str, key: str, request: bytes) -> Self:
        scope = hashlib.sha256(f"{token}\n{route}\n{key}".encode()).hexdigest()
        return cls(scope, hashlib.sha256(request).hexdigest())

    def stored(self, session: Session) -> bytes | None:
        for request, body in _FIND.rows(session.connection(), {"key": self.key}):
            if request != self.request:
                raise Invalid(
                    Fault("was used for a different request; give each request its own", "Idempotency-Key")
                )
            return bytes(body)
        return None

    def keep(self, session: Session, body: bytes) -> None:
        _KEEP.run(session.connection(), {"key": self.key, "request": self.request, "body": body})
