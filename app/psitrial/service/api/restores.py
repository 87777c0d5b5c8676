"""Recovering a trial after `psitrial restore`."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response
from pydantic import ValidationError

from psitrial.definition.fields import Reason, faults_of
from psitrial.errors import Invalid
from psitrial.intake.files import CSV, XLSX
from psitrial.service.access.roles import Action
from psitrial.service.api import examples
from psitrial.service.api.routing import JSON, Called, is_json, new_router, parsed_json, rule
from psitrial.service.api.trials import TRIAL
from psitrial.service.trials.running import lost_allocations, restoring
from psitrial.service.trials.running.lost_allocations import AllocationList, Entered
from psitrial.service.trials.running.restoring import Recovery, Resumption

router = new_router("After a restore")
_REASON = "restored after the disk failed; from the EDC's list"
_LISTS: dict[str, Any] = {
    JSON: {
        "schema": {"$ref": "#/components/schemas/AllocationList"},
        "example": {
            "allocations": [{"participant": "007", "arm": examples.CLOSE_ARM["arm"]}],
            "reason": _REASON,
        },
    },
    **{media_type: {"schema": {"type": "string", "format": "binary"}} for media_type in (CSV, XLSX)},
}


@router.get(f"{TRIAL}/restore", response_model=Recovery, openapi_extra=rule(Action.READ_ANALYSIS))
def read_recovery(call: Called) -> Response:
    """Whether enrolment is held after a restore, and what it waits for."""
    return call.view(restoring.recovery_of)


async def _body(request: Request) -> bytes:
    return await request.body()


@router.post(
    f"{TRIAL}/restore/allocations",
    response_model=Entered,
    openapi_extra=rule(Action.STEER) | {"requestBody": {"required": True, "content": _LISTS}},
)
def enter_lost_allocations(
    call: Called,
    request: Request,
    body: Annotated[bytes, Depends(_body)],
    reason: Annotated[Reason | None, Query(description="With a file.")] = None,
) -> Response:
    """Enter the EDC's list of allocations. Those that were lost get the arms that they had."""
    if not is_json(request):
        content_type = request.headers.get("content-type", "")
        return call.change(lambda trial: lost_allocations.enter_file(trial, body, content_type, reason))
    try:
        sent = AllocationList.model_validate(parsed_json(body))
    except ValidationError as error:
        raise Invalid(faults_of(error.errors())) from None
    return call.change(lambda trial: lost_allocations.enter(trial, sent))


@router.post(
    f"{TRIAL}/restore/resume",
    response_model=Recovery,
    openapi_extra=rule(Action.STEER, {"allocated": 1, "closed_arms": [], "ended": False, "reason": _REASON}),
)
def resume_trial(call: Called, request: Resumption) -> Response:
    """End the hold, with every closure and the end confirmed. Results then tell of the restore."""
    return call.change(lambda trial: restoring.resume(trial, request))
