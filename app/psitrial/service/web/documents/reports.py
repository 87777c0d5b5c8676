"""A board's two reports, as pages and as PDFs. The open one pools the arms, and holds no outcome."""

from typing import Any, Literal

from fastapi import Request, Response

from psitrial.definition.phrases import listed
from psitrial.reports.blocks import Block, PaperOnly, Part, Section, Text, pdf_of, sections
from psitrial.reports.presenting import moment, rehearsal_mark
from psitrial.service.access.roles import Action
from psitrial.service.api.routing import Called, new_router, rule
from psitrial.service.trials.reading.census import census_of
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.documents.certificates import PdfResponse
from psitrial.service.web.documents.report_sections import CLOSED, OPEN, Report
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, download
from psitrial.service.web.trial.base import TRIAL, heading
from psitrial.service.web.trial.seen import Seen

pages = Pages()
router = new_router("Safety board")
Kind = Literal["open", "closed"]
_READERS: dict[Kind, Action] = {"open": Action.READ_ALLOCATIONS, "closed": Action.READ_ANALYSIS}
_PURPOSES = {
    "open": "It pools the arms and holds no outcome, so it can be shared with those who run the trial.",
    "closed": "Confidential: it shows results by arm. It is for the board and its statistician alone.",
}


def _gathered(visit: Visit, kind: Kind) -> tuple[dict[str, Any], str, list[Section]]:
    """The page's heading, the data cut-off, and the sections. All the data is read in one transaction."""

    def read(trial: LiveTrial) -> tuple[dict[str, Any], Report]:
        seen = Seen.of(visit, trial) if kind == "closed" else None
        census = census_of(trial, by_arm=kind == "closed")
        return seen.head if seen else heading(trial), Report(
            trial.definition, census, visit.actor.sites, seen
        )

    head, report = visit.change(read) if kind == "closed" else visit.view(read)
    cut_off = f"Data cut-off: {moment(report.census.cut_off)}"
    # How many events there have been would tell a blinded reader that something has happened.
    details = f"{cut_off}, at audit event {report.census.audit_event:,}." if report.seen else f"{cut_off}."
    if report.sites:
        details += f" It covers {listed(report.sites)} only."
    title = f"{kind.capitalize()} report"
    top: list[Block] = [
        PaperOnly(Text(f"{title}: {report.definition.name}", "title")),
        PaperOnly(Text(details)),
        PaperOnly(Text(_PURPOSES[kind], "alert" if report.seen else "note")),
        Part("documents/report_top.html", kind=kind, title=title, details=details, purpose=_PURPOSES[kind]),
    ]
    return head, cut_off, [Section("", top), *sections(CLOSED if report.seen else OPEN, report)]


def _pdf(visit: Visit, kind: Kind) -> Response:
    head, cut_off, content = _gathered(visit, kind)
    trial, title = head["trial"], f"{kind.capitalize()} report"
    pdf = pdf_of(
        f"{title}: {trial.name}",
        f"{title} of trial {trial.id}. {cut_off}",
        content,
        rehearsal_mark(head["definition"]),
    )
    return download(pdf, PdfResponse.media_type, f"{kind}-report-{trial.id}.pdf")


def _offer(kind: Kind) -> None:
    @pages.get(f"{TRIAL}/reports/{kind}", _READERS[kind])
    def report_page(visit: Visit) -> Response:
        head, _, content = _gathered(visit, kind)
        return visit.page(
            "trial/sections.html", **head, title=f"{kind.capitalize()} report", sections=content
        )

    pages.get(f"{TRIAL}/reports/{kind}.pdf", _READERS[kind])(lambda visit: _pdf(visit, kind))


_offer("open")
_offer("closed")


@router.get(f"{TRIAL}/reports/open.pdf", response_class=PdfResponse, openapi_extra=rule(_READERS["open"]))
def read_open_report(call: Called, request: Request) -> Response:
    """With the arms pooled: recruitment against its plan, baseline values, missing data and the sites."""
    request.state.permit = call.permit
    return _pdf(Visit(request), "open")


@router.get(f"{TRIAL}/reports/closed.pdf", response_class=PdfResponse, openapi_extra=rule(_READERS["closed"]))
def read_closed_report(call: Called, request: Request) -> Response:
    """By arm: safety, estimates and boundaries. Reading it is an audited event."""
    request.state.permit = call.permit
    return _pdf(Visit(request), "closed")
