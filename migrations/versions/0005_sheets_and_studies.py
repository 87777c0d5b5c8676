"""What is typed in the workbench, and the trial that a study belongs to."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "sheets",
        sa.Column("trial_id", sa.Text, sa.ForeignKey("trials.id"), primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
    )
    op.add_column("simulations", sa.Column("trial_id", sa.Text, nullable=True))
    op.add_column("simulations", sa.Column("started_at", sa.Text, nullable=True))
    op.create_index("ix_simulations_trial_id", "simulations", ["trial_id"])
