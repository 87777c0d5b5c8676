"""A small change to a trial in two statements and no wait for its lock. For PostgreSQL.

One statement reads all that the change is expected to need. The change then runs against those answers,
with its writes held back. A second statement makes them all, if it gets the trial's lock at once and the
head of the audit chain has not moved. Anything else raises `NeedsLock`, and nothing has been written.
"""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import Any

from psycopg.errors import UniqueViolation
from sqlalchemy import CTE, ColumnElement, Connection, bindparam, exists, insert, select, update

from app.storage.prepared import Lookup, Parameters, Query, Write, compiled, fetch_one
from app.storage.tables import Trial

_DIALECT = "postgresql"


class NeedsLock(Exception):
    """The change should be run again, in a transaction under the trial's lock."""


class Rehearsal:
    def __init__(self, connection: Connection, foreseen: Sequence[Lookup]) -> None:
        """`connection` must commit each statement by itself."""
        self._connection, self._held = connection, dict[Write, Parameters]()
        parameters = _numbered([dict(lookup.parameters) for lookup in foreseen])
        values = iter(fetch_one(connection, _reading(tuple(lookup.query for lookup in foreseen)), parameters))
        self._answers = {lookup: tuple(islice(values, lookup.query.width)) for lookup in foreseen}

    def answer(self, lookup: Lookup) -> Any:
        # After a write, the answer could be out of date.
        if self._held or lookup not in self._answers:
            raise NeedsLock
        row = self._answers[lookup]
        return None if row.count(None) == len(row) else row

    def hold(self, write: Write, rows: tuple[Parameters, ...]) -> None:
        # The parts of one statement do not see each other's rows.
        if len(rows) != 1 or any(held.table is write.table for held in self._held):
            raise NeedsLock
        self._held[write] = rows[0]

    def commit(self, trial_id: str, audit_head: str) -> None:
        """`audit_head` is the one that was read."""
        if not self._held:
            return
        parameters = _numbered(list(self._held.values())) | {"trial": trial_id, "head": audit_head}
        try:
            if fetch_one(self._connection, _writing(tuple(self._held)), parameters) is None:
                raise NeedsLock
        except UniqueViolation:
            # A request that changed nothing has kept its reply under the same Idempotency-Key.
            raise NeedsLock from None


def _numbered(parts: Sequence[Parameters]) -> dict[str, Any]:
    return {f"{part}_{name}": value for part, own in enumerate(parts) for name, value in own.items()}


@cache
def _reading(queries: tuple[Query, ...]) -> str:
    parts = (query.sql[_DIALECT].replace("%(", f"%({part}_") for part, query in enumerate(queries))
    joins = " ".join(f"LEFT JOIN ({sql}) AS part_{part} ON true" for part, sql in enumerate(parts))
    return f"SELECT * FROM (SELECT) AS one_row {joins}"


@cache
def _writing(writes: tuple[Write, ...]) -> str:
    unchanged = select(Trial.id).where(Trial.id == bindparam("trial"), Trial.audit_head == bindparam("head"))
    claim = unchanged.with_for_update(skip_locked=True).cte("claim")
    parts = (_only_if(exists(claim.select()), write, part) for part, write in enumerate(writes))
    return compiled(claim.select().add_cte(*parts))[_DIALECT]


def _only_if(claimed: ColumnElement[bool], write: Write, part: int) -> CTE:
    table = write.table
    values = {
        name: bindparam(f"{part}_{name}", type_=table.c[name].type)
        for name in write.changed or table.c.keys()
    }
    if write.changed:
        return update(table).where(table.c.id == bindparam(f"{part}_target"), claimed).values(values).cte()
    return insert(table).from_select(list(values), select(*values.values()).where(claimed)).cte()
