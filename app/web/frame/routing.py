"""Pages that cannot exist without an access rule, and the visit that each handler is given.

@pages.post("/trials/{trial_id}/close", Action.STEER)
def close(visit: Visit) -> Response:
    visit.change(lambda trial: close_trial(trial, visit.sent(CloseRequest)))
"""

import hmac
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.routing import Route

from app import limits
from app.access.roles import Action, Actor, Permit
from app.access.tokens import authenticate
from app.api.routing import bearer_token, service_of
from app.design.fields import faults_of
from app.errors import Fault, Forbidden, Invalid, NotFound
from app.trials.live import LiveTrial
from app.trials.service import Service
from app.web.frame import sessions
from app.web.frame.rendering import html

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
_FORM_FIELDS = 100_000


@dataclass
class Visit:
    request: Request
    fields: dict[str, str] = field(default_factory=dict)
    files: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # the file's name, and its content

    @property
    def service(self) -> Service:
        return service_of(self.request)

    @property
    def permit(self) -> Permit:
        """A public page has none."""
        permit: Permit = self.request.state.permit
        return permit

    @property
    def actor(self) -> Actor:
        return self.permit.actor

    @property
    def trial_page(self) -> str:
        return f"/ui/trials/{self.permit.trial_id}"

    def also(self, action: Action) -> Permit:
        """For a part of the page that needs more than the page's own rule."""
        return self.actor.permit(action, self.permit.trial_id)

    def view(self, work: Callable[[LiveTrial], T]) -> T:
        return self.service.view(self.permit, work)

    def change(self, work: Callable[[LiveTrial], T]) -> T:
        return self.service.change(self.permit, work)

    def sent(self, model: type[M], **parsed: Any) -> M:
        """The form's fields that `model` has."""
        given = {name: text for name, text in self.fields.items() if name in model.model_fields and text}
        try:
            return model.model_validate(given | parsed)
        except ValidationError as error:
            raise Invalid(faults_of(error.errors())) from None

    def number(self, name: str) -> int | None:
        """From the query."""
        text = self.request.query_params.get(name)
        if text is not None and not (text.isdecimal() and len(text) < 10 and int(text) > 0):
            raise Invalid(Fault("must be a whole number from 1", name))
        return None if text is None else int(text)

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        state = self.request.state
        known = {"actor": getattr(state, "actor", None), "csrf": getattr(state, "csrf", "")}
        return html(template, status, path=self.request.url.path, **known | context)


def see(address: str) -> Response:
    return RedirectResponse(address, 303)


def download(content: str | bytes, media_type: str, name: str) -> Response:
    """`name` goes into a header, so it must hold nothing that a user typed."""
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)


Handler = Callable[[Visit], Response]


class GuardedPage(Route):
    """Checks the token and the role before the body is read, and the CSRF token before the handler runs."""

    def __init__(self, method: str, path: str, action: Action | None, handler: Handler) -> None:
        self.action, self._handler = action, handler
        super().__init__(path, self._serve, methods=[method])

    async def _serve(self, request: Request) -> Response:
        await run_in_threadpool(self._admit, request)
        visit = Visit(request)
        if request.method == "POST":
            await self._read_form(visit)
            expected = request.state.csrf.encode()
            if not expected or not hmac.compare_digest(visit.fields.get("csrf", "").encode(), expected):
                raise Forbidden("this form has expired, or came from another site; reload it and try again")
        return await run_in_threadpool(self._handler, visit)

    def _admit(self, request: Request) -> None:
        service, state = service_of(request), request.state
        bearer, cookie = bearer_token(request), request.cookies.get(sessions.COOKIE, "")
        state.csrf = (credential := bearer or cookie) and sessions.csrf_token(service.settings, credential)
        if self.action is not None:
            token = bearer or sessions.token_in(service.settings, cookie)
            state.actor = authenticate(service.database, service.settings, token)
            if not all(part.isprintable() for part in request.path_params.values()):
                raise NotFound("there is nothing with that id")
            state.permit = state.actor.permit(self.action, request.path_params.get("trial_id", ""))

    async def _read_form(self, visit: Visit) -> None:
        most = 10 if self.action is None else _FORM_FIELDS
        async with visit.request.form(max_files=1, max_fields=most, max_part_size=limits.BODY_BYTES) as form:
            for name, value in form.multi_items():
                if isinstance(value, str):
                    visit.fields[name] = value
                elif value.filename:
                    visit.files[name] = (value.filename, await value.read())


class Pages:
    """A module's pages. `action` is who may see one; None is anyone."""

    def __init__(self) -> None:
        self.routes: list[GuardedPage] = []

    def get(self, path: str, action: Action | None) -> Callable[[Handler], Handler]:
        return self._adder("GET", path, action)

    def post(self, path: str, action: Action | None) -> Callable[[Handler], Handler]:
        return self._adder("POST", path, action)

    def _adder(self, method: str, path: str, action: Action | None) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.routes.append(GuardedPage(method, path, action, handler))
            return handler

        return add
