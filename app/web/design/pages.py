"""Designing a trial: the form, its simulations and their reports."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import Response
from markupsafe import Markup

from app.access.roles import Action
from app.api.routing import JSON
from app.design.checks import parse_definition
from app.design.definition import TrialDefinition
from app.design.translate import translate
from app.design.warnings import design_warnings
from app.errors import Conflict, Fault, Invalid, NotFound, TooLarge
from app.resources import EXAMPLES
from app.simulations.queue import jobs
from app.simulations.studies.request import SimulationRequest, parse_request
from app.trials.running.lifecycle import create_trial
from app.web.design import fields as design_fields
from app.web.design.draft import Draft
from app.web.design.reports import Study
from app.web.frame.rendering import STATIC, templates
from app.web.frame.routing import Pages
from app.web.frame.visit import Visit, download, see

T = TypeVar("T")
pages = Pages()
SIMULATION = "/simulations/{simulation_id}"
# By the definition's file: a label, and its scenarios' files.
_EXAMPLES = {
    "four-dose": ("Four doses", ("four-dose-plateau", "four-dose-rising")),
    "cov-boost": ("COV-BOOST, 20 arms", ("cov-boost-truth",)),
}


def _example(name: str) -> dict[str, Any]:
    if name not in _EXAMPLES:
        raise NotFound(f"there is no such example; use one of {', '.join(_EXAMPLES)}")
    trial, *scenarios = (
        json.loads((EXAMPLES / f"{f}.json").read_bytes()) for f in (name, *_EXAMPLES[name][1])
    )
    return {"trial": trial, "scenarios": scenarios, "runs": 200, "seed": 0, "equal_allocation": True}


def _form(visit: Visit, draft: Draft, warnings: list[str] | None = None) -> Response:
    with visit.service.database.read() as session:
        recent = jobs.list_jobs(session, visit.actor, 10)
    status = Invalid.status if draft.faults else 200
    context = {"form": design_fields, "examples": _EXAMPLES, "recent": recent, "warnings": warnings}
    return visit.page("design/form.html", status, draft=draft, **context)


@pages.get("/design", Action.DESIGN)
def design_page(visit: Visit) -> Response:
    return _form(visit, Draft.of(_example(visit.request.query_params.get("example", "four-dose"))))


@pages.post("/design", Action.DESIGN)
def submit_design(visit: Visit) -> Response:
    """The button that was pressed says what to do."""
    draft, fields = Draft(visit.fields), visit.fields
    if fields.get("add") in design_fields.TABLES:
        return _form(visit, draft.with_row(fields["add"]))
    if "remove" in fields:
        return _form(visit, draft.without_row(fields["remove"]))
    if fields.get("do") == "simulate":
        request = _parsed(draft, lambda: parse_request(draft.request()))
        if request is None:
            return _form(visit, draft)
        job = visit.once_in_service(str, lambda session: jobs.submit(session, visit.actor, request).id)
        return see(f"/ui/simulations/{job}")

    definition = _parsed(draft, lambda: parse_definition(draft.definition()), "trial")
    if definition is None:
        return _form(visit, draft)
    if fields.get("do") == "save":
        return download(json.dumps(definition.plain(), indent=2, ensure_ascii=False), JSON, "trial.json")
    if fields.get("do") == "create":
        return _parsed(draft, lambda: _create(visit, definition), "trial") or _form(visit, draft)
    return _form(visit, draft, design_warnings(definition, translate(definition)))


def _parsed(draft: Draft, parse: Callable[[], T], within: str = "") -> T | None:
    """None if there are faults, which are then in the draft."""
    try:
        parsed = parse()
    except (Invalid, TooLarge) as error:
        draft.place(error.faults or [Fault(error.detail, "runs")], within)
        return None
    return None if draft.faults else parsed


def _create(visit: Visit, definition: TrialDefinition) -> Response:
    created = visit.once_in_service(
        str, lambda session: create_trial(visit.service, session, visit.actor, definition).id
    )
    notice = "The trial is created. Its definition locks with the first participant."
    return visit.done(f"/ui/trials/{created}", notice)


def _simulation(visit: Visit) -> tuple[jobs.Job, SimulationRequest]:
    job_id = visit.request.path_params["simulation_id"]
    with visit.service.database.read() as session:
        return jobs.read(session, visit.actor, job_id), jobs.request_of(session, visit.actor, job_id)


@pages.get(SIMULATION, Action.DESIGN)
def simulation_page(visit: Visit) -> Response:
    job, request = _simulation(visit)
    study = job.report and Study(request, job.report)
    return visit.page("design/simulation.html", job=job, study=study, running=job.state in jobs.UNFINISHED)


@pages.get(f"{SIMULATION}/report.html", Action.DESIGN)
def save_report(visit: Visit) -> Response:
    job, request = _simulation(visit)
    if job.report is None:
        raise Conflict(f"only a finished simulation has a report; this one is {job.state}")
    styles = Markup(
        "".join((STATIC / name).read_text(encoding="utf-8") for name in ("site.css", "design.css"))
    )
    page = templates.get_template("design/saved_report.html").render(
        job=job, study=Study(request, job.report), styles=styles
    )
    return download(page, "text/html", f"simulation-{job.id}.html")


@pages.get(f"{SIMULATION}/design", Action.DESIGN)
def edit_design(visit: Visit) -> Response:
    request = _simulation(visit)[1]
    document = request.model_dump(mode="json", exclude_defaults=True) | {
        "trial": request.trial.plain(),
        "compare": [other.plain() for other in request.compare],
        "runs": request.runs,
        "equal_allocation": len(request.designs) > len(request.compare) + 1,
    }
    return _form(visit, Draft.of(document))


@pages.post(f"{SIMULATION}/trial", Action.DESIGN)
def create_from_simulation(visit: Visit) -> Response:
    return _create(visit, _simulation(visit)[1].trial)


@pages.post(f"{SIMULATION}/cancel", Action.DESIGN)
def cancel_simulation(visit: Visit) -> Response:
    with visit.service.database.write_service() as (session, _):
        job = jobs.cancel(session, visit.actor, visit.request.path_params["simulation_id"])
    return see(f"/ui/simulations/{job.id}")
