"""Amendments of a running trial."""

from fastapi import Request, Response

from psitrial.certificates.documents.certificate import AmendmentRecord
from psitrial.service.access.roles import Action
from psitrial.service.api import examples
from psitrial.service.api.pages import After, Limit, Page, page
from psitrial.service.api.routing import Called, new_router, reply, rule
from psitrial.service.trials.running.amendments import Amended, Amendment, amend

router = new_router("Trials")
AMENDMENTS = "/trials/{trial_id}/amendments"


@router.post(AMENDMENTS, response_model=Amended, openapi_extra=rule(Action.STEER, examples.AMENDMENT))
def amend_trial(call: Called, request: Amendment) -> Response:
    """Change what the guarantee does not rest on. The certificate lists every amendment."""
    return call.change(lambda trial: amend(trial, request))


@router.get(AMENDMENTS, response_model=Page[AmendmentRecord], openapi_extra=rule(Action.READ_AUDIT))
def list_amendments(call: Called, request: Request, after: After = 0, limit: Limit = 100) -> Response:
    """In order. A reason may tell of interim results, so they are read as the audit trail is."""
    records = call.service.view(call.permit, lambda trial: trial.amendments)
    return reply(page(request, records[after : after + limit + 1], limit, lambda record: record.number))
