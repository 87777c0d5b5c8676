"""Leaving a form for a while, to sign in here or at the provider, and coming back to it."""

from collections.abc import Mapping
from typing import Any

from fastapi import Response

from psitrial.service.access import provider
from psitrial.service.web.frame.sessions import Cookie, Seal
from psitrial.service.web.frame.visit import Visit


def kept_form(visit: Visit) -> str:
    """What was sent, sealed. It has no password, and only the names of files."""
    typed = {name: text for name, text in visit.fields.items() if name != "csrf"}
    files = {name: file for name, (file, _) in visit.files.items()}
    return _seal(visit).pack({"action": visit.request.url.path, "fields": typed, "files": files})


def resend(
    visit: Visit, kept: str, added: Mapping[str, str] | None = None, **context: Any
) -> Response | None:
    """The page that offers to send a kept form again, if it is one of ours."""
    if not (form := _seal(visit).unpack(kept)):
        return None
    form["fields"] |= added or {}
    return visit.page("resend.html", **form, **context)


def depart(visit: Visit, purpose: Mapping[str, str], kept: str = "") -> Response:
    """Send the browser to the provider. Our security policy lets no form redirect there, so a page does."""
    settings = visit.service.settings
    browser = (Cookie.of(visit.request, settings) or Cookie.new()).browser
    # So that a stranger cannot store text of their own.
    kept = kept if _seal(visit).open(kept) else ""
    address = provider.begin(visit.service.database, settings, browser, {**purpose, "kept": kept})
    response = visit.page("departing.html", address=address, provider=settings.oidc_name)
    response.headers["Refresh"] = f"0; url={address}"
    return response


def _seal(visit: Visit) -> Seal:
    return Seal(visit.service.settings, "kept form")
