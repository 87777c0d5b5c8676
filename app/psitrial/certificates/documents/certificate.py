"""A certificate, and the records and data from which it is verified."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.result import Result, StatusName
from psitrial.definition.families.base import Value

# Format 2 has the account, and its contrasts use concurrent controls only.
FORMAT = 2


class Retired(BaseModel):
    arm: str
    reason: str


class LookRecord(BaseModel):
    """Lists are in the order of the arms, without those that were added after this look."""

    number: int
    participants: int
    last: bool = Field(description="True if the look was taken because enrolment had ended.")
    statuses: list[StatusName]
    strengths: list[float | None] = Field(
        description="The strength of the evidence for each arm's status. A status is shown when this is "
        "above 1."
    )
    closed_as_infeasible: list[str]
    retired: list[Retired] = Field(
        [],
        description="The arms that this look closed for any other reason.",
        exclude_if=lambda retired: not retired,
    )


class ClosureRecord(BaseModel):
    arm: str
    action: Literal["closed", "reopened", "added"]
    cause: Literal["person", "safety-rule", "infeasible"]
    after_look: int
    reason: str
    by: str
    at: str | None


class DecisionRecord(BaseModel):
    """On what a look advised: to `stop`, or to `close` some arms."""

    look: int
    after_closures: int = Field(description="How many closures people and safety rules had made by then.")
    stop: bool
    close: list[str]
    decision: Literal["follow", "overrule"]
    keep: list[str] | None = Field(
        None,
        description="At a look that selects: the candidates that went on, if its ranking did not decide.",
        exclude_if=lambda keep: keep is None,
    )
    reason: str
    by: str
    at: str


class AmendmentRecord(BaseModel):
    number: int
    at: str
    by: str
    reason: str
    after_look: int
    cohorts: int = Field(description="How many cohorts, or stages, had begun.")
    participants: int = Field(description="The number enrolled at the time of the amendment.")
    changes: dict[str, Any]
    previous: dict[str, Any] = Field(description="What the changes replaced.")


class ArmFlow(BaseModel):
    """`allocated` is the sum of `voided`, `not_analysed` and `analysed`."""

    arm: str
    allocated: int
    voided: int
    withdrawn: int = Field(description="The number who withdrew, whether or not they were analysed.")
    withdrawn_analysed: int | None = Field(
        None, description="The number who withdrew and were analysed. Early certificates lack it."
    )
    analysed: int
    not_analysed: int = Field(
        description="The number who enrolled after the data cut of the final look, or of this arm's last "
        "look, or whom a per-protocol analysis leaves out."
    )
    missing: dict[str, int] = Field(
        description="The number of missing values of each endpoint, among those analysed."
    )
    share_below_limit: dict[str, float | None] = Field(
        description="The proportion of values below the limit, for each endpoint that has a `lower_limit`."
    )
    share_above_limit: dict[str, float | None] | None = Field(
        None,
        description="The proportion of values above the limit, for each endpoint that has an `upper_limit`.",
    )


class AuditHead(BaseModel):
    events: int
    head: str


class StudyRecord(BaseModel):
    """A simulation study, by its id on the server that ran it."""

    id: str
    finished_at: str
    runs: int
    seed: int
    rules_version: int
    has_this_design: bool = Field(description="Whether one of its designs is the one that was locked.")
    report_sha256: str = Field(description="The SHA-256 hash of the study's report, as the server stores it.")


class Certificate(BaseModel):
    format: int
    trial: str
    version: int
    supersedes: int | None
    reason: str | None = Field(
        description="Why enrolment was closed, or why the last version was superseded."
    )
    ending_reason: str | None = Field(None, description="Why enrolment was closed, in every version.")
    issued_at: str
    locked_at: str
    result: Result
    meaning: list[str] = Field(description="What the result does and does not say, in words.")
    assumptions: list[str]
    warnings: list[str] = Field(
        description="Warnings about the trial's conduct, and about assumptions that the data contradict."
    )
    flow: list[ArmFlow]
    looks: list[LookRecord]
    whole_cohorts: int
    closures: list[ClosureRecord]
    amendments: list[AmendmentRecord] = []
    definition: dict[str, Any] = Field(
        description="The definition as it was locked. The amendments apply to it in order."
    )
    definition_hash: str
    rules_version: int
    studies: list[StudyRecord] = Field(
        [], description="The simulation studies that belonged to the trial when it was locked."
    )
    software: dict[str, str]
    audit: AuditHead
    key_id: str
    rehearsal: bool = Field(
        False, description="True if the trial was only for training.", exclude_if=lambda is_one: not is_one
    )
    decisions: list[DecisionRecord] = Field([], description="Those on advised stops, and on the arms kept.")
    account: Account | None = Field(None, description="What happened in the trial. Null in format 1.")


class Data(BaseModel):
    """The participants of the final look in enrolment order, without their ids."""

    arms: list[str]
    cohorts: list[int]
    sites: list[int] = Field(
        [],
        description="In an externally randomised trial, each participant's site as a number, or 0 for no "
        "site.",
        exclude_if=lambda sites: not sites,
    )
    blocks: list[int] = Field(
        [],
        description="In a stratified trial under `concurrent`, a number that those of a cohort share if "
        "they were randomised with the same chances.",
        exclude_if=lambda blocks: not blocks,
    )
    barred: dict[str, list[int]] = Field(
        {},
        description="For each arm, the positions of those who could not have had it, counted from 0.",
        exclude_if=lambda barred: not barred,
    )
    values: dict[str, list[Value]]
    imputed: dict[str, list[int]] = Field(
        {},
        description="For each endpoint, the positions of the imputed values, counted from 0.",
        exclude_if=lambda imputed: not imputed,
    )
    excluded: list[int] = Field(
        [],
        description="The positions of those whom a per-protocol analysis leaves out, with their values.",
        exclude_if=lambda excluded: not excluded,
    )
    baseline: dict[str, list[Value]] = Field(
        {},
        description="Only the covariates that the analysis used.",
        exclude_if=lambda baseline: not baseline,
    )


class Bundle(BaseModel):
    certificate: Certificate
    data: Data
