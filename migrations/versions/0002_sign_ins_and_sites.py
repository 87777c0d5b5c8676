"""Sign-ins that can be ended, and tokens that are limited to sites."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("sites", sa.Text, nullable=True))
    op.create_table(
        "sign_ins", sa.Column("id", sa.Text, primary_key=True), sa.Column("at", sa.Text, nullable=False)
    )
