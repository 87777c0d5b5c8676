"""What is particular to PostgreSQL. Nothing is kept in a server's session, so a pooler may stand in front."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import psycopg
from psycopg import errors
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, inspect, text
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.engine import ExceptionContext

from psitrial.errors import Invalid, Unavailable
from psitrial.service.storage import failures
from psitrial.service.storage.queues import seconds_until

log = logging.getLogger("psitrial")
WRITERS, READERS = 12, 6
_MIGRATION_LOCK = 0x707369
# So that a wait for a lock ends with the server's own answer.
_GRACE_SECONDS = 2
# The URL may override these.
_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 2,
    "tcp_user_timeout": 5_000,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "target_session_attrs": "read-write",
}
# A server may be set to acknowledge a commit before it is on disk.
_BEGIN_WRITE = text(
    "SELECT set_config('lock_timeout', :wait, true), CASE current_setting('synchronous_commit') "
    "WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
)


class _Silent(psycopg.OperationalError):
    pass


class _ImpatientConnection(psycopg.Connection[Any]):
    """A frozen server's kernel still acknowledges packets, so no timeout of TCP or libpq ends the wait."""

    patience_seconds = float("inf")

    def wait(self, gen: Any, *more: Any, **options: Any) -> Any:
        try:
            return super().wait(self._until_silent(gen), *more, **options)
        except _Silent:
            self.close()
            raise

    def _until_silent(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        try:
            wanted, heard = next(exchange), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() > heard + self.patience_seconds:
                    raise _Silent("the server does not answer")
                wanted = exchange.send(ready)
        except StopIteration as done:
            return done.value


def parameters(url: URL) -> dict[str, Any]:
    """As libpq takes them."""
    found = dict(PGDialect_psycopg().create_connect_args(url)[1])  # type: ignore[no-untyped-call]
    found.pop("context", None)
    return found


class Postgresql:
    def __init__(self, url: URL, wait_seconds: float) -> None:
        self._url, self._wait_seconds = url, wait_seconds
        self.writer = self._pooled(WRITERS, "READ COMMITTED")
        # A pool of its own, so that requests that wait for a lock cannot keep others from reading.
        self.reader = self._pooled(READERS, "REPEATABLE READ")
        event.listen(self.writer, "begin", _begin)

    def _pooled(self, connections: int, isolation: str) -> Engine:
        pool = {"pool_size": connections, "max_overflow": 0, "pool_timeout": self._wait_seconds}
        patience = self._wait_seconds + _GRACE_SECONDS
        return self._engine(isolation, patience, pool_use_lifo=True, pool_pre_ping=True, **pool)

    def _engine(self, isolation: str, patience: float, **pool: Any) -> Engine:
        engine = create_engine(self._url, isolation_level=isolation, hide_parameters=True, **pool)

        @event.listens_for(engine, "do_connect")
        def connect(dialect: Any, record: Any, arguments: Any, given: dict[str, Any]) -> Any:
            ours: dict[str, Any] = {"client_encoding": "UTF8", "prepare_threshold": None}
            connection = _ImpatientConnection.connect(*arguments, **_DEFAULTS | given | ours)
            connection.patience_seconds = patience
            return connection

        @event.listens_for(engine, "handle_error")
        def leave_a_standby(context: ExceptionContext) -> None:
            # New connections then look for the primary among the URL's hosts.
            if isinstance(context.original_exception, errors.ReadOnlySqlTransaction):
                context.is_disconnect = True

        return engine

    def writing(self, deadline: float) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def migrating(self, deadline: float) -> Iterator[Connection]:
        engine = self._engine("READ COMMITTED", seconds_until(deadline), poolclass=NullPool)
        with engine.begin() as connection:
            connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
            _check_encoding(connection)
            yield connection

    def cause(self, error: BaseException | None) -> str | None:
        if isinstance(error, errors.UntranslatableCharacter):
            raise Invalid("the database is not in UTF8, and cannot hold one of these characters") from None
        if isinstance(error, errors.ReadOnlySqlTransaction):
            return failures.READ_ONLY
        if not isinstance(error, psycopg.OperationalError | psycopg.InterfaceError):
            return None
        # libpq refuses a standby in words alone.
        if error.sqlstate is None and "read-only" in str(error):
            return failures.READ_ONLY
        causes: dict[type, str] = {
            errors.DiskFull: failures.FULL,
            errors.LockNotAvailable: failures.BUSY,
            errors.DeadlockDetected: failures.BUSY,
            errors.ConnectionTimeout: failures.SILENT,
            _Silent: failures.SILENT,
        }
        return causes.get(type(error), failures.DOWN)

    def is_read_only(self, connection: Connection) -> bool:
        if connection.scalar(text("SHOW transaction_read_only")) == "off":
            return False
        connection.invalidate()
        return True

    def size(self, connection: Connection) -> int:
        return int(connection.scalar(text("SELECT pg_database_size(current_database())")))


def _begin(connection: Connection) -> None:
    if (deadline := connection.get_execution_options().get("writes_by")) is not None:
        connection.execute(_BEGIN_WRITE, {"wait": f"{1000 * seconds_until(deadline):.0f}ms"})


def _check_encoding(connection: Connection) -> None:
    if (encoding := connection.scalar(text("SHOW server_encoding"))) == "UTF8":
        return
    problem = f"the database's encoding is {encoding}, which cannot be trusted with every name"
    if not inspect(connection).has_table("trials"):
        raise Unavailable(f"{problem}; create it with ENCODING 'UTF8'")
    log.warning("%s; back it up, and restore it into one with ENCODING 'UTF8'", problem)
