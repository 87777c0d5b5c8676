"""The OpenAPI document: FastAPI's own, completed with what `GuardedRoute` does for every route."""

import json
import re
import shlex
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from psitrial.errors import (
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    TooLarge,
    Unauthenticated,
    Unavailable,
    UnsupportedType,
)
from psitrial.records.submissions import Submission
from psitrial.service.api.problems import MEDIA_TYPE, Problem
from psitrial.service.api.routing import DRY_RUN, JSON, KEY_LENGTH, PUBLIC
from psitrial.service.trials.running.lost_allocations import AllocationList

_SCHEMAS = "#/components/schemas/"
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The same key and body again get the first reply, and change nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": KEY_LENGTH},
}
_DRY_RUN = {
    "name": DRY_RUN,
    "in": "query",
    "required": False,
    "description": "Say what would happen, and store nothing. The reply has no allocation's arm or code.",
    "schema": {"type": "boolean", "default": False},
}


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    components = document["components"]
    for name in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(name, None)
    _, ours = models_json_schema(
        [(Problem, "validation"), (Submission, "validation"), (AllocationList, "validation")],
        ref_template=_SCHEMAS + "{model}",
    )
    components["schemas"] |= ours["$defs"]
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _complete(path, method, operation)
    return document


def _complete(path: str, method: str, operation: dict[str, Any]) -> None:
    errors, parameters = [NotFound, TooLarge, Invalid, Unavailable], operation.setdefault("parameters", [])
    if operation["x-action"] != PUBLIC:
        operation["security"] = [{"token": []}]
        errors += [Unauthenticated, Forbidden, Conflict]
        if "requestBody" in operation:
            errors.append(UnsupportedType)
    for error in errors:
        content = {MEDIA_TYPE: {"schema": {"$ref": _SCHEMAS + "Problem"}}}
        operation["responses"][str(error.status)] = {"description": error.title, "content": content}
    if "{trial_id}" in path:
        parameters.insert(
            0, {"name": "trial_id", "in": "path", "required": True, "schema": {"type": "string"}}
        )
    if method != "get":
        parameters.append(_DRY_RUN)
    if method == "post":
        parameters.append(_IDEMPOTENCY_KEY)
    sample = _curl(path, method, operation)
    operation["x-codeSamples"] = [{"lang": "Shell", "label": "curl", "source": sample}]
    roles = ", ".join(operation.get("x-roles", ["anyone, without a token"]))
    said = (
        operation.get("description", ""),
        f"**Who may call it:** {roles}.",
        f"Example:\n\n```\n{sample}\n```",
    )
    operation["description"] = "\n\n".join(said)


def _curl(path: str, method: str, operation: dict[str, Any]) -> str:
    address = re.sub(r"\{(\w+)\}", lambda match: f"${match[1].upper()}", path)
    needed = [given for given in operation["parameters"] if given["in"] == "query" and given["required"]]
    if needed:
        address += "?" + urlencode({given["name"]: given["schema"]["examples"][0] for given in needed})
    parts = [f'curl -X {method.upper()} "$PSITRIAL_URL{address}"']
    if "security" in operation:
        parts.append('-H "Authorization: Bearer $PSITRIAL_TOKEN"')
    if example := operation.get("requestBody", {}).get("content", {}).get(JSON, {}).get("example"):
        parts.append(f'-H "Content-Type: {JSON}" -d {shlex.quote(json.dumps(example))}')
    return " \\\n  ".join(parts)
