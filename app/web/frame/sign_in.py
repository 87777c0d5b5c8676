"""Signing in and out."""

import re

from fastapi import Response

from app.access.tokens import authenticate
from app.api.routing import bearer_token
from app.errors import Unauthenticated
from app.web.frame import sessions
from app.web.frame.routing import Pages, Visit, see

pages = Pages()
_HOME = "/ui/trials"
_OUR_PAGE = re.compile(r"/ui(/[\w-]+(\.\w+)?)+(\?[\w=&-]*)?", re.ASCII)


def sign_in_form(visit: Visit, status: int, destination: str, fault: str = "") -> Response:
    settings, kept = visit.service.settings, visit.request.cookies.get(sessions.COOKIE, "")
    cookie = sessions.new_cookie(settings) if sessions.token_in(settings, kept) is None else kept
    csrf = sessions.csrf_token(settings, cookie)
    response = visit.page("sign_in.html", status, actor=None, csrf=csrf, destination=destination, fault=fault)
    if cookie != kept:
        sessions.set_cookie(visit.request, response, cookie)
    if status == Unauthenticated.status:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


@pages.get("/", None)
def entrance(visit: Visit) -> Response:
    cookie = visit.request.cookies.get(sessions.COOKIE, "")
    known = bearer_token(visit.request) or sessions.token_in(visit.service.settings, cookie)
    return see(_HOME if known else "/ui/sign-in")


@pages.get("/sign-in", None)
def sign_in_page(visit: Visit) -> Response:
    return sign_in_form(visit, 200, _HOME)


@pages.post("/sign-in", None)
def sign_in(visit: Visit) -> Response:
    service, token, wanted = (
        visit.service,
        visit.fields.get("token", "").strip(),
        visit.fields.get("next", ""),
    )
    destination = wanted if _OUR_PAGE.fullmatch(wanted) else _HOME
    try:
        authenticate(service.database, service.settings, token)
    except Unauthenticated as error:
        return sign_in_form(visit, error.status, destination, error.detail if token else "paste your token")
    response = see(destination)
    sessions.set_cookie(visit.request, response, sessions.new_cookie(service.settings, token))
    return response


@pages.post("/sign-out", None)
def sign_out(visit: Visit) -> Response:
    response = see("/ui/sign-in")
    sessions.set_cookie(visit.request, response, sessions.new_cookie(visit.service.settings))
    return response
