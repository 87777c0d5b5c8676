"""A trial's People tab."""

from typing import Any

from fastapi import Response
from sqlalchemy.orm import Session

from psitrial.definition.phrases import listed
from psitrial.errors import Conflict
from psitrial.service.access import links, people, teams, tokens
from psitrial.service.access.reach import listed_sites
from psitrial.service.access.roles import Action, is_unblinded
from psitrial.service.access.teams import NewRole
from psitrial.service.notices.undelivered import undelivered
from psitrial.service.storage.tables import Service
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.recheck import recheck
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.people.base import (
    WORDS,
    beside_inputs,
    link_page,
    once_with_link,
    once_with_secret,
    sites_typed,
)
from psitrial.service.web.people.doubts import doubts
from psitrial.service.web.trial.base import TRIAL, heading

pages = Pages()
MEMBER = f"{TRIAL}/people/{{person_id}}"
_UNBLINDS = "This role is unblinded. What has been seen with it cannot be taken back."


@pages.get(f"{TRIAL}/people", Action.MANAGE_PEOPLE)
def team_page(visit: Visit) -> Response:
    def read(trial: LiveTrial) -> dict[str, Any]:
        session = trial.session
        members = teams.members(session, trial.row.id)
        waiting = (
            people.with_id(session, each.id) for each in members if each.status in ("invited", "needs-link")
        )
        return heading(trial) | {
            "members": members,
            "linkable": [person.id for person in waiting if links.may_make(visit.actor, person)],
            "tokens": tokens.reaching(session, trial.row.id),
            "failed": undelivered(session, visit.permit),
            "listed_sites": listed_sites(trial.row),
        }

    return visit.page("people/team.html", **WORDS, **visit.view(read))


@pages.post(f"{TRIAL}/people", Action.MANAGE_PEOPLE, form=team_page)
@pages.post(f"{MEMBER}/role", Action.MANAGE_PEOPLE, form=team_page)
def give_role(visit: Visit) -> Response:
    request = beside_inputs(lambda: visit.sent(NewRole, sites=sites_typed(visit)))
    beside_inputs(lambda: _ask_first(visit, request))

    def work(session: Session, service: Service) -> tuple[str, str | None]:
        member, key = teams.give_role(session, service, visit.permit, request)
        return member.name, key

    name, key = once_with_link(visit, work)
    if key is not None:
        return link_page(visit, name, key, f"{visit.trial_page}/people")
    is_own = request.email == visit.actor.author.account
    back = visit.trial_page if is_own and request.role != "statistician" else f"{visit.trial_page}/people"
    return visit.done(back, f"{name} now has the role {WORDS['roles'][request.role]}.")


def _ask_first(visit: Visit, request: NewRole) -> None:
    """Before one's own role changes, someone who has an account is unblinded, or what may be a slip."""
    with visit.service.database.read() as session:
        person = teams.check_role(session, visit.permit, request)
    is_invitation = "person_id" not in visit.request.path_params
    warnings = visit.view(lambda trial: doubts(trial, request, is_invitation=is_invitation))
    facts = [
        ("Account", request.email),
        ("Role", WORDS["roles"][request.role]),
        ("Sites", listed(request.sites) if request.sites else "Every site"),
    ]
    if person and person.id == visit.actor.id:
        warnings += [_UNBLINDS] if is_unblinded(request.role) else []
        note = "The trial's audit trail will say that you changed your own role, and why."
        facts.append(("Reason", request.reason or ""))
        recheck(visit, Question("Change your own role?", "Change my role", "", facts, warnings, [note]))
    # Someone who has yet to sign in may have been invited by this very form, sent twice.
    elif person and person.joined_at and is_unblinded(request.role):
        warnings.append(_UNBLINDS)
        facts.append(("Invited by", person.invited_by or "–"))
        confirm(
            visit, Question(f"Give {person.name} an unblinded role?", "Give the role", "", facts, warnings)
        )
    elif warnings:
        confirm(visit, Question("Give this role?", "Give the role", "", facts, warnings))


@pages.post(f"{MEMBER}/link", Action.MANAGE_PEOPLE)
def make_link(visit: Visit) -> Response:
    def work(session: Session, service: Service) -> tuple[str, str]:
        person = teams.member_with_id(session, visit.permit, visit.request.path_params["person_id"])
        if people.status_of(person) not in ("invited", "needs-link"):
            raise Conflict("they have taken up their account; an administrator can reset it")
        return person.name, links.make(session, service, visit.actor, person)

    name, key = once_with_link(visit, work)
    return link_page(visit, name, key or "", f"{visit.trial_page}/people")


@pages.post(f"{MEMBER}/remove", Action.MANAGE_PEOPLE, form=team_page)
def remove_role(visit: Visit) -> Response:
    person_id = visit.request.path_params["person_id"]

    def work(session: Session, service: Service) -> tuple[str, None]:
        member = teams.remove_role(session, service, visit.permit, person_id)
        warning = "They lose their access to this trial at once, even on a page that is open."
        confirm(
            visit,
            Question(f"Take {member.name} off this trial?", "Take them off", member.email, (), [warning]),
        )
        return member.name, None

    name, _ = once_with_secret(visit, work)
    return visit.done(
        "/ui/trials" if person_id == visit.actor.id else f"{visit.trial_page}/people",
        f"{name} is off the trial.",
    )
