"""The page that a link opens. Opening it uses nothing up, since mail programs open links by themselves."""

from fastapi import Response

from psitrial.errors import Fault, Invalid, Unauthenticated, Unavailable
from psitrial.service.access import failures, links, passwords, signing_in
from psitrial.service.access.accounts import NewAccount
from psitrial.service.access.hashing import hashed
from psitrial.service.storage.tables import SERVICE, Service
from psitrial.service.web.frame import sign_in
from psitrial.service.web.frame.departing import depart
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, see

pages = Pages()
_WELCOME = links.PAGE.removeprefix("/ui")


def _key(visit: Visit) -> str:
    return visit.secrets.get("key") or visit.asked("key")


@pages.get(_WELCOME, None)
def welcome_page(visit: Visit) -> Response:
    database, link_hash = visit.service.database, hashed(_key(visit))
    with database.read() as session:
        person = links.invited_with(session, link_hash)
        is_first = links.is_first(session, session.get_one(Service, SERVICE), link_hash)
    if person is None and not is_first:
        return sign_in.refused(
            visit, failures.refusal(database, visit.caller(), "link", signing_in.DEAD_LINK)
        )
    return sign_in.public_page(
        visit, "people/welcome.html", person=person, key=_key(visit), shortest=passwords.SHORTEST
    )


@pages.post(f"{_WELCOME}/first", None, form=welcome_page)
def name_the_first_administrator(visit: Visit) -> Response:
    request, key = visit.sent(NewAccount), _key(visit)
    with visit.service.database.write_service() as (session, service):
        if is_first := links.is_first(session, service, hashed(key)):
            links.name_the_first(session, service, request.name, request.email)
    return see(links.address("", key)) if is_first else welcome_page(visit)


@pages.post(_WELCOME, None, form=welcome_page)
def choose_password(visit: Visit) -> Response:
    service, password = visit.service, chosen_password(visit)
    try:
        who = signing_in.with_link(
            service.database, service.settings, visit.caller(), hashed(_key(visit)), password
        )
    except Unauthenticated as error:
        return sign_in.refused(visit, error)
    return sign_in.enter(visit, who)


@pages.post(f"{_WELCOME}/provider", None)
def choose_provider(visit: Visit) -> Response:
    try:
        return depart(visit, {"link": hashed(_key(visit))})
    except (Unauthenticated, Unavailable) as error:
        return sign_in.refused(visit, error)


def chosen_password(visit: Visit) -> str:
    password = visit.secrets.get("new-password", "")
    if password != visit.secrets.get("new-password-again"):
        raise Invalid(Fault("this is not the same as the first", "new-password-again"))
    return password
