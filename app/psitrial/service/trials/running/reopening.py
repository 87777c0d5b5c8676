"""Under planned looks, an arm's tests need every stage of it whole. That limits when it can be reopened."""

from typing import Any

from psitrial.errors import Conflict, Fault, quoted
from psitrial.service.trials.stored.backlog import backlog_of
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial


def stage_entry(trial: LiveTrial) -> dict[str, Any]:
    """For the event that closes an arm: the stage that is being enrolled, if the trial has stages."""
    return {"stage": backlog_of(trial, whole=False).whole_cohorts + 1} if trial.design.stages else {}


def check_reopening(trial: LiveTrial, arm: int) -> None:
    if not trial.design.stages:
        return
    name, look = trial.definition.arm_names[arm], trial.look
    if look.infeasible[arm] or (
        arm in look.retired and look.retired[arm].chance is None and not look.withdrawn[arm]
    ):
        raise Conflict(
            Fault(f"a look settled {quoted(name)}, and under 'staged' what is shown stays shown", "arm")
        )
    closings = search(
        trial.session, trial.row.id, Wanted(("arm.closed", "arm.retired")), before=trial.row.audit_length + 1
    )
    stages = [event["details"].get("stage") for event in closings if event["details"]["arm"] == name]
    # One that a look retired has had no slots since, even if a person closed it again later.
    closed_in = stages[int(arm in look.retired and look.withdrawn[arm])]
    if closed_in != stage_entry(trial)["stage"]:
        message = (
            f"{quoted(name)} closed in stage {closed_in}, which is over; it could be reopened only within it"
        )
        raise Conflict(Fault(message, "arm"))
