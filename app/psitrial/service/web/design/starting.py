"""Beginning a draft, moving it in and out as JSON, and copying and deleting it."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import Response
from sqlalchemy.orm import Session

from psitrial import limits
from psitrial.errors import Conflict, Fault, Invalid, Message
from psitrial.service.access.roles import Action
from psitrial.service.api.routing import JSON, parsed_json
from psitrial.service.jobs import jobs
from psitrial.service.jobs.runner import expect_jobs
from psitrial.service.trials.running import drafts, lifecycle
from psitrial.service.trials.stored import sheets
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.design import keeping, starters
from psitrial.service.web.design.editing import edit_page
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, download
from psitrial.service.web.trial.base import TRIAL
from psitrial.simulations.scenarios.files import rows_to_resample

T = TypeVar("T")
pages = Pages()
_LISTED = 200


@pages.get("/design", Action.DESIGN)
def start_page(visit: Visit) -> Response:
    with visit.service.database.read() as session:
        trials = lifecycle.list_trials(session, visit.actor, _LISTED)
        studies = jobs.list_jobs(session, visit.actor, _LISTED)
    return visit.page(
        "design/start.html",
        kinds=starters.KINDS,
        worked=starters.WORKED,
        drafts=[trial for trial in trials if trial.state == "draft"],
        loose=[job for job in studies if job.trial is None],
    )


@pages.post("/design", Action.DESIGN, form=start_page)
def start(visit: Visit) -> Response:
    document = starters.study_of(visit.fields.get("kind", "")) or parsed_json(_sent_file(visit)[1])
    definition, study = _with_paths(lambda: keeping.imported(document))
    created = visit.once_in_service(
        str, lambda session: keeping.new_draft(visit.service, session, visit.actor, definition, study)
    )
    expect_jobs()
    notice = "Here is a draft to make your own. It is saved as you go." + keeping.left_out(document)
    return visit.done(f"/ui/trials/{created}/edit", notice)


@pages.post(f"{TRIAL}/import", Action.DESIGN, form=edit_page)
def import_json(visit: Visit) -> Response:
    document = parsed_json(_sent_file(visit)[1])
    said = _with_paths(lambda: visit.once(str, lambda trial: keeping.load(trial, document)))
    return visit.done(_back(visit), said)


@pages.post(f"{TRIAL}/pilot", Action.DESIGN, form=edit_page)
def add_pilot_data(visit: Visit) -> Response:
    name, content = _sent_file(visit)
    definition, mapping = visit.view(lambda trial: (trial.definition, lifecycle.mapping_of(trial)))
    scenario = {"name": name[:100], "data": rows_to_resample(content, name, definition, mapping)}
    return visit.done(_back(visit), visit.once(str, lambda trial: keeping.load(trial, scenario)))


@pages.get(f"{TRIAL}/trial.json", Action.DESIGN)
def export_definition(visit: Visit) -> Response:
    return _json(visit.view(lambda trial: trial.definition.plain()), "trial.json")


@pages.get(f"{TRIAL}/study.json", Action.DESIGN)
def export_study(visit: Visit) -> Response:
    def whole(trial: LiveTrial) -> Any:
        review = keeping.review_of(trial, keeping.sheet_of(trial))
        if review.request() is None:
            raise Conflict("the design or its scenarios are not finished; mend what the workbench lists")
        return review.document()

    return _json(visit.view(whole), "study.json")


@pages.post(f"{TRIAL}/copy", Action.DESIGN)
def copy(visit: Visit) -> Response:
    rehearsal = "rehearsal" in visit.fields
    made = visit.once_in_service(
        str, lambda session: drafts.copy_trial(visit.service, session, visit.permit, rehearsal=rehearsal).id
    )
    if rehearsal:
        return visit.done(
            f"/ui/trials/{made}/people", "This is the rehearsal. Invite those who will train on it."
        )
    return visit.done(
        f"/ui/trials/{made}/edit", "This is the copy. It has the scenarios, and no studies yet."
    )


@pages.post(f"{TRIAL}/discard", Action.DESIGN, form=edit_page)
def discard_edits(visit: Visit) -> Response:
    def work(trial: LiveTrial) -> str:
        keeping.draft_sheet(trial)
        lost = "Every edit to the design since it was last sound is lost, for everyone. The scenarios stay."
        confirm(
            visit, Question("Discard the unfinished edits?", "Discard them", trial.row.name, warnings=[lost])
        )
        sheets.discard_edits(trial.session, trial.row.id)
        return "The edits are discarded."

    return visit.done(_back(visit), visit.once(str, work))


@pages.post(f"{TRIAL}/delete", Action.DESIGN, form=edit_page)
def delete(visit: Visit) -> Response:
    def work(session: Session) -> str:
        studies = len(jobs.list_jobs(session, visit.actor, limits.RUNS, trial_id=visit.permit.trial_id))
        name = drafts.delete_draft(visit.service, session, visit.permit).name
        kept = "settings" if not studies else "study" if studies == 1 else f"{studies:,} studies"
        lost = f"Its scenarios and its {kept} go with it, for everyone. That cannot be undone."
        confirm(visit, Question("Delete this draft?", "Delete the draft", name, warnings=[lost]))
        return name

    account = visit.actor.account
    is_last_role = account and account.standing == "member" and len(visit.actor.trials or ()) == 1
    back = "/ui/trials" if is_last_role else "/ui/design"
    return visit.done(back, f"The draft “{visit.once_in_service(str, work)}” is deleted.")


def _back(visit: Visit) -> str:
    step = visit.fields.get("step", "")
    return f"{visit.trial_page}/edit" + (f"?step={step}" if step.isascii() and step.isalpha() else "")


def _sent_file(visit: Visit) -> tuple[str, bytes]:
    if "file" not in visit.files:
        raise Invalid(Fault("choose a file", "file"))
    return visit.files["file"]


def _with_paths(work: Callable[[], T]) -> T:
    """A fault in a file of JSON is found by its path, which a form would leave out."""
    try:
        return work()
    except Invalid as error:
        raise Invalid(
            [Fault(Message("in the file, {fault}", fault=str(fault))) for fault in error.faults]
            or error.detail
        ) from None


def _json(document: Any, name: str) -> Response:
    return download(json.dumps(document, indent=2, ensure_ascii=False), JSON, name)
