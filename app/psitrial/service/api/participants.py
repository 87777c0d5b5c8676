"""Allocations, outcomes, and what happens to one participant."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import Field

from psitrial.definition.fields import Id, Name, Reason
from psitrial.intake.files import NDJSON, is_dataset
from psitrial.intake.mapping import Code
from psitrial.records.submissions import parse_submission
from psitrial.service.access.roles import Action
from psitrial.service.api import examples
from psitrial.service.api.mappings import FILES, Body
from psitrial.service.api.pages import After, Page, page
from psitrial.service.api.routing import JSON, Called, is_json, new_router, parsed_json, reply, rule
from psitrial.service.api.trials import TRIAL
from psitrial.service.trials.reading import roster
from psitrial.service.trials.reading.record import Record, read_record
from psitrial.service.trials.running import conduct, leaving
from psitrial.service.trials.running.allocation import (
    Allocation,
    AllocationReply,
    AllocationRequest,
    allocate,
)
from psitrial.service.trials.running.conduct import ParticipantRequest
from psitrial.service.trials.running.dry_runs import try_allocation
from psitrial.service.trials.running.leaving import WithdrawalRequest
from psitrial.service.trials.running.outcomes import (
    UploadOptions,
    UploadReply,
    record_file,
    record_submission,
)
from psitrial.service.trials.stored import participants

router = new_router("Participants")

_UPLOADS: dict[str, Any] = {
    JSON: {"schema": {"$ref": "#/components/schemas/Submission"}, "example": examples.OUTCOMES},
    **FILES,
}
# So that the longest list of them fits in an address.
_ShortCode = Annotated[Code, Field(max_length=50)]


@router.post(
    f"{TRIAL}/next-allocation",
    response_model=AllocationReply,
    openapi_extra=rule(Action.ALLOCATE, examples.ALLOCATION),
)
def next_allocation(call: Called, request: AllocationRequest | None = None) -> Response:
    """The next slots. A known id gets its allocation again, so asking twice is safe."""
    wanted, serve = request or AllocationRequest(), try_allocation if call.dry_run else allocate
    return call.change(
        lambda trial: serve(trial, wanted),
        keep=lambda answer: None if answer.status == "waiting" else answer,
    )


@router.get(
    f"{TRIAL}/allocations", response_model=Page[Allocation], openapi_extra=rule(Action.READ_ALLOCATIONS)
)
def read_allocations(
    call: Called,
    request: Request,
    after: After = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000,
    search: Annotated[Name | None, Query(description="A part of an id or a code.")] = None,
    site: Name | None = None,
    show: roster.Show = "all",
) -> Response:
    """In enrolment order. Reading the arms of a blinded trial is an audited event."""
    selection = roster.Selection(search or "", site or "", show)
    found = roster.read_allocations(call.service, call.permit, selection, after, limit)
    return reply(page(request, found, limit, lambda allocation: allocation.sequence))


@router.get(
    f"{TRIAL}/participants/record", response_model=Record, openapi_extra=rule(Action.READ_ALLOCATIONS)
)
def read_participant(call: Called, participant: Annotated[Id, Query(examples=["007"])]) -> Response:
    """One participant's allocation, values and history. Reading values is an audited event."""
    return call.change(lambda trial: read_record(trial, participants.one(trial, participant)))


@router.post(
    f"{TRIAL}/outcomes",
    response_model=UploadReply,
    openapi_extra=rule(Action.RECORD) | {"requestBody": {"required": True, "content": _UPLOADS}},
)
def post_outcomes(
    call: Called,
    request: Request,
    body: Body,
    reason: Annotated[Reason | None, Query(description="Needed to change a value that is recorded.")] = None,
    in_enrolment_order: Annotated[
        bool, Query(description="Number an external trial's new rows in order.")
    ] = False,
    preview: Annotated[
        Name | None, Query(description="A dry run's. 409 unless this does just what that showed.")
    ] = None,
    new_ids: Annotated[
        bool, Query(description="Enrol a file's new ids, though they look like known ones.")
    ] = False,
    absent: Annotated[
        Literal["missing"] | None,
        Query(description="Make missing what the file carries, and a participant in it has no row for."),
    ] = None,
    keep_going: Annotated[
        bool, Query(description="Record a file's participants who have no fault, and list the faults.")
    ] = False,
    missing: Annotated[
        list[_ShortCode] | None, Query(max_length=50, description="More codes for missing, in this file.")
    ] = None,
    censored: Annotated[
        Literal["final"] | None,
        Query(description="Follow-up has ended for those with no event who are short of the horizon."),
    ] = None,
) -> Response:
    """Record outcomes from JSON or from a file, all or nothing. The same value again changes nothing.

    JSON that has `datasetJSONVersion` is read as a file of CDISC Dataset-JSON.
    """
    options = UploadOptions(
        reason,
        in_enrolment_order,
        call.dry_run,
        preview,
        new_ids,
        bool(absent),
        keep_going,
        missing or (),
        bool(censored),
    )
    advice = f"; if it has a record on each line, name it .ndjson or send it as {NDJSON}"
    if not is_json(request) or is_dataset(document := parsed_json(body, advice)):
        content_type = request.headers.get("content-type", "")
        return call.change(lambda trial: record_file(trial, body, content_type, options))
    submission = parse_submission(document)
    # It is as large as what was made of it.
    del document
    return call.change(lambda trial: record_submission(trial, submission, options))


@router.post(
    f"{TRIAL}/participants/unblind",
    response_model=Allocation,
    openapi_extra=rule(Action.UNBLIND, examples.UNBLIND),
)
def unblind(call: Called, request: ParticipantRequest) -> Response:
    """One participant's arm in an emergency, by their id or their code. It is an audited event."""
    return call.change(lambda trial: conduct.unblind(trial, request))


@router.post(
    f"{TRIAL}/participants/withdraw",
    response_model=Allocation,
    openapi_extra=rule(Action.RECORD, examples.WITHDRAW),
)
def withdraw(call: Called, request: WithdrawalRequest) -> Response:
    """Pending values become missing. What was recorded stays in the analysis."""
    return call.change(lambda trial: leaving.withdraw(trial, request))


@router.post(
    f"{TRIAL}/participants/void", response_model=Allocation, openapi_extra=rule(Action.RECORD, examples.VOID)
)
def void(call: Called, request: ParticipantRequest) -> Response:
    """The participant was never enrolled, so is out of the cap and the analysis. This cannot be undone."""
    return call.change(lambda trial: conduct.void(trial, request))
