"""Signing in and out, and keeping a form that was sent in between."""

import re

from fastapi import Response

from psitrial.errors import Unauthenticated
from psitrial.service.access import sign_ins
from psitrial.service.access.tokens import authenticate
from psitrial.service.api.routing import bearer_token
from psitrial.service.web.frame.routing import Interrupted, Pages
from psitrial.service.web.frame.sessions import Cookie, Seal
from psitrial.service.web.frame.visit import Visit, see

pages = Pages()
_HOME = "/ui/trials"
_OUR_PAGE = re.compile(r"/ui(/[\w-]+(\.\w+)?)+(\?[\w=&%+.-]*)?", re.ASCII)


def ask_to_sign_in(visit: Visit, error: Unauthenticated) -> Response:
    """In place of a page that needs a sign-in."""
    url = visit.request.url
    if visit.request.method != "POST":
        return _form(visit, error.status, f"{url.path}?{url.query}".removesuffix("?"))
    kept = ""
    if isinstance(error, Interrupted):
        typed = {name: text for name, text in error.visit.fields.items() if name != "csrf"}
        files = {name: file for name, (file, _) in error.visit.files.items()}
        kept = _kept_forms(visit).pack({"action": url.path, "fields": typed, "files": files})
    return _form(visit, error.status, _HOME, kept=kept, interrupted=True)


def _form(
    visit: Visit, status: int, destination: str, *, fault: str = "", kept: str = "", interrupted: bool = False
) -> Response:
    settings = visit.service.settings
    found = Cookie.of(visit.request, settings)
    cookie = found or Cookie.new()
    shown = {"destination": destination, "fault": fault, "kept": kept, "interrupted": interrupted}
    response = visit.page("sign_in.html", status, actor=None, csrf=cookie.csrf(settings), **shown)
    if found is None:
        cookie.set(visit.request, response, settings)
    if status == Unauthenticated.status:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _kept_forms(visit: Visit) -> Seal:
    return Seal(visit.service.settings, "kept form")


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
    token, wanted, kept = (visit.fields.get(name, "").strip() for name in ("token", "next", "kept"))
    destination = wanted if _OUR_PAGE.fullmatch(wanted) else _HOME
    try:
        actor = authenticate(database, settings, token)
    except Unauthenticated as error:
        fault = error.detail if token else "paste your token"
        return _form(visit, error.status, destination, fault=fault, kept=kept, interrupted=bool(kept))
    cookie = _signed_out(visit)._replace(token=token, sign_in=sign_ins.begin(database))
    if form := _kept_forms(visit).unpack(kept):
        response = visit.page("resend.html", actor=actor, csrf=cookie.csrf(settings), **form)
    else:
        response = see(destination)
    cookie.set(visit.request, response, settings)
    return response


@pages.post("/sign-out", None)
def sign_out(visit: Visit) -> Response:
    response = see("/ui/sign-in")
    _signed_out(visit).set(visit.request, response, visit.service.settings)
    return response


def _signed_out(visit: Visit) -> Cookie:
    cookie = Cookie.of(visit.request, visit.service.settings) or Cookie.new()
    if cookie.sign_in:
        sign_ins.end(visit.service.database, cookie.sign_in)
    return Cookie(cookie.browser)
