"""Connections and transactions, the same on SQLite and PostgreSQL."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url, text
from sqlalchemy.orm import Session

from app.errors import Invalid, Unavailable
from app.resources import MIGRATIONS
from app.settings import Settings
from app.storage.tables import SERVICE, Service

LOCK_WAIT_SECONDS = 60
_CONNECT_SECONDS = 2
_MIGRATION_LOCK = 0x707369
_DOWN_OR_BUSY = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
_SQLITE_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    # Without it, INSERT OR REPLACE passes an append-only trigger.
    "recursive_triggers=ON",
)


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "psitrial.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        raise Invalid(
            "PSITRIAL_DATABASE_URL must look like postgresql://user:password@host/database"
        ) from None
    return url.set(drivername="postgresql+psycopg") if url.drivername.startswith("postgres") else url


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = database_url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite(self.url) if self.is_sqlite else _postgresql(self.url, 12)
        self._writer = self.engine.execution_options(writes=True)
        # A pool of its own, so that requests that wait for a lock cannot keep others from reading.
        self._reader = (
            self.engine if self.is_sqlite else _postgresql(self.url, 6, isolation_level="REPEATABLE READ")
        )
        # SQLite's own wait is a poll with growing pauses; threads of one process queue here instead.
        self._turn: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits at the end, unless there was an error. On PostgreSQL the caller locks what it changes."""
        with _or_unavailable(), self._turn, Session(self._writer, expire_on_commit=False) as session:
            yield session
            session.commit()

    @contextmanager
    def write_service(self) -> Iterator[tuple[Session, Service]]:
        """A write that belongs to no trial, under the service's own lock."""
        with self.write() as session:
            yield session, session.get_one(Service, SERVICE, with_for_update=True)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent view, which blocks no writer."""
        with _or_unavailable(), Session(self._reader) as session:
            yield session

    def migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        try:
            connection = self._writer.connect()
        except exc.DBAPIError as error:
            raise Unavailable(f"cannot open the database: {error.orig}") from None
        with connection, connection.begin():
            if not self.is_sqlite:
                connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")

    def close(self) -> None:
        self.engine.dispose()
        self._reader.dispose()


@contextmanager
def _or_unavailable() -> Iterator[None]:
    try:
        yield
    except _DOWN_OR_BUSY as error:
        raise Unavailable("the database is down or busy; try again, with the same Idempotency-Key") from error


def _sqlite(url: URL) -> Engine:
    path = Path(str(url.database))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The file holds the seeds and the unissued slots. Opening one that exists would drop our locks on it.
    if not path.exists():
        path.touch(mode=0o600)
    engine = create_engine(
        url,
        connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # SQLite ignores FOR UPDATE, so a write takes the whole database's lock from its first statement.
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
        )

    return engine


def _postgresql(url: URL, connections: int, **options: Any) -> Engine:
    patience = {
        "connect_timeout": _CONNECT_SECONDS,
        "tcp_user_timeout": 5_000,
        "keepalives_idle": 5,
        "keepalives_interval": 1,
        "options": f"{url.query.get('options', '')} -c lock_timeout={LOCK_WAIT_SECONDS}s",
    }
    return create_engine(
        url,
        connect_args=patience,
        pool_size=connections,
        max_overflow=0,
        pool_use_lifo=True,
        pool_pre_ping=True,
        hide_parameters=True,
        **options,
    )
