"""PostgreSQL servers and PgBouncer of a test's own, on loopback ports, for it to freeze and to fail over."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.serving import until

_PATH = os.pathsep.join(
    [
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)),
    ]
)
# Neither runs as root.
_USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


def program(name):
    return shutil.which(name, path=_PATH) or pytest.skip(f"needs {name}")


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, _free_port()
        self.address = f"127.0.0.1:{self.port}"

    def url(self, database="postgres"):
        return f"postgresql://postgres@{self.address}/{database}"

    def sql(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    def start(self, *command):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, user=_USER, cwd=self.folder.parent, **quiet)
        until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, "it did not start"
        try:
            return self.sql("SELECT true")
        except psycopg.OperationalError:
            return False

    def stop(self):
        """At once, as in a crash."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    @contextmanager
    def frozen(self):
        """Its processes stand still, and its kernel goes on taking packets."""
        children = self.sql("SELECT array_agg(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        self._signal([self.process.pid, *children], signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal([self.process.pid, *children], signal.SIGCONT)

    @staticmethod
    def _signal(processes, number):
        for process in processes:
            with suppress(ProcessLookupError):
                os.kill(process, number)


class Clusters(ExitStack):
    """Leaving it stops all that it started."""

    def __enter__(self):
        self._root = Path(self.enter_context(tempfile.TemporaryDirectory()))
        if _USER:
            shutil.chown(self._root, _USER)
        return self

    def primary(self):
        folder = self._root / f"primary-{_free_port()}"
        self._run(
            program("initdb"),
            "-D",
            folder,
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        return self._started(folder)

    def standby_of(self, primary):
        folder = self._root / f"standby-{_free_port()}"
        self._run(
            program("pg_basebackup"), "-D", folder, "-d", primary.url(), "-R", "-N", "--checkpoint=fast"
        )
        return self._started(folder)

    def pooler_of(self, primary):
        """By transaction, and with fewer connections than the service has."""
        pooler = Server(self._root / "pgbouncer.ini")
        pooler.folder.write_text(
            f"[databases]\n* = host=127.0.0.1 port={primary.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {pooler.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
        )
        pooler.start(program("pgbouncer"), pooler.folder)
        self.callback(lambda: (pooler.process.kill(), pooler.process.wait()))
        return pooler

    def _run(self, *command):
        subprocess.run(command, user=_USER, cwd=self._root, check=True, capture_output=True)

    def _started(self, folder):
        server = Server(folder)
        server.start(program("postgres"), "-D", folder, "-p", str(server.port), "-h", "127.0.0.1", "-k", "")
        self.callback(server.stop)
        return server
