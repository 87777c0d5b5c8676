"""Withdrawing a participant, and what that does to an endpoint with a window or a time to an event."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from psitrial import limits
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import Model, Name, Reason, folded
from psitrial.definition.phrases import listed, number
from psitrial.definition.population import withdrawal_reasons
from psitrial.definition.windows import left_within
from psitrial.errors import Conflict, Fault, Invalid, unknown
from psitrial.records.changes import Change
from psitrial.records.participant import Participant
from psitrial.records.unfinished import (
    censored_at,
    exposures_cut,
    lost_times,
    on_leaving,
    outlasting_withdrawal,
)
from psitrial.service.trials.running.allocation import Allocation, allocation_of
from psitrial.service.trials.running.outcomes import apply_changes
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.events import Wanted, entries_of, search
from psitrial.service.trials.stored.live import LiveTrial


class WithdrawalRequest(Model):
    participant: Name
    reason: Reason
    category: Name | None = Field(
        None,
        description="One of the trial's `withdrawal_reasons`, for the participant flow. Withdraw again to "
        "correct it.",
    )
    after_days: float | None = Field(
        None,
        ge=0,
        le=limits.DAYS,
        description="If an endpoint has a window: how long after enrolment they left. Default: just now. "
        "A pending time to an event is censored there. It is then required, unless a time without the "
        "event was reported. A count's planned exposure ends there. Withdraw again to correct it.",
    )
    because_of_event: bool | None = Field(
        None, description="Needed if they leave within a window, with its event recorded."
    )


def withdraw(trial: LiveTrial, request: WithdrawalRequest) -> Allocation:
    """The participant stays in the analysis, and pending values become missing, except for a count. A second
    withdrawal may correct when and why they left."""
    participant = participants.one(trial, request.participant)
    change = departure(trial, participant, request)
    if participant.state != "withdrawn" or not change.is_empty:
        participant.state = "withdrawn"
        apply_changes(trial, [change], "participant.withdrawn", request.reason)
    return allocation_of(trial, participant)


def departure(trial: LiveTrial, participant: Participant, request: WithdrawalRequest) -> Change:
    if participant.is_void:
        raise Conflict(Fault("this participant was voided, so there is nothing to withdraw", "participant"))
    definition = trial.definition
    change = Change(participant, on_leaving(definition, participant, request.after_days), {})
    if lost := lost_times(definition, change):
        message = (
            f"{listed(lost)} is pending, so give the last day on which they were known to be free of the "
            "event; it is 0 if they were never seen"
        )
        _note_reading(trial, participant)
        raise Invalid(Fault(message, "after_days"))
    if request.category and (category := _category(trial, request.category)) != participant.withdrawal_reason:
        change.adherence["withdrawal_reason"] = category
    if left_within(definition, 0):
        timing = _timing(trial, participant, request)
        change.timing = {key: value for key, value in timing.items() if participant.timing.get(key) != value}
        after = replace(participant, timing=participant.timing | timing)
        analysed = participant.sequence <= trial.row.analysed_sequence
        change.recounts = analysed and after.counted(definition) != participant.counted(definition)
    _end_exposures(trial, change, request.after_days)
    if request.after_days is not None and (
        censored_at(definition, request.after_days) or _has_exposure(trial)
    ):
        _last_contact(trial, change, request.after_days)
    before = participant.timing
    change.previous_timing = {key: before[key] for key in change.timing if key in before}
    return change


def _category(trial: LiveTrial, typed: str) -> str:
    known = withdrawal_reasons(trial.definition)
    if found := next((reason for reason in known if folded(reason) == folded(typed)), None):
        return found
    raise Invalid(Fault(unknown("reason for withdrawal", typed, known), "category"))


def _has_exposure(trial: LiveTrial) -> bool:
    return any(family_of(endpoint).planned_days for endpoint in trial.definition.endpoints)


def _end_exposures(trial: LiveTrial, change: Change, days: float | None) -> None:
    """A pending count stays so, unless they were never followed. A planned exposure ends here."""
    definition, participant = trial.definition, change.participant
    for name in outlasting_withdrawal(definition, days):
        change.values.pop(name, None)
    try:
        known = participant.timing.get("last_contact") if days is None else days
        cut = exposures_cut(definition, participant.values, known)
    except ValueError as error:
        _note_reading(trial, participant)
        raise Invalid(Fault(str(error), "after_days")) from None
    for name, value in cut.items():
        if value != participant.values[name]:
            change.values[name], change.previous[name] = value, participant.values[name]


def _last_contact(trial: LiveTrial, change: Change, days: float) -> None:
    """A second withdrawal moves the censoring that the first one made, and no value that was reported."""
    participant = change.participant
    if participant.timing.get("last_contact") == days:
        return
    if participant.state == "withdrawn":
        censored, own = censored_at(trial.definition, days), _set_by_withdrawal(trial, participant)
        if own.isdisjoint(censored) and not (left_within(trial.definition, 0) or _has_exposure(trial)):
            message = (
                f"this would change nothing, since {listed(list(censored))} was reported, and not cut off by "
                "the withdrawal; correct the value itself"
            )
            raise Conflict(Fault(message, "after_days"))
        for name, value in censored.items():
            if name in own and participant.values[name] != value:
                change.values[name], change.previous[name] = value, participant.values[name]
    change.timing["last_contact"] = days


def _set_by_withdrawal(trial: LiveTrial, participant: Participant) -> set[str]:
    wanted = Wanted(("outcomes.recorded", "participant.withdrawn"), participant=participant.id)
    last_set_by = {
        name: event["action"]
        for event in search(trial.session, trial.row.id, wanted)
        for entry in entries_of(event["details"], participant.id)
        for name in entry["values"]
    }
    return {name for name, action in last_set_by.items() if action == "participant.withdrawn"}


def _timing(trial: LiveTrial, participant: Participant, request: WithdrawalRequest) -> dict[str, Any]:
    days = participant.days_followed() if request.after_days is None else request.after_days
    if days is None:
        raise Invalid(Fault("their time of enrolment was not sent, so say when they left", "after_days"))
    timing: dict[str, Any] = {"left_after": days}
    if request.because_of_event is not None:
        return timing | {"because_of_event": request.because_of_event}
    events = [
        endpoint.name
        for endpoint in left_within(trial.definition, days)
        if endpoint.early_leavers == "missing" and participant.values.get(endpoint.name) == 1
    ]
    if events and "because_of_event" not in participant.timing:
        message = (
            f"they left after {number(days, 2)} days, within the window of {listed(events)}, and its "
            "event is recorded; say whether that is why they left, since only then does the analysis count it"
        )
        _note_reading(trial, participant)
        raise Invalid(Fault(message, "because_of_event"))
    return timing


def _note_reading(trial: LiveTrial, participant: Participant) -> None:
    """A refusal tells whether they have had an event."""
    trial.audit_reading("outcomes.read", {"participants": [participant.id], "through": "a withdrawal"})
