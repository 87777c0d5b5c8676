"""A study's page: its progress, then its report, from which a design is compared or adopted."""

from string import ascii_uppercase
from typing import Any

from fastapi import Response
from markupsafe import Markup
from sqlalchemy.orm import Session

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.errors import Conflict, Fault, Invalid
from psitrial.reports import search
from psitrial.reports.design import design_facts, summary
from psitrial.service.access.roles import Action, Permit
from psitrial.service.jobs import jobs
from psitrial.service.jobs.attached import Study
from psitrial.service.jobs.runner import expect_jobs
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.design import keeping, reports, variants
from psitrial.service.web.design.reports import Findings
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.rendering import STATIC, templates
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, download, see
from psitrial.service.web.trial.base import heading
from psitrial.simulations.scenarios.offered import with_offered_for
from psitrial.simulations.studies.request import checked_request

pages = Pages()
SIMULATION = "/simulations/{simulation_id}"
_HELPERS: dict[str, Any] = {
    "chance": reports.chance,
    "time_left": reports.time_left,
    "summary": summary,
    "searching": search,
    "design_facts": design_facts,
}


def _job(visit: Visit) -> tuple[jobs.Job, Study | None]:
    job_id = visit.request.path_params["simulation_id"]
    with visit.service.database.read() as session:
        job = jobs.read(session, visit.actor, job_id)
        if job.report is None:
            return job, None
        return job, Study(
            job.id, str(job.ended_at), jobs.request_of(session, visit.actor, job_id), job.report
        )


def _finished(visit: Visit) -> tuple[jobs.Job, Study]:
    job, study = _job(visit)
    if study is None:
        raise Conflict(f"only a finished simulation has a report; this one is {job.state}")
    return job, study


def _on_trial(visit: Visit, job: jobs.Job) -> Permit | None:
    return visit.actor.permit(visit.permit.action, job.trial) if job.trial else None


@pages.get(SIMULATION, Action.READ_SIMULATIONS)
def simulation_page(visit: Visit) -> Response:
    job, study = _job(visit)
    context: dict[str, Any] = {"trial": None, "draft": None, "findings": study and Findings(study)}

    def of_trial(trial: LiveTrial) -> dict[str, Any]:
        if study is None or trial.row.locked_at is not None:
            return heading(trial)
        designs = [keeping.in_present_names(trial, study.id, design) for design in study.designs]
        figures = keeping.figures_of(trial, trial.definition)
        draft = {
            "hash": keeping.definition_hash(trial),
            "changes": [variants.differences(trial.definition, design, 6) for design in designs],
            "state": figures.state(study),
        }
        return heading(trial) | {"draft": draft}

    if permit := _on_trial(visit, job):
        context |= visit.service.view(permit, of_trial) | {"path": f"/ui/trials/{job.trial}/edit"}  # its tab
    if study:
        expect_jobs()
        known = variants.Variants(study.designs[0])
        context |= {"numbers": known.numbers, "offers": known.offers(study)}
    running = job.state in jobs.UNFINISHED
    return visit.page("design/simulation.html", job=job, running=running, **_HELPERS, **context)


@pages.get(f"{SIMULATION}/report.html", Action.READ_SIMULATIONS)
def save_report(visit: Visit) -> Response:
    job, study = _finished(visit)
    styles = "".join((STATIC / name).read_text(encoding="utf-8") for name in ("site.css", "design.css"))
    page = templates.get_template("design/saved_report.html").render(
        job=job, findings=Findings(study), styles=Markup(styles), **_HELPERS
    )
    return download(page, "text/html", f"simulation-{job.id}.html")


@pages.get(f"{SIMULATION}/design", Action.DESIGN)
def to_design(visit: Visit) -> Response:
    job = _job(visit)[0]
    return see(
        f"/ui/trials/{job.trial}/edit?step=simulate" if job.trial else f"/ui/simulations/{job.id}#designs"
    )


@pages.post(f"{SIMULATION}/compare", Action.DESIGN, form=simulation_page)
def compare(visit: Visit) -> Response:
    """A new study: this one's designs and one more, on the same simulated participants."""
    job, study = _finished(visit)
    first, *others = study.designs
    known = variants.Variants(first)
    cell, offer = visit.fields.get("cell", ""), known.offers(study).get(visit.fields.get("offer", ""))
    if offer is None and cell not in known.numbers:
        raise Invalid(Fault("choose what to change", "cell"))
    new = offer.designs if offer else [known.edited({cell: visit.fields.get("value", "")})]
    if study.place_of(new[0]) is not None:
        raise Conflict("this study has that design already")
    if len(others) + len(new) > limits.COMPARED_DESIGNS:
        raise Conflict("this study can hold no more designs; adopt the best, and simulate afresh")
    named = [
        design.model_copy(
            update={"name": f"{letter}: {variants.differences(first, design)}"[: limits.NAME_LENGTH]}
        )
        for letter, design in zip(ascii_uppercase[1:], [*others, *new], strict=False)
    ]
    changes: dict[str, Any] = {
        "compare": named,
        "equal_allocation": False,
        "sizing": None,
        "search": None,
        "calibrate": False,
    }
    by_letter = dict(zip(ascii_uppercase[1:], named, strict=False))
    changes["scenarios"] = with_offered_for(by_letter, study.request.scenarios)
    request = checked_request(study.request.model_copy(update=changes))

    def submit(session: Session) -> str:
        if permit := _on_trial(visit, job):
            trial = visit.service.opened(session, permit, {}, lock=True)
            if trial.row.locked_at is None:
                return keeping.extend_study(trial, study.id, request)
        return jobs.submit(session, visit.actor, request, job.trial).id

    return see(f"/ui/simulations/{visit.once_in_service(str, submit)}")


def _chosen(visit: Visit, study: Study) -> TrialDefinition:
    designs = dict(zip(ascii_uppercase, study.designs, strict=False))
    if (letter := visit.fields.get("design", "A")) not in designs:
        raise Invalid("this study has no such design")
    return designs[letter].under(None).model_copy(update={"name": study.request.trial.name})


@pages.post(f"{SIMULATION}/adopt", Action.DESIGN, form=simulation_page)
def adopt(visit: Visit) -> Response:
    job, study = _finished(visit)
    chosen, permit = _chosen(visit, study), _on_trial(visit, job)
    if permit is None:
        raise Conflict("this study belongs to no draft; start one from its design")

    def work(trial: LiveTrial) -> None:
        design = keeping.in_present_names(trial, study.id, chosen)
        # A second click finds it done, and leaves it so.
        if trial.definition.plain() | {"name": ""} != design.plain() | {"name": ""}:
            if visit.fields.get("draft") != keeping.definition_hash(trial):
                raise Conflict(
                    "the draft has changed since you opened this page; see below what adopting does now"
                )
            keeping.adopt(trial, design)

    visit.service.change(permit, work)
    notice = f"Design {visit.fields.get('design', 'A')} is now the draft."
    return visit.done(f"/ui/trials/{job.trial}/edit?step=size", notice)


@pages.post(f"{SIMULATION}/trial", Action.DESIGN, form=simulation_page)
def start_draft(visit: Visit) -> Response:
    study = _finished(visit)[1]
    design = _chosen(visit, study)
    created = visit.once_in_service(
        str, lambda session: keeping.new_draft(visit.service, session, visit.actor, design, study.request)
    )
    return visit.done(f"/ui/trials/{created}/edit", "Here is a new draft, with that study's scenarios.")


@pages.post(f"{SIMULATION}/remove", Action.DESIGN, form=simulation_page)
def remove_simulation(visit: Visit) -> Response:
    def work(session: Session) -> str:
        job = jobs.remove(session, visit.actor, visit.request.path_params["simulation_id"])
        lost = "Its report goes, for everyone, and its figures leave the protocol."
        confirm(visit, Question("Remove this study?", "Remove the study", job.name, warnings=[lost]))
        return f"/ui/trials/{job.trial}/edit?step=simulate" if job.trial else "/ui/design"

    return visit.done(visit.once_in_service(str, work), "The study is removed.")


@pages.post(f"{SIMULATION}/cancel", Action.DESIGN)
def cancel_simulation(visit: Visit) -> Response:
    with visit.service.database.write_service() as (session, _):
        job = jobs.cancel(session, visit.actor, visit.request.path_params["simulation_id"])
    return see(f"/ui/simulations/{job.id}")
