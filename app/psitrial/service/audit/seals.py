"""Seals: hashes of stored cells, by which a chain commits to state that its events do not spell out.

A trial's seals are keyed with its seed. Otherwise a reader of the trail could find the next arms by trying
every order of the slots.
"""

import hmac
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from sqlalchemy import inspect, select
from sqlalchemy.orm import Session

from psitrial.service.storage.tables import (
    SERVICE,
    Base,
    Chained,
    OfTrial,
    Person,
    Service,
    Token,
    Trial,
    Webhook,
)

# The event that seals everything afresh, in a chain that a release without seals has written.
BASELINE = "state.sealed"
UNREAD = "unread"  # a cell that was overwritten without being read, so that its old value had no effect
_SEED = "trials.seed"


@cache
def _columns(model: type[Base]) -> dict[str, Any]:
    """The sealed ones with their defaults. A cell at its default has no seal, so columns can be added."""
    table = model.metadata.tables[model.__tablename__]
    if not issubclass(model, Chained | OfTrial | Token | Person | Webhook) or "unsealed" in table.info:
        return {}
    return {
        column.key: getattr(column.default, "arg", None)
        for column in table.columns
        if not column.primary_key and "unsealed" not in column.info
    }


@cache
def _keys(model: type[Base]) -> list[str]:
    """What tells a row from the others of its table and chain."""
    keys = [] if issubclass(model, Chained) else [column.name for column in inspect(model).primary_key]
    return [key for key in keys if key != "trial_id"]


def _cell(model: type[Base], row: Any, column: str) -> str:
    return " ".join([f"{model.__tablename__}.{column}", *(str(getattr(row, key)) for key in _keys(model))])


def _unless_default(value: Any, default: Any) -> Any:
    return None if value == default else value


def seal(owner: Chained, cell: str, value: Any) -> str | None:
    if value is None or value is ...:
        return None if value is None else UNREAD
    key = owner.seed if isinstance(owner, Trial) else b""
    content = value if isinstance(value, bytes) else str(value).encode(errors="surrogatepass")
    return hmac.digest(key, f"seal of {cell}\n".encode() + content, "sha256")[:16].hex()


def unflushed_changes(session: Session) -> Iterator[tuple[str, str, Any, Any]]:
    """As (chain, cell, value before, value after), with `...` for a value that was never read."""
    for rows, kind in ((session.deleted, "deleted"), (session.new, "new"), (session.dirty, "dirty")):
        for row in rows:
            model: type = type(row)
            state = inspect(row)
            chain = row.trial_id if isinstance(row, OfTrial) else row.id if model is Trial else SERVICE
            if kind == "deleted" and model is Trial:
                continue  # its chain ends with it, and the service's records the head
            for column, default in _columns(model).items():
                if kind == "deleted":
                    before, after = state.dict.get(column, ...), None
                elif (history := state.attrs[column].history).added:
                    before, after = None if kind == "new" else [*history.deleted, ...][0], history.added[0]
                else:
                    continue
                values = _unless_default(before, default), _unless_default(after, default)
                yield chain, _cell(model, row, column), *values


def stored_cells(session: Session, owner: Chained) -> Iterator[tuple[str, Any]]:
    models: list[type[Base]] = [Service, Token, Person, Webhook]
    if isinstance(owner, Trial):
        mapped: list[type[Base]] = [mapper.class_ for mapper in Base.registry.mappers]
        models = [model for model in mapped if issubclass(model, Trial | OfTrial)]
    for model in sorted(filter(_columns, models), key=lambda model: model.__tablename__):
        table = model.metadata.tables[model.__tablename__]
        query = select(table)
        if model not in (Token, Person, Webhook):
            query = query.where(table.c["trial_id" if issubclass(model, OfTrial) else "id"] == owner.id)
        for row in session.execute(query):
            for column, default in _columns(model).items():
                if (value := _unless_default(getattr(row, column), default)) is not None:
                    yield _cell(model, row, column), value


class SealCheck:
    """Give it each event in turn, then ask how the stored cells differ from what the events sealed."""

    def __init__(self) -> None:
        self._sealed: dict[str, str | None] = {}
        self._built_on_edits: list[str] = []

    def apply(self, event: Mapping[str, Any]) -> None:
        if event["action"] == BASELINE:
            self._sealed.clear()
        for cell, (before, after) in event.get("seals", {}).items():
            if before not in (UNREAD, self._sealed.get(cell)):
                self._built_on_edits.append(f"{cell} had been edited when event {event['number']} changed it")
            self._sealed[cell] = after

    def discrepancies(self, session: Session, owner: Chained) -> Iterator[str]:
        stored = {cell: seal(owner, cell, value) for cell, value in stored_cells(session, owner)}
        if stored.get(_SEED) != self._sealed.get(_SEED):
            yield f"{_SEED} differs from the trail, so no other seal can be checked"
            return
        yield from self._built_on_edits
        for cell in stored | self._sealed:
            if stored.get(cell) != self._sealed.get(cell):
                yield f"{cell} differs from the trail"
