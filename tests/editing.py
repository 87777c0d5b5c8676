"""Editing what is stored, behind the service's back."""

from contextlib import contextmanager

from sqlalchemy import text


@contextmanager
def by_hand(database):
    """As the database's owner, who can lift the triggers."""
    with database.write() as session:
        if database.is_sqlite:
            triggers = session.execute(
                text("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
            ).all()
            lift, restore = [f"DROP TRIGGER {name}" for name, _ in triggers], [sql for _, sql in triggers]
        else:
            lift = [f"ALTER TABLE {table} DISABLE TRIGGER USER" for table in ("audit_events", "certificates")]
            restore = [statement.replace("DISABLE", "ENABLE") for statement in lift]
        for statement in lift:
            session.execute(text(statement))
        yield (
            lambda sql, **values: (
                session.execute(text(sql), values) if isinstance(sql, str) else session.execute(sql)
            )
        )
        for statement in restore:
            session.execute(text(statement))
