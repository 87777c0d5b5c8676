"""A route that is called hundreds of times a second: the same checks, with less switching between threads."""

from functools import partial

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError

from app.api.lane import Lane
from app.api.routing import GuardedRoute, Handler, ParsedRequest

# Such a body is read before the token is checked. Uvicorn takes in this much from anyone.
SHORT_BODY_BYTES = 65_536


class BusyRoute(GuardedRoute):
    """For a handler that takes a call and an optional JSON body, and nothing else."""

    def get_route_handler(self) -> Handler:
        step_by_step = super().get_route_handler()

        async def in_one_step(incoming: Request) -> Response:
            length = incoming.headers.get("content-length", "")
            if not length.isdecimal() or int(length) > SHORT_BODY_BYTES:
                return await step_by_step(incoming)
            request = ParsedRequest(incoming.scope, incoming.receive)
            lane: Lane = request.app.state.lane
            return await lane.run(partial(self._serve, request, await request.body()))

        return in_one_step

    def _serve(self, request: ParsedRequest, body: bytes) -> Response:
        call = self.call(request, self.permit(request), body)
        assert self.body_field is not None
        model, errors = self.body_field.validate(request.document, loc=("body",))
        if errors:
            raise RequestValidationError(errors)
        response: Response = self.endpoint(call, model)
        return response
