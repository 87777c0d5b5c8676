"""The visit that a page's handler is given: who asks, what they sent, and the ways to answer."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from markupsafe import Markup
from pydantic import BaseModel, TypeAdapter, ValidationError
from sqlalchemy.orm import Session

from psitrial.definition.fields import faults_of
from psitrial.errors import Fault, Invalid, PsitrialError
from psitrial.service.access.failures import Caller
from psitrial.service.access.roles import Action, Actor, Permit
from psitrial.service.api.routing import service_of
from psitrial.service.storage.replies import Retry
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service
from psitrial.service.web.frame import sessions
from psitrial.service.web.frame.forms import Form
from psitrial.service.web.frame.rendering import html

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
_GUARD = Markup('<input type="hidden" name="csrf" value="{}"><input type="hidden" name="once" value="{}">')
_NOTICE_SECONDS = 60


@dataclass
class Visit:
    request: Request
    fields: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)  # the form's passwords, tokens and links
    files: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # the file's name, and its content
    is_back: bool = False  # the form that was sent is shown again, as it was typed
    error: PsitrialError | None = None  # if that is because it was refused
    repeated: bool = False  # `once` found that this very form had been taken before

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

    @property
    def is_rehearsal(self) -> bool:
        return getattr(self.request.state, "is_rehearsal", False)

    @property
    def sign_in(self) -> str:
        """Its secret, or nothing for a bearer token."""
        cookie = getattr(self.request.state, "cookie", None)
        return "" if cookie is None else str(cookie.sign_in)

    def caller(self, browser: str = "") -> Caller:
        return Caller(self.request.client.host if self.request.client else "", browser)

    def also(self, action: Action) -> Permit:
        """For a part of the page that needs more than the page's own rule."""
        return self.actor.permit(action, self.permit.trial_id)

    def view(self, work: Callable[[LiveTrial], T]) -> T:
        return self.service.view(self.permit, work)

    def change(self, work: Callable[[LiveTrial], T]) -> T:
        return self.service.change(self.permit, work)

    def once(self, kind: type[T], work: Callable[[LiveTrial], T]) -> T:
        """A change that a double click or a reload does not repeat: they get the first answer again."""
        return self.change(lambda trial: self._once(trial.session, kind, lambda: work(trial)))

    def once_in_service(self, kind: type[T], work: Callable[[Session], T]) -> T:
        """The same, for a change that belongs to no trial."""
        return self.service.change_service(
            lambda session, _: self._once(session, kind, lambda: work(session))
        )

    def _once(self, session: Session, kind: type[T], work: Callable[[], T]) -> T:
        if "once" not in self.fields:
            return work()
        # A form that was sent again with other text is another request.
        typed = json.dumps(sorted(pair for pair in self.fields.items() if pair[0] != "csrf"))
        retry, adapter = Retry.of(self.actor.id, self.request.url.path, typed, b""), TypeAdapter(kind)
        if (stored := retry.stored(session)) is not None:
            self.repeated = True
            return adapter.validate_json(stored)
        answer = work()
        retry.keep(session, adapter.dump_json(answer, exclude_unset=True))
        return answer

    def sent(self, model: type[M], **parsed: Any) -> M:
        """The form's fields that `model` has."""
        given = {name: text for name, text in self.fields.items() if name in model.model_fields and text}
        try:
            return model.model_validate(given | parsed)
        except ValidationError as error:
            raise Invalid(faults_of(error.errors())) from None

    def asked(self, name: str) -> str:
        """A query parameter, as text."""
        return "".join(filter(str.isprintable, self.request.query_params.get(name, ""))).strip()

    def number(self, name: str) -> int | None:
        """A query parameter, as a number."""
        text = self.request.query_params.get(name)
        if text is not None and not (text.isdecimal() and len(text) < 10 and int(text) > 0):
            raise Invalid(Fault(f"the address is wrong: its {name} must be a whole number from 1", name))
        return None if text is None else int(text)

    def form(self, action: str) -> Form:
        is_back = (self.is_back or self.error is not None) and action == self.request.url.path
        return Form(action, self.fields, self.error) if is_back else Form(action)

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        request = self.request
        csrf, sealed = (
            context.get("csrf", getattr(request.state, "csrf", "")),
            request.cookies.get(sessions.NOTICE),
        )
        address, notice = (sealed and self._notices.unpack(sealed, _NOTICE_SECONDS)) or ("", "")
        known = {
            "actor": getattr(request.state, "actor", None),
            "csrf": csrf,
            "guard": _GUARD.format(csrf, token_hex(16)),
            "path": request.url.path,
            "notice": notice if address == request.url.path else "",
            "form_to": self.form,
            "is_rehearsal": self.is_rehearsal,
            "answers_a_form": request.method == "POST",
        }
        response = html(template, self.error.status if self.error else status, **known | context)
        if sealed:
            sessions.set_cookie(request, response, sessions.NOTICE, "")
        return response

    def done(self, address: str, notice: str) -> Response:
        """Go on to a page, which says `notice` this one time."""
        response, path = see(address), address.partition("#")[0].partition("?")[0]
        sessions.set_cookie(self.request, response, sessions.NOTICE, self._notices.pack([path, notice]))
        return response

    @property
    def _notices(self) -> sessions.Seal:
        return sessions.Seal(self.service.settings, "notice")


def see(address: str) -> Response:
    return RedirectResponse(address, 303)


def download(content: str | bytes, media_type: str, name: str) -> Response:
    """`name` goes into a header, so it must hold nothing that a user typed."""
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)
