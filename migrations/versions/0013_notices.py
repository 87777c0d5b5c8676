"""Webhooks, the outbox of notices, a wish not to be mailed each randomisation, and a platform's wait."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def upgrade() -> None:
    op.create_table(
        "webhooks",
        sa.Column("id", sa.Text, primary_key=True),
        *_texts("trial_id", "name", "url", "role", "secret", "created_at"),
        *_texts("sites", "suspended_at", nullable=True),
    )
    op.create_table(
        "notices",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        *_texts("topic", "lane", "recipient", "content", "created_at"),
        *_texts("trial_id", "due_at", "error", nullable=True),
    )
    op.create_index("ix_notices_due_at", "notices", ["due_at"])
    op.add_column("people", sa.Column("randomisations_muted_at", sa.Text, nullable=True))
    op.add_column("trials", sa.Column("idle_since", sa.Text, nullable=True))
