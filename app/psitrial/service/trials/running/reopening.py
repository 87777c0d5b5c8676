"""The trial's method may limit when a closed arm can be reopened."""

from typing import Any

from psitrial.definition.translate import method_of
from psitrial.errors import Conflict, Fault
from psitrial.service.trials.stored.backlog import backlog_of
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial


def stage_entry(trial: LiveTrial) -> dict[str, Any]:
    """For the event that closes an arm: what the method must know if it is to be reopened."""
    return method_of(trial.definition).closure_details(backlog_of(trial, whole=False).whole_cohorts + 1)


def check_reopening(trial: LiveTrial, arm: int) -> None:
    name, row = trial.definition.arm_names[arm], trial.row
    events = search(trial.session, row.id, Wanted(("arm.closed", "arm.retired")), before=row.audit_length + 1)
    closures = [event["details"] for event in events if event["details"]["arm"] == name]
    method = method_of(trial.definition)
    if objection := method.reopening_objection(name, arm, trial.look, closures, stage_entry(trial)):
        raise Conflict(Fault(objection, "arm"))
