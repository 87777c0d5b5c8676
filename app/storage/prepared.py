"""Statements on the path of every allocation, compiled once and run on the driver's own connection.

For such small statements SQLAlchemy's work per call is three times the driver's. They take and give text,
integers and bytes only, which need no conversion. They share the session's transaction, but do not flush it.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ClauseElement, Connection
from sqlalchemy.dialects.postgresql import psycopg
from sqlalchemy.dialects.sqlite import pysqlite


class Prepared:
    def __init__(self, statement: ClauseElement) -> None:
        dialects = pysqlite.dialect(paramstyle="named"), psycopg.dialect()  # type: ignore[no-untyped-call]
        self._sql = {dialect.name: str(statement.compile(dialect=dialect)) for dialect in dialects}

    def rows(self, connection: Connection, parameters: Mapping[str, Any]) -> list[Any]:
        cursor = connection.connection.cursor()
        cursor.execute(self._sql[connection.dialect.name], parameters)
        return list(cursor.fetchall())

    def run(self, connection: Connection, *parameters: Mapping[str, Any]) -> None:
        """Once for each set of parameters."""
        cursor, sql = connection.connection.cursor(), self._sql[connection.dialect.name]
        if len(parameters) == 1:
            cursor.execute(sql, parameters[0])
        else:
            cursor.executemany(sql, parameters)
