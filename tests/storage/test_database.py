import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import exc, text

from psitrial.service.audit.chain import canonical, first_break
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Base
from tests.api.trials import TIED, act, analysis, events, finished, problem
from tests.builders import document
from tests.editing import by_hand
from tests.serving import invented

pytestmark = pytest.mark.slow


def test_the_migrations_build_the_tables_that_the_code_expects_and_can_run_twice(settings):
    with closing(Database(settings)) as database:
        database.migrate()
        database.migrate()
        with database.engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_writes_from_separate_connections_are_serialised(settings):
    def add_fifty(_):
        with closing(Database(settings)) as database:
            database.migrate()
            for _ in range(50):
                with database.write_service() as (_, service):
                    service.audit_length += 1
            with database.write_service() as (_, service):
                return service.audit_length

    with closing(Database(settings)) as first:
        first.migrate()
    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(add_fifty, range(4))) == 200


@pytest.mark.parametrize("table", ["audit_events", "certificates"])
def test_the_database_itself_refuses_to_rewrite_the_record(api, table):
    finished(api)
    database = api.service.database
    column = "hash" if table == "audit_events" else "key_id"
    statements = [f"UPDATE {table} SET {column} = ''", f"DELETE FROM {table}"]
    for statement in (
        [*statements, f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}"] if database.is_sqlite else ()
    ):
        # As someone at the sqlite3 prompt would, without the service's pragmas.
        with (
            closing(sqlite3.connect(database.url.database)) as plain,
            pytest.raises(sqlite3.Error, match="append-only"),
        ):
            plain.execute(statement)
    for statement in [*statements, f"TRUNCATE {table}"] if not database.is_sqlite else ():
        with pytest.raises(exc.DBAPIError, match="append-only"), database.write() as session:
            session.execute(text(statement))


@pytest.mark.parametrize(
    ("statement", "says"),
    [
        (
            """UPDATE participants SET outcomes = '{"x": 1}' WHERE trial_id = :id AND sequence = 4""",
            "'P000004'",
        ),
        ("UPDATE participants SET outcomes = 'oops' WHERE trial_id = :id AND sequence = 4", "cannot be read"),
        ("UPDATE participants SET arm = (arm + 1) % 3 WHERE trial_id = :id AND sequence = 4", "in: arm"),
        ("UPDATE participants SET timing = 'null' WHERE trial_id = :id AND sequence = 4", "in: timing"),
        ("UPDATE participants SET stratum = '[]' WHERE trial_id = :id AND sequence = 4", "in: stratum"),
        ("UPDATE participants SET state = 'void' WHERE trial_id = :id AND sequence = 4", "in: state"),
        ("DELETE FROM participants WHERE trial_id = :id AND sequence = 4", "not stored"),
        ("UPDATE trials SET definition = replace(definition, '0.05', '0.5') WHERE id = :id", "definition"),
        (
            "UPDATE audit_events SET body = replace(body, 'admin', 'other') WHERE chain = :id AND number = 3",
            "event 3",
        ),
        ("UPDATE audit_events SET body = 'oops' WHERE chain = :id AND number = 3", "event 3"),
        ("UPDATE audit_events SET hash = 'oops' WHERE chain = :id AND number = 3", "event 3"),
        ("DELETE FROM audit_events WHERE chain = :id AND number = 3", "event 3"),
        ("DELETE FROM audit_events WHERE chain = :id AND body LIKE '%certificate.issued%'", "should reach"),
        ("UPDATE trials SET analysed_sequence = 1 WHERE id = :id", "running sums"),
        ("DELETE FROM certificates WHERE trial_id = :id", "certificates"),
    ],
)
def test_an_edit_by_hand_is_found_by_the_check_that_a_reviewer_runs(api, statement, says):
    trial = finished(api)
    reviewer = api.role("reviewer", trial)
    assert api.ok("GET", f"{trial}/audit/check", headers=reviewer)["intact"]
    with by_hand(api.service.database) as execute:
        assert execute(statement, id=trial.rpartition("/")[2]).rowcount == 1
    check = api.ok("GET", f"{trial}/audit/check", headers=reviewer)
    assert not check["intact"]
    assert says in check["problems"][0]


def test_no_certificate_is_signed_over_data_that_was_edited_by_hand(api):
    trial = api.create(document())
    api.play(trial, invented(TIED), cohorts=2)
    with by_hand(api.service.database) as execute:
        edit = (
            """UPDATE participants SET outcomes = '{"x": 9, "y": 9}' WHERE trial_id = :id AND sequence = 4"""
        )
        execute(edit, id=trial.rpartition("/")[2])
    assert "audit check" in problem(act(api, trial, "close"), 409)["detail"]


def test_a_whole_chain_that_is_forged_afresh_does_not_match_the_signed_head(api):
    trial = finished(api)
    trial_id, previous, at = trial.rpartition("/")[2], "", "2020-01-01T00:00:00.000Z"
    trail, signed = api.pages(f"{trial}/audit?limit=3"), api.ok("GET", f"{trial}/certificate")["audit"]
    assert first_break(trail, signed["events"], signed["head"]) is None
    with by_hand(api.service.database) as execute:
        for event in trail:
            del event["hash"]
            body, previous = canonical(event | {"at": at, "previous_hash": previous})
            row = {"body": body, "hash": previous, "id": trial_id, "number": event["number"]}
            execute(
                "UPDATE audit_events SET body = :body, hash = :hash WHERE chain = :id AND number = :number",
                **row,
            )
        execute(
            "UPDATE trials SET audit_head = :hash, audit_at = :at WHERE id = :id",
            hash=previous,
            at=at,
            id=trial_id,
        )
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == [
        "the trail is not the one that certificate 1 signed"
    ]
    assert "not the one that was recorded" in first_break(
        api.pages(f"{trial}/audit"), signed["events"], signed["head"]
    )


def test_reading_an_interim_analysis_is_an_event_and_a_refused_request_is_none(api):
    trial = api.create(document())
    act(api, trial, "arms/close", arm="D")
    analysis(api, trial)
    assert [event["action"] for event in api.pages(f"{trial}/audit")] == ["trial.created", "analysis.read"]
    created, seed = json.dumps(events(api, trial, "trial.created")), api.service.new_seed()
    assert seed.decode() not in created and seed.hex() not in created
