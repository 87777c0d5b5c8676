"""Servers and databases for tests and benchmarks, and a client that plays the people of a trial."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
from sqlalchemy import create_engine, make_url, text

from psitrial.service.server import running
from psitrial.service.settings import Settings
from psitrial.service.trials.stored.service import Service

ADMIN_TOKEN = "test-admin-token"
SOURCE = Path(__file__).parent.parent / "app"
RECEIVERS = set()  # the addresses of the tests' own, which alone are sent webhooks


@contextmanager
def fresh_settings(data_dir, server_url=None):
    """On PostgreSQL if `server_url` or PSITRIAL_TEST_DATABASE_URL names one, in a database made for this."""
    server_url = os.environ.get("PSITRIAL_TEST_DATABASE_URL") if server_url is None else server_url
    if not server_url:
        yield Settings(data_dir=data_dir, admin_token=ADMIN_TOKEN, database_url=None, smtp_host=None)
        return
    url, name = make_url(server_url), f"psitrial_test_{secrets.token_hex(6)}"
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
        try:
            own = url.set(database=name).render_as_string(hide_password=False)
            yield Settings(data_dir=data_dir, admin_token=ADMIN_TOKEN, database_url=own, smtp_host=None)
        finally:
            connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()


class Api(httpx.Client):
    """Sends the admin's token, unless a request is given `headers=api.role(...)`."""

    def __init__(self, url, service=None):
        super().__init__(base_url=url, headers=bearer(ADMIN_TOKEN), timeout=120, trust_env=False)
        self.service = service

    def ok(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.is_success, response.text
        return response.json()

    def create(self, document):
        """The new trial's path."""
        return f"/trials/{self.ok('POST', '/trials', json=document)['id']}"

    def role(self, role, *trials, **more):
        ids = [trial.rpartition("/")[2] for trial in trials]
        return bearer(
            self.ok("POST", "/tokens", json={"name": f"the {role}", "role": role, "trials": ids} | more)[
                "token"
            ]
        )

    def allocate(self, trial, *ids, **options):
        return self.ok(
            "POST", f"{trial}/next-allocation", json={"participants": ids} if ids else None, **options
        )

    def report(self, trial, values, **more):
        """`values` by participant. Gives the response, whatever it is."""
        outcomes = [{"participant": participant, "values": found} for participant, found in values.items()]
        return self.post(f"{trial}/outcomes", json={"outcomes": outcomes, **more})

    def play(self, trial, outcome, cohorts=1_000):
        """Allocate and report whole cohorts, with `outcome(arm)` as values. Gives the last answer."""
        for _ in range(cohorts):
            answer = self.allocate(trial)
            if answer["status"] != "allocated":
                break
            values = {slot["participant"]: outcome(slot["arm"]) for slot in answer["allocations"]}
            self.report(trial, values).raise_for_status()
        return answer

    def pages(self, path, **options):
        items = []
        while path:
            page = self.ok("GET", path, **options)
            items, path = items + page["items"], page["next"]
        return items


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)


def invented(means, seed=0, names="xy"):
    """Normal outcomes with SD 1 around `means` by arm."""
    rng = np.random.default_rng(seed)
    return lambda arm: dict(zip(names, rng.normal(means[arm]).tolist(), strict=True))


@contextmanager
def connected(settings):
    """A server in this process. Its seeds are fixed, so that a test's trial is the same every time."""
    service = Service(settings, new_seed=lambda: b"test seed")
    with running(service) as url, Api(url, service) as api:
        yield api


def environment(settings, source=SOURCE):
    values = {
        "DATA_DIR": settings.data_dir,
        "ADMIN_TOKEN": settings.admin_token,
        "DATABASE_URL": settings.database_url,
    }
    mail = ("smtp_host", "smtp_port", "smtp_tls", "mail_from", "public_url")
    values |= {name.upper(): getattr(settings, name) for name in mail}
    plain = {
        name: value.get_secret_value() if hasattr(value, "get_secret_value") else value
        for name, value in values.items()
    }
    ours = {f"PSITRIAL_{name}": str(value or "") for name, value in plain.items()}
    return os.environ | ours | {"PYTHONPATH": str(source)}


def psitrial(*arguments, env=None):
    command = [sys.executable, "-m", "psitrial", *map(str, arguments)]
    env = env or os.environ | {"PYTHONPATH": str(SOURCE)}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300, check=False)


class ServerProcess:
    """`psitrial serve` in a process group of its own, which can be killed and started again."""

    def __init__(self, settings, workers=2, source=SOURCE):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url, self.settings, self.workers = f"http://127.0.0.1:{self.port}", settings, workers
        self.log, self.source = settings.data_dir.with_suffix(".log"), source

    def start(self):
        # The first two releases, which a benchmark may run, called the package `app`.
        package = "psitrial" if (self.source / "psitrial").is_dir() else "app"
        command = [sys.executable, "-m", package, "serve", f"--port={self.port}", f"--workers={self.workers}"]
        with self.log.open("a") as log:
            started = self.log.read_text().count("startup complete")
            env = environment(self.settings, self.source)
            self.process = subprocess.Popen(
                command, env=env, cwd=self.source, stdout=log, stderr=log, process_group=0
            )
        deadline = time.monotonic() + 240
        while self.log.read_text().count("startup complete") < started + self.workers or not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(self.log.read_text())
            time.sleep(0.05)

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
