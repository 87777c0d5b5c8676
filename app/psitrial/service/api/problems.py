"""Every error as an RFC 9457 problem document."""

import json
import logging
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from psitrial import limits
from psitrial.definition.fields import faults_of
from psitrial.errors import Fault, Invalid, PsitrialError, Unavailable

MEDIA_TYPE = "application/problem+json"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str | None = Field(None, description="That of the first fault, or else the kind of error.")
    parameters: dict[str, Any] = Field({}, description="The values in the message that has this code.")
    errors: list[Fault] = Field(
        [], description=f"The first {limits.LISTED_FAULTS} faults, with their places."
    )
    error_count: int = 0


def problem(error: PsitrialError) -> Response:
    faults = [
        {key: value for key, value in asdict(fault).items() if value not in (None, {})}
        for fault in error.faults
    ]
    return _response(
        error.status,
        error.detail,
        _HEADERS.get(error.status),
        code=error.code,
        parameters=error.parameters,
        errors=faults,
        error_count=error.fault_count,
    )


def _response(status: int, detail: str, headers: dict[str, str] | None, **more: object) -> Response:
    document = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    # Users' text may hold lone surrogates, which UTF-8 cannot carry.
    body = json.dumps(document | more, ensure_ascii=False).encode(errors="replace")
    return Response(body, status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    @app.exception_handler(PsitrialError)
    async def refused(request: Request, error: PsitrialError) -> Response:
        if isinstance(error, Unavailable):
            logging.getLogger("psitrial").warning("%s", error.detail)
        return problem(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        if [(each["type"], each["loc"]) for each in error.errors()] == [("missing", ("body",))]:
            return problem(Invalid(Fault("the body is empty; send a JSON object")))
        return problem(Invalid(faults_of(error.errors())))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        detail = f"{error.detail}; the routes are listed at /docs"
        return _response(error.status_code, detail, dict(error.headers or {}), code="no_route", parameters={})
