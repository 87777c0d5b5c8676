"""One trial's trouble is not another's, and every wait has an end."""

import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from filelock import FileLock
from sqlalchemy import event, text

from psitrial.errors import Unavailable
from psitrial.service.access.roles import ADMIN, Action, Actor
from psitrial.service.storage import queues
from psitrial.service.storage.database import Database
from tests.api.trials import act, problem, slots
from tests.builders import document
from tests.serving import connected, until


@contextmanager
def kept_busy(api, trial, step):
    """`step` is the service's `change` or `view`."""
    permit = Actor(ADMIN, ADMIN, ADMIN, None).permit(Action.STEER, trial.rpartition("/")[2])
    begun, done = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(step, permit, lambda _: (begun.set(), done.wait(60)))
        assert begun.wait(30)
        try:
            yield
        finally:
            done.set()


def waiting(queue):
    return sum(each.members for each in list(queue._queues.values()))


@pytest.mark.slow
def test_requests_that_wait_for_one_trial_do_not_block_anothers_unblinding(api):
    busy, other = api.create(document(burn_in_per_arm=20)), api.create(document(blinded=True))
    slots(api, other, "1")
    pharmacist, database = api.role("pharmacist", other), api.service.database
    with ThreadPoolExecutor(61) as pool:
        with kept_busy(api, busy, api.service.change):
            answers = [pool.submit(slots, api, busy, str(number)) for number in range(60)]
            until(lambda: waiting(database._writers) == 61)
            assert api.get(other, headers=pharmacist).status_code == api.get("/health").status_code == 200
            emergency = pool.submit(act, api, other, "participants/unblind", participant="1")
            if database.is_sqlite:
                # It takes one write at a time, so the emergency waits for that one, and not for the queue.
                until(lambda: waiting(database._writers) == 62)
            else:
                assert emergency.result(10).json()["arm"]
        assert emergency.result(10).json()["arm"]
    assert sorted(answer.result()[0]["sequence"] for answer in answers) == list(range(1, 61))


def test_slow_readings_of_one_trial_leave_connections_for_the_others(api):
    busy, other, view = api.create(document()), api.create(document()), api.service.view
    token = api.role("edc", other)
    with ThreadPoolExecutor(10) as pool, kept_busy(api, busy, view), kept_busy(api, busy, view):
        answers = [pool.submit(api.get, busy) for _ in range(10)]
        until(lambda: waiting(api.service.database._readers) == 12)
        assert api.get(other, headers=token).status_code == 200
    assert {answer.result().status_code for answer in answers} == {200}


def test_a_queue_that_is_full_refuses_at_once(api, monkeypatch):
    trial = api.create(document())
    monkeypatch.setattr(queues, "MOST_WAITING", 1)
    with kept_busy(api, trial, api.service.change):
        assert "too many requests" in problem(api.post(f"{trial}/next-allocation"), 503)["detail"]


@pytest.mark.parametrize("queue", ["the same", None])
def test_a_lock_that_is_never_let_go_is_a_503_that_says_so(settings, queue):
    impatient, touch = (
        settings.model_copy(update={"database_wait_seconds": 0.2}),
        text("UPDATE service SET id = id"),
    )
    with closing(Database(impatient)) as database, ThreadPoolExecutor(1) as pool:

        def write():
            with database.write(queue) as session:
                session.execute(touch)

        database.migrate()
        with database.write(queue) as holder, pytest.raises(Unavailable, match="busy"):
            holder.execute(touch)
            pool.submit(write).result(10)


@pytest.fixture
def on_sqlite(settings):
    with connected(settings.model_copy(update={"database_url": None, "database_wait_seconds": 0.2})) as api:
        yield api


@pytest.mark.slow
def test_sqlite_that_another_program_has_locked_is_a_503_and_not_ready(on_sqlite):
    with closing(sqlite3.connect(on_sqlite.service.database.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "busy" in problem(on_sqlite.post("/trials", json=document()), 503)["detail"]
        assert [on_sqlite.head(route).status_code for route in ("/health", "/ready")] == [200, 503]
    assert on_sqlite.head("/ready").status_code == 200


def test_a_full_disk_under_sqlite_is_named_and_loses_nothing(on_sqlite):
    def no_room(connection, *_):
        connection.execute("PRAGMA max_page_count=1")

    trial, database = on_sqlite.create(document(burn_in_per_arm=100)), on_sqlite.service.database
    event.listen(database.engine, "checkout", no_room)
    assert "disk is full" in problem(on_sqlite.post(f"{trial}/next-allocation"), 503)["detail"]
    event.remove(database.engine, "checkout", no_room)
    database.close()
    assert slots(on_sqlite, trial, "1")[0]["sequence"] == 1


def test_no_other_process_can_write_to_sqlite_until_a_commit_and_its_checkpoint_are_over(on_sqlite):
    database, seen = on_sqlite.service.database, []
    probe = "import sys, filelock; filelock.FileLock(sys.argv[1], timeout=0).acquire()"

    def is_free():
        command = [sys.executable, "-c", probe, f"{database.url.database}-lock"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    with database.write() as session:
        # By then SQLite's own lock is free.
        event.listen(session, "after_commit", lambda _: seen.append(is_free()))
    assert [*seen, is_free()] == [False, True]


def test_one_thread_polls_while_another_worker_writes_to_sqlite(settings, monkeypatch):
    polling, most, acquire = set(), [], FileLock.acquire

    def counted(lock, **options):
        polling.add(threading.get_ident())
        most.append(len(polling))
        try:
            return acquire(lock, **options)
        finally:
            polling.remove(threading.get_ident())

    def write(trial):
        with database.write(trial) as session:
            return session.execute(text("UPDATE service SET id = id")).rowcount

    with closing(Database(settings.model_copy(update={"database_url": None}))) as database:
        database.migrate()
        with ThreadPoolExecutor(8) as pool, FileLock(f"{database.url.database}-lock"):
            monkeypatch.setattr(FileLock, "acquire", counted)
            written = [pool.submit(write, trial) for trial in range(8)]
            until(lambda: polling and waiting(database._writers) == 8)
    assert [each.result() for each in written] == [1] * 8
    assert max(most) == 1


def test_sqlite_that_another_worker_has_locked_is_a_503_until_it_lets_go(on_sqlite):
    with FileLock(f"{on_sqlite.service.database.url.database}-lock"):
        assert "busy" in problem(on_sqlite.post("/trials", json=document()), 503)["detail"]
    assert on_sqlite.post("/trials", json=document()).is_success
