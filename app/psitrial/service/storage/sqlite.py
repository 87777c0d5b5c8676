"""What is particular to SQLite."""

import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, event

from psitrial.errors import Unavailable
from psitrial.service.storage import failures
from psitrial.service.storage.queues import seconds_until

_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    # On macOS a plain fsync leaves the data in the drive's cache.
    "fullfsync=ON",
    "foreign_keys=ON",
    # Without it, INSERT OR REPLACE passes an append-only trigger.
    "recursive_triggers=ON",
    # In KiB. With the default, a large upload writes its pages out and reads them in again.
    "cache_size=-32000",
    # A statement of many rows keeps a journal, which would put participants in the system's temporary folder.
    "temp_store=MEMORY",
)
_NO_ROOM_BYTES = 1 << 20


class Sqlite:
    def __init__(self, url: URL, wait_seconds: float) -> None:
        self._path, self._wait_seconds = Path(str(url.database)), wait_seconds
        if self._path.is_dir():
            raise Unavailable(f"cannot open the database: {self._path} is a folder")
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The file holds the seeds and the unissued slots. Opening one that exists would drop our locks on it.
        if not self._path.exists():
            self._path.touch(mode=0o600)
        self._lock, self._turn = FileLock(f"{self._path}-lock"), threading.Lock()
        self.reader = self.writer = create_engine(
            url,
            connect_args={"timeout": wait_seconds, "isolation_level": None},
            max_overflow=-1,
            hide_parameters=True,
            insertmanyvalues_page_size=100,
        )
        # Many rows to a statement, which SQLite takes in about half the time. On PostgreSQL it is slower.
        self.writer.dialect.use_insertmanyvalues_wo_returning = True
        event.listen(self.writer, "connect", _configure)
        event.listen(self.writer, "begin", self._begin)

    def _begin(self, connection: Connection) -> None:
        deadline = connection.get_execution_options().get("writes_by")
        seconds = self._wait_seconds if deadline is None else seconds_until(deadline)
        connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * seconds:.0f}")
        # SQLite ignores FOR UPDATE, so a write takes the whole database's lock from its first statement.
        connection.exec_driver_sql("BEGIN" if deadline is None else "BEGIN IMMEDIATE")

    @contextmanager
    def writing(self, deadline: float) -> Iterator[None]:
        """SQLite checkpoints inside COMMIT, after it has let go of its own lock. Up to 3.51.2, a write at
        that instant can corrupt the file (the WAL-reset bug), so this lock lasts until COMMIT returns.
        """
        if not self._path.exists():
            raise Unavailable(failures.DOWN)
        with ExitStack() as held:
            # One thread of a process polls the file. Many would slow down the one that writes.
            if not self._turn.acquire(timeout=seconds_until(deadline)):
                raise Unavailable(failures.BUSY)
            held.callback(self._turn.release)
            try:
                self._lock.acquire(timeout=seconds_until(deadline), poll_interval=0.002)
            except Timeout:
                raise Unavailable(failures.BUSY) from None
            except OSError as error:
                raise Unavailable(self.cause(error) or failures.DOWN) from error
            held.callback(self._lock.release)
            yield

    @contextmanager
    def migrating(self, deadline: float) -> Iterator[Connection]:
        writer = self.writer.execution_options(writes_by=deadline)
        with self.writing(deadline), writer.begin() as connection:
            yield connection

    def cause(self, error: BaseException | None) -> str | None:
        if not isinstance(error, sqlite3.OperationalError | OSError):
            return None
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return failures.BUSY
        if code == sqlite3.SQLITE_READONLY:
            return failures.READ_ONLY
        # With no room for the WAL's index, the error is one of I/O.
        no_room = self._path.exists() and shutil.disk_usage(self._path.parent).free < _NO_ROOM_BYTES
        return failures.FULL if code == sqlite3.SQLITE_FULL or no_room else failures.DOWN

    def is_read_only(self, connection: Connection) -> bool:
        return False

    def size(self, connection: Connection) -> int:
        return self._path.stat().st_size


def _configure(connection: Any, _: Any) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
