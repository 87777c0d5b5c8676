"""A trial's people and their roles. Each change needs the service's lock, and is in the trial's trail."""

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from psitrial.definition.fields import Model, Name, Reason
from psitrial.errors import Conflict, Fault, Invalid, NotFound
from psitrial.service.access import links, people
from psitrial.service.access.people import Email, PersonInfo
from psitrial.service.access.reach import UNBLINDED, Sites, site_faults, trace
from psitrial.service.access.roles import Actor, Grant, Permit, Role, is_unblinded, no_such_trial
from psitrial.service.audit.trail import record_event
from psitrial.service.storage.tables import SERVICE, Person, Service, Trial


class NewRole(Model):
    email: Email
    name: Name | None = Field(
        None, description="Needed for someone who has no account. Ignored for one in use."
    )
    role: Role
    sites: Sites = None
    reason: Reason | None = Field(None, description="Needed to change one's own role.")


class Member(PersonInfo):
    role: str
    sites: list[str] | None


def members(session: Session, trial_id: str) -> list[Member]:
    """Everyone who has a role on it, by name. Only those whose `status` is `active` can sign in."""
    return [member_of(person, trial_id) for person in on_trial(session, trial_id)]


def on_trial(session: Session, trial_id: str) -> list[Person]:
    found = session.scalars(select(Person).where(Person.roles.contains(trial_id, autoescape=True)))
    ours = (person for person in found if trial_id in people.grants_of(person))
    return sorted(ours, key=lambda person: (person.name.casefold(), person.email))


def member_of(person: Person, trial_id: str) -> Member:
    role, sites = people.grants_of(person)[trial_id]
    return Member(**people.info_of(person).model_dump(), role=role, sites=list(sites) if sites else None)


def check_role(session: Session, permit: Permit, request: NewRole) -> Person | None:
    """Refuses what `give_role` would. Gives the account that has the address, if there is one."""
    if (trial := session.get(Trial, permit.trial_id)) is None:
        raise no_such_trial()
    person, faults = (
        people.with_address(session, request.email),
        site_faults(request.role, request.sites, [trial]),
    )
    if person is None and request.name is None:
        faults.append(Fault("give their name, since they have no account yet", "name"))
    if person is not None and person.id == permit.actor.id and request.reason is None:
        faults.append(Fault("say why you are changing your own role", "reason"))
    if faults:
        raise Invalid(faults)
    if person is not None and person.removed_at:
        raise Conflict(
            Fault(
                "this person was removed; an administrator must invite them again, under People",
                "email",
            )
        )
    return person


def give_role(
    session: Session, service: Service, permit: Permit, request: NewRole
) -> tuple[Member, str | None]:
    """In place of any that they had on the trial. With the key of a link, if they need one and it is ours."""
    actor, trial_id = permit.actor, permit.trial_id
    person = check_role(session, permit, request) or people.new_person(
        session, request.name or "", request.email
    )
    grants = people.grants_of(person)
    grant = Grant(request.role, tuple(dict.fromkeys(request.sites)) if request.sites else None)
    if (was := grants.get(trial_id)) != grant:
        links.void_if_outgrown(session, actor, person)
    needs_link = people.status_of(person) == "needs-link" and links.may_make(actor, person)
    if needs_link and request.name and not (grants or person.joined_at):
        person.name = request.name
    key = links.make(session, service, actor, person) if needs_link else None
    if was != grant:
        people.keep_grants(person, grants | {trial_id: grant})
        links.void_if_forfeited(session, person)
        details = people.named(person) | {
            "role": grant.role,
            "sites": list(grant.sites or ()),
            "was": was and was.role,
            "invited_by": person.invited_by,
            "through": "their own change of role" if person.id == actor.id else "a role",
        }
        action = UNBLINDED if is_unblinded(grant.role) else "role.given"
        trace(session, service, actor.author, "role.given", details, {trial_id: action}, request.reason)
    return member_of(person, trial_id), key


def remove_role(session: Session, service: Service, permit: Permit, person_id: str) -> Member:
    """Every request reads the roles afresh, so it holds for a page that is open already."""
    person, trial_id = member_with_id(session, permit, person_id), permit.trial_id
    member = member_of(person, trial_id)
    _take_off(person, trial_id)
    links.void_if_forfeited(session, person)
    details = people.named(person) | {"was": member.role}
    trace(session, service, permit.actor.author, "role.removed", details, {trial_id: "role.removed"})
    return member


def disband(session: Session, trial_id: str) -> None:
    """Of a draft that is deleted. No page would show a role on it, though it still gave access."""
    for person in on_trial(session, trial_id):
        _take_off(person, trial_id)


def _take_off(person: Person, trial_id: str) -> None:
    grants = people.grants_of(person)
    del grants[trial_id]
    people.keep_grants(person, grants)
    if not (grants or person.joined_at) and person.standing == "member":
        # The invitation is taken back, perhaps because it went to the wrong person.
        links.void(person)


def member_with_id(session: Session, permit: Permit, person_id: str) -> Person:
    person = session.get(Person, person_id)
    if person is None or permit.trial_id not in people.grants_of(person):
        raise NotFound("there is no such person on this trial")
    return person


def make_statistician(session: Session, actor: Actor, trial_id: str) -> Actor:
    """Of a trial that this person is creating. Its own trail begins with their name."""
    person = people.with_id(session, actor.id)
    people.keep_grants(person, people.grants_of(person) | {trial_id: Grant("statistician")})
    details = people.named(person) | {"trials": [trial_id], "role": "statistician", "through": "creating it"}
    record_event(session, session.get_one(Service, SERVICE), actor.author, "role.given", details)
    return people.actor_of(person).on(trial_id)
