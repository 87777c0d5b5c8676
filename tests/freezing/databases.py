"""Opening a release's database with today's code."""

import sqlite3
from contextlib import closing, contextmanager

from sqlalchemy import MetaData, create_engine, delete, insert, select

from psitrial.service.storage import keys
from psitrial.service.storage.database import Database
from tests.serving import fresh_settings


@contextmanager
def released_settings(dump, data_dir):
    """On PostgreSQL if the tests are. The release's private key was not kept, so it is rotated as lost."""
    data_dir.mkdir(exist_ok=True)
    with closing(sqlite3.connect(data_dir / "psitrial.db")) as database:
        database.executescript(dump)
    with fresh_settings(data_dir) as settings:
        keys.rotate_key(settings)
        if settings.database_url:
            _copy(data_dir / "psitrial.db", settings)
        yield settings


def _copy(file, settings):
    source, tables = create_engine(f"sqlite:///{file}"), MetaData()
    tables.reflect(source)
    with source.connect() as old, closing(Database(settings)) as database:
        database.migrate(old.scalar(select(tables.tables["alembic_version"])))
        with database.engine.begin() as new:
            for table in ("service", "alembic_version"):
                new.execute(delete(tables.tables[table]))
            for table in tables.sorted_tables:
                if rows := old.execute(select(table)).mappings().all():
                    new.execute(insert(table), rows)
    source.dispose()
