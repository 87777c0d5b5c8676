"""Creating and reading a trial, and replacing its draft or its mapping."""

import json
import secrets
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import and_, or_, select
from sqlalchemy.orm import Session

from psitrial.certificates.documents.account import Approval
from psitrial.clock import timestamp
from psitrial.definition.checks import checked
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import Warnings
from psitrial.definition.stored import digest
from psitrial.definition.warnings import design_warnings
from psitrial.errors import Conflict, Fault, Invalid
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.mapping_checks import check_mapping
from psitrial.service.access.roles import Actor
from psitrial.service.access.teams import make_statistician
from psitrial.service.access.tokens import extend_reach
from psitrial.service.jobs.jobs import check_calibration
from psitrial.service.storage import tables
from psitrial.service.trials.running.approving import void_approval
from psitrial.service.trials.running.pausing import Paused, paused_for
from psitrial.service.trials.stored.approvals import approvals_of
from psitrial.service.trials.stored.data_lock import is_provisional
from psitrial.service.trials.stored.live import LiveTrial, State, state_of
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.stored.sheets import discard_edits, has_pending_edits
from psitrial.simulations.scenarios.renaming import Renaming


class TrialSummary(BaseModel):
    id: str
    name: str
    state: State
    participants: int = Field(description="Enrolled so far, without the voided.")
    max_participants: int
    created_at: str
    locked_at: str | None
    data_locked_at: str | None = Field(None, description="Since when nothing can be recorded or corrected.")
    rehearsal: bool = Field(False, description="It is only for training.")
    data_lock_is_provisional: bool = Field(
        False, description="A restore made it, and no one has confirmed it."
    )


class TrialView(TrialSummary):
    definition: dict[str, Any] = Field(description="With its defaults spelt out, and as amended.")
    definition_hash: str = Field(description="Of the definition that was locked. No amendment moves it.")
    locked_definition: dict[str, Any] | None = Field(None, description="If it has been amended.")
    pending_edits: bool = Field(
        False,
        description="A draft has unfinished edits on its Design page. It cannot lock until they are gone.",
    )
    awaits_approval: bool = Field(
        False, description="A second person has yet to sign the design as it stands."
    )
    approvals: list[Approval] = []
    paused: list[Paused] = Field(
        [], description="The pauses in force, of the trial or of the reader's sites."
    )
    warnings: Warnings = Field(description="Empty for a role that neither designs nor reads an analysis.")


def create_trial(service: Service, session: Session, actor: Actor, definition: TrialDefinition) -> TrialView:
    """Needs the service's lock."""
    row = tables.Trial(id=secrets.token_hex(8), seed=service.new_seed(), created_at=timestamp())
    _define(session, row, definition)
    session.add(row)
    session.flush()
    if actor.account is None:
        extend_reach(session, actor, row.id)
    else:
        actor = make_statistician(session, actor, row.id)
    trial = LiveTrial(session, row, actor, service.settings, {})
    trial.audit("trial.created", {"definition": json.loads(row.definition)})
    return describe(trial)


def replace_definition(trial: LiveTrial, definition: TrialDefinition) -> TrialView:
    row, previous = trial.row, json.loads(trial.row.definition)
    if row.locked_at is not None:
        raise Conflict("the definition was locked by the first participant; amend it, or create a new trial")
    if definition.rehearsal and not is_rehearsal(row):
        raise Invalid(
            Fault("a real trial cannot become a rehearsal; remove this, or copy it as one", "rehearsal")
        )
    _define(trial.session, row, definition.model_copy(update={"rehearsal": is_rehearsal(row)}))
    # Closures were of the old definition's arms.
    for closure in trial.session.scalars(select(tables.Closure).where(tables.Closure.trial_id == row.id)):
        trial.session.delete(closure)
    row.look = None
    discard_edits(trial.session, row.id, Renaming.between(TrialDefinition.restored(previous), definition))
    trial.audit("trial.replaced", {"definition": json.loads(row.definition), "previous": previous})
    if json.loads(row.definition) != previous:
        void_approval(trial)
    return describe(trial)


def _define(session: Session, row: tables.Trial, definition: TrialDefinition) -> None:
    definition = checked(definition)
    check_calibration(session, definition)
    row.name, row.definition = definition.name, json.dumps(definition.plain())
    row.max_participants = definition.max_participants


def describe(trial: LiveTrial) -> TrialView:
    definition = json.loads(trial.row.definition)
    return TrialView(
        **_summary(trial.row).model_dump(),
        definition=trial.definition.plain() if trial.row.amendments else definition,
        definition_hash=digest(definition),
        locked_definition=definition if trial.row.amendments else None,
        paused=paused_for(trial),
        awaits_approval=trial.awaits_approval,
        approvals=approvals_of(trial.row),
        pending_edits=has_pending_edits(trial.session, trial.row),
        warnings=design_warnings(trial.definition, trial.design) if trial.knowledge.warnings else [],
    )


def list_trials(session: Session, actor: Actor, limit: int, after: str | None = None) -> list[TrialSummary]:
    """Newest first, beginning after the trial `after`."""
    table = tables.Trial
    query = select(table).order_by(table.created_at.desc(), table.id.desc()).limit(limit)
    if actor.trials is not None:
        query = query.where(table.id.in_(actor.trials))
    if after is not None:
        since = select(table.created_at).where(table.id == after).correlate(None).scalar_subquery()
        query = query.where(or_(table.created_at < since, and_(table.created_at == since, table.id < after)))
    return [_summary(row) for row in session.scalars(query)]


def _summary(row: tables.Trial) -> TrialSummary:
    return TrialSummary(
        id=row.id,
        name=row.name,
        state=state_of(row),
        participants=row.enrolled,
        max_participants=row.max_participants,
        created_at=row.created_at,
        locked_at=row.locked_at,
        data_locked_at=row.data_locked_at,
        rehearsal=is_rehearsal(row),
        data_lock_is_provisional=is_provisional(row),
    )


def is_rehearsal(row: tables.Trial) -> bool:
    return bool(json.loads(row.definition).get("rehearsal"))


def mapping_of(trial: LiveTrial) -> OutcomeMapping:
    return OutcomeMapping.model_validate_json(trial.row.mapping)


def shown_mapping(trial: LiveTrial) -> OutcomeMapping:
    """Its `arm` can say which arm a code stands for, so a blinded reader neither sees nor changes that."""
    fields = json.loads(trial.row.mapping)
    if trial.hides_arms:
        fields.pop("arm", None)
    return OutcomeMapping.model_validate_json(json.dumps(fields))


def set_mapping(trial: LiveTrial, mapping: OutcomeMapping, reason: str | None = None) -> OutcomeMapping:
    if trial.hides_arms:
        mapping = mapping.model_copy(update={"arm": mapping_of(trial).arm})
    check_mapping(mapping, trial.definition)
    previous, stored = json.loads(trial.row.mapping), mapping.model_dump(mode="json", exclude_defaults=True)
    if stored != previous:
        trial.row.mapping = json.dumps(stored)
        trial.audit("mapping.changed", {"mapping": stored, "previous": previous}, reason)
    return shown_mapping(trial)
