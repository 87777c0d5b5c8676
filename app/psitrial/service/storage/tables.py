"""The tables. Every change here needs a migration.

JSON is kept as text and signed documents as bytes, because JSONB would reorder keys and rewrite numbers.

The audit chain seals every column of `trials`, `service`, `tokens`, `people`, `webhooks` and each `OfTrial`
table, unless its `info` says why not. It sees only what is written through the ORM's objects.
"""

from typing import Any, ClassVar

from sqlalchemy import ForeignKey, Index, LargeBinary, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

SERVICE = "service"
_OF_THE_CHAIN = {"unsealed": "compared with the chain itself"}


class Base(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {str: Text, bytes: LargeBinary}


class Chained:
    """The owner of an audit chain. Holding its row's lock is the right to append."""

    id: Mapped[str] = mapped_column(primary_key=True)
    audit_length: Mapped[int] = mapped_column(default=0, info=_OF_THE_CHAIN)
    audit_head: Mapped[str] = mapped_column(default="", info=_OF_THE_CHAIN)
    audit_at: Mapped[str | None] = mapped_column(info=_OF_THE_CHAIN)


class Service(Chained, Base):
    """One row, for events and locks that belong to no trial."""

    __tablename__ = "service"

    key_id: Mapped[str | None]  # of the signing key that it last started with
    probed_at: Mapped[str | None] = mapped_column(info={"unsealed": "never read"})
    link_hash: Mapped[str | None]  # of the link that makes the first administrator
    link_expires_at: Mapped[str | None]


class Trial(Chained, Base):
    __tablename__ = "trials"

    name: Mapped[str]
    definition: Mapped[str]
    seed: Mapped[bytes]
    created_at: Mapped[str]
    locked_at: Mapped[str | None]
    rules_version: Mapped[int | None]
    ending: Mapped[str] = mapped_column(default="open")
    ending_reason: Mapped[str | None]
    max_participants: Mapped[int]
    finished: Mapped[bool] = mapped_column(default=False)
    enrolled: Mapped[int] = mapped_column(default=0)  # not counting the voided
    voided: Mapped[int] = mapped_column(default=0)
    last_sequence: Mapped[int] = mapped_column(default=0)
    last_cohort: Mapped[int] = mapped_column(default=0)
    analysed_sequence: Mapped[int] = mapped_column(default=0)
    restores: Mapped[str | None]
    amendments: Mapped[str | None]
    data_locked_at: Mapped[str | None]
    pauses: Mapped[str | None]
    approvals: Mapped[str | None]
    idle_since: Mapped[str | None]  # a platform that waits for a new arm
    mapping: Mapped[str] = mapped_column(default="{}", deferred=True)
    # A stratified draw needs both, so they are read together.
    look: Mapped[str | None] = mapped_column(deferred_group="drawing")
    counts: Mapped[str | None] = mapped_column(deferred_group="drawing")  # by stratum and arm


class OfTrial:
    trial_id: Mapped[str] = mapped_column(ForeignKey("trials.id"), primary_key=True, sort_order=-1)


class Cohort(OfTrial, Base):
    __tablename__ = "cohorts"

    number: Mapped[int] = mapped_column(primary_key=True)
    after_sequence: Mapped[int]
    size: Mapped[int]
    # Arm numbers as little-endian int16. Fewer than `size` when the rest is to be redrawn.
    slots: Mapped[bytes]
    memory: Mapped[str]


class Participant(OfTrial, Base):
    __tablename__ = "participants"
    __table_args__ = (
        UniqueConstraint("trial_id", "participant", name="one_arm_per_participant"),
        Index("participants_alike", "trial_id", "likeness"),
        {"info": {"unsealed": "spelt out by the events"}},
    )

    sequence: Mapped[int] = mapped_column(primary_key=True)
    participant: Mapped[str]
    arm: Mapped[int]
    cohort: Mapped[int]
    site: Mapped[str | None]
    code: Mapped[str | None]
    state: Mapped[str]  # enrolled, withdrawn or void
    outcomes: Mapped[str]
    baseline: Mapped[str | None]
    stratum: Mapped[str | None]  # as it was allocated, whatever is corrected later
    barred: Mapped[str | None]  # the arms that they could not have, as it was before the draw
    timing: Mapped[str | None]
    adherence: Mapped[str | None]  # deviations, and the reason for withdrawal
    likeness: Mapped[str] = mapped_column(server_default="")  # of its id


class Look(OfTrial, Base):
    __tablename__ = "looks"

    number: Mapped[int] = mapped_column(primary_key=True)
    record: Mapped[str]


class Closure(OfTrial, Base):
    __tablename__ = "closures"

    number: Mapped[int] = mapped_column(primary_key=True)
    record: Mapped[str]


class Certificate(OfTrial, Base):
    """Append-only."""

    __tablename__ = "certificates"

    version: Mapped[int] = mapped_column(primary_key=True)
    document: Mapped[bytes]
    payload: Mapped[bytes] = mapped_column(deferred=True)
    signature: Mapped[bytes]
    key_id: Mapped[str]
    public_key: Mapped[str]


class AuditEvent(Base):
    """Append-only."""

    __tablename__ = "audit_events"

    chain: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    body: Mapped[str]
    hash: Mapped[str]


class Token(Base):
    __tablename__ = "tokens"

    id: Mapped[str] = mapped_column(primary_key=True)
    hash: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    role: Mapped[str]
    trials: Mapped[str]
    created_at: Mapped[str]
    expires_at: Mapped[str | None]
    revoked_at: Mapped[str | None]
    suspended_at: Mapped[str | None]  # by a restore, until the admin confirms it
    sites: Mapped[str | None]  # None: every site


class Person(Base):
    __tablename__ = "people"

    id: Mapped[str] = mapped_column(primary_key=True)
    email: Mapped[str] = mapped_column(unique=True)
    subject: Mapped[str | None] = mapped_column(unique=True)  # who they are to the provider
    name: Mapped[str]
    standing: Mapped[str]
    roles: Mapped[str]  # by trial: the role and its sites
    created_at: Mapped[str]
    password: Mapped[str | None]  # its hash
    joined_at: Mapped[str | None]
    removed_at: Mapped[str | None]
    suspended_at: Mapped[str | None]  # by a restore, until an administrator confirms it
    invited_by: Mapped[str | None]
    link_hash: Mapped[str | None]
    link_expires_at: Mapped[str | None]
    link_holder: Mapped[str | None]  # the id of whoever was given the link, unless the admin token
    randomisations_muted_at: Mapped[str | None]  # since when they want no mail for each


class Webhook(Base):
    __tablename__ = "webhooks"

    id: Mapped[str] = mapped_column(primary_key=True)
    trial_id: Mapped[str]
    name: Mapped[str]
    url: Mapped[str]
    role: Mapped[str]
    sites: Mapped[str | None]  # None: every site
    secret: Mapped[str]
    created_at: Mapped[str]
    suspended_at: Mapped[str | None]  # by a restore, until an administrator confirms it


class Notice(Base):
    """In the outbox, until it has been delivered."""

    __tablename__ = "notices"

    id: Mapped[str] = mapped_column(primary_key=True)
    topic: Mapped[str]
    trial_id: Mapped[str | None]  # None: an invitation
    lane: Mapped[str]
    recipient: Mapped[str]  # a person's id, or a webhook's
    content: Mapped[str]
    created_at: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[str | None] = mapped_column(index=True)  # None: given up
    error: Mapped[str | None]  # of the latest attempt


class SignIn(Base):
    """A browser that is signed in."""

    __tablename__ = "sign_ins"

    id: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[str]
    person_id: Mapped[str | None]  # None: with a token


class Failure(Base):
    """A count of recent failures to sign in."""

    __tablename__ = "failures"

    key: Mapped[str] = mapped_column(primary_key=True)
    count: Mapped[int]
    at: Mapped[str]


class ProviderRequest(Base):
    """A browser that has gone to the OpenID Connect provider, and is expected back."""

    __tablename__ = "provider_requests"

    id: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[str]
    content: Mapped[str]


class StoredReply(Base):
    __tablename__ = "stored_replies"

    key: Mapped[str] = mapped_column(primary_key=True)  # a hash of token, route and Idempotency-Key
    request: Mapped[str]
    body: Mapped[bytes]


class Sheet(Base):
    """What is typed in a draft's workbench. Nothing rests on it, so it is not sealed."""

    __tablename__ = "sheets"

    trial_id: Mapped[str] = mapped_column(ForeignKey("trials.id"), primary_key=True)
    content: Mapped[str]


class Simulation(Base):
    __tablename__ = "simulations"

    id: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str]  # a token's id
    trial_id: Mapped[str | None] = mapped_column(index=True)
    name: Mapped[str]
    state: Mapped[str] = mapped_column(default="queued", index=True)
    created_at: Mapped[str]
    runs_done: Mapped[int] = mapped_column(default=0)
    runs_expected: Mapped[int]
    failures: Mapped[int] = mapped_column(default=0)
    claim: Mapped[str | None]
    claimed_until: Mapped[str | None]
    started_at: Mapped[str | None]
    ended_at: Mapped[str | None]
    error: Mapped[str | None]
    calibration: Mapped[str | None] = mapped_column(deferred=True)
    # The large columns come last, so that SQLite reads the others without passing them.
    request: Mapped[str] = mapped_column(deferred=True)
    report: Mapped[str | None] = mapped_column(deferred=True)
    runs_csv: Mapped[bytes | None] = mapped_column(deferred=True)  # gzipped
