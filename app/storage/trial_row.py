"""A trial's row as a plain object. Through the ORM, reading and saving it was a fifth of an allocation."""

from functools import cache, cached_property
from typing import Any, Self, cast

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.storage.prepared import Lookup, Query, StandIn, Write
from app.storage.tables import Trial, TrialColumns

_COLUMNS = tuple(Trial.__table__.c.keys())
_AT_ONCE = tuple(name for name in _COLUMNS if name not in ("look", "mapping"))
_UNREAD = object()


class TrialRow(TrialColumns):
    def __init__(self, link: Session | StandIn, stored: dict[str, Any]) -> None:
        self.link, self._stored = link, stored
        vars(self).update(stored, finished=bool(stored["finished"]))  # SQLite gives 0 or 1

    @staticmethod
    def lookup(trial_id: str, *, lock: bool = False) -> Lookup:
        return _reading(_AT_ONCE, lock)(trial=trial_id)

    @classmethod
    def read(cls, link: Session | StandIn, trial_id: str, *, lock: bool = False) -> Self | None:
        values = cls.lookup(trial_id, lock=lock).row(link)
        return None if values is None else cls(link, dict(zip(_AT_ONCE, values, strict=True)))

    @classmethod
    def insert(cls, session: Session, new: Trial) -> Self:
        session.add(new)
        session.flush()
        return cls(session, {name: getattr(new, name) for name in _COLUMNS})

    @cached_property
    def look(self) -> str | None:
        return cast(str | None, self._fetched("look"))

    @cached_property
    def mapping(self) -> str:
        return cast(str, self._fetched("mapping"))

    def save(self) -> None:
        """Write the columns that have changed."""
        now, stored = vars(self), self._stored
        changed = {
            name: now[name] for name in _COLUMNS if now.get(name, _UNREAD) != stored.get(name, _UNREAD)
        }
        if changed:
            _writing(tuple(changed)).run(self.link, changed | {"target": self.id})
            stored |= changed

    def _fetched(self, name: str) -> Any:
        (self._stored[name],) = _reading((name,), False)(trial=self.id).row(self.link)
        return self._stored[name]


@cache
def _reading(names: tuple[str, ...], lock: bool) -> Query:
    query = select(*(Trial.__table__.c[name] for name in names)).where(Trial.id == bindparam("trial"))
    return Query(query.with_for_update() if lock else query)


@cache
def _writing(names: tuple[str, ...]) -> Write:
    return Write(Trial, names)
