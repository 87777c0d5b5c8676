"""Each participant's baseline values, and the stratum in which they were allocated."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("participants", sa.Column("baseline", sa.Text, nullable=True))
    op.add_column("participants", sa.Column("stratum", sa.Text, nullable=True))
