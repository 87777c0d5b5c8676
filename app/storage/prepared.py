"""Statements on the path of every allocation, compiled once and run on the driver's own connection.

For such small statements SQLAlchemy's work per call is three times the driver's. They take and give text,
numbers and bytes only, which need no conversion.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from sqlalchemy import ClauseElement, Connection, Select, bindparam, insert, update
from sqlalchemy.dialects.postgresql import psycopg
from sqlalchemy.dialects.sqlite import pysqlite
from sqlalchemy.orm import Session

from app.storage.tables import Base

Parameters = Mapping[str, Any]


class StandIn(Protocol):
    """Takes statements in the database's place."""

    def answer(self, lookup: "Lookup") -> Any: ...

    def hold(self, write: "Write", rows: tuple[Parameters, ...]) -> None: ...


Link = Session | Connection | StandIn


def compiled(statement: ClauseElement) -> dict[str, str]:
    """By the dialect's name."""
    dialects = pysqlite.dialect(paramstyle="named"), psycopg.dialect()  # type: ignore[no-untyped-call]
    return {dialect.name: str(statement.compile(dialect=dialect)) for dialect in dialects}


def fetch_one(connection: Connection, sql: str, parameters: Parameters) -> Any:
    cursor = connection.connection.cursor()
    cursor.execute(sql, parameters)
    return cursor.fetchone()


class Query:
    """For one row at most. Call it with its parameters."""

    def __init__(self, statement: Select[*tuple[Any, ...]]) -> None:
        self.sql, self.width = compiled(statement), len(statement.selected_columns)

    def __call__(self, **parameters: str) -> "Lookup":
        return Lookup(self, tuple(parameters.items()))


class Lookup(NamedTuple):
    query: Query
    parameters: tuple[tuple[str, str], ...]

    def row(self, link: Link) -> Any:
        """Or None."""
        if isinstance(link, Session):
            link.flush()
            link = link.connection()
        if not isinstance(link, Connection):
            return link.answer(self)
        return fetch_one(link, self.query.sql[link.dialect.name], dict(self.parameters))


class Write:
    """Inserts whole rows, or sets the `changed` columns of the row whose id is `target`."""

    def __init__(self, model: type[Base], changed: tuple[str, ...] = ()) -> None:
        self.table, self.changed = model.metadata.tables[model.__tablename__], changed
        self._sql = compiled(
            update(self.table)
            .where(self.table.c.id == bindparam("target"))
            .values({name: bindparam(name) for name in changed})
            if changed
            else insert(self.table)
        )

    def run(self, link: Session | StandIn, *rows: Parameters) -> None:
        if not isinstance(link, Session):
            link.hold(self, rows)
            return
        connection = link.connection()
        cursor, sql = connection.connection.cursor(), self._sql[connection.dialect.name]
        if len(rows) == 1:
            cursor.execute(sql, rows[0])
        else:
            cursor.executemany(sql, rows)
