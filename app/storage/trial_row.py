"""A trial's row as a plain object. Through the ORM, reading and saving it was a fifth of an allocation."""

from functools import cache, cached_property
from typing import Any, Self, cast

from sqlalchemy import Connection, bindparam, select, update
from sqlalchemy.orm import Session

from app.storage.prepared import Prepared
from app.storage.tables import Trial, TrialColumns

_TABLE = Trial.metadata.tables[Trial.__tablename__]
_IS_TRIAL = _TABLE.c.id == bindparam("trial")
_COLUMNS = tuple(_TABLE.c.keys())
_AT_ONCE = tuple(name for name in _COLUMNS if name not in ("look", "mapping"))
_UNREAD = object()


class TrialRow(TrialColumns):
    def __init__(self, connection: Connection, stored: dict[str, Any]) -> None:
        self._connection, self._stored = connection, stored
        vars(self).update(stored, finished=bool(stored["finished"]))  # SQLite gives 0 or 1

    @classmethod
    def read(cls, connection: Connection, trial_id: str, *, lock: bool) -> Self | None:
        for values in _reading(_AT_ONCE, lock).rows(connection, {"trial": trial_id}):
            return cls(connection, dict(zip(_AT_ONCE, values, strict=True)))
        return None

    @classmethod
    def insert(cls, session: Session, new: Trial) -> Self:
        session.add(new)
        session.flush()
        return cls(session.connection(), {name: getattr(new, name) for name in _COLUMNS})

    @cached_property
    def look(self) -> str | None:
        return cast(str | None, self._fetched("look"))

    @cached_property
    def mapping(self) -> str:
        return cast(str, self._fetched("mapping"))

    def save(self) -> None:
        """Write the columns that have changed. Needs the lock."""
        now, stored = vars(self), self._stored
        changed = {
            name: now[name] for name in _COLUMNS if now.get(name, _UNREAD) != stored.get(name, _UNREAD)
        }
        if changed:
            _writing(tuple(changed)).run(self._connection, changed | {"trial": self.id})
            stored |= changed

    def _fetched(self, name: str) -> Any:
        [(self._stored[name],)] = _reading((name,), False).rows(self._connection, {"trial": self.id})
        return self._stored[name]


@cache
def _reading(names: tuple[str, ...], lock: bool) -> Prepared:
    query = select(*(_TABLE.c[name] for name in names)).where(_IS_TRIAL)
    return Prepared(query.with_for_update() if lock else query)


@cache
def _writing(names: tuple[str, ...]) -> Prepared:
    return Prepared(update(_TABLE).where(_IS_TRIAL).values({name: bindparam(name) for name in names}))
