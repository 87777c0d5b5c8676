"""The pages as one application under /ui, where an error is a page too."""

import mimetypes
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from psitrial.errors import PsitrialError, Unauthenticated
from psitrial.reports.plots import canvas
from psitrial.service.api.problems import problem
from psitrial.service.web.design import editing, starting, studies
from psitrial.service.web.documents import archive, certificates, final_report, reports
from psitrial.service.web.documents.protocol import pages as protocol
from psitrial.service.web.frame import sign_in
from psitrial.service.web.frame.rendering import STATIC, html, templates
from psitrial.service.web.frame.routing import ways_back
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.people import everyone, notices, own, team, token_pages, welcome
from psitrial.service.web.trial import (
    allocating,
    amending,
    approving,
    audit,
    board,
    deciding,
    deviations,
    locking,
    mapping,
    overview,
    participant,
    pausing,
    restoring,
    roster,
    steering,
    uploads,
)

_MODULES = (
    sign_in,
    welcome,
    own,
    everyone,
    token_pages,
    notices,
    team,
    starting,
    editing,
    studies,
    overview,
    allocating,
    roster,
    participant,
    deviations,
    locking,
    uploads,
    mapping,
    steering,
    approving,
    pausing,
    restoring,
    amending,
    board,
    deciding,
    audit,
    reports,
    certificates,
    final_report,
    archive,
    protocol,
)
PAGES = [route for module in _MODULES for route in module.pages.routes]


def mount(app: FastAPI) -> None:
    # Windows's registry can give these other types, and a browser then refuses the files.
    for suffix, media_type in {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}.items():
        mimetypes.add_type(media_type, suffix)
    files = [
        Mount("/static/swagger", StaticFiles(packages=[("fastapi_offline", "static")])),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    handlers = dict.fromkeys((PsitrialError, HTTPException, Exception), error_page)
    site = Starlette(routes=[*ways_back(PAGES), *PAGES, *files], exception_handlers=handlers)
    site.state, site.router.redirect_slashes = app.state, False
    app.include_router(certificates.router)
    app.include_router(reports.router)
    app.include_router(protocol.router)
    app.include_router(final_report.router)
    app.include_router(archive.router)
    app.mount("/ui", site)
    app.add_route("/", lambda request: RedirectResponse("/ui"), include_in_schema=False)
    app.add_route("/ui", lambda request: RedirectResponse("/ui/"), include_in_schema=False)
    app.add_route("/docs", lambda request: html("docs.html"), include_in_schema=False)


def warm_up() -> None:
    """Load what the first page would otherwise wait for."""
    canvas.warm_up()
    for name in templates.list_templates():
        templates.get_template(name)


def refusal(request: Request, error: PsitrialError) -> Response:
    return error_page(request, error) if request.url.path.startswith("/ui/") else problem(error)


def error_page(request: Request, error: Exception) -> Response:
    visit = Visit(request)
    if isinstance(error, Unauthenticated):
        return sign_in.ask_to_sign_in(visit, error)
    if isinstance(error, HTTPException):
        status, shown = (
            error.status_code,
            PsitrialError("there is no such page, or it takes no such request"),
        )
        title = HTTPStatus(status).phrase
    else:
        shown = (
            error if isinstance(error, PsitrialError) else PsitrialError("try again, or tell the operator")
        )
        status, title = shown.status, shown.title
    permit = getattr(request.state, "permit", None)
    trial_id = permit.trial_id if permit and status != 404 else ""
    return visit.page(
        "error.html", status, title=title, error=shown, trial_id=trial_id, was_form=request.method == "POST"
    )
