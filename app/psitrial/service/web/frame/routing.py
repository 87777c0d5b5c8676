"""Pages that cannot exist without an access rule.

@pages.post("/trials/{trial_id}/close", Action.STEER, form=steering_page)
def close(visit: Visit) -> Response:
    visit.once(TrialState, lambda trial: close_trial(trial, visit.sent(CloseRequest)))
    return visit.done(visit.trial_page, "Enrolment has ended.")
"""

import hmac
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.routing import Route

from psitrial import limits
from psitrial.errors import Conflict, Forbidden, Invalid, TooLarge, Unauthenticated, UnsupportedType
from psitrial.service.access import signing_in
from psitrial.service.access.roles import Action
from psitrial.service.access.tokens import authenticate
from psitrial.service.api.rehearsals import is_for_training, mark_download
from psitrial.service.api.routing import admitted, bearer_token, service_of
from psitrial.service.web.frame.confirming import Unconfirmed
from psitrial.service.web.frame.sessions import Cookie
from psitrial.service.web.frame.visit import Visit, see

Handler = Callable[[Visit], Response]
_FORM_FIELDS = 100_000
# These are kept apart, so that no page shows them again and nothing stores them with its form.
_SECRETS = ("password", "new-password", "new-password-again", "token", "key")


class Interrupted(Unauthenticated):
    """A form of ours came after its sign-in had ended."""

    def __init__(self, visit: Visit) -> None:
        super().__init__("the sign-in has ended")
        self.visit = visit


class GuardedPage(Route):
    """Checks the sign-in and the role before the body is read, and the CSRF token before the handler runs."""

    def __init__(
        self, method: str, path: str, action: Action | None, handler: Handler, form: Handler | None
    ) -> None:
        self.action, self._handler, self._form = action, handler, form
        super().__init__(path, self._serve, methods=[method])

    async def _serve(self, request: Request) -> Response:
        visit, is_form = Visit(request), request.method == "POST"
        try:
            await run_in_threadpool(self._admit, request)
        except Unauthenticated:
            # The cookie that has run out still vouches for its form, which is worth keeping.
            if is_form and request.state.was_signed_in and await self._read_form(visit):
                raise Interrupted(visit) from None
            raise
        if is_form and not await self._read_form(visit):
            raise Forbidden("this form has expired, or came from another site; reload it and try again")
        response = await run_in_threadpool(lambda: self._renewed(request, self._answer(visit)))
        if visit.is_rehearsal:
            mark_download(response)
        return response

    def _admit(self, request: Request) -> None:
        service, state = service_of(request), request.state
        bearer, cookie = bearer_token(request), Cookie.of(request, service.settings)
        holder = Cookie("", bearer) if bearer else cookie
        state.csrf = holder.csrf(service.settings) if holder else ""
        state.was_signed_in = bool(cookie and cookie.sign_in and not bearer)
        if self.action is None:
            return
        if bearer:
            state.actor = authenticate(service.database, service.settings, bearer)
        elif cookie is None or cookie.is_idle(service.settings):
            raise Unauthenticated("sign in")
        else:
            state.actor = signing_in.signed_in(
                service.database, service.settings, cookie.sign_in, cookie.token
            )
            state.cookie = cookie
        state.permit = admitted(request, state.actor, self.action)
        state.actor = state.permit.actor
        state.is_rehearsal = is_for_training(service, state.permit.trial_id)

    def _renewed(self, request: Request, response: Response) -> Response:
        """Put off the end of a sign-in that is in use. Not at every request, which could undo a newer one."""
        cookie, settings = getattr(request.state, "cookie", None), service_of(request).settings
        if cookie is not None and cookie.is_idle(settings, 0.02):
            cookie._replace(seen=time.time()).set(request, response, settings)
        return response

    async def _read_form(self, visit: Visit) -> bool:
        """Whether it came from a page that we gave this browser."""
        most = 10 if self.action is None else _FORM_FIELDS
        async with visit.request.form(max_files=1, max_fields=most, max_part_size=limits.BODY_BYTES) as form:
            for name, value in form.multi_items():
                if isinstance(value, str):
                    (visit.secrets if name in _SECRETS else visit.fields)[name] = value
                elif value.filename:
                    visit.files[name] = (value.filename, await value.read())
        sent, expected = visit.fields.get("csrf", ""), visit.request.state.csrf
        if self.action is None:
            # Signing in or out changes the second half, and a second click must still be taken.
            sent, expected = sent.partition(".")[0], expected.partition(".")[0]
        return bool(expected) and hmac.compare_digest(sent.encode(), expected.encode())

    def _answer(self, visit: Visit) -> Response:
        if self._form is not None and "go-back" in visit.fields:
            visit.is_back = True
            return self._form(visit)
        try:
            return self._handler(visit)
        except Unconfirmed as unconfirmed:
            return unconfirmed.page(visit)
        except (Invalid, Conflict, TooLarge, UnsupportedType) as error:
            if self._form is None:
                raise
            visit.error, visit.is_back = error, True
            return self._form(visit)


def ways_back(routes: Sequence[GuardedPage]) -> Iterator[Route]:
    """To open an address that only takes a form, such as a question's, leads to the nearest page above it."""
    pages = {route.path for route in routes if "GET" in (route.methods or ())}
    for path in dict.fromkeys(route.path for route in routes if route.path not in pages):
        steps = next(n for n in count(1) if (path.rsplit("/", n)[0] or "/") in pages)
        yield Route(path, partial(_up, steps))


def _up(steps: int, request: Request) -> Response:
    return see(request.url.path.rsplit("/", steps)[0])


class Pages:
    """A module's pages. `action` is who may see one; None is anyone."""

    def __init__(self) -> None:
        self.routes: list[GuardedPage] = []

    def get(self, path: str, action: Action | None) -> Callable[[Handler], Handler]:
        return self._adder("GET", path, action, None)

    def post(
        self, path: str, action: Action | None, form: Handler | None = None
    ) -> Callable[[Handler], Handler]:
        """`form` draws the page that the form is on, which comes back as typed if it is refused."""
        return self._adder("POST", path, action, form)

    def _adder(
        self, method: str, path: str, action: Action | None, form: Handler | None
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.routes.append(GuardedPage(method, path, action, handler, form))
            return handler

        return add
