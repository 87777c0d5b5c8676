"""What a look concludes, and the figures behind it."""

from typing import Literal

from pydantic import BaseModel, Field

from psitrial.certificates.documents.dose_response import DoseResponseResult
from psitrial.certificates.documents.tests import PlannedTest
from psitrial.definition.parts.stopping import Calibration
from psitrial.engine.claims.inference import Estimator
from psitrial.engine.parts import Guarantee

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
