"""What every page of a trial has: its address, its heading and its tabs."""

from typing import Any

from fastapi import Response

from app.access.roles import Action
from app.trials.running import lifecycle
from app.trials.stored.live import LiveTrial
from app.web.frame.visit import Visit

TRIAL = "/trials/{trial_id}"


def heading(trial: LiveTrial) -> dict[str, Any]:
    view, actor = lifecycle.describe(trial), trial.actor
    finished = view.state == "finished"
    tabs = [
        ("", "Overview", True),
        ("/certificate", "Certificate", finished and actor.may(Action.READ_CERTIFICATE)),
        ("/participants", "Participants", actor.may(Action.READ_ALLOCATIONS)),
        (
            "/audit",
            "Audit trail",
            actor.may(Action.READ_AUDIT) and (finished or actor.may(Action.READ_ANALYSIS)),
        ),
    ]
    return {
        "trial": view,
        "definition": trial.definition,
        "here": f"/ui/trials/{view.id}",
        "finished": finished,
        "tabs": {address: name for address, name, shown in tabs if shown},
    }


def trial_page(visit: Visit, template: str, status: int = 200, **context: Any) -> Response:
    """`template` extends `trial/base.html`."""
    return visit.page(template, status, **visit.view(heading), **context)


def plotted_endpoints(visit: Visit, count: int) -> list[int]:
    asked = visit.request.query_params.getlist("endpoint")
    return [index for index in range(count) if str(index + 1) in asked]
