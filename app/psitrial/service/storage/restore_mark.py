"""A table that is there from a restore's first write to its last. The service will not start beside it."""

from sqlalchemy import Column, Connection, MetaData, Table, Text, inspect, select

from psitrial.errors import Unavailable
from psitrial.service.storage.database import Database

# Apart from the migrated tables, since it comes before them, and a backup of any release can be given it.
MARK = Table("restore_under_way", MetaData(), Column("backup", Text, nullable=False))
IN_PLACE = "in place"


def marked_backup(connection: Connection) -> str | None:
    """The digest of the backup that is being restored, or `IN_PLACE`."""
    return connection.scalar(select(MARK)) if inspect(connection).has_table(MARK.name) else None


def mark(connection: Connection, backup: str) -> None:
    unmark(connection)
    MARK.create(connection)
    connection.execute(MARK.insert().values(backup=backup))


def unmark(connection: Connection) -> None:
    MARK.drop(connection, checkfirst=True)


def refuse_unfinished_restore(database: Database) -> None:
    with database.altering() as connection:
        if (backup := marked_backup(connection)) is not None:
            command = "psitrial restore --in-place" if backup == IN_PLACE else "psitrial restore FOLDER"
            raise Unavailable(f"a restore of this database has not finished; run `{command}` again")
