"""What a change would do to the conclusion, found by making it and taking it back."""

from collections.abc import Callable

from pydantic import BaseModel, Field

from psitrial.certificates.documents.result import Result
from psitrial.certificates.results import result_of
from psitrial.service.trials.running.accounts import account_now
from psitrial.service.trials.stored.live import LiveTrial


class StatusChange(BaseModel):
    arm: str
    before: str
    after: str


class Forecast(BaseModel):
    changes: bool = Field(description="The conclusion, the selection or an arm's status.")
    before: str
    after: str
    statuses: list[StatusChange]


def forecast(trial: LiveTrial, change: Callable[[LiveTrial], object]) -> Forecast:
    """A forecast reveals as much as an interim analysis, so the audit trail records it as one."""
    before = _result(trial)
    with trial.rehearsal() as rehearsed:
        change(rehearsed)
        after = _result(rehearsed)
    if not trial.row.finished:
        trial.audit_reading("analysis.read", {"look": before.look, "view": "preview"})
    statuses = [
        StatusChange(arm=old.name, before=old.status, after=new.status)
        for old, new in zip(before.arms, after.arms, strict=True)
        if old.status != new.status
    ]
    changes = bool(statuses) or (before.conclusion, before.selected) != (after.conclusion, after.selected)
    return Forecast(changes=changes, before=before.summary, after=after.summary, statuses=statuses)


def _result(trial: LiveTrial) -> Result:
    return result_of(trial.definition, trial.design, trial.look, account_now(trial))
