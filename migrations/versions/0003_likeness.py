"""Each participant's id without its case, spacing and zeros, by which near twins are found."""

import sqlalchemy as sa
from alembic import op

from psitrial.definition.ids import likeness

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("participants", sa.Column("likeness", sa.Text, nullable=False, server_default=""))
    connection = op.get_bind()
    stored = connection.execute(sa.text("SELECT trial_id, sequence, participant FROM participants")).all()
    if stored:
        connection.execute(
            sa.text(
                "UPDATE participants SET likeness = :key WHERE trial_id = :trial AND sequence = :sequence"
            ),
            [
                {"trial": trial, "sequence": sequence, "key": likeness(name)}
                for trial, sequence, name in stored
            ],
        )
    op.create_index("participants_alike", "participants", ["trial_id", "likeness"])
