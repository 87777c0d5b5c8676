"""Each participant's deviations and reason for withdrawal, and when a trial's data were locked."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("participants", sa.Column("adherence", sa.Text, nullable=True))
    op.add_column("trials", sa.Column("data_locked_at", sa.Text, nullable=True))
