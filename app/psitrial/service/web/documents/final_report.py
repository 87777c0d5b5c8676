"""The final report, as a page, a PDF, a Word document and its record of numbers."""

from fastapi import Response

from psitrial.records.final.documents import FinalReport
from psitrial.reports import word
from psitrial.reports.blocks import Part
from psitrial.reports.final.document import as_pdf, as_word, sections, title_of
from psitrial.reports.final.shown import Shown
from psitrial.service.access.roles import Action, Permit
from psitrial.service.api.ending import TAG
from psitrial.service.api.routing import JSON, Called, new_router, rule
from psitrial.service.trials.reading.final_report import final_report_of
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service
from psitrial.service.web.documents.certificates import PdfResponse
from psitrial.service.web.documents.protocol.pages import WordResponse
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, download
from psitrial.service.web.trial.base import TRIAL, heading

pages = Pages()
router = new_router(TAG)
FINAL = f"{TRIAL}/reports/final"
_FORMS = {"pdf": (as_pdf, PdfResponse.media_type), "docx": (as_word, word.MEDIA_TYPE)}


def shown_of(trial: LiveTrial) -> Shown:
    return Shown(trial.definition, final_report_of(trial))


def _file(service: Service, permit: Permit, suffix: str) -> Response:
    shown, (write, media_type) = service.view(permit, shown_of), _FORMS[suffix]
    kind = "draft" if shown.report.is_draft else "final"
    return download(write(shown), media_type, f"{kind}-report-{permit.trial_id}.{suffix}")


@pages.get(FINAL, Action.READ_CERTIFICATE)
def report_page(visit: Visit) -> Response:
    head, shown = visit.view(lambda trial: (heading(trial), shown_of(trial)))
    here = f"{visit.trial_page}/reports/final"
    downloads = {"Download the PDF": f"{here}.pdf", "Download it for Word": f"{here}.docx"}
    if visit.actor.may(Action.READ_ANALYSIS):
        downloads["Download the archive"] = f"{visit.trial_page}/archive.zip"
    content = sections(shown, [Part("blocks/buttons.html", addresses=downloads)])
    return visit.page("trial/sections.html", **head, title=title_of(shown), sections=content)


@pages.get(f"{FINAL}.pdf", Action.READ_CERTIFICATE)
def download_pdf(visit: Visit) -> Response:
    return _file(visit.service, visit.permit, "pdf")


@pages.get(f"{FINAL}.docx", Action.READ_CERTIFICATE)
def download_word(visit: Visit) -> Response:
    return _file(visit.service, visit.permit, "docx")


@router.get(FINAL, response_model=FinalReport, openapi_extra=rule(Action.READ_CERTIFICATE))
def read_final_report(call: Called) -> Response:
    """Every number of the final report, unrounded. 409 until the trial has finished."""
    return Response(call.service.view(call.permit, final_report_of).model_dump_json(), media_type=JSON)


@router.get(f"{FINAL}.pdf", response_class=PdfResponse, openapi_extra=rule(Action.READ_CERTIFICATE))
def read_final_report_pdf(call: Called) -> Response:
    """The report on everyone who was randomised. It is marked as a draft until the data are locked."""
    return _file(call.service, call.permit, "pdf")


@router.get(f"{FINAL}.docx", response_class=WordResponse, openapi_extra=rule(Action.READ_CERTIFICATE))
def read_final_report_word(call: Called) -> Response:
    """The same, as a Word document."""
    return _file(call.service, call.permit, "docx")
