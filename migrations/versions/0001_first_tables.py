"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

APPEND_ONLY = ("audit_events", "certificates")


def _text(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def _integers(*names: str, nullable: bool = False) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.Integer, nullable=nullable, autoincrement=False) for name in names]


def _bytes(*names: str) -> list[sa.Column[bytes]]:
    return [sa.Column(name, sa.LargeBinary, nullable=False) for name in names]


def _of_trial(table: str, key: str, *columns: sa.schema.SchemaItem) -> None:
    trial = sa.Column("trial_id", sa.Text, sa.ForeignKey("trials.id"), nullable=False)
    op.create_table(table, trial, *_integers(key), *columns, sa.PrimaryKeyConstraint("trial_id", key))


def upgrade() -> None:
    service = op.create_table(
        "service", *_text("id", "audit_head"), *_integers("audit_length"), sa.PrimaryKeyConstraint("id")
    )
    op.bulk_insert(service, [{"id": "service", "audit_head": "", "audit_length": 0}])
    op.create_table(
        "trials",
        *_text("id", "name", "definition", "mapping", "created_at", "ending", "audit_head"),
        *_text("locked_at", "ending_reason", "look", nullable=True),
        *_bytes("seed"),
        *_integers("enrolled", "voided", "last_sequence", "last_cohort", "analysed_sequence", "audit_length"),
        *_integers("max_participants"),
        *_integers("rules_version", nullable=True),
        sa.Column("finished", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    _of_trial("cohorts", "number", *_integers("after_sequence", "size"), *_bytes("slots"), *_text("memory"))
    _of_trial(
        "participants",
        "sequence",
        *_text("participant", "state", "outcomes"),
        *_integers("arm", "cohort"),
        *_text("site", "code", nullable=True),
        sa.UniqueConstraint("trial_id", "participant", name="one_arm_per_participant"),
    )
    _of_trial("looks", "number", *_text("record"))
    _of_trial("closures", "number", *_text("record"))
    _of_trial(
        "certificates", "version", *_bytes("document", "payload", "signature"), *_text("key_id", "public_key")
    )
    op.create_table(
        "audit_events",
        *_text("chain", "body", "hash"),
        *_integers("number"),
        sa.PrimaryKeyConstraint("chain", "number"),
    )
    op.create_table(
        "tokens",
        *_text("id", "hash", "name", "role", "trials", "created_at"),
        *_text("expires_at", "revoked_at", nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("hash"),
    )
    op.create_table(
        "stored_replies", *_text("key", "request"), *_bytes("body"), sa.PrimaryKeyConstraint("key")
    )
    op.create_table(
        "simulations",
        *_text("id", "owner", "name", "state", "created_at"),
        *_integers("runs_done", "runs_expected", "failures"),
        *_text("claim", "claimed_until", "ended_at", "error", "calibration", nullable=True),
        *_text("request"),
        *_text("report", nullable=True),
        sa.Column("runs_csv", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_simulations_state", "simulations", ["state"])
    _refuse_rewrites()


def _refuse_rewrites() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for table, key in zip(APPEND_ONLY, (("chain", "number"), ("trial_id", "version")), strict=True):
            refuse = f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
            for change in ("UPDATE", "DELETE"):
                op.execute(f"CREATE TRIGGER {table}_no_{change.lower()} BEFORE {change} ON {table} {refuse}")
            # INSERT OR REPLACE passes the delete trigger on a connection without recursive_triggers.
            taken = f"EXISTS (SELECT 1 FROM {table} WHERE {' AND '.join(f'{c} = NEW.{c}' for c in key)})"
            op.execute(f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} WHEN {taken} {refuse}")
        return
    op.execute(
        "CREATE FUNCTION refuse_rewrite() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' is append-only'; END $$"
    )
    for table in APPEND_ONLY:
        op.execute(
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite()"
        )
