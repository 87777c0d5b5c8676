"""The administrator's pages: every account, and the record of access."""

from itertools import islice

from fastapi import Response
from sqlalchemy.orm import Session

from psitrial.service.access import accounts, links, people
from psitrial.service.access.accounts import AccountChange, NewAccount
from psitrial.service.access.roles import Action
from psitrial.service.storage.tables import SERVICE, Service
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.people.base import WORDS, link_page, once_with_link, trial_names
from psitrial.service.web.trial.events import told

pages = Pages()
PERSON = "/people/{person_id}"
_PAGE = 50
_SIGN_INS = ["sign_in.began", "sign_in.ended", "sign_in.rechecked"]
_KINDS = {
    "": ("Everything", Wanted()),
    "changes": ("Changes of access", Wanted(without=[*_SIGN_INS, "sign_in.failed"])),
    "sign-ins": ("Sign-ins", Wanted(_SIGN_INS)),
    "failures": ("Failed sign-ins", Wanted(["sign_in.failed"])),
}


@pages.get("/people", Action.ADMINISTER)
def people_page(visit: Visit) -> Response:
    with visit.service.database.read() as session:
        everyone, trials = accounts.list_accounts(session), trial_names(session)
    return visit.page("people/everyone.html", **WORDS, everyone=everyone, trials=trials)


@pages.post("/people", Action.ADMINISTER, form=people_page)
def invite(visit: Visit) -> Response:
    request = visit.sent(NewAccount)
    name, key = once_with_link(
        visit,
        lambda session, service: (request.name, accounts.invite(session, service, visit.actor, request)[1]),
    )
    return link_page(visit, name, key or "", "/ui/people")


def _id(visit: Visit) -> str:
    return str(visit.request.path_params["person_id"])


@pages.get(PERSON, Action.ADMINISTER)
def person_page(visit: Visit) -> Response:
    with visit.service.database.read() as session:
        person, trials = accounts.account_of(people.with_id(session, _id(visit))), trial_names(session)
    return visit.page("people/person.html", **WORDS, person=person, trials=trials)


@pages.post(PERSON, Action.ADMINISTER, form=person_page)
def change(visit: Visit) -> Response:
    request = visit.sent(AccountChange)
    visit.service.change_service(
        lambda session, service: accounts.change(session, service, visit.actor, _id(visit), request)
    )
    return visit.done(f"/ui/people/{_id(visit)}", "The account is saved.")


@pages.post(f"{PERSON}/link", Action.ADMINISTER, form=person_page)
def make_link(visit: Visit) -> Response:
    def work(session: Session, service: Service) -> tuple[str, str]:
        person = people.with_id(session, _id(visit))
        can_sign_in, key = (
            person.password or person.subject,
            links.make(session, service, visit.actor, person),
        )
        if can_sign_in:
            warning = "They are signed out, and cannot sign in again until they have opened the link."
            note = "The audit trail of each of their trials will say that you were given it."
            confirm(
                visit,
                Question(f"Make a new link for {person.name}?", "Make the link", "", (), [warning], [note]),
            )
        return person.name, key

    name, key = once_with_link(visit, work)
    return link_page(visit, name, key or "", f"/ui/people/{_id(visit)}")


@pages.post(f"{PERSON}/confirm", Action.ADMINISTER, form=person_page)
def confirm_person(visit: Visit) -> Response:
    name = visit.service.change_service(
        lambda session, service: accounts.confirm(session, service, visit.actor, _id(visit)).name
    )
    return visit.done("/ui/people", f"The account of {name} is confirmed.")


@pages.post(f"{PERSON}/remove", Action.ADMINISTER, form=person_page)
def remove(visit: Visit) -> Response:
    def work(session: Session, service: Service) -> str:
        person = accounts.remove(session, service, visit.actor, _id(visit))
        warning = "They are signed out at once, and lose every role. What they did stays in the audit trails."
        confirm(visit, Question(f"Remove {person.name}?", "Remove them", person.email, (), [warning]))
        return person.name

    return visit.done("/ui/people", f"{visit.service.change_service(work)} is removed.")


@pages.get("/access", Action.ADMINISTER)
def record_page(visit: Visit) -> Response:
    kind, before = visit.asked("kind") if visit.asked("kind") in _KINDS else "", visit.number("before")
    with visit.service.database.read() as session:
        found = list(islice(search(session, SERVICE, _KINDS[kind][1], before=before or 2**31 - 1), _PAGE + 1))
        trials = trial_names(session)
    for details in (event["details"] for event in found):
        details["trials"] = [trials.get(each, each) for each in details.get("trials", ())]
    return visit.page(
        "people/record.html",
        kinds={name: label for name, (label, _) in _KINDS.items()},
        query={"kind": kind},
        events=[told(event) for event in found[:_PAGE]],
        older=len(found) > _PAGE,
    )
