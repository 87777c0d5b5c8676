"""Recording outcomes: all of an upload or none of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from pydantic import BaseModel, Field

from psitrial import limits
from psitrial.definition.fields import Warnings
from psitrial.definition.visits import headings
from psitrial.errors import Conflict, Fault, Invalid
from psitrial.intake.files import read_file
from psitrial.intake.rows import Intake
from psitrial.records.changes import Change
from psitrial.records.following import watched_windows
from psitrial.records.participant import Participant
from psitrial.records.reconcile import Reconciliation, reconcile
from psitrial.records.submissions import Submission, intake_of
from psitrial.records.upload_checks import Absence
from psitrial.service.access.roles import Action
from psitrial.service.trials.running.certification import issue_certificate
from psitrial.service.trials.running.forecasts import Forecast, forecast
from psitrial.service.trials.running.keeping_going import without_the_refused
from psitrial.service.trials.running.lifecycle import mapping_of
from psitrial.service.trials.running.previews import (
    ValueChange,
    corrected_details,
    fingerprint,
    listed_changes,
    new_details,
)
from psitrial.service.trials.running.progress import catch_up
from psitrial.service.trials.running.secondary import take_in_late_values
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.data_lock import refuse_if_locked
from psitrial.service.trials.stored.live import LiveTrial, State, state_of
from psitrial.service.trials.stored.participants import StoredRegister
from psitrial.service.trials.stored.unblinding import note_arms_read


@dataclass(frozen=True)
class UploadOptions:
    reason: str | None = None
    in_enrolment_order: bool = False
    dry_run: bool = False
    preview: str | None = None  # a dry run's, to do just what that showed
    # The rest are for files.
    new_ids: bool = False
    absent_is_missing: bool = False
    keep_going: bool = False
    missing_codes: Sequence[str] = ()
    censored_is_final: bool = False  # for JSON too


class UploadReply(BaseModel):
    """Counts are of values, one for each participant and endpoint, unless they say otherwise."""

    recorded: int = Field(description="New or corrected, those marked missing or taken back included.")
    unchanged: int
    corrected: int
    arms_corrected: int = Field(
        description="Participants of an external trial whose arm or barred arms change."
    )
    details_noted: int = Field(0, description="New sites, times of enrolment and times without an event.")
    details_corrected: int = Field(0, description="Corrected sites and times of those kinds.")
    deviations: int = Field(0, description="Participants who get a protocol deviation.")
    missing: int
    follow_up: int = Field(description="Recorded after the stop, and not part of the conclusion.")
    enrolled: int = Field(description="New participants of an externally allocated trial.")
    ignored_columns: list[str]
    warnings: Warnings = Field(description="What was passed over, such as an endpoint with no column.")
    voided: list[str] = Field(description="Participants whose values are kept, and not analysed.")
    absent: list[Absence] = Field(
        [], description="Who is in the file with no row for an endpoint that it carries, and has no value."
    )
    state: State
    dry_run: bool
    refused: int = Field(0, description="In a dry run, or with `keep_going`: the faults.")
    errors: list[Fault] = Field([], description=f"The first {limits.LISTED_FAULTS} of them.")
    changes: list[ValueChange] = Field(
        [],
        description=f"In a dry run: every correction, then new values up to {limits.LISTED_FAULTS} in all.",
    )
    conclusion: Forecast | None = Field(
        None,
        description="In a dry run that corrects something, for a role that may read an interim analysis.",
    )
    preview: str | None = Field(
        None, description="In a dry run. Send it back to record just this, or nothing."
    )


def record_submission(trial: LiveTrial, submission: Submission, options: UploadOptions) -> UploadReply:
    if options.absent_is_missing or options.keep_going or options.missing_codes:
        raise Invalid("absent, keep_going and missing are for files; in JSON, send null for a missing value")
    read = partial(intake_of, submission, trial.definition, with_arms=not trial.hides_arms)
    is_long = len(submission.outcomes) > participants.BATCH
    intake = trial.without_lock(trial.definition.model_dump_json(), read) if is_long else read()
    return _record(trial, intake, replace(options, reason=submission.reason or options.reason))


def record_file(trial: LiveTrial, body: bytes, content_type: str, options: UploadOptions) -> UploadReply:
    if options.absent_is_missing and options.keep_going:
        raise Invalid("a row that is refused would look absent, so absent=missing cannot go with keep_going")
    read = partial(
        read_file,
        body,
        content_type,
        trial.definition,
        mapping_of(trial),
        with_arms=not trial.hides_arms,
        missing_codes=options.missing_codes,
    )
    return _record(
        trial,
        trial.without_lock((trial.row.definition, trial.row.amendments, trial.row.mapping), read),
        options,
    )


def _record(trial: LiveTrial, intake: Intake, options: UploadOptions) -> UploadReply:
    # A preview writes no event, and must not promise what the lock would refuse.
    refuse_if_locked(trial.row)
    found = reconcile(
        StoredRegister(trial),
        intake,
        may_correct=options.reason is not None,
        in_enrolment_order=options.in_enrolment_order,
        new_ids=options.new_ids,
        absent_is_missing=options.absent_is_missing,
        censored_is_final=options.censored_is_final,
    )
    if found.newcomers:
        trial.check_lockable()
    has_conflicts = bool(found.conflicts)
    if options.dry_run or has_conflicts:
        _note_reading(trial, found, "a dry run" if options.dry_run else "a conflict")
    if options.keep_going:
        found = without_the_refused(intake, found)
    reply = _reply(trial, intake, found, options.dry_run)
    faults = found.faults

    def apply(trial: LiveTrial) -> None:
        apply_changes(trial, found.changes, "outcomes.recorded", options.reason, found.newcomers)

    if options.dry_run or options.keep_going:
        reply.refused, reply.errors = len(faults), faults[: limits.LISTED_FAULTS]
    if options.keep_going:
        faults = []
    if options.dry_run:
        reply.changes = listed_changes(found.changes, trial.definition.arm_names)
        for change, name in zip(
            reply.changes, headings(trial.definition, [c.endpoint for c in reply.changes]), strict=True
        ):
            change.endpoint = name
        reply.preview = fingerprint(trial, found)
        corrects = reply.corrected or reply.arms_corrected or any(c.recounts for c in found.changes)
        if corrects and not faults and trial.actor.may(Action.READ_ANALYSIS):
            reply.conclusion = forecast(trial, apply)
        return reply
    has_news = bool(found.newcomers or found.changes)
    if options.preview is not None and (
        faults or (has_news and options.preview != fingerprint(trial, found))
    ):
        if not has_conflicts:
            _note_reading(trial, found, "a conflict")
        raise Conflict("the trial has changed since the preview, so nothing was recorded; preview it again")
    if faults:
        raise (Invalid if found.invalid else Conflict)(faults)

    if has_news:
        apply(trial)
    reply.state = state_of(trial.row)
    return reply


def _note_reading(trial: LiveTrial, found: Reconciliation, through: str) -> None:
    """Even a count of unchanged values tells what is stored."""
    note_arms_read(trial, found.arms_compared, through)
    for batch in participants.batches(found.compared):
        trial.audit_reading("outcomes.read", {"participants": list(batch), "through": through})


def apply_changes(
    trial: LiveTrial,
    changes: Sequence[Change],
    action: str,
    reason: str | None,
    newcomers: Sequence[Participant] = (),
) -> None:
    """Store and audit changes of values, and take whatever looks follow."""
    definition, row = trial.definition, trial.row
    endpoints, reported, corrected = set(definition.endpoint_names), set[int | None](), []
    analysed = endpoints.union(definition.adjusted_for)
    counts_time = bool(watched_windows(definition, trial.design))
    for change in changes:
        participant, is_correction = change.participant, change.is_correction
        if participant.is_void:
            continue
        if is_correction and change.corrects(analysed):
            corrected.append(participant.sequence)
        if is_correction and change.corrects(endpoints):
            reported |= {participant.arm, change.arm}
        elif counts_time and change.timing:
            # A later enrolment or an earlier withdrawal raises the rate that a safety rule sees.
            reported.add(participant.arm)
        elif participant.arm not in reported and any(change.values.get(e) is not None for e in endpoints):
            reported.add(participant.arm)
    _store(trial, changes, action, reason, newcomers)
    replay = bool(corrected) and (row.finished or min(corrected) <= row.analysed_sequence)
    if not replay and any(_is_late(trial, change, analysed) for change in changes):
        take_in_late_values(trial)
    arms = [arm for arm in reported if arm is not None]
    if row.finished and not replay and any(_moves_a_checked_site(trial, change) for change in changes):
        issue_certificate(trial, reason or "participants' sites were recorded")
    catch_up(trial, reported=arms, replay=replay, reason=reason, newcomers=newcomers)


def _moves_a_checked_site(trial: LiveTrial, change: Change) -> bool:
    """An external trial's guarantee depends on the arms' sizes at each site."""
    is_checked = trial.is_external and trial.design.rulebook.checks_external_counts
    return is_checked and bool(change.site) and _is_analysed(trial, change.participant)


def _is_late(trial: LiveTrial, change: Change, names: set[str]) -> bool:
    """Whether it brings one of these values of someone whom a look has analysed."""
    return _is_analysed(trial, change.participant) and not names.isdisjoint(change.values)


def _is_analysed(trial: LiveTrial, participant: Participant) -> bool:
    return participant.sequence <= trial.row.analysed_sequence and not participant.is_void


def _store(
    trial: LiveTrial,
    changes: Sequence[Change],
    action: str,
    reason: str | None,
    newcomers: Sequence[Participant],
) -> None:
    names, covariates = trial.definition.arm_names, trial.definition.baseline_names
    entries = [change.entry(names) for change in changes]
    for change in changes:
        change.apply(covariates)
    fresh = {participant.id for participant in newcomers}
    participants.enrol(trial, newcomers)
    participants.save(trial, [change.participant for change in changes if change.participant.id not in fresh])
    for batch in participants.batches(entries):
        trial.audit(action, {"changes": batch}, reason)


def _reply(trial: LiveTrial, intake: Intake, found: Reconciliation, dry_run: bool) -> UploadReply:
    recorded = sum(len(change.values) + len(change.taken_back) for change in found.changes)
    corrected = sum(len(change.previous) for change in found.changes)
    detailed = [change for change in found.changes if change.timing or change.site]
    reply = UploadReply(
        recorded=recorded,
        unchanged=found.unchanged,
        corrected=corrected,
        arms_corrected=sum(c.arm is not None or c.barred is not None for c in found.changes),
        details_noted=sum(1 for change in detailed for _ in new_details(change)),
        details_corrected=sum(1 for change in detailed for _ in corrected_details(change)),
        missing=sum(value is None for change in found.changes for value in change.values.values()),
        follow_up=recorded - corrected if trial.row.finished else 0,
        enrolled=len(found.newcomers),
        ignored_columns=intake.ignored_columns,
        warnings=[*intake.warnings, *found.warnings],
        voided=[change.participant.id for change in found.changes if change.participant.is_void],
        absent=found.absent,
        state=state_of(trial.row),
        dry_run=dry_run,
    )
    if deviations := sum(bool(change.adherence) for change in found.changes):
        reply.deviations = deviations
    return reply
