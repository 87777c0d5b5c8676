"""The API's replies as the client gives them: plain dictionaries, typed. `/docs` explains each field."""

from typing import Any, Literal, NotRequired, TypedDict

Document = dict[str, Any]


class TrialSummary(TypedDict):
    id: str
    name: str
    state: Literal["draft", "enrolling", "awaiting-outcomes", "finished"]
    participants: int
    max_participants: int
    created_at: str
    locked_at: str | None
    data_locked_at: NotRequired[str | None]
    rehearsal: NotRequired[bool]
    data_lock_is_provisional: NotRequired[bool]


class TrialView(TrialSummary):
    definition: Document
    definition_hash: str
    locked_definition: NotRequired[Document | None]
    pending_edits: NotRequired[bool]
    paused: NotRequired[list[Document]]
    awaits_approval: NotRequired[bool]
    approvals: NotRequired[list[Document]]
    warnings: list[str]


class Allocation(TypedDict):
    participant: str
    arm: NotRequired[str]
    code: NotRequired[str]
    cohort: int
    sequence: int
    site: str | None
    state: str
    stratum: NotRequired[dict[str, str]]
    barred_arms: NotRequired[list[str]]
    baseline: NotRequired[dict[str, float | str | None]]


class Entrant(TypedDict):
    participant: str
    baseline: NotRequired[dict[str, float | str | None]]
    exclude_arms: NotRequired[list[str]]


class AllocationReply(TypedDict):
    status: Literal["allocated", "waiting", "finished"]
    allocations: NotRequired[list[Allocation]]
    unallocated: NotRequired[list[str]]
    reason: NotRequired[Literal["outcomes", "decision", "arms", "approval", "paused", "enrolment_ended"]]
    pending: NotRequired[int]
    result: NotRequired[Document]
    rehearsal: NotRequired[bool]
    warnings: NotRequired[list[str]]


class Outcome(TypedDict):
    participant: str
    values: NotRequired[dict[str, float | str | dict[str, float | bool] | None]]
    baseline: NotRequired[dict[str, float | str | None]]
    arm: NotRequired[str]
    sequence: NotRequired[int]
    enrolled_at: NotRequired[str]
    take_back: NotRequired[list[str]]
    deviation: NotRequired[Literal["major", "minor"]]
    exclude_arms: NotRequired[list[str]]
    barred_arms: NotRequired[list[str]]
    site: NotRequired[str]
    previous: NotRequired[dict[str, float | str | dict[str, float | bool] | None]]


class UploadReply(TypedDict):
    recorded: int
    unchanged: int
    corrected: int
    missing: int
    follow_up: int
    enrolled: int
    ignored_columns: list[str]
    warnings: list[str]
    voided: list[str]
    state: str
    dry_run: bool
    refused: NotRequired[int]
    errors: NotRequired[list[Document]]
    changes: NotRequired[list[Document]]
    arms_corrected: NotRequired[int]
    details_noted: NotRequired[int]
    details_corrected: NotRequired[int]
    deviations: NotRequired[int]
    absent: NotRequired[list[Document]]
    preview: NotRequired[str]
    conclusion: NotRequired[Document]


class IssuedToken(TypedDict):
    id: str
    name: str
    role: str
    trials: list[str]
    sites: NotRequired[list[str] | None]
    created_at: str
    expires_at: str | None
    revoked_at: str | None
    suspended_at: str | None
    token: str | None


class AuditCheck(TypedDict):
    intact: bool
    events: int
    head: str
    problems: list[str]
