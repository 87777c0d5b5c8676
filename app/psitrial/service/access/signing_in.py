"""The ways to prove who one is: a password, a link, the provider or a token. Each leaves an event."""

from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.errors import Fault, Invalid, Unauthenticated
from psitrial.service.access import failures, links, passwords, people, sign_ins
from psitrial.service.access.failures import Caller
from psitrial.service.access.provider import Identity
from psitrial.service.access.roles import Actor
from psitrial.service.access.tokens import authenticate
from psitrial.service.audit.trail import record_event
from psitrial.service.settings import Settings
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Person, Service

WRONG = "the email address or the password is wrong"
DEAD_LINK = "this link is wrong, has been used or has expired; ask for a new one"
_SUSPENDED = "the database has been restored from a backup; ask an administrator to confirm your account"
_NO_PASSWORDS = "this service takes no passwords; sign in through your institution"


class SignedIn(NamedTuple):
    actor: Actor
    secret: str


def signed_in(database: Database, settings: Settings, secret: str, token: str) -> Actor:
    """Who a browser is. Nothing is cached, so a change of access holds from the next request."""
    with database.read() as session:
        if (sign_in := sign_ins.live(session, secret)) is None:
            raise Unauthenticated("sign in")
        if sign_in.person_id is not None:
            person = session.get_one(Person, sign_in.person_id)
            if people.status_of(person) != "active":
                raise Unauthenticated("sign in")
            return people.actor_of(person)
    return authenticate(database, settings, token)


def sign_out(database: Database, settings: Settings, secret: str, token: str) -> None:
    actor = None
    with suppress(Unauthenticated):
        actor = signed_in(database, settings, secret, token)
    with database.write_service() as (session, service):
        sign_ins.end(session, secret)
        if actor is not None:
            record_event(session, service, actor.author, "sign_in.ended", {})


def with_token(database: Database, settings: Settings, caller: Caller, token: str) -> SignedIn:
    try:
        actor = authenticate(database, settings, token)
    except Unauthenticated as error:
        raise failures.refusal(database, caller, "token", error.detail) from None
    with database.write_service() as (session, service):
        return _begin(session, service, actor, caller, "token")


def with_password(
    database: Database, settings: Settings, caller: Caller, typed: str, password: str
) -> SignedIn:
    if settings.oidc_only:
        raise Unauthenticated(_NO_PASSWORDS)
    checked = _checked(database, caller, people.address_of(typed) or "", password, WRONG)
    with database.write_service() as (session, service):
        failures.forgive(session, caller, checked.email)
        # As it is now, since it may have been removed while the password was checked.
        person = session.get_one(Person, checked.id)
        if person.password == checked.password and not person.suspended_at:
            return _begin(session, service, people.actor_of(person), caller, "password")
        why = _SUSPENDED if person.suspended_at else WRONG
    raise failures.refusal(database, caller, "password", why, checked.email)


def _checked(database: Database, caller: Caller, email: str, password: str, if_wrong: str) -> Person:
    """The same steps and the same answer, whether or not the address has an account."""
    failures.begin_attempt(database, caller, email)
    with database.read() as session:
        person = people.with_address(session, email)
    if not passwords.matches(person.password if person else None, password) or person is None:
        raise failures.refusal(database, caller, "password", if_wrong, person.email if person else None)
    return person


def with_link(
    database: Database, settings: Settings, caller: Caller, link_hash: str, password: str
) -> SignedIn:
    """Take up an account by choosing its password. A password that is refused leaves the link unused."""
    if settings.oidc_only:
        raise Unauthenticated(_NO_PASSWORDS)
    with database.read() as session:
        invited = links.invited_with(session, link_hash)
    if invited is not None:
        chosen = passwords.new_hash(password, (invited.name, invited.email))
        with database.write_service() as (session, service):
            if (person := links.invited_with(session, link_hash)) is not None:
                _join(session, person, password=chosen)
                return _begin(session, service, people.actor_of(person), caller, "link and new password")
    raise failures.refusal(database, caller, "link", DEAD_LINK)


def with_provider(database: Database, caller: Caller, identity: Identity, link_hash: str | None) -> SignedIn:
    """An account is tied to the provider once: by its link, or by an address that is verified there."""
    with database.write_service() as (session, service):
        known = session.scalar(select(Person).where(Person.subject == identity.subject))
        if link_hash:
            person = links.invited_with(session, link_hash)
        else:
            person = known or people.with_address(session, identity.verified_email)
        if person is None or person.removed_at or person.subject not in (None, identity.subject):
            why = DEAD_LINK if link_hash else "you have no account here, or have yet to open its link"
        elif known not in (None, person):
            why = "that sign-in at your institution belongs to another account here"
        elif person.suspended_at:
            why = _SUSPENDED
        else:
            if known is None:
                _join(session, person, subject=identity.subject)
            way = "provider" if known else f"provider and {'link' if link_hash else 'verified address'}"
            return _begin(session, service, people.actor_of(person), caller, way)
    raise failures.refusal(database, caller, "provider", why, person.email if person else None)


def _join(
    session: Session, person: Person, *, password: str | None = None, subject: str | None = None
) -> None:
    """An account has one way in, so that a password is no way around the provider's second factor."""
    person.password, person.subject, person.joined_at = password, subject, person.joined_at or timestamp()
    links.void(person)
    sign_ins.end_all(session, person.id)


def _begin(session: Session, service: Service, actor: Actor, caller: Caller, way: str) -> SignedIn:
    record_event(session, service, actor.author, "sign_in.began", {"with": way, "from": caller.source})
    return SignedIn(actor, sign_ins.begin(session, actor.id if actor.account else None))


def recheck_password(database: Database, caller: Caller, actor: Actor, password: str) -> None:
    """Of someone who is signed in. It is slowed and audited as a sign-in is."""
    email = actor.author.account or ""
    try:
        _checked(database, caller, email, password, "the password is wrong")
    except Unauthenticated as error:
        raise Invalid(Fault(error.detail, "password")) from None
    with database.write_service() as (session, service):
        failures.forgive(session, caller, email)
        record_event(session, service, actor.author, "sign_in.rechecked", {"with": "password"})


def recheck_provider(database: Database, caller: Caller, identity: Identity, person_id: str) -> None:
    with database.write_service() as (session, service):
        person = session.get_one(Person, person_id)
        if identity.subject == person.subject and identity.is_fresh:
            author = people.actor_of(person).author
            record_event(session, service, author, "sign_in.rechecked", {"with": "provider"})
            return
    why = "your institution did not confirm that you, and no one else, have just signed in"
    raise failures.refusal(database, caller, "provider", why, person.email)


def change_password(database: Database, caller: Caller, who: SignedIn, old: str, new: str) -> None:
    """It ends their other sign-ins."""
    actor = who.actor
    chosen = passwords.new_hash(new, (actor.name, actor.author.account or ""))
    recheck_password(database, caller, actor, old)
    with database.write_service() as (session, service):
        if sign_ins.live(session, who.secret) is None:
            raise Unauthenticated("sign in")
        session.get_one(Person, actor.id).password = chosen
        sign_ins.end_all(session, actor.id, but=who.secret)
        record_event(session, service, actor.author, "password.changed", {})
