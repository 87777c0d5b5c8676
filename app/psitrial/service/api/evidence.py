"""Certificates, the audit trail and exports."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse

from psitrial.certificates.signing import Envelope
from psitrial.definition.fields import Id, Name
from psitrial.service.access.roles import Action
from psitrial.service.api.pages import After, Limit, Page, page
from psitrial.service.api.routing import Called, new_router, reply, rule, service_of
from psitrial.service.api.trials import TRIAL
from psitrial.service.audit.chain import Event
from psitrial.service.audit.check import AuditCheck, check_chain
from psitrial.service.audit.trail import events
from psitrial.service.storage.tables import SERVICE, Service
from psitrial.service.trials.reading import exports
from psitrial.service.trials.reading.analysis import ServedCertificate, served_certificate
from psitrial.service.trials.reading.trail_reading import read_trail
from psitrial.service.trials.running.certification import bundle_of, past_public_key, public_key
from psitrial.service.trials.stored.events import Wanted
from psitrial.service.trials.stored.integrity import check_audit

router = new_router("Evidence")
Version = Annotated[int | None, Query(ge=1, lt=2**31, description="Default: the latest.")]


class CsvResponse(Response):
    media_type = "text/csv"


@router.get(
    f"{TRIAL}/certificate", response_model=ServedCertificate, openapi_extra=rule(Action.READ_CERTIFICATE)
)
def read_certificate(call: Called, version: Version = None) -> Response:
    """The result with a reason for every arm. 409 until the trial has finished."""
    return call.view(lambda trial: served_certificate(trial, version))


@router.get(
    f"{TRIAL}/certificate/bundle", response_model=Envelope, openapi_extra=rule(Action.READ_CERTIFICATE)
)
def read_bundle(call: Called, version: Version = None) -> Response:
    """The certificate and the analysed data in a signed DSSE envelope, for `psitrial verify`."""
    return call.view(lambda trial: bundle_of(trial, version))


@router.get("/signing-key", response_class=PlainTextResponse, openapi_extra=rule(None))
def read_signing_key(request: Request, key_id: Name | None = None) -> str:
    """The public key in PEM: today's, or the one that a certificate's `key_id` names."""
    service = service_of(request)
    if key_id is None:
        return public_key(service.settings)
    with service.database.read() as session:
        return past_public_key(session, key_id)


def _events(request: Request, found: Iterable[dict[str, Any]], limit: int) -> Page[Any]:
    return page(request, list(islice(found, limit + 1)), limit, lambda event: event["number"])


@router.get(f"{TRIAL}/audit", response_model=Page[Event], openapi_extra=rule(Action.READ_AUDIT))
def read_audit(
    call: Called,
    request: Request,
    after: After = 0,
    limit: Limit = 100,
    action: Annotated[Name | None, Query(description="Such as `outcomes.recorded`.")] = None,
    participant: Annotated[Id | None, Query(description="Only the events that name this id.")] = None,
) -> Response:
    """The trial's hash-chained events, oldest first. Reading outcomes here before the end is an event."""
    wanted = Wanted([action] if action else [], participant=participant)
    return reply(
        read_trail(
            call.service, call.permit, lambda found: _events(request, found, limit), after, wanted=wanted
        )
    )


@router.get(f"{TRIAL}/audit/check", response_model=AuditCheck, openapi_extra=rule(Action.READ_AUDIT))
def read_audit_check(call: Called) -> Response:
    """Recompute the chain, and compare all that is stored of the trial with it."""
    return call.view(check_audit)


@router.get("/audit", response_model=Page[Event], openapi_extra=rule(Action.ADMINISTER))
def read_service_audit(call: Called, request: Request, after: After = 0, limit: Limit = 100) -> Response:
    """The service's own chain: people, sign-ins, tokens, signing keys and restores."""
    with call.service.database.read() as session:
        return reply(_events(request, events(session, SERVICE, after), limit))


@router.get("/audit/check", response_model=AuditCheck, openapi_extra=rule(Action.ADMINISTER))
def read_service_audit_check(call: Called) -> Response:
    """Recompute the service's own chain, and compare the stored people and tokens with it."""
    with call.service.database.read() as session:
        return reply(check_chain(session, session.get_one(Service, SERVICE)))


def _offer(export: exports.Export, name: str, description: str) -> None:
    @router.get(
        f"{TRIAL}/{export.file}",
        name=name,
        description=description,
        response_class=CsvResponse,
        openapi_extra=rule(export.action),
    )
    def exported(call: Called) -> Response:
        disposition = f'attachment; filename="{export.file}"'
        return CsvResponse(
            export.read(call.service, call.permit), headers={"Content-Disposition": disposition}
        )


_offer(exports.ALLOCATIONS, "export_allocations", "Without arms for the EDC of a blinded trial.")
_offer(
    exports.OUTCOMES,
    "export_outcomes",
    "A blank is pending and NA is missing. The export is an audited event.",
)
_offer(
    exports.VALUES, "export_values", "The outcomes and baseline values, without arms. It is an audited event."
)
_offer(exports.LOOKS, "export_looks", "Each arm's status at each look. The export is an audited event.")
_offer(exports.AUDIT, "export_audit", "An event about several participants has a row for each.")
