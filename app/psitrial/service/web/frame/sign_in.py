"""Signing in and out, and keeping a form that was sent in between."""

import re
import time

from fastapi import Response

from psitrial.errors import PsitrialError, Unauthenticated, Unavailable
from psitrial.service.access import failures, people, provider, signing_in
from psitrial.service.access.signing_in import SignedIn
from psitrial.service.api.routing import bearer_token
from psitrial.service.web.frame import recheck
from psitrial.service.web.frame.departing import depart, kept_form, resend
from psitrial.service.web.frame.routing import Interrupted, Pages
from psitrial.service.web.frame.sessions import Cookie, KnownBrowser
from psitrial.service.web.frame.visit import Visit, see

pages = Pages()
_HOME = "/ui/trials"
_OUR_PAGE = re.compile(r"/ui(/[\w-]+(\.\w+)?)+(\?[\w=&%+.-]*)?", re.ASCII)


def ask_to_sign_in(visit: Visit, error: Unauthenticated) -> Response:
    """In place of a page that needs a sign-in."""
    url = visit.request.url
    if visit.request.method != "POST":
        return _form(visit, error.status, f"{url.path}?{url.query}".removesuffix("?"))
    kept = kept_form(error.visit) if isinstance(error, Interrupted) else ""
    return _form(visit, error.status, _HOME, kept=kept, interrupted=True)


def _form(
    visit: Visit, status: int, destination: str, *, fault: str = "", kept: str = "", interrupted: bool = False
) -> Response:
    with visit.service.database.read() as session:
        has_accounts = people.has_accounts(session)
    response = public_page(
        visit,
        "sign_in.html",
        status,
        destination=destination,
        fault=fault,
        kept=kept,
        interrupted=interrupted,
        email=visit.fields.get("email", "") if fault else "",
        wants_token=not has_accounts or bool(fault and "token" in visit.secrets),
    )
    if status == Unauthenticated.status:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def public_page(visit: Visit, template: str, status: int = 200, **context: object) -> Response:
    """A page whose form signs in. Its CSRF token needs a cookie, which the browser may not have yet."""
    settings = visit.service.settings
    found = Cookie.of(visit.request, settings)
    cookie = found or Cookie.new()
    ways = {"provider": settings.oidc_issuer and settings.oidc_name, "passwords": not settings.oidc_only}
    response = visit.page(template, status, actor=None, csrf=cookie.csrf(settings), **ways, **context)
    if found is None:
        cookie.set(visit.request, response, settings)
    return response


def refused(visit: Visit, error: PsitrialError, destination: str = _HOME, kept: str = "") -> Response:
    return _form(visit, error.status, destination, fault=error.detail, kept=kept, interrupted=bool(kept))


def enter(visit: Visit, who: SignedIn, destination: str = _HOME, kept: str = "", token: str = "") -> Response:
    """The answer to a sign-in that has succeeded."""
    settings, account = visit.service.settings, who.actor.account
    cookie = _signed_out(visit)._replace(
        token=token, sign_in=who.secret, person=who.actor.id if account else "", seen=time.time()
    )
    response = resend(visit, kept, actor=who.actor, csrf=cookie.csrf(settings)) or see(destination)
    cookie.set(visit.request, response, settings)
    if account:
        KnownBrowser.of(visit.request, settings).note(account.email, visit.request, response, settings)
    return response


def _wanted(visit: Visit) -> tuple[str, str]:
    """Where they were going, and the form that they had sent."""
    wanted, kept = (visit.fields.get(name, "").strip() for name in ("next", "kept"))
    return wanted if _OUR_PAGE.fullmatch(wanted) else _HOME, kept


@pages.get("/", None)
def entrance(visit: Visit) -> Response:
    known = bearer_token(visit.request) or visit.request.state.was_signed_in
    return see(_HOME if known else "/ui/sign-in")


@pages.get("/sign-in", None)
def sign_in_page(visit: Visit) -> Response:
    return _form(visit, 200, _HOME)


@pages.post("/sign-in", None)
def sign_in(visit: Visit) -> Response:
    database, settings = visit.service.database, visit.service.settings
    token, email = visit.secrets.get("token", "").strip(), visit.fields.get("email", "")
    caller = visit.caller(KnownBrowser.of(visit.request, settings).id_for(people.address_of(email)))
    try:
        if token:
            who = signing_in.with_token(database, settings, caller, token)
        elif "token" in visit.secrets:
            raise Unauthenticated("paste your token")
        else:
            who = signing_in.with_password(
                database, settings, caller, email, visit.secrets.get("password", "")
            )
    except Unauthenticated as error:
        return refused(visit, error, *_wanted(visit))
    return enter(visit, who, *_wanted(visit), token=token)


@pages.post("/sign-in/provider", None)
def go_to_provider(visit: Visit) -> Response:
    destination, kept = _wanted(visit)
    try:
        return depart(visit, {"next": destination}, kept)
    except (Unauthenticated, Unavailable) as error:
        return refused(visit, error, destination, kept)


@pages.get(provider.CALLBACK.removeprefix("/ui"), None)
def back_from_provider(visit: Visit) -> Response:
    database, settings, caller = visit.service.database, visit.service.settings, visit.caller()
    cookie = Cookie.of(visit.request, settings) or Cookie.new()
    try:
        identity, purpose = provider.finish(database, settings, cookie.browser, visit.request.query_params)
    except Unauthenticated as error:
        return refused(visit, failures.refusal(database, caller, "provider", error.detail))
    except Unavailable as error:
        return refused(visit, error)
    if "recheck" in purpose:
        return recheck.back_from_provider(visit, identity, purpose)
    wanted = purpose.get("next", _HOME), purpose["kept"]
    try:
        return enter(
            visit, signing_in.with_provider(database, caller, identity, purpose.get("link")), *wanted
        )
    except Unauthenticated as error:
        return refused(visit, error, *wanted)


@pages.post("/sign-out", None)
def sign_out(visit: Visit) -> Response:
    response = see("/ui/sign-in")
    _signed_out(visit).set(visit.request, response, visit.service.settings)
    return response


def _signed_out(visit: Visit) -> Cookie:
    service = visit.service
    cookie = Cookie.of(visit.request, service.settings) or Cookie.new()
    if cookie.sign_in:
        signing_in.sign_out(service.database, service.settings, cookie.sign_in, cookie.token)
    return Cookie(cookie.browser)
