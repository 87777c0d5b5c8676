"""A result and a certificate, as they are served, stored and signed. Fields are added, never removed."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from psitrial.definition.definition import Calibration
from psitrial.definition.families.base import Value
from psitrial.engine.claims.inference import Estimator
from psitrial.engine.parts import Guarantee

# Format 2 has the account, and its contrasts use concurrent controls only.
FORMAT = 2
ArmState = Literal["open", "selected", "closed"]
StatusName = Literal[
    "undecided",
    "control",
    "infeasible",
    "withdrawn",
    "dominated",
    "optimal",
    "covered",
    "not-selected",
    "acceptable",
]


class Claim(BaseModel):
    """`arm`'s mean is `direction` `value`; with `versus`, its difference from that arm (or ratio) is."""

    kind: Literal["breaks", "meets", "better", "not-worse"]
    endpoint: str = Field(description="An endpoint, or a weighted sum written out.")
    arm: str
    versus: str | None
    constraint: int | None = Field(description="An index into the definition's constraints.")
    direction: Literal["above", "below"]
    value: float
    estimate: float
    bound: float = Field(description="The proven confidence bound in this direction.")
    log_e_value: float | None = Field(description="Under the mixture and calibrated rules.")
    statistic: float | None = Field(
        description="Under `staged` and the published bounds: what is held against the threshold."
    )
    threshold: float
    look: int


class Curve(BaseModel):
    """Kaplan and Meier's, by each time up to the horizon at which someone had the event or was last seen."""

    time: list[float]
    at_risk: list[int]
    events: list[int]
    event_free: list[float] = Field(description="The share, just after that time.")


class Estimate(BaseModel):
    """In the endpoint's own units: a mean, a geometric or restricted mean, or a rate.

    For an ordinal endpoint, the chance of being higher than the control."""

    n: int
    mean: float | None
    low: float | None
    high: float | None
    interval: Literal["simultaneous", "descriptive"] = Field(
        description="Simultaneous with all claims, or a 95% interval not adjusted for multiplicity or looks."
    )
    counts: list[int] | None = Field(None, exclude_if=lambda counts: counts is None, description="By level.")
    curve: Curve | None = Field(None, exclude_if=lambda curve: curve is None)


class ArmResult(BaseModel):
    name: str
    status: StatusName
    explanation: str
    claims: list[Claim]
    participants: int
    probability_optimal: float | None = Field(description="Not proven.")
    estimates: dict[str, Estimate]
    meets: list[Claim] = Field(
        [], description="The constraints that it is already shown to meet, whatever its status."
    )
    follow_up: int = Field(
        0, description="Enrolled in it after the data of the look that closed it, and not analysed."
    )


class Contrast(BaseModel):
    """`arm` against `versus`, in the endpoint's units and sign: a ratio for lognormal, else a difference.

    It compares them only in the stages or cohorts that both shared."""

    arm: str
    versus: str
    endpoint: str
    estimate: float
    low: float
    high: float
    p_value: float = Field(description="Two-sided.")
    interval: Literal["descriptive"] = Field(
        "descriptive",
        description="The four figures above are at 95%, not adjusted for multiplicity or interim looks.",
    )
    z: float | None = Field(
        description="Under `staged`: its statistic against no difference, above 0 if better."
    )
    bound: float | None = Field(description="The proven bound, where the rule has one.")
    bound_direction: Literal["above", "below"] | None = Field(
        description="Where the truth lies from `bound`."
    )
    adjusted_for: list[str] = []
    n: int | None = Field(None, description="How many of `arm` it compares. Null under `concurrent`.")
    n_versus: int | None = None
    words: str | None = Field(None, description="The claim that the adjusted figures are about, if any.")
    adjusted_p_value: float | None = Field(
        None, description="One-sided: the least δ at which the design shows that claim on these data."
    )
    adjusted_low: float | None = None
    adjusted_high: float | None = None
    adjusted_level: float | None = Field(
        None, description="The least chance that this endpoint's adjusted intervals all hold, at every look."
    )
    adjusted_estimate: float | None = Field(None, description="Corrected for selection and early stopping.")
    adjusted_estimate_method: Estimator | None = None


class TestStep(BaseModel):
    look: int
    z: float = Field(
        description="Above 0 where the data favour the claim. For a rate, the score of its counts."
    )
    boundary: float | None = Field(description="Null where nothing could be shown.")


class PlannedTest(BaseModel):
    """Under `staged`: one of the tests that an arm must pass to be selected."""

    arm: str
    versus: str | None
    endpoint: str
    constraint: int | None
    words: str
    test: Literal["exact", "gaussian", "large-sample"]
    level: float = Field(description="One-sided, with any share that was passed on.")
    shown_at: int | None = Field(description="The first look whose data show the claim at that level.")
    steps: list[TestStep]


class Result(BaseModel):
    conclusion: Literal["certified", "recommended", "inconclusive", "ongoing"]
    summary: str
    guarantee: Guarantee
    status_guarantee: Guarantee = Field(
        description="Of the arms' statuses, which a fixed budget still proves."
    )
    calibration: Calibration | None
    delta: float
    goal: str
    look: int
    participants: int = Field(description="In the data of this look, with any arm's `follow_up`.")
    selected: list[str]
    best_guess: list[str] = Field(description="Not proven.")
    undecided: list[str]
    arms: list[ArmResult]
    best_guess_margin: float | None = Field(
        None, description="Under `choose`, for an acceptable best guess: the wider margin that was proven."
    )
    contrasts: list[Contrast] = []
    tests: list[PlannedTest] = []


class Retired(BaseModel):
    arm: str
    reason: str


class LookRecord(BaseModel):
    """Lists are in the order of the arms, without those that were added after this look."""

    number: int
    participants: int
    last: bool = Field(description="Taken because enrolment had ended.")
    statuses: list[StatusName]
    strengths: list[float | None] = Field(
        description="How near each arm is to a status, which it has above 1."
    )
    closed_as_infeasible: list[str]
    retired: list[Retired] = Field(
        [], description="The other arms that it closed.", exclude_if=lambda retired: not retired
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
    participants: int = Field(description="Enrolled by then.")
    changes: dict[str, Any]
    previous: dict[str, Any] = Field(description="What the changes replaced.")


class ArmFlow(BaseModel):
    """`allocated` is the sum of `voided`, `not_analysed` and `analysed`."""

    arm: str
    allocated: int
    voided: int
    withdrawn: int = Field(description="Analysed or not.")
    withdrawn_analysed: int | None = Field(None, description="Absent from early certificates.")
    analysed: int
    not_analysed: int = Field(description="Enrolled after the data of the final look, or of the arm's last.")
    missing: dict[str, int] = Field(description="By endpoint, among those analysed.")
    share_below_limit: dict[str, float | None] = Field(description="By endpoint that has a `lower_limit`.")
    share_above_limit: dict[str, float | None] | None = Field(
        None, description="By endpoint that has an `upper_limit`, if any has."
    )


class ArmEvent(BaseModel):
    """`advised` is advice to close the arm that awaits a decision. `overruled` advice left it open."""

    arm: str
    action: Literal["closed", "reopened", "added", "advised", "overruled"]
    cause: Literal["person", "safety-rule", "look"]
    look: int = Field(description="The look that closed or advised it, or else the latest at the time.")
    reason: str
    by: str
    at: str | None
    in_result: bool = Field(
        description="False if a correction has taken it back, or has moved the stop to before it."
    )


class ArmAccount(BaseModel):
    """`allocated` is the sum of `voided`, `after_last_look`, `after_closure` and `analysed`."""

    name: str
    state: ArmState = Field(description="A selected arm enrols no more.")
    allocated: int
    voided: int
    after_last_look: int = Field(description="Enrolled after the data of the latest look.")
    after_closure: int = Field(description="Enrolled after the data of the look that closed the arm.")
    analysed: int
    with_value: dict[str, int] = Field(description="By endpoint, among those analysed.")
    imputed: dict[str, int] = Field(
        {}, description="Of `with_value`: the missing values that count as the worse outcome."
    )
    late: dict[str, int] = Field({}, description="By secondary endpoint: to come, among those analysed.")
    withdrawn: int = Field(description="Analysed or not.")
    withdrawn_analysed: int | None
    pending: int = Field(description="Participants with a value to come.")
    pending_values: dict[str, int] = Field(description="By endpoint, or covariate that the analysis needs.")
    history: list[ArmEvent]

    @property
    def enrolled(self) -> int:
        return self.allocated - self.voided

    @property
    def missing(self) -> dict[str, int]:
        return {
            name: self.analysed - count - self.late.get(name, 0) for name, count in self.with_value.items()
        }


class Harm(BaseModel):
    arm: str
    endpoint: str
    events: int
    n: int = Field(description="Participants with a value.")
    under_observation: int = Field(description="Participants whose value is still to come.")
    effective_n: float | None = Field(
        description="With a window: `n`, with unfinished follow-up counted by its share of the window."
    )
    at_most: float | None = Field(description="The safety rule's limit, or else a constraint's.")
    probability: float | None = Field(description="That the rate is above `at_most`, under a uniform prior.")
    closes_above: float | None = Field(description="The probability at which a safety rule closes the arm.")
    events_to_close: int | None = Field(
        description="So many more values, each an event, would close the arm. Null if no safety rule can."
    )
    closed: bool


class Imbalance(BaseModel):
    """An arm's size that the declared randomisation cannot have given."""

    site: str | None = Field(description="Null for the whole trial.")
    arm: str
    participants: int
    expected: float
    among: int


class Account(BaseModel):
    """What happened in a trial. Every document takes these facts from here."""

    arms: list[ArmAccount]
    harms: list[Harm] = Field(description="Among everyone who enrolled, analysed or not.")
    replayed: bool = Field(description="Whether a correction had every look taken again.")
    interim_readers: list[str] | None = Field(
        description="In a certificate: who read outcomes by arm before enrolment ended."
    )
    imbalances: list[Imbalance] = Field([], description="Where another system allocates.")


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
    report_sha256: str = Field(description="Of its report, as the server stores it.")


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
    warnings: list[str] = Field(description="From the checks of the assumptions against the data.")
    flow: list[ArmFlow]
    looks: list[LookRecord]
    whole_cohorts: int
    closures: list[ClosureRecord]
    amendments: list[AmendmentRecord] = []
    definition: dict[str, Any] = Field(description="As it was locked. The amendments apply to it in order.")
    definition_hash: str
    rules_version: int
    studies: list[StudyRecord] = Field([], description="Those attached to the trial when it locked.")
    software: dict[str, str]
    audit: AuditHead
    key_id: str
    decisions: list[DecisionRecord] = Field([], description="Where stops are advised.")
    account: Account | None = Field(None, description="Null in format 1.")


class Data(BaseModel):
    """The participants of the final look in enrolment order, without their ids."""

    arms: list[str]
    cohorts: list[int]
    sites: list[int] = Field(
        [],
        description="Where another system allocates: each one's site as a number, or 0 if there is none.",
        exclude_if=lambda sites: not sites,
    )
    values: dict[str, list[Value]]
    imputed: dict[str, list[int]] = Field(
        {},
        description="By endpoint: the places, from 0, of the values that stand in for missing ones.",
        exclude_if=lambda imputed: not imputed,
    )
    baseline: dict[str, list[Value]] = Field(
        {},
        description="Only the covariates that the analysis used.",
        exclude_if=lambda baseline: not baseline,
    )


class Bundle(BaseModel):
    certificate: Certificate
    data: Data
