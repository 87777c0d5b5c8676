"""Races, crashes and a database that goes away."""

import socket
import threading
from contextlib import suppress

import pytest
from sqlalchemy import make_url

from tests.api.trials import problem, slots
from tests.builders import document
from tests.drills import Race
from tests.load import Load, at_rate
from tests.serving import Api, ServerProcess, connected


@pytest.mark.drill
def test_two_workers_keep_every_promise_to_racing_clients_and_through_kills(settings):
    with ServerProcess(settings, workers=2) as server:
        race = Race(server.url, participants=300)
        race.run(clients=32)
        assert race.check() == 300

        with Api(server.url) as api:
            load = Load(api)
            at_rate(load.allocate, server.port, rate=80, seconds=2)
            assert load.check() == 160

        crashes = Race(server.url, participants=100_000)
        crashes.run(clients=8, meanwhile=lambda: crashes.kill_repeatedly(server, times=2))
        assert crashes.check() > 10
        assert crashes.promises.interrupted > 0


class Relay:
    """Stands between the service and PostgreSQL, so that a test can take the database away."""

    def __init__(self, address):
        self.address, self.up, self.sockets = address, True, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                if not self.up:
                    near.close()
                    continue
                far = socket.create_connection(self.address)
                self.sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    @staticmethod
    def _copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def cut(self, *more):
        self.up = False
        for end in (*self.sockets, *more):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()


def assert_unavailable(api, trial):
    refusal = api.post(f"{trial}/next-allocation", json={"participants": ["2"]})
    problem(refusal, 503)
    assert refusal.headers["Retry-After"]
    problem(api.get("/health"), 503)


def test_postgresql_going_away_is_a_503_until_it_is_back(settings):
    if settings.database_url is None:
        pytest.skip("needs PSITRIAL_TEST_DATABASE_URL")
    url = make_url(settings.database_url.get_secret_value())
    relay = Relay((url.host, url.port or 5432))
    relayed = url.set(host="127.0.0.1", port=relay.listener.getsockname()[1]).render_as_string(
        hide_password=False
    )
    try:
        with connected(type(settings)(**settings.model_dump() | {"database_url": relayed})) as api:
            trial = api.create(document())
            slots(api, trial, "1")
            relay.cut()
            assert_unavailable(api, trial)
            relay.up = True
            assert slots(api, trial, "2")[0]["sequence"] == 2
    finally:
        relay.cut(relay.listener)


def test_sqlites_disk_going_away_is_a_503_until_it_is_back(settings):
    with connected(settings.model_copy(update={"database_url": None})) as api:
        trial = api.create(document())
        slots(api, trial, "1")
        api.service.database.close()
        away = settings.data_dir.rename(settings.data_dir.with_name("away"))
        assert_unavailable(api, trial)
        away.rename(settings.data_dir)
        assert slots(api, trial, "2")[0]["sequence"] == 2
