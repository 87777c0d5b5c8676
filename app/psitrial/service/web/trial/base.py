"""What every page of a trial has: its address, its heading and its tabs."""

from typing import Any

from fastapi import Response

from psitrial.reports.presenting import STATES
from psitrial.service.access.roles import Action
from psitrial.service.trials.running import lifecycle
from psitrial.service.trials.running.enrolment import Enrolment, enrolment_of
from psitrial.service.trials.stored.live import LiveTrial, State
from psitrial.service.trials.stored.restores import is_held
from psitrial.service.web.frame.visit import Visit

TRIAL = "/trials/{trial_id}"
PARTICIPANTS = f"{TRIAL}/participants"
NO_PLACE = {
    # A blinded reader is told this of every wait, so it gives no reason.
    "outcomes": "There is no place just now. Report any values that are due, and try again later.",
    "decision": "There is no place just now: enrolment waits for a planned review.",
    "restore": "There is no place just now: the database was restored from a backup, and is being checked.",
    "approval": "No one can be allocated until a second person has approved the design.",
    "paused": "Enrolment is paused, so no one can be allocated. Go on reporting values and events.",
    "arms": "There is no place just now: enrolment waits until a new arm is added.",
    "enrolment_ended": "Enrolment has ended, and the last values are awaited.",
    "finished": "The trial has finished, and enrols no one more.",
}


def heading(trial: LiveTrial) -> dict[str, Any]:
    view, may, enrolment = lifecycle.describe(trial), trial.actor.may, enrolment_of(trial)
    begun, finished = view.state != "draft", view.state == "finished"
    tabs = [
        ("", "Overview", True),
        ("/certificate", "Certificate", finished and may(Action.READ_CERTIFICATE)),
        ("/reports/final", "Final report", finished and may(Action.READ_CERTIFICATE)),
        (
            "/allocate",
            "Allocate",
            may(Action.ALLOCATE) and trial.ending == "open" and not (finished or trial.is_external),
        ),
        ("/participants", "Participants", may(Action.READ_ALLOCATIONS)),
        ("/reports/open", "Open report", begun and may(Action.READ_ALLOCATIONS)),
        ("/reports/closed", "Closed report", begun and may(Action.READ_ANALYSIS)),
        ("/amend", "Amend", may(Action.STEER) and view.state != "draft" and not finished),
        ("/restore", "Recover", may(Action.STEER) and is_held(trial.row)),
        ("/audit", "Audit trail", may(Action.READ_AUDIT) and (finished or may(Action.READ_ANALYSIS))),
        ("/edit", "Design", may(Action.DESIGN)),
        ("/protocol", "Protocol", True),
        ("/people", "People", may(Action.MANAGE_PEOPLE)),
    ]
    return {
        "trial": view,
        "definition": trial.definition,
        "here": f"/ui/trials/{view.id}",
        "finished": finished,
        "enrolment": enrolment,
        "badge": badge(view.state, enrolment),
        "tabs": {address: name for address, name, shown in tabs if shown},
    }


def badge(state: State, enrolment: Enrolment) -> tuple[str, str]:
    """The class and the words that say where a trial is."""
    if enrolment == "paused":
        return "awaiting-outcomes", "Paused"
    if state != "enrolling" or enrolment == "open":
        return state, STATES[state]
    if enrolment == "approval":
        return "awaiting-outcomes", "Awaiting approval"
    return "awaiting-outcomes", STATES["awaiting-outcomes"] if enrolment == "enrolment_ended" else "Waiting"


def trial_page(visit: Visit, template: str, status: int = 200, **context: Any) -> Response:
    """`template` extends `trial/base.html`."""
    return visit.page(template, status, **visit.view(heading), **context)


def plotted_endpoints(visit: Visit, count: int) -> list[int]:
    asked = visit.request.query_params.getlist("endpoint")
    return [index for index in range(count) if str(index + 1) in asked]
