"""Single-use links, by which a person takes up an account. Whoever holds one can become that person."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.errors import Conflict, Forbidden
from psitrial.service.access import people, sign_ins
from psitrial.service.access.hashing import hashed
from psitrial.service.access.reach import UNBLINDED, trace
from psitrial.service.access.roles import ADMIN, Action, Actor, is_unblinded
from psitrial.service.audit.chain import Author
from psitrial.service.audit.trail import SYSTEM, record_event
from psitrial.service.storage.tables import Person, Service

LIFETIME = timedelta(days=3)
PAGE = "/ui/welcome"


def address(service_url: str, key: str) -> str:
    """The key is in the query, which is never logged."""
    return f"{service_url.rstrip('/')}{PAGE}?key={key}"


def may_make(actor: Actor, person: Person) -> bool:
    """A statistician gets a link only to an unused account that reaches nothing but their own trials."""
    if person.id == actor.id or person.removed_at:
        return False
    if actor.may(Action.ADMINISTER):
        return True
    is_unused = person.standing == "member" and not (person.joined_at or person.suspended_at)
    return is_unused and people.grants_of(person).keys() <= (actor.trials or frozenset())


def make(session: Session, service: Service, actor: Actor, person: Person) -> str:
    """The new link's key. It takes the place of every other way into the account."""
    if person.id == actor.id or person.removed_at:
        raise Conflict("there is no link for your own account, or for one that was removed")
    if not may_make(actor, person):
        raise Forbidden("only an administrator can make a link for this person")
    key = _issue(person)
    person.link_holder = None if actor.role == ADMIN else actor.id
    _hand_over(session, service, actor.author, person)
    return key


def _issue(row: Person | Service) -> str:
    key = secrets.token_urlsafe(32)
    row.link_hash, row.link_expires_at = hashed(key), timestamp(datetime.now(UTC) + LIFETIME)
    return key


def _hand_over(session: Session, service: Service, by: Author, person: Person) -> None:
    person.password = person.subject = person.suspended_at = None
    person.invited_by = by.name
    sign_ins.end_all(session, person.id)
    grants = people.grants_of(person).items()
    in_trials = {trial: UNBLINDED if is_unblinded(grant.role) else "link.made" for trial, grant in grants}
    trace(session, service, by, "link.made", people.named(person) | {"through": "a link"}, in_trials)


def void(row: Person | Service) -> None:
    row.link_hash = row.link_expires_at = None


def void_if_outgrown(session: Session, actor: Actor, person: Person) -> None:
    """When an account gains access, a link that another trial's statistician holds must not gain it too."""
    if person.link_holder not in (None, actor.id):
        holder = session.get(Person, person.link_holder)
        if holder is None or holder.standing != "administrator":
            void(person)


def held_by(session: Session, holder_id: str) -> Sequence[Person]:
    """The accounts whose unopened link was given to this person or token."""
    unopened = select(Person).where(Person.link_holder == holder_id, Person.link_hash.is_not(None))
    return session.scalars(unopened).all()


def void_if_forfeited(session: Session, holder: Person) -> None:
    """When someone loses access, a link that they could no longer make must not be their way back in."""
    actor = people.actor_of(holder)
    assert actor.account is not None
    actor = replace(actor, trials=actor.account.trials_for(Action.MANAGE_PEOPLE))
    for person in held_by(session, holder.id):
        if not may_make(actor, person):
            void(person)


def invited_with(session: Session, link_hash: str) -> Person | None:
    in_time = Person.link_expires_at > timestamp()
    return session.scalar(select(Person).where(Person.link_hash == link_hash, in_time))


def make_first(session: Session, service: Service) -> str:
    """The key of a link that makes an administrator, as long as there is none who can sign in."""
    record_event(session, service, SYSTEM, "link.made", {"for": "the first administrator"})
    return _issue(service)


def is_first(session: Session, service: Service, link_hash: str) -> bool:
    if service.link_hash != link_hash or (service.link_expires_at or "") <= timestamp():
        return False
    administrators = session.scalars(select(Person).where(Person.standing == "administrator"))
    return not any(people.status_of(person) == "active" for person in administrators)


def name_the_first(session: Session, service: Service, name: str, email: str) -> None:
    """The service's link becomes this person's own. After a restore they may have an account already."""
    person = people.with_address(session, email) or people.new_person(session, name, email)
    person.name, person.standing, person.removed_at, person.link_holder = name, "administrator", None, None
    person.link_hash, person.link_expires_at = service.link_hash, service.link_expires_at
    void(service)
    record_event(
        session, service, SYSTEM, "person.invited", people.named(person) | {"standing": "administrator"}
    )
    _hand_over(session, service, SYSTEM, person)
