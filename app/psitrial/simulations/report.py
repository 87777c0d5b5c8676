"""What a simulation reports. Each `*_error` is the Monte Carlo standard error of the field before it."""

from typing import Any

from pydantic import BaseModel, Field

from psitrial.definition.parts.stopping import Calibration
from psitrial.definition.phrases import counted, number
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


class SimulatedEstimate(BaseModel):
    true_mean: float | None = Field(
        description="The true mean of the values as analysed. Under drift, it is averaged over a trial of "
        "the maximum size. Null for an ordinal endpoint with no control to compare it with."
    )
    true_shares: dict[str, float] = Field(
        {}, description="Of an ordinal endpoint: the share at or above each `from_level` of a constraint."
    )
    bias: float | None = Field(
        description="The bias of the final estimate. For a lognormal endpoint it is a ratio, so 1 means no "
        "bias."
    )
    bias_error: float | None


class Accuracy(BaseModel):
    """Of an estimate and its interval. For lognormal, the bias and the error are ratios, where 1 is none."""

    bias: float | None
    bias_error: float | None
    root_mean_square_error: float | None
    coverage: float | None = Field(
        description="The proportion of these runs whose confidence interval contains the true value."
    )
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

    runs: int = Field(
        description="The number of runs that selected the arm, among the first 200 and every fifth after "
        "them."
    )
    truth: float = Field(description="The true difference, or the true ratio for a lognormal endpoint.")
    ordinary: Accuracy
    adjusted: Accuracy


class ArmReport(BaseModel):
    name: str
    feasible: bool = Field(
        description="Whether the arm truly meets every constraint. An arm exactly on a limit does so only "
        "with a tolerance."
    )
    participants: Average
    share: float = Field(description="The arm's mean share of a run's participants.")
    share_error: float
    selected_rate: float = Field(
        description="The proportion of runs that selected the arm or, if inconclusive, had it in the best "
        "guess."
    )
    selected_rate_error: float
    kept_rate: float | None = Field(
        None,
        description="Under `keep`, the proportion of runs in which a candidate went on after every "
        "selection, or was acceptable by then.",
    )
    kept_rate_error: float | None = None
    status_rates: dict[str, float]
    status_rate_errors: dict[str, float]
    estimates: dict[str, SimulatedEstimate]
    contrasts: dict[str, SelectedContrast] = Field(
        {}, description="The comparison with the control, for each endpoint that has a claim."
    )


class LookReport(BaseModel):
    look: int
    stopped_rate: float = Field(
        description="The proportion of runs that had stopped by this look, for any reason."
    )
    stopped_rate_error: float
    concluded_rate: float = Field(description="The proportion of runs that had met the goal by this look.")
    concluded_rate_error: float
    here_rate: float | None = Field(None, description="The proportion of runs that stopped at this look.")
    here_rate_error: float | None = None


class LevelReport(BaseModel):
    factor: str
    level: str
    participants: Average
    imbalance: Average


class StrataReport(BaseModel):
    """An imbalance is the widest gap in participants / ratio between arms that enrolled to the end."""

    guessed_rate: float = Field(
        description="The proportion of allocations guessed by someone who knows every earlier arm and "
        "stratum."
    )
    guessed_rate_error: float
    chance_rate: float = Field(
        description="The proportion that would be guessed under independent draws, while all arms are open."
    )
    imbalance: Average = Field(description="The imbalance in the whole trial.")
    worst_stratum: Average = Field(description="The greatest imbalance in a combination of levels.")
    levels: list[LevelReport]


class SelectionReport(BaseModel):
    """What `keep` gives up. A good candidate is one that is `feasible`."""

    good_arms: int
    good_shown: Average = Field(description="The good candidates that a run shows to be acceptable.")
    good_dropped: Average = Field(description="Those that it drops, so that nothing is shown of them.")
    no_good_kept_rate: float = Field(description="The proportion of runs that had one and kept none.")
    no_good_kept_rate_error: float
    follow_up: Average = Field(
        description="Participants who were given a dropped arm while enrolment ran on. No test uses them."
    )

    @property
    def in_words(self) -> str:
        if not self.good_arms:
            return ""
        return (
            f"Of the {counted(self.good_arms, 'candidate')} that should pass, a trial shows "
            f"{self.good_shown.mean:.1f} on average, and drops {self.good_dropped.mean:.1f} "
            "with nothing shown."
        )


class TargetDoseReport(BaseModel):
    """The estimate of the target dose, in the runs that showed a dose response."""

    runs: int = Field(description="Their number, among the first 200 runs and every fifth after them.")
    truth: float | None = Field(
        description="With the true means joined by straight lines. Null if no dose gains the target."
    )
    found_rate: float = Field(description="The proportion that estimated a dose within those studied.")
    found_rate_error: float
    mean: float | None = Field(description="The mean of those estimates.")
    sd: float | None
    right_step_rate: float = Field(
        description="The proportion whose estimate lay between the same two doses as the truth, or was "
        "above the highest as the truth is."
    )
    right_step_rate_error: float
    coverage: float = Field(description="The proportion whose 95% interval contained the truth.")
    coverage_error: float

    @property
    def in_words(self) -> str:
        truth = "above the highest dose" if self.truth is None else number(self.truth)
        found = (
            "" if self.mean is None else f", at {number(self.mean)} on average (SD {number(self.sd or 0)})"
        )
        return (
            f"The true target dose is {truth}. Of {self.runs:,} runs that showed a dose response, "
            f"{self.found_rate:.0%} estimated one{found}, {self.right_step_rate:.0%} placed it between the "
            f"right doses, and {self.coverage:.0%} had it in their 95% interval."
        )


class ScenarioReport(BaseModel):
    name: str
    runs: int
    participants: SampleSize = Field(description="The number enrolled.")
    analysed: Average = Field(
        description="The number in the final analysis. With delayed outcomes it can be smaller than the "
        "number enrolled."
    )
    duration: Average | None = Field(
        description="The trial's duration in the scenario's unit of time. Null if the scenario has no delays."
    )
    paused: Average | None = Field(
        None, description="The part of the duration in which enrolment was waiting for outcomes."
    )
    right_rate: float | None = Field(
        None,
        description="The power: the proportion of runs that met the goal with a right answer. With "
        "`wrong_rate` and `no_answer_rate` it adds up to 1. Null in old reports.",
    )
    right_rate_error: float | None = None
    wrong_rate: float | None = Field(
        None, description="The sum of `false_claim_rate` and `wrong_by_closure_rate`."
    )
    wrong_rate_error: float | None = None
    wrong_by_closure_rate: float | None = Field(
        None,
        description="The proportion of runs that made no false claim, but selected wrongly because a safety "
        "rule had closed a good arm.",
    )
    wrong_by_closure_rate_error: float | None = None
    no_answer_rate: float | None = Field(
        None, description="The proportion of runs that were inconclusive, with no false claim."
    )
    no_answer_rate_error: float | None = None
    certified_rate: float
    certified_rate_error: float
    recommended_rate: float = Field(
        description="The proportion of runs that met the goal under a rule with no proven error rate."
    )
    recommended_rate_error: float
    inconclusive_rate: float
    inconclusive_rate_error: float
    correct_overall_rate: float | None = Field(
        None,
        description="The probability of correct selection: no claim is false, and the selection, or else "
        "the best guess, is right among all arms except those rightly closed as harmful. Null "
        "in old reports.",
    )
    correct_overall_rate_error: float | None = None
    closed_good_rate: float | None = Field(
        None,
        description="The proportion of runs that withdrew an arm that truly meets the constraints and every "
        "safety rule's limit.",
    )
    closed_good_rate_error: float | None = None
    correct_rate: float = Field(
        description="The same as `correct_overall_rate`, ignoring any arm that a safety rule closed."
    )
    correct_rate_error: float
    false_claim_rate: float = Field(
        description="The type I error rate at the final look: the proportion of runs that ended with a "
        "false status or a wrong selection."
    )
    false_claim_rate_error: float
    false_claim_bound: float = Field(description="The exact (Clopper-Pearson) upper 95% bound.")
    false_claim_ever_rate: float | None = Field(
        None, description="The proportion of runs with a false claim at any look."
    )
    false_claim_ever_rate_error: float | None = None
    false_claim_ever_bound: float | None = None
    false_claim_per_arm_rate: float | None = Field(
        None,
        description="Under the multiplicity procedure `per-arm`, the rate that δ bounds: the highest at "
        "which any one arm was selected wrongly. Otherwise null.",
    )
    warnings: list[str] = []
    given_infeasible: Average = Field(description="Participants given an arm that is not `feasible`.")
    arms: list[ArmReport]
    looks: list[LookReport] = Field(
        description="One entry for each look. After the 1,000th, only looks at which some run stopped are "
        "listed."
    )
    strata: StrataReport | None = None
    target_dose: TargetDoseReport | None = None
    selection: SelectionReport | None = None
    lower_bound: float | None = Field(
        None,
        description="A lower bound on the expected sample size of any method whose error rate is at most δ.",
    )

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

    rate: float = Field(description="The proportion of allocations that they guess correctly.")
    at_cohort_end: float = Field(
        description="The same proportion, for the last allocation of each cohort or stage."
    )
    chance: float = Field(
        description="The proportion that they would get by always guessing the largest arm."
    )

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
        None,
        description="How predictable the next arm is, under equal allocation or planned looks. For a "
        "stratified trial, see each scenario's `strata`.",
    )


class Comparison(BaseModel):
    design: DesignSummary
    scenarios: list[ScenarioReport]


class SizeTried(BaseModel):
    max_participants: int
    scenario: str = Field(description="The scenario in which the goal is met least often.")
    certified_rate: float = Field(
        description="The proportion of its runs that met the goal, whether certified or recommended."
    )
    certified_rate_error: float


class SizingReport(BaseModel):
    probability: float
    max_participants: int | None = Field(description="Null if even the largest size tried falls short.")
    looks: list[int] | None = Field(None, description="Under `staged`, the looks of the design of that size.")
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
    calibration: Calibration | None = Field(
        description="Copy this into the definition. Null if no threshold was confirmed."
    )
    proven_threshold: float
    hard_scenarios: dict[str, dict[str, dict[str, float]]] = Field(
        description="The means of each least favourable scenario, by its name."
    )
    hard_correlations: dict[str, list[list[float]]] = Field(
        {}, description="The worst correlation matrix that was found for each of those scenarios."
    )
    threshold_error: float | None = Field(
        None, description="An estimate of how much another seed would change the threshold."
    )
    search: list[ThresholdTried]
    confirmation: list[ThresholdTried]


class Chance(BaseModel):
    rate: float
    rate_error: float
    scenario: str = Field(description="The one in which it is worst.")

    def falls_short_of(self, wanted: float) -> bool:
        """By more than its Monte Carlo error."""
        return self.rate + self.rate_error < wanted


class Performance(BaseModel):
    """Of one design, over all the scenarios."""

    power: Chance = Field(description="Of meeting the goal: the least in the search's `scenarios`.")
    right: Chance = Field(description="Of meeting it with a right answer: the least in the same scenarios.")
    finds_all: Chance | None = Field(
        description="Of showing every truly acceptable arm to be so. Null unless the design is a screen, "
        "and one of those scenarios has several such arms."
    )
    false_claim: Chance = Field(description="Of a false claim at any look: the most in any scenario.")
    expected_size: Average = Field(description="Averaged over the scenarios, but the least favourable ones.")
    max_participants: int
    duration: Average | None = Field(description="Averaged over those of them that have delays, if any has.")


class DesignFound(Performance):
    choices: str = Field(description="Its looks and, where they are not the defaults, its other choices.")
    gives_up: list[str] = Field(description="Where it is worse than the present design, in sentences.")
    definition: dict[str, Any] = Field(description="The whole definition, ready for `POST /trials`.")


class SearchReport(BaseModel):
    """Every figure comes from fresh runs, which had no part in choosing the finalists."""

    power: float | None = Field(description="The power that was asked for, if any.")
    budget: int = Field(description="The largest size that a design might have.")
    scenarios: list[str] = Field(description="Those in which power counts.")
    designs_tried: int
    search_runs: int = Field(description="The runs that chose the finalists.")
    present: DesignFound
    designs: list[DesignFound] = Field(
        description="Those that no other beats, in the order of `comparisons`. With a `power` the smallest "
        "is first, and otherwise the most powerful. It is empty if none improves on the present design."
    )


class Report(BaseModel):
    design: DesignSummary
    runs: int
    seed: int
    rules_version: int = 1
    versions: dict[str, str]
    scenarios: list[ScenarioReport] = Field(description="The results for `design`, in each scenario.")
    comparisons: list[Comparison] = Field(
        description="The other designs, on the same simulated participants."
    )
    sizing: SizingReport | None = None
    calibration: CalibrationReport | None = None
    search: SearchReport | None = None
