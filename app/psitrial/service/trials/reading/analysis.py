"""Reading where a trial stands: the latest look, who holds up the next, and what came after the stop."""

from functools import partial

from pydantic import BaseModel, Field

from psitrial import limits
from psitrial.certificates.account import account_of
from psitrial.certificates.comparisons import Comparisons
from psitrial.certificates.documents.account import Account, Harm
from psitrial.certificates.documents.certificate import Certificate
from psitrial.certificates.documents.result import Estimate, Result
from psitrial.certificates.drift import drift_warnings
from psitrial.certificates.results import estimates_of, result_of
from psitrial.certificates.statements import alarm_text
from psitrial.certificates.warnings import look_warnings
from psitrial.definition.amendments import amendable
from psitrial.definition.secondary import awaited_names
from psitrial.engine.looks import review, with_follow_up
from psitrial.engine.safety import alarms
from psitrial.engine.tally import Rows
from psitrial.methods.staged.interface.resizing import Resizing, resizing_of
from psitrial.records.backlog import Backlog
from psitrial.records.following import as_watched
from psitrial.records.participant import engine_rows
from psitrial.service.trials.reading.outlook import outlook
from psitrial.service.trials.running.accounts import account_now, case_of, conduct_of
from psitrial.service.trials.running.advice import PendingAdvice, pending_advice
from psitrial.service.trials.running.amendments import cohorts_begun
from psitrial.service.trials.running.certification import certificate_of, latest_version
from psitrial.service.trials.running.places import places_in_cohort, places_in_trial
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.backlog import backlog_of
from psitrial.service.trials.stored.live import LiveTrial, State, state_of
from psitrial.service.trials.stored.participants import StoredRegister


class Awaited(BaseModel):
    participant: str
    sequence: int = Field(exclude=True)  # for the link to their page
    site: str | None
    endpoints: list[str]


class HoldUp(BaseModel):
    """What the next look waits for."""

    cohort: int
    pending: int = Field(description="Participants of that cohort with a value pending.")
    participants: list[Awaited] = Field(description=f"The first {limits.LISTED_FAULTS} of them.")
    not_enrolled: int = Field(description="The number of places in that cohort that are not yet filled.")
    missing_sequence: int | None = Field(description="In an external trial, the first gap in the order.")


class FollowUpArm(BaseModel):
    name: str
    participants: int
    estimates: dict[str, Estimate]


class FollowUp(BaseModel):
    """What arrived beyond the final look. It is not signed, and leaves the conclusion alone."""

    participants: int = Field(
        description="The number who were not analysed, and who have at least one value."
    )
    late_values: int = Field(
        0,
        description="The number of analysed participants' secondary values that arrived after the "
        "certificate.",
    )
    pending: int
    arms: list[FollowUpArm] = Field(description="From all the data, analysed or not.")
    safety_alerts: list[str]


class Analysis(Result):
    state: State
    enrolled: int
    account: Account = Field(description="What has happened up to now, even if the trial has finished.")
    warnings: list[str] = Field(description="Where the data or the conduct so far cast doubt on the result.")
    closed_arms: list[str]
    waiting_for: HoldUp | None
    follow_up: FollowUp | None
    advice: PendingAdvice | None = Field(
        description="A look's advice that is awaiting a decision, if stops are advised."
    )
    outlook: str | None = Field(description="How near the trial is to stopping, in a sentence.")
    resizing: Resizing | None = Field(
        None, description="Under `staged`, a sample size re-estimation, if an SD is above the planned one."
    )


class ServedCertificate(Certificate):
    superseded_by: int | None
    harms: list[Harm] = Field(
        description="Harms among everyone, including data that arrived after the certificate. This is not "
        "signed."
    )
    follow_up: FollowUp | None


def analysis_of(trial: LiveTrial) -> Analysis:
    """Reading an interim analysis is an event, so this needs the lock."""
    backlog, finished = backlog_of(trial), trial.row.finished
    definition, design, conduct = trial.definition, trial.design, conduct_of(trial, backlog)
    account = account_of(definition, design, trial.look, conduct)
    if finished:
        certificate = certificate_of(trial)
        result, warnings = certificate.result, certificate.warnings
    else:
        rows = _analysed_rows(trial)
        compute = partial(result_of, definition, design, trial.look, account, rows)
        result = trial.without_lock((trial.row.definition, trial.row.amendments, trial.row.look), compute)
        trial.audit("analysis.read", {"look": result.look})
        warnings = look_warnings(case_of(trial, result, account, conduct))
        warnings += [] if rows is None else drift_warnings(definition, design, rows)
    return Analysis(
        **dict(result),
        state=state_of(trial.row),
        account=account,
        warnings=warnings,
        enrolled=trial.row.enrolled,
        closed_arms=trial.closed_arms,
        resizing=None if finished else _resizing(trial),
        waiting_for=None if finished or trial.awaits_decision else _hold_up(trial, backlog),
        follow_up=_follow_up(trial, backlog, account) if finished else None,
        advice=pending_advice(trial),
        outlook=None if finished else outlook(trial, result, places_in_trial(trial, backlog.rows)),
    )


def _analysed_rows(trial: LiveTrial) -> Rows | None:
    """For contrasts and drift, which a very large trial gets only in its certificate.

    None too where the look keeps its own rows.
    """
    has_them = trial.design.rule.kept_rows(trial.design, trial.look)
    if has_them or not 0 < trial.row.analysed_sequence <= limits.READ_AT_INTERIM:
        return None
    analysed = participants.analysed_among(trial, participants.after(trial, 0, trial.row.analysed_sequence))
    return engine_rows(trial.definition, analysed)


def served_certificate(trial: LiveTrial, version: int | None = None) -> ServedCertificate:
    certificate, backlog = certificate_of(trial, version), backlog_of(trial)
    latest, account = latest_version(trial), account_now(trial, backlog)
    is_latest = certificate.version == latest
    return ServedCertificate(
        **dict(certificate),
        superseded_by=None if is_latest else latest,
        follow_up=_follow_up(trial, backlog, account) if is_latest else None,
        harms=account.harms,
    )


def _resizing(trial: LiveTrial) -> Resizing | None:
    if "looks" not in amendable(trial.design) or trial.ending != "open":
        return None
    return resizing_of(trial.definition, trial.design, trial.look.tally, cohorts_begun(trial))


def _hold_up(trial: LiveTrial, backlog: Backlog) -> HoldUp:
    number, needed = trial.look.cohorts + 1, awaited_names(trial.definition)
    members = [participant for participant in backlog.people if participant.cohort == number]
    awaited = [
        Awaited(
            participant=participant.id,
            sequence=participant.sequence,
            site=participant.site,
            endpoints=pending,
        )
        for participant in members
        if (pending := participant.lacks(needed))
    ]
    return HoldUp(
        cohort=number,
        pending=len(awaited),
        participants=awaited[: limits.LISTED_FAULTS],
        not_enrolled=places_in_cohort(trial, backlog.rows, number),
        missing_sequence=backlog.first_gap,
    )


def _late_values(trial: LiveTrial, account: Account) -> int:
    signed = certificate_of(trial).account if trial.design.secondary else None
    if signed is None:
        return 0
    then, now = (sum(sum(arm.late.values()) for arm in each.arms) for each in (signed, account))
    return then - now


def _follow_up(trial: LiveTrial, backlog: Backlog, account: Account) -> FollowUp | None:
    definition, design = trial.definition, trial.design
    passed_over = sum(arm.after_closure for arm in account.arms)
    late = _late_values(trial, account)
    if not (backlog.people or passed_over or late):
        return None
    followed = with_follow_up(design, trial.look, backlog.rows)
    evidence, shared = review(design, followed)[1], Comparisons(design, followed, None)
    arrived = evidence.tally
    names = definition.arm_names
    return FollowUp(
        participants=passed_over + sum(bool(participant.values) for participant in backlog.people),
        late_values=late,
        pending=sum(arm.pending for arm in account.arms),
        arms=[
            FollowUpArm(
                name=name,
                participants=int(arrived.enrolled[arm]),
                # What has arrived is a biased sample, so no interval from it is simultaneous.
                estimates=estimates_of(definition, design, evidence, arm, shared, simultaneous=False),
            )
            for arm, name in enumerate(names)
        ],
        safety_alerts=[
            f"{names[alarm.arm]}: {alarm_text(definition, alarm)}"
            for alarm in alarms(design, as_watched(StoredRegister(trial), arrived), trial.look.at_stake)
        ],
    )
