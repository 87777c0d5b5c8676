"""A trial's amendments, which stand beside its locked definition."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("trials", sa.Column("amendments", sa.Text))
