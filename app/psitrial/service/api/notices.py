"""Webhooks, and the notices that could not be delivered."""

from fastapi import Response

from psitrial.service.access.roles import Action
from psitrial.service.api import examples
from psitrial.service.api.pages import Page
from psitrial.service.api.routing import Called, new_router, reply, rule
from psitrial.service.api.trials import TRIAL
from psitrial.service.notices import undelivered, webhooks
from psitrial.service.notices.undelivered import Counted, Undelivered
from psitrial.service.notices.webhooks import AddedWebhook, NewWebhook, WebhookInfo

router = new_router("Notices")
WEBHOOK = "/webhooks/{webhook_id}"


@router.post(
    f"{TRIAL}/webhooks",
    status_code=201,
    response_model=AddedWebhook,
    openapi_extra=rule(Action.ADMINISTER, examples.WEBHOOK),
)
def add_webhook(call: Called, request: NewWebhook) -> Response:
    """Post this trial's notices to an address, signed as Standard Webhooks specifies."""
    return call.change_service(
        lambda session, service: webhooks.add(session, service, call.actor, call.permit.trial_id, request),
        201,
        lambda added: added.model_copy(update={"secret": None}),
    )


@router.get("/webhooks", response_model=Page[WebhookInfo], openapi_extra=rule(Action.ADMINISTER))
def list_webhooks(call: Called) -> Response:
    """Every trial's, without their secrets."""
    with call.service.database.read() as session:
        return reply(Page[WebhookInfo](items=webhooks.list_webhooks(session), next=None))


@router.post(f"{WEBHOOK}/confirm", response_model=WebhookInfo, openapi_extra=rule(Action.ADMINISTER))
def confirm_webhook(call: Called, webhook_id: str) -> Response:
    """After a restore every webhook is suspended, since it may have been removed since the backup."""
    return call.change_service(
        lambda session, service: webhooks.confirm(session, service, call.actor, webhook_id)
    )


@router.delete(WEBHOOK, response_model=WebhookInfo, openapi_extra=rule(Action.ADMINISTER))
def remove_webhook(call: Called, webhook_id: str) -> Response:
    """Remove a webhook, and the notices that wait for it."""
    return call.change_service(
        lambda session, service: webhooks.remove(session, service, call.actor, webhook_id)
    )


@router.get("/notices", response_model=Page[Undelivered], openapi_extra=rule(Action.ADMINISTER))
def list_failed_notices(call: Called) -> Response:
    """The notices and invitations whose latest attempt failed."""
    with call.service.database.read() as session:
        return reply(Page[Undelivered](items=undelivered.undelivered(session, call.permit), next=None))


@router.post("/notices/resend", response_model=Counted, openapi_extra=rule(Action.ADMINISTER))
def resend_notices(call: Called) -> Response:
    """Try again now each notice that has failed."""
    return call.change_service(lambda session, _: undelivered.resend(session, call.permit))


@router.post("/notices/discard", response_model=Counted, openapi_extra=rule(Action.ADMINISTER))
def discard_notices(call: Called) -> Response:
    """Delete the notices that psitrial has given up."""
    return call.change_service(lambda session, _: undelivered.discard(session, call.permit))
