"""When each participant was enrolled and left, where a trial needs to know."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("participants", sa.Column("timing", sa.Text))
