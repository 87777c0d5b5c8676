"""What surrounds every request: the limit on its body, safe headers, and a log line that tells no secret."""

import logging
import time
import traceback
from collections.abc import Callable

from fastapi import Request, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from psitrial import limits
from psitrial.errors import PsitrialError, TooLarge
from psitrial.service.api.metrics import count_request
from psitrial.service.api.problems import problem

log = logging.getLogger("psitrial")
_CLIENT_LEFT = 499  # for the log alone, as in nginx
_TOO_LARGE = f"a request may have at most {limits.BODY_BYTES // 1_000_000} MB; send it in several parts"


class Guard:
    def __init__(self, app: ASGIApp, refusal: Callable[[Request, PsitrialError], Response]) -> None:
        """`refusal` renders a body that is declared too large, which no route gets to see."""
        self.app, self._refusal = app, refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, received, status = time.perf_counter(), 0, 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limits.BODY_BYTES:
                raise TooLarge(_TOO_LARGE)
            return message

        async def noted(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "no-store")
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        declared = Headers(scope=scope).get("content-length", "")
        try:
            if declared.isdecimal() and int(declared) > limits.BODY_BYTES:
                await self._refusal(Request(scope), TooLarge(_TOO_LARGE))(scope, receive, noted)
            else:
                await self.app(scope, limited, noted)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception as error:
            # An exception's message can quote an outcome or an arm, so only its type and place are logged.
            log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            if not status:
                failure = PsitrialError(
                    "the request failed; retry it with the same Idempotency-Key, or tell the operator"
                )
                await problem(failure)(scope, receive, noted)
        count_request(status, seconds := time.perf_counter() - started)
        # Without the query, which can hold a reason.
        log.info("%s %r %d %.0f ms", scope["method"], scope["path"], status, 1000 * seconds)
