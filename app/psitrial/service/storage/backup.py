"""A consistent copy of the database and the signing key, taken while the service runs, and put back."""

import hashlib
import os
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from sqlalchemy import URL, Connection, NullPool, create_engine, inspect

from psitrial.errors import Conflict, Invalid, NotFound, Unavailable
from psitrial.service.settings import Settings
from psitrial.service.storage import postgresql
from psitrial.service.storage.database import Database, database_url
from psitrial.service.storage.keys import KEY_FILE, is_absent, is_supplied, keep_key
from psitrial.service.storage.restore_mark import IN_PLACE, MARK, mark, marked_backup
from psitrial.service.storage.tables import Service

_SQLITE_FILE, _DUMP_FILE = "psitrial.db", "psitrial.dump"
_PROBES = 4
_ELSEWHERE = "move the file away, or restore into a new PSITRIAL_DATA_DIR"


def back_up(settings: Settings, folder: Path) -> list[Path]:
    """Fill a new folder, and return what is in it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Conflict(f"{folder} exists already; name a new folder, so that no backup is overwritten")
    url = database_url(settings)
    is_sqlite = url.get_backend_name() == "sqlite"
    if is_sqlite and not Path(str(url.database)).is_file():
        raise NotFound(f"there is no database at {url.database}; set PSITRIAL_DATA_DIR")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    file = folder / (_SQLITE_FILE if is_sqlite else _DUMP_FILE)
    try:
        if is_sqlite:
            _copy(Path(str(url.database)), file)
        else:
            _run("pg_dump", url, "--format=custom", f"--exclude-table={MARK.name}", f"--file={file}")
    except Unavailable:
        file.unlink(missing_ok=True)
        raise
    if not is_supplied(settings) and (settings.data_dir / KEY_FILE).exists():
        shutil.copy(settings.data_dir / KEY_FILE, folder)
    return sorted(folder.iterdir())


def put_back(settings: Settings, folder: Path) -> None:
    """Into an empty database, which is left marked. After an interruption it can be run again."""
    url = database_url(settings)
    is_sqlite = url.get_backend_name() == "sqlite"
    if not (file := folder / (_SQLITE_FILE if is_sqlite else _DUMP_FILE)).is_file():
        raise NotFound(
            f"there is no {file}; name a folder that `psitrial backup` made of this kind of database"
        )
    path = Path(str(url.database))
    # SQLite would replay an old -wal file into the copy.
    if is_sqlite and not path.exists() and (log := Path(f"{path}-wal")).exists():
        raise Conflict(f"{log} exists; {_ELSEWHERE}")
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    if _claim(settings, digest):
        if is_sqlite:
            _copy_marked(file, path, digest)
        else:
            _run("pg_restore", url, "--single-transaction", "--no-privileges", str(file))
    # A key that is in place stays, since it may be newer than the backup's.
    if is_absent(settings) and (folder / KEY_FILE).exists():
        keep_key(settings, (folder / KEY_FILE).read_bytes())


def mark_in_place(settings: Settings) -> None:
    """For a database that was restored by other means."""
    with closing(Database(settings)) as database, database.altering() as connection:
        if not _has_tables(connection):
            raise NotFound(
                "this database has none of psitrial's tables; check the settings, or name a backup"
            )
        mark(connection, marked_backup(connection) or IN_PLACE)


def _claim(settings: Settings, digest: str) -> bool:
    """Mark the database, and say whether the backup has yet to be copied into it."""
    with closing(Database(settings)) as database:
        taken = Conflict(
            f"{database.url.database} exists; {_ELSEWHERE}"
            if database.is_sqlite
            else "the database has psitrial's tables already; restore into an empty one"
        )
        try:
            with database.altering() as connection:
                # SQLite's copy replaces all that the file holds.
                others = database.is_sqlite and set(inspect(connection).get_table_names()) - {MARK.name}
                is_empty = not (others or _has_tables(connection))
                if not is_empty and marked_backup(connection) != digest:
                    raise taken
                mark(connection, digest)
                return is_empty
        except Unavailable as error:
            # The file that was left by a crash may be no database any more.
            raise Unavailable(f"{error.detail}; {_ELSEWHERE}") if database.is_sqlite else error from None


def _has_tables(connection: Connection) -> bool:
    return inspect(connection).has_table(Service.__tablename__)


def _copy_marked(source: Path, target: Path, digest: str) -> None:
    """SQLite's copy replaces the target in one transaction, so the mark must come with it."""
    draft = Path(f"{target}-restoring")
    for left in target.parent.glob(f"{draft.name}*"):
        left.unlink()
    try:
        _copy(source, draft)
        with create_engine(
            URL.create("sqlite", database=str(draft)), poolclass=NullPool
        ).begin() as connection:
            if not _has_tables(connection):
                raise Invalid(f"{source} has none of psitrial's tables; its backup may not have finished")
            mark(connection, digest)
        _copy(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    target.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        raise Unavailable(f"cannot copy {source}: {error}") from None


def _is_pooled(url: URL) -> bool:
    """Whether connections that are open at once share a process of the server."""
    options: dict[str, Any] = {"connect_timeout": 10} | postgresql.parameters(url)
    try:
        with ExitStack() as stack:
            opened = [
                stack.enter_context(psycopg.connect(**options, autocommit=True)) for _ in range(_PROBES)
            ]
            return len({each.execute("SELECT pg_backend_pid()").fetchone() for each in opened}) < _PROBES
    except psycopg.Error as error:
        raise Unavailable(f"cannot open the database: {error}") from None


def _run(program: str, url: URL, *arguments: str) -> None:
    if shutil.which(program) is None:
        raise Unavailable(f"{program} is not installed; install PostgreSQL's client programs")
    # Both programs empty `search_path` for their session, which a pooler would then hand to the service.
    if _is_pooled(url):
        raise Unavailable(
            f"{program} cannot go through a pooler; set PSITRIAL_DATABASE_URL to the server itself"
        )
    options = postgresql.parameters(url)
    if program == "pg_restore":
        options.setdefault("target_session_attrs", "read-write")
    # The password travels in the environment, where a process listing does not show it.
    environment = os.environ | ({"PGPASSWORD": options.pop("password")} if "password" in options else {})
    command = [program, "--no-owner", "--no-password", f"--dbname={make_conninfo(**options)}", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Unavailable(f"{program} failed: {done.stderr.strip()}")
