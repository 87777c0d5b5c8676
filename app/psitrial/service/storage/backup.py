"""A consistent copy of the database and the signing key, taken while the service runs, and put back."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from sqlalchemy import URL

from psitrial.errors import Conflict, NotFound, Unavailable
from psitrial.service.settings import Settings
from psitrial.service.storage import postgresql
from psitrial.service.storage.database import database_url
from psitrial.service.storage.keys import KEY_FILE, is_supplied

_SQLITE_FILE, _DUMP_FILE = "psitrial.db", "psitrial.dump"
_PROBES = 4


def back_up(settings: Settings, folder: Path) -> list[Path]:
    """Fill a new folder, and return what is in it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Conflict(f"{folder} exists already; name a new folder, so that no backup is overwritten")
    url = database_url(settings)
    if url.get_backend_name() == "sqlite" and not Path(str(url.database)).is_file():
        raise NotFound(f"there is no database at {url.database}; set PSITRIAL_DATA_DIR")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    if url.get_backend_name() == "sqlite":
        _copy(Path(str(url.database)), folder / _SQLITE_FILE)
    else:
        try:
            _run("pg_dump", url, "--format=custom", f"--file={folder / _DUMP_FILE}")
        except Unavailable:
            (folder / _DUMP_FILE).unlink(missing_ok=True)
            raise
    if not is_supplied(settings) and (settings.data_dir / KEY_FILE).exists():
        shutil.copy(settings.data_dir / KEY_FILE, folder)
    return sorted(folder.iterdir())


def put_back(settings: Settings, folder: Path) -> None:
    """Into an empty database. A key that is in place stays, since it may be newer than the backup's."""
    url = database_url(settings)
    is_sqlite = url.get_backend_name() == "sqlite"
    if not (file := folder / (_SQLITE_FILE if is_sqlite else _DUMP_FILE)).is_file():
        raise NotFound(
            f"there is no {file}; name a folder that `psitrial backup` made of this kind of database"
        )
    if is_sqlite:
        path = Path(str(url.database))
        # SQLite would replay an old -wal file into the copy.
        if taken := [old for end in ("", "-wal") if (old := Path(f"{path}{end}")).exists()]:
            raise Conflict(f"{taken[0]} exists; move it away, or restore into a new PSITRIAL_DATA_DIR")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _copy(file, path)
    else:
        if _ask(url, "SELECT to_regclass('service')") != [None]:
            raise Conflict("the database has psitrial's tables already; restore into an empty one")
        _run("pg_restore", url, "--single-transaction", "--no-privileges", str(file))
    if (
        not is_supplied(settings)
        and (folder / KEY_FILE).exists()
        and not (settings.data_dir / KEY_FILE).exists()
    ):
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copy(folder / KEY_FILE, settings.data_dir)


def _copy(source: Path, target: Path) -> None:
    target.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        target.unlink()
        raise Unavailable(f"cannot copy {source}: {error}") from None


def _ask(url: URL, question: str, connections: int = 1) -> list[object]:
    """The answer on each of so many connections, which are open at once."""
    options: dict[str, Any] = {"connect_timeout": 10} | postgresql.parameters(url)
    try:
        with ExitStack() as stack:
            opened = [
                stack.enter_context(psycopg.connect(**options, autocommit=True)) for _ in range(connections)
            ]
            return [connection.execute(question).fetchall()[0][0] for connection in opened]
    except psycopg.Error as error:
        raise Unavailable(f"cannot open the database: {error}") from None


def _run(program: str, url: URL, *arguments: str) -> None:
    if shutil.which(program) is None:
        raise Unavailable(f"{program} is not installed; install PostgreSQL's client programs")
    # Both programs empty `search_path` for their session, which a pooler would then hand to the service.
    if len(set(_ask(url, "SELECT pg_backend_pid()", _PROBES))) < _PROBES:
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
