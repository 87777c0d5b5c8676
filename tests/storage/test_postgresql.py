"""PostgreSQL as it is really deployed: pooled, replicated, oddly configured, frozen or full."""

import os
import secrets
import time
from contextlib import closing

import pytest
from sqlalchemy import text

from psitrial.errors import Unavailable
from psitrial.service.settings import Settings
from psitrial.service.storage.backup import back_up
from psitrial.service.storage.database import Database
from tests.api.trials import problem, slots
from tests.builders import document
from tests.clusters import Clusters
from tests.drills import Race
from tests.serving import ADMIN_TOKEN, bearer, connected, until

pytestmark = [
    pytest.mark.drill,
    pytest.mark.slow,
    pytest.mark.database,
    pytest.mark.skipif(
        not os.environ.get("PSITRIAL_TEST_DATABASE_URL"), reason="runs with the tests on PostgreSQL"
    ),
]


@pytest.fixture(scope="module")
def clusters():
    with Clusters() as clusters:
        yield clusters


@pytest.fixture(scope="module")
def primary(clusters):
    return clusters.primary()


@pytest.fixture
def name(primary):
    primary.sql(f"CREATE DATABASE {(name := 'trial_' + secrets.token_hex(4))}")
    return name


@pytest.fixture
def at(tmp_path):
    common = {"data_dir": tmp_path / "data", "admin_token": ADMIN_TOKEN, "metrics_token": "scraper"}
    return lambda url, **more: Settings(database_url=url, **common, **more)


def refusal(api, trial):
    return problem(api.post(f"{trial}/next-allocation", json={"participants": ["refused"]}), 503)["detail"]


def test_racing_clients_are_served_through_pgbouncer_and_a_backup_is_not(
    clusters, primary, name, at, tmp_path
):
    settings = at(clusters.pooler_of(primary).url(name))
    with connected(settings) as api:
        race = Race(str(api.base_url), participants=40)
        race.run(clients=6)
        with pytest.raises(Unavailable, match="pooler"):
            back_up(settings, tmp_path / "backup")
        assert race.check() == 40


def test_a_failover_is_a_503_until_the_standby_is_promoted_and_loses_nothing(clusters, at):
    first = clusters.primary()
    second = clusters.standby_of(first)
    with connected(at(f"postgresql://postgres@{second.address},{first.address}/postgres")) as api:
        trial = api.create(document())
        allocated = slots(api, trial, "1")
        until(lambda: second.sql("SELECT count(*) FROM participants"))
        first.stop()
        assert "read-only" in refusal(api, trial)
        assert [api.get(route).status_code for route in ("/health", "/ready")] == [503, 503]
        second.sql("SELECT pg_promote()")
        assert slots(api, trial, "1", "2")[:1] == allocated
        assert api.get("/ready").status_code == 200
        assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_a_server_that_turns_read_only_under_open_connections_is_a_503(primary, name, at):
    def set_read_only(value):
        primary.sql(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        primary.sql("SELECT pg_reload_conf()")
        until(lambda: primary.sql("SHOW default_transaction_read_only") == value)

    with connected(at(primary.url(name))) as api:
        trial = api.create(document())
        set_read_only("on")
        try:
            assert "read-only" in refusal(api, trial)
            assert "read-only" in problem(api.get("/health"), 503)["detail"]
        finally:
            set_read_only("off")
        assert slots(api, trial, "1")[0]["sequence"] == 1


def test_a_frozen_server_is_a_503_in_bounded_time_and_a_full_disk_is_named(primary, name, at):
    with connected(at(primary.url(name) + "?connect_timeout=2", database_wait_seconds=0.2)) as api:
        trial = api.create(document())
        with primary.frozen():
            started = time.monotonic()
            assert "stopped answering" in refusal(api, trial)
            assert time.monotonic() - started < 30
            assert "psitrial_database_up 0" in api.get("/metrics", headers=bearer("scraper")).text

        # The server's own error for a full disk.
        full = "BEGIN RAISE EXCEPTION USING ERRCODE = 'disk_full'; END"
        primary.sql(f"CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $${full}$$", name)
        primary.sql("CREATE TRIGGER no_room BEFORE INSERT ON participants EXECUTE FUNCTION no_room()", name)
        assert "disk is full" in refusal(api, trial)
        primary.sql("DROP TRIGGER no_room ON participants", name)
        assert slots(api, trial, "1")[0]["sequence"] == 1


def test_the_servers_defaults_do_not_decide_isolation_durability_or_encoding(primary, name, at):
    odd = {
        "default_transaction_isolation": "serializable",
        "synchronous_commit": "off",
        "client_encoding": "LATIN1",
    }
    for setting, value in odd.items():
        primary.sql(f"ALTER DATABASE {name} SET {setting} = '{value}'")
    with closing(Database(at(primary.url(name)))) as database, database.write() as session:
        shown = [session.scalar(text(f"SHOW {s}")) for s in ("transaction_isolation", *list(odd)[1:])]
    assert shown == ["read committed", "on", "UTF8"]


def test_a_new_database_must_be_in_utf8_and_one_that_is_in_use_gets_a_warning(primary, at, caplog):
    primary.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with closing(Database(at(primary.url("latin")))) as database:
        with pytest.raises(Unavailable, match="LATIN1"):
            database.migrate()
        primary.sql("CREATE TABLE trials ()", "latin")
        database.migrate("base")
    assert "restore it into one with ENCODING 'UTF8'" in caplog.text


def test_a_backup_keeps_the_urls_options(primary, name, at, tmp_path):
    primary.sql("CREATE TABLE secret (); CREATE ROLE outsider", name)
    hosts = f"postgresql://postgres:pass%20word@127.0.0.1:{primary.port},{primary.address}/{name}"
    assert back_up(at(f"{hosts}?options=-c%20work_mem%3D8MB"), tmp_path / "whole")[0].stat().st_size
    with pytest.raises(Unavailable, match="permission denied"):
        back_up(at(f"{primary.url(name)}?options=-c%20role%3Doutsider"), tmp_path / "refused")
