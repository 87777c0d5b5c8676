"""The list of trials, and a trial's own page."""

from collections.abc import Callable

from fastapi import Response

from app.access.roles import Action
from app.trials.reading import exports
from app.trials.reading.analysis import analysis_of
from app.trials.reading.history import latest_events
from app.trials.reading.trail_reading import read_trail
from app.trials.running import lifecycle
from app.trials.running.allocation import list_allocations
from app.trials.running.certification import certificate_of
from app.web.display import blocks
from app.web.frame.routing import Pages
from app.web.frame.visit import Visit, download
from app.web.trial import sections
from app.web.trial.base import TRIAL, heading
from app.web.trial.sections import Seen

pages = Pages()
_PAGE = 100
SECTIONS: list[Callable[[Seen], blocks.Section | None]] = [
    sections.verdict,
    sections.waiting,
    sections.upload,
    sections.comparison,
    sections.arms,
    sections.evidence,
    sections.allocation,
    sections.follow_up,
    sections.steering,
    sections.design,
    sections.latest,
]


@pages.get("/trials", Action.READ_DEFINITION)
def list_trials(visit: Visit) -> Response:
    after = visit.request.query_params.get("after", "")
    with visit.service.database.read() as session:
        trials = lifecycle.list_trials(session, visit.actor, _PAGE + 1, after if after.isalnum() else None)
    return visit.page("trials.html", trials=trials[:_PAGE], more=len(trials) > _PAGE)


@pages.get(TRIAL, Action.READ_DEFINITION)
def overview_page(visit: Visit) -> Response:
    """Each part is read under its own permit, and is left out for a role that has none."""
    actor, service, analysis, certificate = visit.actor, visit.service, None, None
    if actor.may(Action.READ_ANALYSIS):
        head, analysis = service.change(
            visit.also(Action.READ_ANALYSIS), lambda t: (heading(t), analysis_of(t))
        )
    else:
        head = visit.view(heading)
    if head["finished"] and actor.may(Action.READ_CERTIFICATE):
        certificate = service.view(visit.also(Action.READ_CERTIFICATE), certificate_of)
    seen = Seen(visit, head["trial"], head["definition"], analysis, certificate)
    return visit.page("trial/sections.html", **head, title="", sections=blocks.sections(SECTIONS, seen))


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
