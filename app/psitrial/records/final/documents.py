"""The record of a final report, as it is served."""

from typing import Literal

from pydantic import BaseModel, Field

from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.certificate import AmendmentRecord
from psitrial.certificates.documents.dose_response import TargetDose
from psitrial.certificates.documents.result import Contrast, Estimate, Result
from psitrial.definition.definition import Population

Agreement = Literal["interval", "estimate", "neither"]


class FinalFlow(BaseModel):
    """`as_randomised` is `randomised` less `voided`. It is also the sum of `withdrawn` and `stayed`, of
    `major_deviations` and `per_protocol`, and of `overrun`, `excluded` and `concluded_on`."""

    name: str
    randomised: int
    voided: int
    as_randomised: int
    withdrawn: dict[str, int] = Field(description="By reason.")
    stayed: int
    pending: int = Field(description="Of those who stayed: how many have a value that has not come.")
    major_deviations: dict[str, int] = Field(description="Participants, by the category of their first.")
    judged_late: int = Field(description="Put in or out of the per-protocol set with their outcome known.")
    minor_deviations: int = Field(description="Participants who have only minor ones.")
    per_protocol: int
    overrun: int = Field(description="Enrolled after the data of their arm's last look.")
    excluded: int = Field(description="In that look's data, and left out by a per-protocol design.")
    concluded_on: int = Field(description="Those on whom the conclusion rests.")
    with_value: dict[str, int] = Field(description="By primary endpoint, as randomised, without the imputed.")
    imputed: dict[str, int] = Field(description="Those who have none, and count as the worse outcome.")


class BaselineSummary(BaseModel):
    """One covariate in one group. A category has `counts`, and a number has the rest."""

    name: str
    known: int
    unknown: int
    counts: dict[str, int] | None = None
    mean: float | None = None
    sd: float | None = None
    lowest: float | None = None
    highest: float | None = None


class ArmEstimates(BaseModel):
    name: str
    participants: int
    estimates: dict[str, Estimate]


class TrendOnData(BaseModel):
    """One multiple contrast test of all the stages. It allows for the shapes, and not for the looks."""

    statistic: float = Field(description="The largest of the shapes' t statistics.")
    p_value: float = Field(description="One-sided.")
    target_dose: TargetDose | None


class FinalAnalysis(BaseModel):
    population: Population
    arms: list[ArmEstimates]
    contrasts: list[Contrast]
    trend: TrendOnData | None = Field(None, description="On all the data, if the goal is a dose response.")

    def contrast(self, arm: str, versus: str, endpoint: str) -> Contrast | None:
        return next(
            (c for c in self.contrasts if (c.arm, c.versus, c.endpoint) == (arm, versus, endpoint)), None
        )


class SubgroupEffect(BaseModel):
    """With an ordinary 95% interval. The figures are null if there are too few values."""

    level: str
    n: int = Field(description="Participants of the arm who have a value.")
    n_versus: int | None
    estimate: float | None
    low: float | None
    high: float | None


class Factor(BaseModel):
    name: str
    levels: list[SubgroupEffect]
    heterogeneity: float | None = Field(description="The p-value of Cochran's Q, from the levels' intervals.")


class Forest(BaseModel):
    """An arm against `versus`, or else the arm's own estimate, on all the data of the trial's population."""

    arm: str
    versus: str | None
    endpoint: str
    overall: SubgroupEffect
    factors: list[Factor]


class Gap(BaseModel):
    """The values that one side of a claim lacks, among those on whom the conclusion rests."""

    arms: list[str]
    analysed: int
    missing: int = Field(
        description="Left out, imputed as the worse outcome, censored early, or counted for too short a time."
    )
    direction: Literal["lower", "higher"] = Field(description="Which way they would tell against the claim.")
    shift: float | None = Field(
        description="By how much, on average, they would have to differ from what the analysis assumes, to "
        "overturn the claim: a ratio if lognormal. Null if no possible values would."
    )


class ClaimCheck(BaseModel):
    """A claim that the result shows, and how well it stands."""

    words: str
    endpoint: str
    on_all_data: dict[Population, Agreement | None] = Field(
        description="What lies on the claim's side of its limit: the whole 95% interval, only the estimate, "
        "or neither."
    )
    gaps: list[Gap]
    joint_shift: float | None = Field(description="The same as a gap's `shift`, in all of them at once.")


class Filing(BaseModel):
    """What a service knows of a trial, beyond its data."""

    trial: str
    cut_off: str
    data_locked_at: str | None = Field(description="Null in a draft.")
    certificate_version: int
    certified_at: str
    key_id: str
    definition_hash: str
    ending_reason: str | None
    first_enrolled_at: str | None
    last_enrolled_at: str | None
    unblinded: int = Field(description="Participants whose arm was revealed in an emergency.")
    amendments: list[AmendmentRecord]


class FinalReport(BaseModel):
    """Only `result` has the error guarantee. The rest describes, and counts a pending value as missing."""

    filing: Filing | None
    result: Result
    meaning: list[str]
    assumptions: list[str]
    warnings: list[str]
    account: Account = Field(description="As it stands now, with the harms and any unlocking.")
    flow: list[FinalFlow]
    baseline: dict[str, list[BaselineSummary]] = Field(description="By arm, as randomised.")
    baseline_overall: list[BaselineSummary]
    primary: list[str] = Field(
        description="The endpoints, and any quantities made of them, that claims read."
    )
    secondary: list[str]
    concluded: FinalAnalysis = Field(description="The result's own figures.")
    all_data: dict[Population, FinalAnalysis] = Field(description="The same analysis, with the overrun.")
    forests: list[Forest]
    claims: list[ClaimCheck]

    @property
    def is_draft(self) -> bool:
        return self.filing is None or self.filing.data_locked_at is None
