"""A stored trial, opened by someone within one transaction."""

import json
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeVar, cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from psitrial.certificates.amendments import RECORDS, as_amended
from psitrial.certificates.documents.certificate import AmendmentRecord, ClosureRecord, LookRecord
from psitrial.clock import timestamp
from psitrial.definition.checks import version_faults
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import FAMILIES
from psitrial.definition.stored import digest
from psitrial.definition.translate import translate
from psitrial.engine.looks import Ending
from psitrial.engine.parts import Design, Look
from psitrial.errors import Conflict, quoted
from psitrial.methods.registry import RULEBOOKS
from psitrial.service.access.blind import Knowledge, knowledge_of
from psitrial.service.access.roles import Actor
from psitrial.service.audit.chain import Author
from psitrial.service.audit.trail import record_event
from psitrial.service.settings import Settings
from psitrial.service.storage import tables
from psitrial.service.trials.stored.approvals import UNAPPROVED, is_approved
from psitrial.service.trials.stored.data_lock import WHILE_LOCKED, refuse_if_locked
from psitrial.service.trials.stored.sheets import PENDING_EDITS, has_pending_edits
from psitrial.service.trials.stored.state import dump_look, load_look

T = TypeVar("T")
State = Literal["draft", "enrolling", "awaiting-outcomes", "finished"]


class Postponed(Exception):
    """Slow work that is wanted, and should be done without the lock."""

    def __init__(self, key: Hashable, compute: Callable[[], Any]) -> None:
        self.key, self.compute = key, compute


@lru_cache(maxsize=256)
def _opened(
    stored: str, amendments: str | None, locked_under: int | None, latest: int
) -> tuple[TrialDefinition, Design]:
    """A draft runs under the `latest` version of the rules, which is therefore part of the key."""
    document = json.loads(stored)
    if stray := [each["type"] for each in document["endpoints"] if each["type"] not in FAMILIES]:
        raise Conflict(
            f"this psitrial does not know this trial's type of endpoint, {quoted(stray[0])}; "
            "run the version that created the trial, or a later one"
        )
    definition = TrialDefinition.restored(document).under(locked_under)
    definition = as_amended(definition, RECORDS.validate_json(amendments or "[]"))
    return definition, translate(definition)


def state_of(row: tables.Trial) -> State:
    if row.finished:
        return "finished"
    if row.locked_at is None:
        return "draft"
    return "enrolling" if row.ending == "open" else "awaiting-outcomes"


class LiveTrial:
    def __init__(
        self,
        session: Session,
        row: tables.Trial,
        actor: Actor,
        settings: Settings,
        ready: dict[Hashable, Any] | None,
    ) -> None:
        if row.rules_version is not None and row.rules_version not in RULEBOOKS:
            raise Conflict("this trial was locked by a newer psitrial; upgrade the service")
        self.session, self.row, self.actor, self.settings = session, row, actor, settings
        # Every change appends to the audit chain, so its head names the state that we found.
        self.revision = row.audit_head
        self._ready = ready
        self.readings: list[tuple[str, Mapping[str, Any]]] = []

    @property
    def definition(self) -> TrialDefinition:
        """As amended. The row has it as it was locked."""
        return _opened(self.row.definition, self.row.amendments, self.row.rules_version, max(RULEBOOKS))[0]

    @property
    def design(self) -> Design:
        return _opened(self.row.definition, self.row.amendments, self.row.rules_version, max(RULEBOOKS))[1]

    @property
    def amendments(self) -> list[AmendmentRecord]:
        return RECORDS.validate_json(self.row.amendments or "[]")

    @property
    def ending(self) -> Ending:
        return cast(Ending, self.row.ending)

    @property
    def is_external(self) -> bool:
        return self.definition.allocation == "external"

    @property
    def knowledge(self) -> Knowledge:
        """What the one who has opened it may know."""
        return knowledge_of(self.actor.actions, self.definition, self.design)

    @property
    def hides_arms(self) -> bool:
        return not self.knowledge.arms

    @cached_property
    def look(self) -> Look:
        """The latest look, with today's closures."""
        return Look.start(self.design) if self.row.look is None else load_look(self.row.look)

    @property
    def awaits_decision(self) -> bool:
        return self.design.advised and self.look.held

    @property
    def awaits_approval(self) -> bool:
        return bool(self.definition.approval) and not self.row.finished and not is_approved(self.row)

    @property
    def closed_arms(self) -> list[str]:
        return [
            name for name, closed in zip(self.definition.arm_names, self.look.closed, strict=True) if closed
        ]

    @contextmanager
    def rehearsal(self) -> Iterator["LiveTrial"]:
        """The same trial, in which nothing that is done lasts."""
        savepoint = self.session.begin_nested()
        try:
            yield LiveTrial(self.session, self.row, self.actor, self.settings, {})
        finally:
            savepoint.rollback()

    def keep_look(self, look: Look) -> None:
        self.look, self.row.look = look, dump_look(look)

    def looks(self) -> list[LookRecord]:
        return [LookRecord.model_validate_json(record) for record in self._records(tables.Look)]

    def closures(self) -> list[ClosureRecord]:
        """By people and by safety rules, in order."""
        return [ClosureRecord.model_validate_json(record) for record in self._records(tables.Closure)]

    def _records(self, table: type[tables.Look | tables.Closure]) -> list[str]:
        query = select(table.record).where(table.trial_id == self.row.id).order_by(table.number)
        return list(self.session.scalars(query))

    def audit(
        self, action: str, details: Mapping[str, Any], reason: str | None = None, by: Author | None = None
    ) -> None:
        if action not in WHILE_LOCKED:
            refuse_if_locked(self.row)
        record_event(self.session, self.row, by or self.actor.author, action, details, reason)

    def audit_reading(self, action: str, details: Mapping[str, Any]) -> None:
        """An event that stands even if the request is refused, since the refusal shows what was read."""
        self.readings.append((action, details))
        self.audit(action, details)

    def check_lockable(self) -> None:
        if has_pending_edits(self.session, self.row):
            raise Conflict(PENDING_EDITS)
        if self.row.locked_at is None and (faults := list(version_faults(self.definition, self.design))):
            raise Conflict(faults)
        if self.row.locked_at is None and self.awaits_approval:
            raise Conflict(UNAPPROVED)

    def lock_definition(self) -> None:
        if self.row.locked_at is None:
            self.check_lockable()
            self.row.locked_at, self.row.rules_version = timestamp(), self.definition.rules_version
            details = {
                "definition_hash": digest(json.loads(self.row.definition)),
                "rules_version": self.row.rules_version,
            }
            self.audit("trial.locked", details)

    def without_lock(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The value of `compute`, which must not touch the session. `key` names all that it depends on.

        The first call rolls the request back, to be run again with the value at hand. If the key has
        changed by then, the work is done under the lock after all, so that every request ends.
        """
        if self._ready is None:
            raise Postponed(key, compute)
        return cast(T, self._ready.pop(key)) if key in self._ready else compute()
