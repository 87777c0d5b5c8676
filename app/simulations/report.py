"""What a simulation reports. Each `*_error` is the Monte Carlo standard error of the field before it."""

from pydantic import BaseModel, Field

from app.design.definition import Calibration
from app.engine.parts import Guarantee


class Average(BaseModel):
    mean: float
    mean_error: float


class SampleSize(Average):
    sd: float
    min: int
    p10: int
    p25: int
    median: int
    p75: int
    p90: int
    max: int


class Estimate(BaseModel):
    true_mean: float = Field(description="Of the analysed values. Under drift, over a trial that runs out.")
    bias: float | None = Field(description="Of the final estimate. A ratio for lognormal, where 1 is none.")
    bias_error: float | None


class ArmReport(BaseModel):
    name: str
    feasible: bool = Field(description="Whether it truly meets every constraint.")
    participants: Average
    share: float = Field(description="Of a run's participants, on average.")
    share_error: float
    selected_rate: float = Field(description="In the selection or, if inconclusive, in the best guess.")
    selected_rate_error: float
    status_rates: dict[str, float]
    status_rate_errors: dict[str, float]
    estimates: dict[str, Estimate]


class LookReport(BaseModel):
    look: int
    stopped_rate: float = Field(description="Stopped at this look or before, for any reason.")
    stopped_rate_error: float
    concluded_rate: float = Field(description="Met the goal at this look or before.")
    concluded_rate_error: float


class ScenarioReport(BaseModel):
    name: str
    runs: int
    participants: SampleSize = Field(description="Enrolled.")
    analysed: Average = Field(description="At the final look. Fewer than enrolled if outcomes are delayed.")
    duration: Average | None = Field(description="In the scenario's unit of time, if it has delays.")
    certified_rate: float
    certified_rate_error: float
    recommended_rate: float = Field(description="Met the goal by a rule that has no guarantee.")
    recommended_rate_error: float
    inconclusive_rate: float
    inconclusive_rate_error: float
    correct_rate: float = Field(description="The selection, or else the best guess, answers the goal.")
    correct_rate_error: float
    false_claim_rate: float = Field(description="Ended with any false status, whether it stopped or ran out.")
    false_claim_rate_error: float
    false_claim_bound: float = Field(description="The exact (Clopper-Pearson) upper 95% bound.")
    given_infeasible: Average = Field(description="Participants given an arm that breaks a constraint.")
    arms: list[ArmReport]
    looks: list[LookReport] = Field(description="Past the 1,000th, only those at which some run stopped.")
    lower_bound: float | None = Field(None, description="On the mean sample size of any δ-correct rule.")


class DesignSummary(BaseModel):
    name: str
    fingerprint: str
    algorithm: str
    stopping: str
    guarantee: Guarantee
    delta: float
    max_participants: int


class Comparison(BaseModel):
    design: DesignSummary
    scenarios: list[ScenarioReport]


class SizeTried(BaseModel):
    max_participants: int
    scenario: str = Field(description="The one that certifies least often.")
    certified_rate: float
    certified_rate_error: float


class SizingReport(BaseModel):
    probability: float
    max_participants: int | None = Field(description="Null if even the largest size tried falls short.")
    tried: list[SizeTried]


class ThresholdTried(BaseModel):
    threshold: float
    scenario: str
    false_claim_rate: float
    false_claim_rate_error: float
    false_claim_bound: float


class CalibrationReport(BaseModel):
    calibration: Calibration | None = Field(description="For the definition. Null if none was confirmed.")
    proven_threshold: float
    hard_scenarios: dict[str, dict[str, dict[str, float]]] = Field(description="Their means, by name.")
    search: list[ThresholdTried]
    confirmation: list[ThresholdTried]


class Report(BaseModel):
    design: DesignSummary
    runs: int
    seed: int
    rules_version: int = 1
    versions: dict[str, str]
    scenarios: list[ScenarioReport] = Field(description="For `design`.")
    comparisons: list[Comparison] = Field(
        description="The other designs, on the same simulated participants."
    )
    sizing: SizingReport | None = None
    calibration: CalibrationReport | None = None
