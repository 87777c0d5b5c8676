"""A trial's pauses of enrolment, and the signatures that approve its design."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("trials", sa.Column("pauses", sa.Text, nullable=True))
    op.add_column("trials", sa.Column("approvals", sa.Text, nullable=True))
