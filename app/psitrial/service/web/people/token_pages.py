"""The administrator's page of tokens."""

from datetime import UTC, date, datetime, time

from fastapi import Response
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.errors import Fault, Invalid
from psitrial.service.access import tokens
from psitrial.service.access.roles import ADMIN, Action
from psitrial.service.access.tokens import NewToken
from psitrial.service.storage.tables import Service
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.people.base import WORDS, beside_inputs, once_with_secret, sites_typed, trial_names

pages = Pages()
_HERE = "/ui/tokens"


@pages.get("/tokens", Action.ADMINISTER)
def tokens_page(visit: Visit) -> Response:
    with visit.service.database.read() as session:
        found, trials = (
            [each for each in tokens.list_tokens(session) if each.role != ADMIN],
            trial_names(session),
        )
    found.sort(key=lambda token: token.revoked_at is not None)
    shown = {"tokens": found, "trials": trials, "now": timestamp(), "chosen": visit.asked("trial")}
    return visit.page("people/tokens.html", 200, **WORDS, **shown)


@pages.post("/tokens", Action.ADMINISTER, form=tokens_page)
def make_token(visit: Visit) -> Response:
    def work(session: Session, service: Service) -> tuple[str, str | None]:
        trial = visit.fields.get("trials")
        request = visit.sent(
            NewToken, trials=[trial] if trial else [], sites=sites_typed(visit), expires_at=_expiry(visit)
        )
        return request.name, tokens.create_token(session, service, visit.actor, request).token

    name, secret = beside_inputs(lambda: once_with_secret(visit, work))
    return visit.page("people/handover.html", kind="token", name=name, secret=secret, back=_HERE)


def _expiry(visit: Visit) -> datetime | None:
    if not (typed := visit.fields.get("expires_at", "").strip()):
        return None
    try:
        return datetime.combine(date.fromisoformat(typed), time.max, UTC)
    except ValueError:
        raise Invalid(Fault("must be a date, such as 2030-01-31", "expires_at")) from None


@pages.post("/tokens/{token_id}/revoke", Action.ADMINISTER, form=tokens_page)
def revoke(visit: Visit) -> Response:
    def work(session: Session, service: Service) -> str:
        name = tokens.revoke_token(session, service, visit.actor, visit.request.path_params["token_id"]).name
        warning = "Whatever uses it stops working at once. This cannot be undone."
        confirm(visit, Question(f"Revoke the token of {name}?", "Revoke it", "", (), [warning]))
        return name

    return visit.done(_HERE, f"The token of {visit.service.change_service(work)} is revoked.")


@pages.post("/tokens/{token_id}/confirm", Action.ADMINISTER)
def confirm_token(visit: Visit) -> Response:
    token_id = visit.request.path_params["token_id"]
    token = visit.service.change_service(
        lambda session, service: tokens.confirm_token(session, service, visit.actor, token_id)
    )
    return visit.done(_HERE, f"The token of {token.name} is confirmed.")
