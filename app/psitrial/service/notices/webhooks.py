"""The addresses to which a trial's notices are posted. Each change needs the service's lock."""

import base64
import json
import secrets
from typing import Annotated

import httpx
from pydantic import AfterValidator, BaseModel, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.definition.fields import Model, Name
from psitrial.errors import Invalid, NotFound
from psitrial.retries import http_url, is_local
from psitrial.service.access.reach import UNBLINDED, Sites, site_faults, trace
from psitrial.service.access.roles import ALLOWED, Action, Actor, Role, no_such_trial
from psitrial.service.audit.trail import record_event
from psitrial.service.storage.tables import Notice, Service, Trial, Webhook


def _checked_url(typed: str) -> str:
    url = http_url(typed.strip())
    if url is None or not (url.scheme == "https" or is_local(url.host)) or (url.port or 0) > 65_535:
        raise ValueError("must begin with https://, as in https://edc.example.org/psitrial")
    if url.userinfo:
        raise ValueError("must hold no user name or password; the receiver checks each notice's signature")
    return str(url)


class NewWebhook(Model):
    name: Name = Field(description="Of the system that receives it.")
    url: Annotated[str, Field(max_length=2_000), AfterValidator(_checked_url)]
    role: Role = Field(description="It gets the notices that this role may know of.")
    sites: Sites = None


class WebhookInfo(BaseModel):
    id: str
    trial: str
    name: str
    url: str
    role: str
    sites: list[str] | None
    created_at: str
    suspended_at: str | None = Field(description="By a restore, until an administrator confirms it.")


class AddedWebhook(WebhookInfo):
    secret: str | None = Field(description="It verifies the signatures. It is shown once: a retry gets null.")


def _info(webhook: Webhook) -> WebhookInfo:
    fields = {
        name: getattr(webhook, name) for name in ("id", "name", "url", "role", "created_at", "suspended_at")
    }
    return WebhookInfo(**fields, trial=webhook.trial_id, sites=json.loads(webhook.sites or "null"))


def list_webhooks(session: Session, trial_id: str = "") -> list[WebhookInfo]:
    """Of one trial, or of all."""
    query = select(Webhook).order_by(Webhook.created_at, Webhook.id)
    return list(map(_info, session.scalars(query.where(Webhook.trial_id == trial_id) if trial_id else query)))


def add(session: Session, service: Service, actor: Actor, trial_id: str, request: NewWebhook) -> AddedWebhook:
    if (trial := session.get(Trial, trial_id)) is None:
        raise no_such_trial()
    if faults := site_faults(request.role, request.sites, [trial]):
        raise Invalid(faults)
    webhook = Webhook(
        id=secrets.token_hex(8),
        trial_id=trial_id,
        name=request.name,
        url=request.url,
        role=request.role,
        sites=json.dumps(request.sites) if request.sites else None,
        secret=f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}",
        created_at=timestamp(),
    )
    session.add(webhook)
    details = _named(webhook) | {"role": request.role, "sites": request.sites or [], "through": "a webhook"}
    # Whoever runs the receiver learns when an arm closes, and an administrator is otherwise blind.
    in_trial = UNBLINDED if Action.READ_ANALYSIS in ALLOWED[request.role] else "webhook.added"
    trace(session, service, actor.author, "webhook.added", details, {trial_id: in_trial})
    return AddedWebhook(**_info(webhook).model_dump(), secret=webhook.secret)


def remove(session: Session, service: Service, actor: Actor, webhook_id: str) -> WebhookInfo:
    webhook = _with_id(session, webhook_id)
    trace(
        session,
        service,
        actor.author,
        "webhook.removed",
        _named(webhook),
        {webhook.trial_id: "webhook.removed"},
    )
    session.execute(delete(Notice).where(Notice.recipient == webhook.id))
    session.delete(webhook)
    return _info(webhook)


def confirm(session: Session, service: Service, actor: Actor, webhook_id: str) -> WebhookInfo:
    webhook = _with_id(session, webhook_id)
    if webhook.suspended_at:
        webhook.suspended_at = None
        record_event(session, service, actor.author, "webhook.confirmed", _named(webhook))
    return _info(webhook)


def _with_id(session: Session, webhook_id: str) -> Webhook:
    if (webhook := session.get(Webhook, webhook_id)) is None:
        raise NotFound("there is no such webhook")
    return webhook


def _named(webhook: Webhook) -> dict[str, object]:
    """Without the path, which some receivers treat as a secret."""
    return {"name": webhook.name, "host": httpx.URL(webhook.url).host}
