"""Tokens. A secret is shown once and stored only as a hash."""

import hmac
import json
import secrets
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import Select, or_, select
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.definition.fields import Model, Name
from psitrial.errors import Conflict, Fault, Invalid, NotFound, Unauthenticated, quoted
from psitrial.service.access import links
from psitrial.service.access.hashing import hashed
from psitrial.service.access.reach import UNBLINDED, Sites, site_faults, trace
from psitrial.service.access.roles import ADMIN, METRICS, Actor, Role, is_unblinded
from psitrial.service.audit.trail import SYSTEM, record_event
from psitrial.service.settings import Settings
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Service, Token, Trial


class NewToken(Model):
    name: Name
    role: Role
    trials: list[Name] = Field([], max_length=1_000)
    sites: Sites = None
    expires_at: Annotated[AwareDatetime, Field(strict=False)] | None = None


class TokenInfo(BaseModel):
    id: str
    name: str
    role: str
    trials: list[str]
    sites: list[str] | None
    created_at: str
    expires_at: str | None
    revoked_at: str | None
    suspended_at: str | None = Field(description="By a restore, until it is confirmed or revoked.")


class IssuedToken(TokenInfo):
    token: str | None = Field(description="Shown once. A retry gets null: revoke this one, and make another.")


def authenticate(database: Database, settings: Settings, secret: str | None) -> Actor:
    if not secret:
        raise Unauthenticated("send a token in the header `Authorization: Bearer TOKEN`")
    supplied = settings.admin_token
    for role, setting in ((ADMIN, supplied), (METRICS, settings.metrics_token)):
        if setting is not None and hmac.compare_digest(hashed(secret), hashed(setting.get_secret_value())):
            return Actor(role, role, role, None if role == ADMIN else frozenset())
    with database.read() as session:
        token = session.scalar(select(Token).where(Token.hash == hashed(secret)))
    if token is not None:
        if token.revoked_at is not None or (token.expires_at is not None and token.expires_at <= timestamp()):
            raise Unauthenticated("this token has been revoked or has expired; ask for a new one")
        if token.suspended_at is not None:
            raise Unauthenticated(
                "the database has been restored from a backup; ask the admin to confirm this token"
            )
        # A supplied admin token takes the place of the generated one.
        if token.role != ADMIN or supplied is None:
            sites = None if token.sites is None else tuple(json.loads(token.sites))
            trials = None if token.role == ADMIN else frozenset(json.loads(token.trials))
            return Actor(token.id, token.name, token.role, trials, sites)
    raise Unauthenticated("this token is unknown")


def ensure_admin(database: Database, settings: Settings) -> str | None:
    """The admin token's secret, if it has just been made."""
    with database.write_service() as (session, service):
        if settings.admin_token is not None or session.get(Token, ADMIN) is not None:
            return None
        token, secret = _new(ADMIN, ADMIN, ADMIN, [], None)
        session.add(token)
        record_event(session, service, SYSTEM, "token.created", _info(token).model_dump())
        return secret


def create_token(session: Session, service: Service, actor: Actor, request: NewToken) -> IssuedToken:
    known = {row.id: row for row in session.scalars(select(Trial).where(Trial.id.in_(request.trials)))}
    faults = [
        Fault(f"there is no trial {quoted(trial)}; use ids from `GET /trials`", f"trials[{index}]")
        for index, trial in enumerate(request.trials)
        if trial not in known
    ]
    if not request.trials and request.role != "statistician":
        faults.append(Fault("name at least one trial; this role cannot create any", "trials"))
    faults += site_faults(request.role, request.sites, known.values())
    expiry = request.expires_at
    if expiry is not None and not (2000 < expiry.year < 9999 and timestamp(expiry) > timestamp()):
        faults.append(Fault("must be in the future", "expires_at"))
    if faults:
        raise Invalid(faults)
    token, secret = _new(
        secrets.token_hex(8), request.name, request.role, sorted(known), timestamp(expiry) if expiry else None
    )
    token.sites = json.dumps(list(dict.fromkeys(request.sites))) if request.sites else None
    session.add(token)
    in_trials = dict.fromkeys(known if is_unblinded(token.role) else (), UNBLINDED)
    trace(
        session,
        service,
        actor.author,
        "token.created",
        _info(token).model_dump() | {"through": "a token"},
        in_trials,
    )
    return IssuedToken(**_info(token).model_dump(), token=secret)


def list_tokens(session: Session) -> list[TokenInfo]:
    return [_info(token) for token in session.scalars(select(Token).order_by(Token.created_at, Token.id))]


def revoke_token(session: Session, service: Service, actor: Actor, token_id: str) -> TokenInfo:
    token = _found(session, token_id)
    if token.role == ADMIN:
        raise Conflict("the admin token is replaced by setting PSITRIAL_ADMIN_TOKEN")
    if token.revoked_at is None:
        token.revoked_at = timestamp()
        for person in links.held_by(session, token.id):
            links.void(person)
        record_event(session, service, actor.author, "token.revoked", {"id": token.id, "name": token.name})
    return _info(token)


def suspend_tokens(session: Session) -> list[str]:
    """After a restore, which brings back those that were revoked since. Gives their ids."""
    found = list(session.scalars(_usable().where(Token.role != ADMIN)))
    for token in found:
        token.suspended_at = timestamp()
    return [token.id for token in found]


def confirm_token(session: Session, service: Service, actor: Actor, token_id: str) -> TokenInfo:
    token = _found(session, token_id)
    if token.revoked_at is not None:
        raise Conflict("this token has been revoked, which is for good; make another")
    if token.suspended_at is not None:
        token.suspended_at = None
        record_event(session, service, actor.author, "token.confirmed", {"id": token.id, "name": token.name})
    return _info(token)


def reaching(session: Session, trial_id: str) -> list[TokenInfo]:
    """Those that name a trial, and have neither been revoked nor expired."""
    return [_info(token) for token in session.scalars(_usable()) if trial_id in json.loads(token.trials)]


def _usable() -> Select[Token]:
    in_time = or_(Token.expires_at.is_(None), Token.expires_at > timestamp())
    return select(Token).where(Token.revoked_at.is_(None), in_time).order_by(Token.created_at, Token.id)


def _found(session: Session, token_id: str) -> Token:
    if (token := session.get(Token, token_id)) is None:
        raise NotFound("there is no such token; use an id from `GET /tokens`")
    return token


def extend_reach(session: Session, actor: Actor, trial_id: str) -> None:
    """A token reaches the trials that it creates. Needs the service's lock."""
    if actor.trials is not None:
        token = session.get_one(Token, actor.id)
        token.trials = json.dumps([*json.loads(token.trials), trial_id])


def _new(token_id: str, name: str, role: str, trials: list[str], expires_at: str | None) -> tuple[Token, str]:
    secret = "psi_" + secrets.token_urlsafe(32)
    fields = {"name": name, "role": role, "trials": json.dumps(trials), "expires_at": expires_at}
    return Token(id=token_id, hash=hashed(secret), created_at=timestamp(), **fields), secret


def _info(token: Token) -> TokenInfo:
    fields = {name: getattr(token, name) for name in TokenInfo.model_fields}
    return TokenInfo(
        **fields | {"trials": json.loads(token.trials), "sites": json.loads(token.sites or "null")}
    )
