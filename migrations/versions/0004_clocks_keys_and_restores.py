"""What the service must remember to notice a clock that goes back, a lost key and a restore."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table, columns in (
        ("service", ("audit_at", "key_id", "probed_at")),
        ("trials", ("audit_at", "restores")),
        ("tokens", ("suspended_at",)),
    ):
        for column in columns:
            op.add_column(table, sa.Column(column, sa.Text, nullable=True))
