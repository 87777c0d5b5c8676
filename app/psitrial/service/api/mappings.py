"""Help with a trial's mapping: a proposal from a file, and the columns that it reads."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response
from pydantic import Field

from psitrial.definition.fields import Name
from psitrial.intake.columns import MappedColumns
from psitrial.intake.files import CSV, MEDIA_TYPES
from psitrial.intake.proposal.propose import propose
from psitrial.intake.proposal.reading import Proposal
from psitrial.service.access.roles import Action
from psitrial.service.api import examples
from psitrial.service.api.routing import JSON, Called, new_router, reply, rule
from psitrial.service.api.trials import TRIAL
from psitrial.service.trials.running import mappings

router = new_router("Trials")

FILES: dict[str, Any] = {
    **{media_type: {"schema": {"type": "string", "format": "binary"}} for media_type in MEDIA_TYPES},
    CSV: {"schema": {"type": "string"}, "example": examples.OUTCOMES_CSV},
}
_DATASET = {
    "schema": {"type": "object", "description": "CDISC Dataset-JSON 1.1."},
    "example": {
        "datasetJSONVersion": "1.1.0",
        "columns": [{"name": "USUBJID"}, {"name": "IGG"}],
        "rows": [["007", 812.5]],
    },
}


async def _body(request: Request) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_body)]
Answer = Annotated[str, Field(pattern="=")]


@router.post(
    f"{TRIAL}/mapping/proposal",
    response_model=Proposal,
    openapi_extra=rule(Action.MAP)
    | {"requestBody": {"required": True, "content": {JSON: _DATASET, **FILES}}},
)
def propose_mapping(
    call: Called,
    request: Request,
    body: Body,
    sheet: Annotated[Name | None, Query(description="The sheet to read, if several would do.")] = None,
    answer: Annotated[
        list[Answer] | None, Query(max_length=500, description="`KEY=ANSWER`, for each question so far.")
    ] = None,
) -> Response:
    """Propose a mapping from a file, and show what it reads, or ask what it leaves open. Stores nothing."""
    start = call.service.view(call.permit, mappings.starting_point)
    answers = dict(each.split("=", 1) for each in answer or ())
    return reply(propose(body, request.headers.get("content-type", ""), start, answers, sheet))


@router.get(f"{TRIAL}/mapping/columns", response_model=MappedColumns, openapi_extra=rule(Action.RECORD))
def read_mapped_columns(call: Called) -> Response:
    """The columns that an upload by this token would be read by, so that it need send no others."""
    return call.view(mappings.columns_of)
