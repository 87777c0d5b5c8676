"""Connections and transactions, the same on SQLite and PostgreSQL. Every wait in them has an end."""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, Connection, exc, make_url
from sqlalchemy.orm import Session

from psitrial.errors import Invalid, Unavailable
from psitrial.resources import MIGRATIONS
from psitrial.service.settings import Settings
from psitrial.service.storage import failures
from psitrial.service.storage.postgresql import Postgresql
from psitrial.service.storage.queues import Queues
from psitrial.service.storage.sqlite import Sqlite
from psitrial.service.storage.tables import SERVICE, Service

_MIGRATION_SECONDS = 3_600
_DRIVER = "postgresql+psycopg"


class Transaction(Session):
    """A session that writes. The audit trail listens to these."""


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "psitrial.db"))
    given = settings.database_url.get_secret_value()
    rest = given.partition("://")[2]
    try:
        if "," in rest.partition("?")[0].rpartition("@")[2].partition("/")[0]:
            return _with_several_hosts(f"postgresql://{rest}")
        url = make_url(given)
    except (exc.ArgumentError, ValueError, ProgrammingError):
        raise Invalid(
            "PSITRIAL_DATABASE_URL must look like postgresql://user:password@host/database"
        ) from None
    return url.set(drivername=_DRIVER) if url.drivername.startswith("postgres") else url


def _with_several_hosts(given: str) -> URL:
    """SQLAlchemy takes them only in the query."""
    query = {name: str(value) for name, value in conninfo_to_dict(given).items()}
    hosts, ports = query["host"].split(","), query.pop("port", "").split(",")
    ports *= len(hosts) // len(ports)
    user, password, database = (query.pop(name, None) for name in ("user", "password", "dbname"))
    query["port"] = ",".join(port or "5432" for port in ports)
    return URL.create(_DRIVER, user, password, database=database, query=query)


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url, self._wait_seconds = database_url(settings), settings.database_wait_seconds
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._backend = (Sqlite if self.is_sqlite else Postgresql)(self.url, self._wait_seconds)
        self.engine = self._backend.writer
        self._writers, self._readers = Queues(at_once=1), Queues(at_once=2)

    @contextmanager
    def write(self, queue: Hashable | None = None) -> Iterator[Session]:
        """Commits at the end, unless there was an error. On PostgreSQL the caller locks what it changes.

        Those who will want the same lock name the same `queue`, and share one connection between them.
        """
        deadline = time.monotonic() + self._wait_seconds
        with (
            self._or_unavailable(),
            nullcontext() if queue is None else self._writers.turn(queue, deadline),
            self._backend.writing(deadline),
            Transaction(self.engine, expire_on_commit=False) as session,
        ):
            session.connection(execution_options={"writes_by": deadline})
            yield session
            session.commit()

    @contextmanager
    def write_service(self) -> Iterator[tuple[Session, Service]]:
        """A write that belongs to no trial, under the service's own lock."""
        with self.write(SERVICE) as session:
            yield session, session.get_one(Service, SERVICE, with_for_update=True)

    @contextmanager
    def read(self, queue: Hashable | None = None) -> Iterator[Session]:
        """One consistent view, which blocks no writer. Those in one `queue` share two connections."""
        deadline = time.monotonic() + self._wait_seconds
        with (
            self._or_unavailable(),
            nullcontext() if queue is None else self._readers.turn(queue, deadline),
            Session(self._backend.reader) as session,
        ):
            yield session

    def check(self) -> None:
        """Raises Unavailable unless it answers, and says that it would take a write."""
        with self.read() as session:
            session.get_one(Service, SERVICE)
            if self._backend.is_read_only(session.connection()):
                raise Unavailable(failures.READ_ONLY)

    def size(self) -> int:
        """In bytes."""
        with self.read() as session:
            return self._backend.size(session.connection())

    def migrate(self, revision: str = "head") -> None:
        from alembic import command
        from alembic.config import Config

        with self.altering() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, revision)

    @contextmanager
    def altering(self) -> Iterator[Connection]:
        """A transaction that may make or drop tables, on a database that may have none yet."""
        try:
            with self._backend.migrating(time.monotonic() + _MIGRATION_SECONDS) as connection:
                yield connection
        except exc.DBAPIError as error:
            raise Unavailable(f"cannot open the database: {error.orig}") from None

    def close(self) -> None:
        self._backend.writer.dispose()
        self._backend.reader.dispose()

    @contextmanager
    def _or_unavailable(self) -> Iterator[None]:
        try:
            yield
        except exc.TimeoutError as error:
            raise Unavailable(failures.CROWDED) from error
        except exc.DBAPIError as error:
            if (cause := self._backend.cause(error.orig)) is None:
                raise
            raise Unavailable(cause) from error
