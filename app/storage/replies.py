"""Replies kept for good under an Idempotency-Key, in the transaction of the change that they report."""

import hashlib
from typing import NamedTuple, Self

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.errors import Fault, Invalid
from app.storage.prepared import Lookup, Query, StandIn, Write
from app.storage.tables import StoredReply

_FIND = Query(select(StoredReply.request, StoredReply.body).where(StoredReply.key == bindparam("key")))
_KEEP = Write(StoredReply)


class Retry(NamedTuple):
    """A request that may come again. Look it up and keep it within the change that it asks for."""

    key: str
    request: str

    @classmethod
    def of(cls, token: str, route: str, key: str, request: bytes) -> Self:
        scope = hashlib.sha256(f"{token}\n{route}\n{key}".encode()).hexdigest()
        return cls(scope, hashlib.sha256(request).hexdigest())

    @property
    def lookup(self) -> Lookup:
        return _FIND(key=self.key)

    def stored(self, link: Session | StandIn) -> bytes | None:
        if (found := self.lookup.row(link)) is None:
            return None
        request, body = found
        if request != self.request:
            raise Invalid(
                Fault("was used for a different request; give each request its own", "Idempotency-Key")
            )
        return bytes(body)

    def keep(self, link: Session | StandIn, body: bytes) -> None:
        _KEEP.run(link, {"key": self.key, "request": self.request, "body": body})
