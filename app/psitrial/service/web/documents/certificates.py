"""The certificate as a page, as a PDF and as a bundle."""

from fastapi import Response

from psitrial.definition.definition import TrialDefinition
from psitrial.reports.blocks import pdf_of, sections
from psitrial.reports.presenting import rehearsal_mark
from psitrial.service.access.roles import Action, Permit
from psitrial.service.api.evidence import Version
from psitrial.service.api.routing import JSON, Called, new_router, rule
from psitrial.service.trials.reading.analysis import ServedCertificate, served_certificate
from psitrial.service.trials.running.certification import bundle_of
from psitrial.service.trials.stored.service import Service
from psitrial.service.web.documents.certificate_sections import SECTIONS, Filed
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, download
from psitrial.service.web.trial.base import TRIAL, heading, plotted_endpoints

pages = Pages()
router = new_router("Evidence")


class PdfResponse(Response):
    media_type = "application/pdf"


@pages.get(f"{TRIAL}/certificate", Action.READ_CERTIFICATE)
def certificate_page(visit: Visit) -> Response:
    version = visit.number("version")
    head, certificate = visit.view(lambda trial: (heading(trial), served_certificate(trial, version)))
    definition = head["definition"]
    filed = Filed(certificate, definition, plotted_endpoints(visit, len(definition.declared_endpoints)))
    return visit.page("trial/sections.html", **head, title="Certificate", sections=sections(SECTIONS, filed))


@pages.get(f"{TRIAL}/certificate/bundle", Action.READ_CERTIFICATE)
def download_bundle(visit: Visit) -> Response:
    envelope = visit.view(lambda trial: bundle_of(trial, visit.number("version")))
    return download(envelope.model_dump_json(), JSON, "bundle.json")


@pages.get(f"{TRIAL}/certificate.pdf", Action.READ_CERTIFICATE)
def download_pdf(visit: Visit) -> Response:
    return _pdf(visit.service, visit.permit, visit.number("version"))


@router.get(
    f"{TRIAL}/certificate.pdf", response_class=PdfResponse, openapi_extra=rule(Action.READ_CERTIFICATE)
)
def read_certificate_pdf(call: Called, version: Version = None) -> Response:
    """The certificate for people to read and file. 409 until the trial has finished."""
    return _pdf(call.service, call.permit, version)


def _pdf(service: Service, permit: Permit, version: int | None) -> Response:
    definition, certificate = service.view(permit, lambda t: (t.definition, served_certificate(t, version)))
    name = f"certificate-{certificate.trial}-v{certificate.version}.pdf"
    return download(as_pdf(definition, certificate), PdfResponse.media_type, name)


def as_pdf(definition: TrialDefinition, certificate: ServedCertificate) -> bytes:
    content = sections(SECTIONS, Filed(certificate, definition))
    footer = f"Trial {certificate.trial}, certificate version {certificate.version}"
    return pdf_of(f"Certificate: {definition.name}", footer, content, rehearsal_mark(definition))
