"""What a simulation reports. Each `*_error` is the Monte Carlo standard error of the field before it."""

from pydantic import BaseModel, Field

from psitrial.definition.definition import Calibration
from psitrial.definition.phrases import number
from psitrial.engine.parts import Guarantee

ACCURACY_HEADINGS = ("Against the control, if selected", "Truth", "Estimate", "Bias", "RMS error", "Coverage")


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


class Accuracy(BaseModel):
    """Of an estimate and its interval. For lognormal, the bias and the error are ratios, where 1 is none."""

    bias: float | None
    bias_error: float | None
    root_mean_square_error: float | None
    coverage: float | None = Field(description="The share of those runs whose interval holds the truth.")
    coverage_error: float | None

    @property
    def in_words(self) -> tuple[str, str, str]:
        bias, size, coverage = self.bias, self.root_mean_square_error, self.coverage
        return (
            "–" if bias is None else f"{number(bias)} ± {number(self.bias_error or 0, 1)}",
            "–" if size is None else number(size),
            "–" if coverage is None else f"{coverage:.1%} ± {100 * (self.coverage_error or 0):.1f}",
        )


class SelectedContrast(BaseModel):
    """An arm against the control, in the runs that selected it."""

    runs: int = Field(description="That selected it, of the first 200 and every fifth after them.")
    truth: float = Field(description="A difference, or for lognormal a ratio.")
    ordinary: Accuracy
    adjusted: Accuracy


class ArmReport(BaseModel):
    name: str
    feasible: bool = Field(
        description="Whether it truly meets every constraint. Exactly on a limit, it needs a tolerance."
    )
    participants: Average
    share: float = Field(description="Of a run's participants, on average.")
    share_error: float
    selected_rate: float = Field(description="In the selection or, if inconclusive, in the best guess.")
    selected_rate_error: float
    status_rates: dict[str, float]
    status_rate_errors: dict[str, float]
    estimates: dict[str, Estimate]
    contrasts: dict[str, SelectedContrast] = Field({}, description="By endpoint that has a claim.")


class LookReport(BaseModel):
    look: int
    stopped_rate: float = Field(description="Stopped at this look or before, for any reason.")
    stopped_rate_error: float
    concluded_rate: float = Field(description="Met the goal at this look or before.")
    concluded_rate_error: float
    here_rate: float | None = Field(None, description="Stopped at this very look.")
    here_rate_error: float | None = None


class LevelReport(BaseModel):
    factor: str
    level: str
    participants: Average
    imbalance: Average


class StrataReport(BaseModel):
    """An imbalance is the widest gap in participants / ratio between arms that enrolled to the end."""

    guessed_rate: float = Field(description="Of slots, by someone who knows every earlier arm and stratum.")
    guessed_rate_error: float
    chance_rate: float = Field(description="The same, of arms that are tossed for, while all are open.")
    imbalance: Average = Field(description="In the whole trial.")
    worst_stratum: Average = Field(description="The greatest imbalance in a combination of levels.")
    levels: list[LevelReport]


class ScenarioReport(BaseModel):
    name: str
    runs: int
    participants: SampleSize = Field(description="Enrolled.")
    analysed: Average = Field(description="At the final look. Fewer than enrolled if outcomes are delayed.")
    duration: Average | None = Field(description="In the scenario's unit of time, if it has delays.")
    paused: Average | None = Field(None, description="Of that, with enrolment waiting for outcomes.")
    right_rate: float | None = Field(
        None,
        description="Met the goal with a true answer. With the next two it makes 1. Null in old reports.",
    )
    right_rate_error: float | None = None
    wrong_rate: float | None = Field(None, description="The sum of `false_claim_rate` and the next.")
    wrong_rate_error: float | None = None
    wrong_by_closure_rate: float | None = Field(
        None,
        description="Made no false claim, but selected wrongly because a safety rule had closed a good arm.",
    )
    wrong_by_closure_rate_error: float | None = None
    no_answer_rate: float | None = Field(None, description="Inconclusive, with no false claim.")
    no_answer_rate_error: float | None = None
    certified_rate: float
    certified_rate_error: float
    recommended_rate: float = Field(description="Met the goal by a rule that has no guarantee.")
    recommended_rate_error: float
    inconclusive_rate: float
    inconclusive_rate_error: float
    correct_overall_rate: float | None = Field(
        None,
        description="No claim is false, and the selection, or else the best guess, answers the goal among "
        "all arms but those rightly closed as harmful. Null in a report from before it was counted, as are "
        "the like below.",
    )
    correct_overall_rate_error: float | None = None
    closed_good_rate: float | None = Field(
        None, description="An arm was withdrawn that is feasible, and within every safety rule's limit."
    )
    closed_good_rate_error: float | None = None
    correct_rate: float = Field(
        description="As `correct_overall_rate`, without any arm that a safety rule closed."
    )
    correct_rate_error: float
    false_claim_rate: float = Field(description="Ended with a false status or a wrong selection.")
    false_claim_rate_error: float
    false_claim_bound: float = Field(description="The exact (Clopper-Pearson) upper 95% bound.")
    false_claim_ever_rate: float | None = Field(None, description="The same, at any look.")
    false_claim_ever_rate_error: float | None = None
    false_claim_ever_bound: float | None = None
    warnings: list[str] = []
    given_infeasible: Average = Field(description="Participants given an arm that is not `feasible`.")
    arms: list[ArmReport]
    looks: list[LookReport] = Field(description="Past the 1,000th, only those at which some run stopped.")
    strata: StrataReport | None = None
    lower_bound: float | None = Field(None, description="On the mean sample size of any δ-correct rule.")

    def accuracy_rows(self) -> list[list[str]]:
        """Under `ACCURACY_HEADINGS`."""
        return [
            [f"{arm.name}, {endpoint}", number(contrast.truth), kind, *accuracy.in_words]
            for arm in self.arms
            for endpoint, contrast in arm.contrasts.items()
            for kind, accuracy in (("ordinary", contrast.ordinary), ("adjusted", contrast.adjusted))
        ]


class Guessability(BaseModel):
    """For someone who sees every earlier arm, and names the one that is furthest behind."""

    rate: float = Field(description="The share of slots that they get right.")
    at_cohort_end: float = Field(description="Of the last slots of cohorts or stages.")
    chance: float = Field(description="What always naming the largest arm would get.")

    @property
    def in_words(self) -> str:
        return (
            f"Someone who sees every arm would guess {self.rate:.0%} of the next ones, and "
            f"{self.at_cohort_end:.0%} of those that end a cohort. Chance alone gives {self.chance:.0%}."
        )


class DesignSummary(BaseModel):
    name: str
    fingerprint: str
    algorithm: str
    stopping: str
    guarantee: Guarantee
    delta: float
    max_participants: int
    guessability: Guessability | None = Field(
        None, description="Under equal allocation and planned looks. With strata, see each scenario's."
    )


class Comparison(BaseModel):
    design: DesignSummary
    scenarios: list[ScenarioReport]


class SizeTried(BaseModel):
    max_participants: int
    scenario: str = Field(description="The one that meets the goal least often.")
    certified_rate: float = Field(description="Certified, or recommended where the design has no proof.")
    certified_rate_error: float


class SizingReport(BaseModel):
    probability: float
    max_participants: int | None = Field(description="Null if even the largest size tried falls short.")
    looks: list[int] | None = Field(None, description="Under `staged`: those of that size.")
    tried: list[SizeTried]


class ThresholdTried(BaseModel):
    """The rates are of a false claim at any look. A stored study of rules version 1 counted only the last."""

    threshold: float
    scenario: str
    false_claim_rate: float
    false_claim_rate_error: float
    false_claim_bound: float
    runs: int | None = None


class CalibrationReport(BaseModel):
    calibration: Calibration | None = Field(description="For the definition. Null if none was confirmed.")
    proven_threshold: float
    hard_scenarios: dict[str, dict[str, dict[str, float]]] = Field(description="Their means, by name.")
    hard_correlations: dict[str, list[list[float]]] = Field({}, description="The worst found for each.")
    threshold_error: float | None = Field(None, description="About how far another seed would move it.")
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
