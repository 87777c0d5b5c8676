"""Replies kept for good under an Idempotency-Key, in the transaction of the change that they report."""

import hashlib
from typing import NamedTuple, Self

from sqlalchemy.orm import Session

from psitrial.errors import Fault, Invalid
from psitrial.service.storage.tables import StoredReply


class Retry(NamedTuple):
    """A request that may come again. Look it up and keep it within the change that it asks for."""

    key: str
    request: str

    @classmethod
    def of(cls, token: str, route: str, key: str, request: bytes) -> Self:
        scope = hashlib.sha256(f"{token}\n{route}\n{key}".encode()).hexdigest()
        return cls(scope, hashlib.sha256(request).hexdigest())

    def stored(self, session: Session) -> bytes | None:
        if (found := session.get(StoredReply, self.key)) is None:
            return None
        if found.request != self.request:
            raise Invalid(
                Fault("was used for a different request; give each request its own", "Idempotency-Key")
            )
        return found.body

    def keep(self, session: Session, body: bytes) -> None:
        session.add(StoredReply(key=self.key, request=self.request, body=body))
