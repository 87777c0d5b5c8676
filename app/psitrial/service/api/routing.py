"""Routes that cannot exist without an access rule, and the call that each handler is given.

@router.post("/trials/{trial_id}/close", response_model=TrialState, openapi_extra=rule(Action.STEER, EXAMPLE))
def close(call: Called, request: CloseRequest) -> Response:
    return call.change(lambda trial: close_trial(trial, request))

Every route that is no GET takes `?dry_run=true`, which `Call.change` and `Call.change_service` carry out.
"""

import json
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError
from sqlalchemy.orm import Session

from psitrial.definition.fields import Model
from psitrial.errors import Fault, Invalid, Message, NotFound, UnsupportedType, quoted, unknown
from psitrial.service.access.roles import ALLOWED, Action, Actor, Permit
from psitrial.service.access.tokens import authenticate
from psitrial.service.api.rehearsals import DISPOSITION, is_for_training, mark_download
from psitrial.service.storage import tables
from psitrial.service.storage.replies import Retry
from psitrial.service.trials.running.allocation import Allocation, AllocationReply
from psitrial.service.trials.running.board import note_view
from psitrial.service.trials.running.dry_runs import dry_run
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.stored.unblinding import note_arms_read

JSON = "application/json"
PUBLIC = "PUBLIC"
KEY_LENGTH = 255
DRY_RUN = "dry_run"
_FLAG = TypeAdapter(bool)

# What to keep of a reply for a retry: the reply, a copy without its secret, or nothing.
Keep = Callable[[Any], BaseModel | None]
Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def rule(action: Action | None, example: Any = None) -> dict[str, Any]:
    """A route's `openapi_extra`: who may call it (None: anyone), and a working example of its body."""
    extra: dict[str, Any] = {"x-action": PUBLIC if action is None else action.name}
    if action is not None:
        extra["x-roles"] = [role for role, actions in ALLOWED.items() if action in actions]
    if example is not None:
        extra["requestBody"] = {"content": {JSON: {"example": example}}}
    return extra


def reply(model: BaseModel, status: int = 200) -> Response:
    """Fields that were never set are left out, which is how a blinded reply has no `arm` at all."""
    return Response(_encoded(model), status, media_type=JSON)


def _encoded(model: BaseModel) -> bytes:
    return model.model_dump_json(exclude_unset=True).encode()


def _as_dry_run(model: BaseModel, added: dict[str, Any]) -> bytes:
    """A user's own document, such as a mapping, is not marked, so that it can be sent back."""
    marks = {} if isinstance(model, Model) else added | {DRY_RUN: True}
    return json.dumps(model.model_dump(mode="json", exclude_unset=True) | marks).encode()


@dataclass(frozen=True)
class Call:
    service: Service
    permit: Permit
    retry: Retry | None
    dry_run: bool

    @property
    def actor(self) -> Actor:
        return self.permit.actor

    def view(self, work: Callable[[LiveTrial], BaseModel]) -> Response:
        return reply(self.service.view(self.permit, work))

    def change(self, work: Callable[[LiveTrial], BaseModel], keep: Keep = lambda model: model) -> Response:
        def run(trial: LiveTrial) -> bytes:
            if self.dry_run:
                return _as_dry_run(*dry_run(trial, self.permit.action, work))
            return self._once(trial.session, lambda: self._noting_arms(trial, work(trial)), keep)

        return Response(self.service.change(self.permit, run), media_type=JSON)

    def _noting_arms(self, trial: LiveTrial, model: BaseModel) -> BaseModel:
        # An emergency unblinding is an event of its own.
        if self.permit.action is not Action.UNBLIND:
            slots = model.allocations if isinstance(model, AllocationReply) else [model]
            shown = {s.participant: s.sequence for s in slots if isinstance(s, Allocation) and s.arm}
            note_arms_read(trial, shown)
        return model

    def change_service(
        self,
        work: Callable[[Session, tables.Service], BaseModel],
        status: int = 200,
        keep: Keep = lambda model: model,
    ) -> Response:
        """For a change that belongs to no trial."""

        def run(session: Session, row: tables.Service) -> bytes:
            if not self.dry_run:
                return self._once(session, lambda: work(session, row), keep)
            with session.begin_nested() as savepoint:
                model = work(session, row)
                savepoint.rollback()
            return _as_dry_run(keep(model) or model, {})

        return Response(self.service.change_service(run), status, media_type=JSON)

    def _once(self, session: Session, work: Callable[[], BaseModel], keep: Keep) -> bytes:
        if self.retry and (stored := self.retry.stored(session)) is not None:
            return stored
        model = work()
        body = _encoded(model)
        if self.retry and (kept := keep(model)) is not None:
            self.retry.keep(session, body if kept is model else _encoded(kept))
        return body


async def _call(request: Request) -> Call:
    call: Call = request.state.call
    return call


Called = Annotated[Call, Depends(_call)]


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def public_url(request: Request) -> str:
    """Where a link leads."""
    return service_of(request).settings.public_url or f"{request.url.scheme}://{request.url.netloc}"


def bearer_token(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() == JSON


def parsed_json(body: bytes, if_several: str = "") -> Any:
    """`if_several` is the advice for a body that goes on after its first value."""
    try:
        return json.loads(body, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        advice = if_several if str(error).startswith("Extra data") else ""
        raise Invalid(
            Message(
                "the body is not valid JSON: {cause}{advice}",
                code="not_json",
                cause=str(error),
                advice=advice,
            )
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document = dict(pairs)
    if len(document) < len(pairs):
        seen: set[str] = set()
        repeated = next(key for key, _ in pairs if key in seen or seen.add(key))  # type: ignore[func-returns-value]
        raise ValueError(f"the field {quoted(repeated)} is there twice in one object")
    return document


class ParsedRequest(Request):
    document: Any = None

    async def json(self) -> Any:
        return self.document


class GuardedRoute(APIRoute):
    """Checks the token, the role and the query before the body is read."""

    def get_route_handler(self) -> Handler:
        handler, name = super().get_route_handler(), (self.openapi_extra or {}).get("x-action")
        if name is None:
            raise TypeError(f"{self.path} has no access rule")
        known = [parameter.alias for parameter in self.dependant.query_params]
        if self.methods and not self.methods <= {"GET", "HEAD"}:
            known.append(DRY_RUN)

        async def public(request: Request) -> Response:
            _refuse_unknown(request, known)
            return await handler(request)

        if name == PUBLIC:
            return public
        action = Action[name]

        async def guarded(incoming: Request) -> Response:
            request = ParsedRequest(incoming.scope, incoming.receive)
            permit = await run_in_threadpool(_permit, request, action)
            _refuse_unknown(request, known)
            is_dry_run = _is_dry_run(request)
            body = await request.body()
            if body and self.body_field is not None:
                if not is_json(request):
                    raise UnsupportedType(f"send the body as JSON, with the header `Content-Type: {JSON}`")
                request.document = parsed_json(body)
            retry = _retry(request, permit.actor, body)
            request.state.call = Call(service_of(request), permit, retry, is_dry_run)
            response = await handler(request)
            if DISPOSITION in response.headers and await run_in_threadpool(
                is_for_training, service_of(request), permit.trial_id
            ):
                mark_download(response)
            return response

        return guarded


def _refuse_unknown(request: Request, known: list[str]) -> None:
    """A misspelt `dry_run` that was passed over would make the change."""
    for name in request.query_params:
        if name not in known:
            message = f"unknown query parameter {quoted(name)}; this route takes none"
            raise Invalid(Fault(unknown("query parameter", name, known) if known else message))


def _is_dry_run(request: Request) -> bool:
    try:
        answers = set(map(_FLAG.validate_python, request.query_params.getlist(DRY_RUN)))
    except ValidationError:
        raise Invalid(Fault("must be true or false", DRY_RUN)) from None
    if len(answers) > 1:
        raise Invalid(Fault("is both true and false; give it once", DRY_RUN))
    return True in answers


def _permit(request: Request, action: Action) -> Permit:
    service = service_of(request)
    actor = authenticate(service.database, service.settings, bearer_token(request))
    return admitted(request, actor, action)


def admitted(request: Request, actor: Actor, action: Action) -> Permit:
    """The pages come this way too."""
    if not all(part.isprintable() for part in request.path_params.values()):
        raise NotFound("there is nothing with that id")
    permit = actor.permit(action, request.path_params.get("trial_id", ""))
    note_view(service_of(request), permit, request.url.path)
    return permit


def _retry(request: Request, actor: Actor, body: bytes) -> Retry | None:
    key = request.headers.get("idempotency-key")
    if key is None or request.method != "POST":
        return None
    if not 0 < len(key) <= KEY_LENGTH:
        raise Invalid(Fault(f"must have 1 to {KEY_LENGTH} characters; a UUID will do", "Idempotency-Key"))
    return Retry.of(actor.id, request.scope["path"], key, request.scope["query_string"] + b"\n" + body)


def new_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=GuardedRoute)
