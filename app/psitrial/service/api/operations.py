"""Tokens, and the service's health."""

from typing import Literal

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from psitrial import __version__
from psitrial.clock import timestamp
from psitrial.service.access import tokens
from psitrial.service.access.roles import Action
from psitrial.service.access.tokens import IssuedToken, NewToken, TokenInfo
from psitrial.service.api import examples, metrics
from psitrial.service.api.pages import Page
from psitrial.service.api.routing import Called, new_router, reply, rule, service_of
from psitrial.service.storage.keys import signing_key
from psitrial.service.storage.tables import SERVICE, Service

router = new_router("Operations")


class Health(BaseModel):
    status: Literal["ok"]
    version: str


@router.head("/health", include_in_schema=False, openapi_extra=rule(None))
@router.get("/health", openapi_extra=rule(None))
def health(request: Request) -> Health:
    """200 when the database answers and is not read-only, else 503. It takes HEAD too."""
    service_of(request).database.check()
    return Health(status="ok", version=__version__)


@router.head("/ready", include_in_schema=False, openapi_extra=rule(None))
@router.get("/ready", openapi_extra=rule(None))
def ready(request: Request) -> Health:
    """200 when a write has been committed and the signing key can be read, else 503. It takes HEAD too."""
    service = service_of(request)
    signing_key(service.settings)
    # Anyone may ask, so these wait in a queue of their own.
    with service.database.write("ready") as session:
        session.get_one(Service, SERVICE).probed_at = timestamp()
    return Health(status="ok", version=__version__)


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=rule(Action.MONITOR))
def read_metrics(call: Called) -> Response:
    """For Prometheus, with PSITRIAL_METRICS_TOKEN. It answers while the database is down."""
    return Response(metrics.exposition(call.service), media_type=metrics.MEDIA_TYPE)


@router.post(
    "/tokens",
    status_code=201,
    response_model=IssuedToken,
    openapi_extra=rule(Action.ADMINISTER, examples.TOKEN),
)
def create_token(call: Called, request: NewToken) -> Response:
    """Make a token for one role on some trials. Its secret is shown this once."""
    return call.change_service(
        lambda session, service: tokens.create_token(session, service, call.actor, request),
        201,
        keep=lambda issued: issued.model_copy(update={"token": None}),
    )


@router.get("/tokens", response_model=Page[TokenInfo], openapi_extra=rule(Action.ADMINISTER))
def list_tokens(call: Called) -> Response:
    """Every token, without its secret."""
    with call.service.database.read() as session:
        return reply(Page[TokenInfo](items=tokens.list_tokens(session), next=None))


@router.delete("/tokens/{token_id}", response_model=TokenInfo, openapi_extra=rule(Action.ADMINISTER))
def revoke_token(call: Called, token_id: str) -> Response:
    """Revoke a token, at once and for good."""
    return call.change_service(
        lambda session, service: tokens.revoke_token(session, service, call.actor, token_id)
    )


@router.post("/tokens/{token_id}/confirm", response_model=TokenInfo, openapi_extra=rule(Action.ADMINISTER))
def confirm_token(call: Called, token_id: str) -> Response:
    """After a restore every token is suspended, since it may have been revoked since the backup."""
    return call.change_service(
        lambda session, service: tokens.confirm_token(session, service, call.actor, token_id)
    )
