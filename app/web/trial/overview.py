"""The pages that show trials."""

from collections.abc import Callable
from typing import Any

from fastapi import Response

from app.access.roles import Action
from app.design.definition import TrialDefinition
from app.trials import exports, lifecycle
from app.trials.allocation import list_allocations
from app.trials.analysis import analysis_of
from app.trials.certification import certificate_of
from app.trials.history import history_of, latest_events
from app.trials.live import LiveTrial
from app.trials.trail_reading import read_trail
from app.web.display.plots.history import MOST_ARMS, allocation_lanes, evidence_lanes
from app.web.display.plots.pareto import Pareto
from app.web.display.presenting import Standing, design_facts
from app.web.frame.routing import Pages
from app.web.frame.visit import Visit, download

pages = Pages()
TRIAL = "/trials/{trial_id}"
_PAGE = 100


def heading(trial: LiveTrial) -> dict[str, Any]:
    """What every page of a trial begins with."""
    return {"trial": lifecycle.describe(trial), "definition": trial.definition}


def pareto_of(visit: Visit, standing: Standing) -> Pareto:
    """Of the endpoints that the query asks for."""
    asked = visit.request.query_params.getlist("endpoint")
    return Pareto(standing, [index for index in range(len(standing.measures)) if str(index + 1) in asked])


@pages.get("/trials", Action.READ_DEFINITION)
def list_trials(visit: Visit) -> Response:
    after = visit.request.query_params.get("after", "")
    with visit.service.database.read() as session:
        trials = lifecycle.list_trials(session, visit.actor, _PAGE + 1, after if after.isalnum() else None)
    return visit.page("trials.html", trials=trials[:_PAGE], more=len(trials) > _PAGE)


@pages.get(TRIAL, Action.READ_DEFINITION)
def trial_page(visit: Visit) -> Response:
    """Each part is read under its own permit, and is left out for a role that has none."""
    actor, service = visit.actor, visit.service
    parts: dict[str, Any] = dict.fromkeys(
        ("analysis", "standing", "evidence", "allocation", "events", "warnings")
    )
    if actor.may(Action.READ_ANALYSIS):
        head, analysis = service.change(
            visit.also(Action.READ_ANALYSIS), lambda t: (heading(t), analysis_of(t))
        )
        standing = Standing.of(head["definition"], analysis)
        parts |= {"analysis": analysis, "standing": standing}
        if analysis.enrolled:
            history = service.view(visit.also(Action.READ_ANALYSIS), history_of)
            parts["evidence"] = evidence_lanes(standing, history)
            parts["allocation"] = allocation_lanes(standing, history)
    else:
        head = visit.view(heading)
    definition: TrialDefinition = head["definition"]
    finished = head["trial"].state == "finished"
    if finished and actor.may(Action.READ_CERTIFICATE):
        certificate = service.view(visit.also(Action.READ_CERTIFICATE), certificate_of)
        parts |= {"standing": Standing.of(definition, certificate.result), "warnings": certificate.warnings}
    if parts["standing"] and actor.may(Action.READ_AUDIT):
        parts["events"] = service.view(visit.also(Action.READ_AUDIT), lambda trial: latest_events(trial, 6))
    return visit.page(
        "trial/overview.html",
        **head,
        **parts,
        pareto=parts["standing"] and pareto_of(visit, parts["standing"]),
        facts=design_facts(definition),
        most_arms=MOST_ARMS,
    )


@pages.get(f"{TRIAL}/participants", Action.READ_ALLOCATIONS)
def participants_page(visit: Visit) -> Response:
    after = visit.number("after") or 0
    head, found = visit.view(lambda trial: (heading(trial), list_allocations(trial, after, _PAGE + 1)))
    return visit.page("trial/participants.html", **head, allocations=found[:_PAGE], more=len(found) > _PAGE)


@pages.get(f"{TRIAL}/audit", Action.READ_AUDIT)
def audit_page(visit: Visit) -> Response:
    before = visit.number("before")
    head, events = visit.view(lambda trial: (heading(trial), latest_events(trial, _PAGE, before)))
    return visit.page("trial/audit.html", **head, events=events)


def _offer(name: str, action: Action, export: Callable[[Visit], str]) -> None:
    @pages.get(f"{TRIAL}/{name}", action)
    def exported(visit: Visit) -> Response:
        return download(export(visit), "text/csv", name)


_offer("allocations.csv", Action.READ_ALLOCATIONS, lambda visit: visit.view(exports.allocations_csv))
_offer("outcomes.csv", Action.READ_ANALYSIS, lambda visit: visit.change(exports.outcomes_csv))
_offer("looks.csv", Action.READ_ANALYSIS, lambda visit: visit.change(exports.looks_csv))
_offer(
    "audit.csv", Action.READ_AUDIT, lambda visit: read_trail(visit.service, visit.permit, exports.audit_csv)
)
