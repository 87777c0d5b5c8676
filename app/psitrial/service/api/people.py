"""People's accounts, and their roles on trials. They themselves sign in to the pages."""

from typing import Annotated, TypeVar

from fastapi import Request, Response
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from psitrial.service.access import accounts, links, people, teams
from psitrial.service.access.accounts import AccountChange, AccountInfo, NewAccount, account_of
from psitrial.service.access.roles import Action
from psitrial.service.access.teams import Member, NewRole
from psitrial.service.api.pages import Page
from psitrial.service.api.routing import Called, new_router, public_url, reply, rule, service_of
from psitrial.service.api.trials import TRIAL
from psitrial.service.notices.invitations import mail_link
from psitrial.service.storage.tables import Service

router = new_router("People")
M = TypeVar("M", bound=BaseModel)
PERSON = "/people/{person_id}"
Link = Annotated[
    str | None, Field(description="It is mailed too, if there is a mail server. A retry gets null.")
]
_CHANGE = {"name": "An invented statistician", "standing": "designer"}
_ACCOUNT = _CHANGE | {"email": "statistician@example.org"}
_ROLE = {
    "name": "An invented doctor",
    "email": "doctor@example.org",
    "role": "investigator",
    "sites": ["Leeds"],
}


class InvitedAccount(AccountInfo):
    link: Link


class InvitedMember(Member):
    link: Link


def _issued(request: Request, session: Session, key: str) -> str:
    mail_link(session, service_of(request).settings, key)
    return links.address(public_url(request), key)


def _without_link(invited: M) -> M:
    return invited.model_copy(update={"link": None})


@router.get("/people", response_model=Page[AccountInfo], openapi_extra=rule(Action.ADMINISTER))
def list_people(call: Called) -> Response:
    """Every account, with its roles."""
    with call.service.database.read() as session:
        return reply(Page[AccountInfo](items=accounts.list_accounts(session), next=None))


@router.post(
    "/people", status_code=201, response_model=InvitedAccount, openapi_extra=rule(Action.ADMINISTER, _ACCOUNT)
)
def invite_person(call: Called, request: Request, account: NewAccount) -> Response:
    """Make an account with no role on any trial, and the link by which its owner takes it up."""

    def work(session: Session, service: Service) -> InvitedAccount:
        person, key = accounts.invite(session, service, call.actor, account)
        return InvitedAccount(**account_of(person).model_dump(), link=_issued(request, session, key))

    return call.change_service(work, 201, _without_link)


@router.put(PERSON, response_model=AccountInfo, openapi_extra=rule(Action.ADMINISTER, _CHANGE))
def change_person(call: Called, person_id: str, change: AccountChange) -> Response:
    """Change a person's name, or what they may do apart from their trials."""
    return call.change_service(
        lambda session, service: account_of(accounts.change(session, service, call.actor, person_id, change))
    )


@router.post(f"{PERSON}/link", response_model=InvitedAccount, openapi_extra=rule(Action.ADMINISTER))
def make_link(call: Called, request: Request, person_id: str) -> Response:
    """A new link. It ends the person's password, their tie to the provider and their sign-ins."""

    def work(session: Session, service: Service) -> InvitedAccount:
        person = people.with_id(session, person_id)
        link = _issued(request, session, links.make(session, service, call.actor, person))
        return InvitedAccount(**account_of(person).model_dump(), link=link)

    return call.change_service(work, keep=_without_link)


@router.post(f"{PERSON}/confirm", response_model=AccountInfo, openapi_extra=rule(Action.ADMINISTER))
def confirm_person(call: Called, person_id: str) -> Response:
    """After a restore every account is suspended, since it may have been removed since the backup."""
    return call.change_service(
        lambda session, service: account_of(accounts.confirm(session, service, call.actor, person_id))
    )


@router.delete(PERSON, response_model=AccountInfo, openapi_extra=rule(Action.ADMINISTER))
def remove_person(call: Called, person_id: str) -> Response:
    """End a person's roles and sign-ins, at once."""
    return call.change_service(
        lambda session, service: account_of(accounts.remove(session, service, call.actor, person_id))
    )


@router.get(f"{TRIAL}/people", response_model=Page[Member], openapi_extra=rule(Action.MANAGE_PEOPLE))
def list_members(call: Called) -> Response:
    """The people who have a role on this trial."""
    return call.view(lambda trial: Page[Member](items=teams.members(trial.session, trial.row.id), next=None))


@router.post(f"{TRIAL}/people", response_model=InvitedMember, openapi_extra=rule(Action.MANAGE_PEOPLE, _ROLE))
def give_role(call: Called, request: Request, role: NewRole) -> Response:
    """Give someone a role on this trial, in place of any other. A newcomer gets an account and a link."""

    def work(session: Session, service: Service) -> InvitedMember:
        member, key = teams.give_role(session, service, call.permit, role)
        return InvitedMember(**member.model_dump(), link=key and _issued(request, session, key))

    return call.change_service(work, keep=_without_link)


@router.delete(f"{TRIAL}{PERSON}", response_model=Member, openapi_extra=rule(Action.MANAGE_PEOPLE))
def remove_role(call: Called, person_id: str) -> Response:
    """Take someone off this trial, at once. Their account stays."""
    return call.change_service(
        lambda session, service: teams.remove_role(session, service, call.permit, person_id)
    )
