"""Tokens, and the service's health."""

from typing import Literal

from fastapi import Request, Response
from pydantic import BaseModel

from app import __version__
from app.access import tokens
from app.access.roles import Action
from app.access.tokens import IssuedToken, NewToken, TokenInfo
from app.api import examples
from app.api.pages import Page
from app.api.routing import Called, new_router, reply, rule, service_of

router = new_router("Operations")


class Health(BaseModel):
    status: Literal["ok"]
    version: str


@router.get("/health", openapi_extra=rule(None))
def health(request: Request) -> Health:
    """200 when the database answers and is not read-only, else 503. It takes HEAD too."""
    service_of(request).database.check()
    return Health(status="ok", version=__version__)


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
