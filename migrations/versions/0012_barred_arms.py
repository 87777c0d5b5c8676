"""The arms that each participant could not have been given."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("participants", sa.Column("barred", sa.Text, nullable=True))
    if op.get_bind().dialect.name == "sqlite":
        columns = ["trial_id", "stratum", "barred", "arm", "cohort", "state"]
        op.create_index("participants_counted", "participants", columns)
