"""The arms that each participant could not have been given, and the counts that a stratified draw reads."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("participants", sa.Column("barred", sa.Text, nullable=True))
    op.add_column("trials", sa.Column("counts", sa.Text, nullable=True))
