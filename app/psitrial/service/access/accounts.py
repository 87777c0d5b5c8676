"""What an administrator does to accounts. Each change needs the service's lock."""

from pydantic import BaseModel, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.definition.fields import Model, Name
from psitrial.errors import Conflict, Fault
from psitrial.service.access import links, people, sign_ins
from psitrial.service.access.people import Email, PersonInfo
from psitrial.service.access.reach import trace
from psitrial.service.access.roles import Actor, Standing
from psitrial.service.audit.trail import record_event
from psitrial.service.storage.tables import Person, ProviderRequest, Service, SignIn


class AccountChange(Model):
    name: Name
    standing: Standing = Field(
        "member", description="A `designer` may create trials. An `administrator` also manages all access."
    )


class NewAccount(AccountChange):
    email: Email


class TrialRole(BaseModel):
    trial: str
    role: str
    sites: list[str] | None


class AccountInfo(PersonInfo):
    standing: str
    roles: list[TrialRole]
    mutes_randomisations: bool = Field(description="They have asked for no mail at each randomisation.")
    signs_in_with: str | None = Field(description="`password` or `provider`.")


def account_of(person: Person) -> AccountInfo:
    return AccountInfo(
        **people.info_of(person).model_dump(),
        standing=person.standing,
        roles=[
            TrialRole(trial=trial, role=role, sites=list(sites) if sites else None)
            for trial, (role, sites) in people.grants_of(person).items()
        ],
        mutes_randomisations=person.randomisations_muted_at is not None,
        signs_in_with="provider" if person.subject else "password" if person.password else None,
    )


def list_accounts(session: Session) -> list[AccountInfo]:
    found = session.scalars(select(Person))
    return [account_of(person) for person in sorted(found, key=lambda p: (p.name.casefold(), p.email))]


def invite(session: Session, service: Service, actor: Actor, request: NewAccount) -> tuple[Person, str]:
    """With the key of their link. Someone who was removed comes back with no role."""
    person = people.with_address(session, request.email)
    if person is not None and not person.removed_at:
        raise Conflict(Fault("there is an account with this address already", "email"))
    person = person or people.new_person(session, request.name, request.email)
    person.name, person.standing, person.removed_at = request.name, request.standing, None
    details = people.named(person) | {"standing": person.standing}
    record_event(session, service, actor.author, "person.invited", details)
    return person, links.make(session, service, actor, person)


def change(
    session: Session, service: Service, actor: Actor, person_id: str, request: AccountChange
) -> Person:
    person = _present(session, person_id)
    if person.standing != request.standing:
        _refuse_own(actor, person)
        links.void_if_outgrown(session, actor, person)
    if (was := [person.name, person.standing]) != [request.name, request.standing]:
        person.name, person.standing = request.name, request.standing
        links.void_if_forfeited(session, person)
        details = people.named(person) | {"standing": person.standing, "was": ", ".join(was)}
        record_event(session, service, actor.author, "person.changed", details)
    return person


def mute_randomisations(session: Session, service: Service, actor: Actor, is_muted: bool) -> None:
    """Of one's own account. No other notice can be turned off."""
    person = people.with_id(session, actor.id)
    if is_muted != (person.randomisations_muted_at is not None):
        person.randomisations_muted_at = timestamp() if is_muted else None
        details = people.named(person) | {"mail_at_each_randomisation": "off" if is_muted else "on"}
        record_event(session, service, actor.author, "person.changed", details)


def remove(session: Session, service: Service, actor: Actor, person_id: str) -> Person:
    """The row stays, since the audit trail names them."""
    person = people.with_id(session, person_id)
    _refuse_own(actor, person)
    if not person.removed_at:
        in_trials = dict.fromkeys(people.grants_of(person), "role.removed")
        person.removed_at, person.standing = timestamp(), "member"
        person.password = person.subject = person.suspended_at = None
        people.keep_grants(person, {})
        links.void(person)
        links.void_if_forfeited(session, person)
        sign_ins.end_all(session, person.id)
        trace(session, service, actor.author, "person.removed", people.named(person), in_trials)
    return person


def suspend_everyone(session: Session, service: Service) -> list[str]:
    """After a restore, which brings back old roles, passwords, sign-ins and links. Gives their addresses."""
    found = session.scalars(select(Person).where(Person.removed_at.is_(None)).order_by(Person.email)).all()
    for person in found:
        person.suspended_at = timestamp()
        links.void(person)
    links.void(service)
    for table in (SignIn, ProviderRequest):
        session.execute(delete(table))
    return [person.email for person in found]


def confirm(session: Session, service: Service, actor: Actor, person_id: str) -> Person:
    person = _present(session, person_id)
    if person.suspended_at:
        person.suspended_at = None
        record_event(session, service, actor.author, "person.confirmed", people.named(person))
    return person


def _present(session: Session, person_id: str) -> Person:
    person = people.with_id(session, person_id)
    if person.removed_at:
        raise Conflict("this person has been removed; invite them again")
    return person


def _refuse_own(actor: Actor, person: Person) -> None:
    if person.id == actor.id:
        raise Conflict("you cannot end your own access as an administrator; ask another one")
