"""A result and a certificate, as they are served, stored and signed. Fields are added, never removed."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from psitrial.definition.families.base import Value
from psitrial.definition.parts.stopping import Calibration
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
    bound: float = Field(
        description="The one-sided confidence bound in this direction, which the error guarantee covers."
    )
    log_e_value: float | None = Field(
        description="The logarithm of the e-value, under the rules `mixture` and `calibrated`."
    )
    statistic: float | None = Field(
        description="The test statistic that is compared with `threshold`, under `staged` and the published "
        "bounds."
    )
    threshold: float
    look: int


class Curve(BaseModel):
    """Kaplan and Meier's, by each time up to the horizon at which someone had the event or was last seen."""

    time: list[float]
    at_risk: list[int]
    events: list[int]
    event_free: list[float] = Field(
        description="The estimated proportion who are event-free just after each time."
    )


class Estimate(BaseModel):
    """In the endpoint's own units: a mean, a geometric or restricted mean, or a rate.

    For an ordinal endpoint, the chance of being higher than the control."""

    n: int
    mean: float | None
    low: float | None
    high: float | None
    interval: Literal["simultaneous", "descriptive"] = Field(
        description="`simultaneous` holds together with all the claims. `descriptive` is a 95% confidence "
        "interval, not adjusted for multiplicity or interim looks."
    )
    counts: list[int] | None = Field(
        None,
        exclude_if=lambda counts: counts is None,
        description="The number of participants at each level of an ordinal endpoint.",
    )
    curve: Curve | None = Field(None, exclude_if=lambda curve: curve is None)
    events: int | None = Field(
        None, exclude_if=lambda events: events is None, description="Of a count: the arm's total."
    )
    exposure: float | None = Field(
        None, exclude_if=lambda time: time is None, description="Of a count: the arm's total time at risk."
    )


class ArmResult(BaseModel):
    name: str
    status: StatusName
    explanation: str
    claims: list[Claim]
    participants: int
    probability_optimal: float | None = Field(
        description="The posterior probability that the arm is optimal. The error guarantee does not cover "
        "it."
    )
    estimates: dict[str, Estimate]
    meets: list[Claim] = Field(
        [], description="The constraints that it is already shown to meet, whatever its status."
    )
    follow_up: int = Field(
        0,
        description="The number who enrolled in the arm after the data cut of the look that closed it. They "
        "are not analysed.",
    )
    barred: int = Field(
        0,
        description="The number analysed, in all arms, who could not have had this one. No comparison with "
        "it uses them.",
        exclude_if=lambda barred: not barred,
    )


class Contrast(BaseModel):
    """`arm` against `versus`, in the endpoint's units and sign: a ratio if lognormal or a count.

    It compares them only in the stages or cohorts that both shared."""

    arm: str
    versus: str
    endpoint: str
    estimate: float
    low: float
    high: float
    p_value: float = Field(description="Two-sided, and not adjusted for multiplicity or interim looks.")
    interval: Literal["descriptive"] = Field(
        "descriptive",
        description="`low` and `high` are a 95% confidence interval. Like `estimate`, it is not adjusted "
        "for multiplicity or interim looks.",
    )
    z: float | None = Field(
        description="Under `staged`, the test statistic against no difference. It is positive if `arm` is "
        "better."
    )
    bound: float | None = Field(
        description="The one-sided confidence bound that the error guarantee covers, if the rule has one."
    )
    bound_direction: Literal["above", "below"] | None = Field(
        description="Whether the true value lies above or below `bound`."
    )
    adjusted_for: list[str] = []
    n: int | None = Field(
        None, description="The number of participants of `arm` in the comparison. Null under `concurrent`."
    )
    n_versus: int | None = None
    ratio: float | None = Field(
        None,
        description="For a rate, the risk ratio, and for a time to an event, Cox's hazard ratio. It is "
        "descriptive, and not adjusted for covariates. Null if it is infinite or undefined.",
    )
    ratio_low: float | None = Field(None, description="With `ratio_high`, its 95% confidence interval.")
    ratio_high: float | None = None
    words: str | None = Field(None, description="The claim that the adjusted figures are about, if any.")
    adjusted_p_value: float | None = Field(
        None,
        description="The one-sided adjusted p-value: the smallest δ at which the design would show that "
        "claim on these data.",
    )
    adjusted_low: float | None = None
    adjusted_high: float | None = None
    adjusted_level: float | None = Field(
        None,
        description="The simultaneous confidence level of this endpoint's adjusted intervals, over all "
        "looks.",
    )
    adjusted_estimate: float | None = Field(
        None, description="The estimate, corrected for the bias from selection and early stopping."
    )
    adjusted_estimate_method: Estimator | None = None


class TestStep(BaseModel):
    look: int
    z: float = Field(
        description="The test statistic, which is positive if the data favour the claim. For a rate it is "
        "the score statistic. Under `dunnett` it is adjusted for the other arms."
    )
    boundary: float | None = Field(
        description="The critical value. Null if no result could show the claim at this look."
    )


class PlannedTest(BaseModel):
    """Under `staged`: one of the tests that an arm must pass to be selected."""

    arm: str
    versus: str | None
    endpoint: str
    constraint: int | None
    words: str
    test: Literal["exact", "gaussian", "large-sample"]
    level: float = Field(
        description="The one-sided significance level, including any share of δ that other arms passed on."
    )
    shown_at: int | None = Field(description="The first look whose data show the claim at that level.")
    steps: list[TestStep]


class ShapeResult(BaseModel):
    """A candidate shape's test, and the fit of its model. The fit is descriptive."""

    model: str
    words: str
    statistic: float | None = Field(
        description="The t statistic of its optimal contrast. After several stages, their weighted sum."
    )
    p_value: float | None = Field(
        description="One-sided, guarded, and adjusted for the shapes and the looks."
    )
    converged: bool = Field(description="False if the model has no fit, and so is left out of the average.")
    reason: str | None = Field(description="Why it was left out.")
    parameters: dict[str, float] | None = Field(description="For a lognormal endpoint, of its logarithm.")
    on_bound: list[str] = Field(description="The parameters whose estimate is one of their bounds.")
    weight: float = Field(description="Its Akaike weight. Shapes of one model share that model's weight.")
    target_dose: float | None = Field(description="Null if its curve does not gain the target at any dose.")


class DoseEstimate(BaseModel):
    """What the curves are fitted to: an arm's response, allowing for the stages and any adjustment."""

    arm: str
    dose: float
    mean: float
    low: float
    high: float


class CurvePoint(BaseModel):
    """The averaged curve at one dose, and its `effect` against the control, each with a 95% interval."""

    dose: float
    mean: float
    low: float
    high: float
    effect: float
    effect_low: float
    effect_high: float


class TargetDose(BaseModel):
    """Of the averaged curve, with a 95% interval. Null stands for a dose above the highest studied."""

    estimate: float | None
    low: float | None
    high: float | None


class DoseResponseResult(BaseModel):
    """MCP-Mod. The error guarantee covers `shown` and the p-values, and none of the estimates."""

    endpoint: str
    shown: bool = Field(description="Whether the response is shown to depend on the dose.")
    shown_at: int | None = Field(description="The look that showed it.")
    p_value: float | None = Field(description="One-sided: the smallest δ at which the design would show it.")
    critical_value: float | None = Field(
        description="After one stage, what a shape's `statistic` must reach. Its guard must agree."
    )
    steps: list[TestStep]
    shapes: list[ShapeResult]
    estimates: list[DoseEstimate]
    curve: list[CurvePoint]
    target_dose: TargetDose | None = Field(description="Null if there is no `target`, or no curve.")
    visit: str | None = Field(None, description="The endpoint's primary visit, if it has several.")

    @property
    def response(self) -> str:
        return f"{self.endpoint} at {self.visit}" if self.visit else self.endpoint


class Result(BaseModel):
    conclusion: Literal["certified", "recommended", "inconclusive", "ongoing"]
    summary: str
    guarantee: Guarantee
    status_guarantee: Guarantee = Field(
        description="The guarantee for the arms' statuses, which holds even if a fixed-budget rule's "
        "selection has none."
    )
    calibration: Calibration | None
    delta: float
    goal: str
    look: int
    participants: int = Field(
        description="The number in this look's data, including those in each arm's `follow_up`, and any "
        "whom a per-protocol analysis leaves out."
    )
    selected: list[str]
    best_guess: list[str] = Field(
        description="The arms that look best on the current estimates. The error guarantee does not cover "
        "them."
    )
    undecided: list[str]
    arms: list[ArmResult]
    best_guess_margin: float | None = Field(
        None,
        description="Under `choose`, if the best guess is acceptable, the wider margin within which it was "
        "shown to be the best.",
    )
    contrasts: list[Contrast] = []
    tests: list[PlannedTest] = []
    multiplicity: str | None = Field(
        None,
        description="Under `staged` with the goal `screen`, the multiple testing procedure. Under `per-arm`, "
        "δ bounds each arm's own error, and there is no familywise guarantee.",
    )
    dose_response: DoseResponseResult | None = Field(None, exclude_if=lambda found: found is None)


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


class ArmEvent(BaseModel):
    """`advised` is advice to close the arm that awaits a decision. `overruled` advice left it open."""

    arm: str
    action: Literal["closed", "reopened", "added", "advised", "overruled"]
    cause: Literal["person", "safety-rule", "look"]
    look: int = Field(
        description="The look that closed the arm or advised closing it. Otherwise, the latest look at the "
        "time."
    )
    reason: str
    by: str
    at: str | None
    in_result: bool = Field(
        description="False if a correction has undone this event, or has moved the end of the trial to "
        "before it."
    )


class ArmAccount(BaseModel):
    """`allocated` is the sum of `voided`, `after_last_look`, `after_closure`, `excluded` and `analysed`."""

    name: str
    state: ArmState = Field(description="Only an open arm enrols participants.")
    allocated: int
    voided: int
    after_last_look: int = Field(description="The number who enrolled after the data cut of the latest look.")
    after_closure: int = Field(
        description="The number who enrolled after the data cut of the look that closed the arm."
    )
    excluded: int = Field(0, description="The number whom a per-protocol analysis leaves out of the claims.")
    late_deviations: int = Field(
        0, description="The number who were excluded, or taken back in, when their outcome was known."
    )
    analysed: int
    with_value: dict[str, int] = Field(
        description="The number of analysed participants who have a value, for each endpoint."
    )
    imputed: dict[str, int] = Field(
        {}, description="How many of `with_value` were missing, and were imputed as the worse outcome."
    )
    late: dict[str, int] = Field(
        {},
        description="For each secondary endpoint, the number of analysed participants whose value is still "
        "expected.",
    )
    withdrawn: int = Field(description="The number who withdrew, whether or not they were analysed.")
    withdrawn_analysed: int | None
    pending: int = Field(description="The number of participants who have a value that is still expected.")
    pending_values: dict[str, int] = Field(
        description="The number of values still expected, for each endpoint and each covariate that the "
        "analysis needs."
    )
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
        description="With a follow-up window, `n` plus the fraction of the window completed by each "
        "participant still under observation."
    )
    at_most: float | None = Field(
        description="The limit on the rate, from the safety rule or else from a constraint."
    )
    probability: float | None = Field(
        description="The posterior probability that the rate is above `at_most`, under a uniform prior."
    )
    closes_above: float | None = Field(description="The probability at which a safety rule closes the arm.")
    events_to_close: int | None = Field(
        description="The number of further consecutive events that would close the arm. Null if no safety "
        "rule can close it."
    )
    closed: bool


class Response(BaseModel):
    """What a safety rule that closes an arm for lack of response sees of one arm."""

    arm: str
    endpoint: str
    responses: int
    n: int = Field(description="Participants with a value.")
    under_observation: int = Field(description="Participants whose value is still to come.")
    effective_n: float | None = Field(description="As for a harm.")
    at_least: float
    probability: float = Field(
        description="The posterior probability that the rate is below `at_least`, under a uniform prior."
    )
    closes_above: float | None = Field(description="The probability at which the rule closes the arm.")
    failures_to_close: int | None = Field(
        description="The number of further consecutive participants with no response that would close the "
        "arm. Null if the rule cannot close it."
    )
    closed: bool


class Imbalance(BaseModel):
    """An arm's size that the declared randomisation cannot have given."""

    site: str | None = Field(description="Null for the whole trial.")
    available: list[str] = Field(
        [],
        description="If it is only among those who could have just these arms.",
        exclude_if=lambda arms: not arms,
    )
    arm: str
    participants: int
    expected: float
    among: int


class Unlocking(BaseModel):
    """Data that had been locked were opened to changes again."""

    locked_at: str
    at: str
    by: str
    reason: str


class Pause(BaseModel):
    """A time for which a person stopped enrolment."""

    site: str | None = Field(description="Null for the whole trial.")
    at: str
    by: str
    reason: str
    participants: int = Field(description="The number enrolled in the whole trial at that time.")
    resumed_at: str | None = None
    resumed_by: str | None = None
    resumed_reason: str | None = None


class Approval(BaseModel):
    """A second person's signature on the design."""

    hash: str = Field(
        description="The definition's hash. After an amendment, one that covers the changes too."
    )
    amendments: int = Field(description="How many amendments it covers.")
    by: str
    account: str
    role: str
    at: str
    meaning: str
    proof: Literal["password", "provider"] = Field(description="How they proved again who they are.")


class Account(BaseModel):
    """What happened in a trial. Every document takes these facts from here."""

    arms: list[ArmAccount]
    harms: list[Harm] = Field(
        description="Harms among everyone who enrolled, whether or not they were analysed."
    )
    responses: list[Response] = Field(
        [], description="The same for each safety rule that closes an arm for lack of response."
    )
    replayed: bool = Field(description="True if a correction caused every look to be repeated.")
    interim_readers: list[str] | None = Field(
        description="In a certificate, those who read outcomes by arm before enrolment ended."
    )
    unlockings: list[Unlocking] = []
    pauses: list[Pause] = Field([], description="Oldest first.")
    approvals: list[Approval] = Field([], description="Oldest first, without any that an edit voided.")
    imbalances: list[Imbalance] = Field(
        [],
        description="In an externally randomised trial, the arm sizes that contradict the declared "
        "randomisation.",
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
