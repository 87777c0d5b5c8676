"""A consistent copy of the database and the signing key, taken while the service runs."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL

from app.errors import Conflict, NotFound, Unavailable
from app.settings import Settings
from app.storage.database import database_url
from app.storage.keys import KEY_FILE, is_supplied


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
        with (
            closing(sqlite3.connect(str(url.database))) as live,
            closing(sqlite3.connect(folder / "psitrial.db")) as copy,
        ):
            live.backup(copy)
    else:
        _dump(url, folder / "psitrial.dump")
    if not is_supplied(settings) and (settings.data_dir / KEY_FILE).exists():
        shutil.copy(settings.data_dir / KEY_FILE, folder)
    return sorted(folder.iterdir())


def _dump(url: URL, file: Path) -> None:
    if shutil.which("pg_dump") is None:
        raise Unavailable("pg_dump is not installed; install PostgreSQL's client programs")
    # The password travels in the environment, where a process listing does not show it.
    address = url._replace(drivername="postgresql", password=None).render_as_string()
    environment = os.environ | ({"PGPASSWORD": str(url.password)} if url.password else {})
    command = ["pg_dump", "--format=custom", "--no-owner", f"--file={file}", f"--dbname={address}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        file.unlink(missing_ok=True)
        raise Unavailable(f"pg_dump failed: {done.stderr.strip()}")
