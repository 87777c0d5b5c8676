"""People's accounts, their sign-ins and failures to sign in, and the link for a first administrator."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def upgrade() -> None:
    op.create_table(
        "people",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("email", sa.Text, nullable=False, unique=True),
        sa.Column("subject", sa.Text, nullable=True, unique=True),
        *_texts("name", "standing", "roles", "created_at"),
        *_texts("password", "joined_at", "removed_at", "suspended_at", "invited_by", nullable=True),
        *_texts("link_hash", "link_expires_at", "link_holder", nullable=True),
    )
    op.create_table(
        "failures",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("count", sa.Integer, nullable=False),
        *_texts("at"),
    )
    op.create_table("provider_requests", sa.Column("id", sa.Text, primary_key=True), *_texts("at", "content"))
    op.add_column("sign_ins", sa.Column("person_id", sa.Text, nullable=True))
    for column in _texts("link_hash", "link_expires_at", nullable=True):
        op.add_column("service", column)
