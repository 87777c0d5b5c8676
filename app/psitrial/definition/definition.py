"""A trial definition: its fields and their ranges. Rules across fields are in `checks`."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
)

from psitrial import limits
from psitrial.definition.covariates import ANY_SITE, SITE, Covariate
from psitrial.definition.fields import Headcount, Id, Name, Number
from psitrial.definition.ids import checked_pattern
from psitrial.definition.stored import Stored
from psitrial.engine.dose_response.shapes import ModelName
from psitrial.engine.goals.registry import GOALS
from psitrial.errors import Message, unknown
from psitrial.methods.registry import latest_rules, rule_names
from psitrial.methods.staged.multiplicity import PROCEDURES


def _one_of(names: Callable[[], Iterable[str]]) -> Any:
    """A name from a registry. `checks` holds a definition to it, and the API's schema lists it."""
    return Field(json_schema_extra=lambda schema: schema.update(enum=list(names())))


def _families() -> list[str]:
    # Imported late, because the families read an endpoint's fields.
    from psitrial.definition.families.registry import FAMILIES

    return list(FAMILIES)


def _known_family(name: str) -> str:
    if name not in (known := _families()):
        raise ValueError(unknown("type", name, known))
    return name


FamilyName = Annotated[str, AfterValidator(_known_family), _one_of(_families)]
GoalName = Annotated[str, _one_of(lambda: GOALS)]
RuleName = Annotated[str, _one_of(rule_names)]
Population = Literal["as-randomised", "per-protocol"]
ProcedureName = Annotated[str, _one_of(lambda: PROCEDURES)]


def _one_fault(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(value)
    except ValidationError:
        kinds = "a power from 0.1 to 10, 'obrien-fleming', 'pocock', or a share from 0 to 1 for each look"
        raise ValueError(Message("must be {kinds}", code="spending", kinds=kinds)) from None


Spending = Annotated[
    Annotated[float, Field(ge=0.1, le=10)]
    | Literal["obrien-fleming", "pocock"]
    | Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=1, max_length=limits.LOOKS)],
    WrapValidator(_one_fault),
]


def _one_level_fault(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(f"must be a number, or a name of up to {limits.NAME_LENGTH} characters") from None


Level = Annotated[
    Name | Annotated[int, Field(ge=-(10**9), le=10**9)] | Number, WrapValidator(_one_level_fault)
]


Eligible = Annotated[
    dict[Name, Annotated[list[Name], Field(min_length=1, max_length=limits.ELIGIBLE_LEVELS)]],
    Field(max_length=limits.COVARIATES),
]


class Arm(Stored):
    SPELT_OUT = ("control",)

    name: Name
    control: bool = Field(False, description="Marks the control arm, which is never selected.")
    max_participants: Headcount | None = Field(
        None, description="Under adaptive allocation, the maximum sample size of this arm."
    )
    features: list[Number] | None = Field(
        None,
        min_length=1,
        max_length=limits.FEATURES,
        description="Numbers that describe the arm, such as its dose, for GEGE's linear model.",
    )
    ratio: int = Field(
        1,
        ge=1,
        le=limits.RATIO,
        description="Under `staged`, the allocation ratio. The arm enrols this multiple of `looks`.",
    )
    error_share: Annotated[float, Field(ge=1e-3, le=1e3)] | None = Field(
        None,
        description="Under the goal `screen`, the arm's weight when δ is divided among the arms. Default: 1.",
    )
    dose: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="Under the goal `dose-response`, the arm's dose. A placebo's is 0."
    )
    eligible: Eligible = Field(
        {},
        description="Who can have this arm: for `site`, or a covariate that has levels, the levels that "
        "allow it. Default: everyone.",
    )


class Endpoint(Stored):
    name: Name
    type: FamilyName
    better: Literal["higher", "lower", "neither"] = Field(
        description="The direction of benefit. Use `neither` for an endpoint that is secondary or only in a "
        "constraint."
    )
    sd: Annotated[Number, Field(ge=1 / limits.MAGNITUDE)] | None = Field(
        None,
        description="The largest standard deviation in any arm. For a lognormal endpoint, that of the "
        "natural logarithm. Only normal and lognormal endpoints have one.",
    )
    margin: Annotated[Number, Field(ge=0)] | None = Field(
        None,
        description="The largest difference between arms that is too small to matter. It is a ratio for a "
        "lognormal endpoint.",
    )
    cover_margin: Annotated[Number, Field(ge=0)] | None = Field(
        None,
        description="Under the goal `cover`, how much worse a selected arm may be than an arm that it "
        "stands in for. Default: `margin`.",
    )
    lower_limit: Annotated[Number, Field(ge=1 / limits.MAGNITUDE)] | None = Field(
        None,
        description="The assay's lower limit of quantification. A value below it is analysed as half the "
        "limit.",
    )
    upper_limit: Annotated[Number, Field(ge=1 / limits.MAGNITUDE)] | None = Field(
        None,
        description="The assay's upper limit of quantification. A value above it is analysed as the limit.",
    )
    range: Annotated[list[Number | None], Field(min_length=2, max_length=2)] | None = Field(
        None,
        description="The lowest and highest possible values, either of which may be null. A value outside "
        "them is refused.",
    )
    window: Annotated[float, Field(ge=0.01, le=limits.DAYS)] | None = Field(
        None,
        description="For a binary endpoint, the number of days for which a participant is observed for the "
        "event.",
    )
    delay: Annotated[float, Field(ge=0, le=limits.DAYS)] | None = Field(
        None,
        description="For planning, the days from enrolment until its value is known. With "
        "`planned_per_week` it sets the default `max_open_cohorts`, and the times of a simulation.",
    )
    early_leavers: Literal["missing", "failure"] = Field(
        "missing",
        description="How a participant who withdraws within the `window` is analysed, whether or not they "
        "had the event.",
    )
    one_visit: bool = Field(
        False,
        description="For a binary endpoint, true if both outcomes are learnt at the same visit. A missing "
        "value is then left out. Otherwise it is imputed as the worse outcome.",
    )
    levels: Annotated[list[Level], Field(min_length=2, max_length=limits.LEVELS)] | None = Field(
        None, description="The categories of an ordinal endpoint, as names or numbers from lowest to highest."
    )
    horizon: Annotated[float, Field(ge=0.01, le=limits.DAYS)] | None = Field(
        None,
        description="For a time to an event, the length of each participant's follow-up, in `time_unit`.",
    )
    exposure: Annotated[float, Field(ge=0.01, le=limits.DAYS)] | None = Field(
        None,
        description="For a count, each participant's planned time at risk, in `time_unit`. A count may then "
        "be reported without its own.",
    )
    time_unit: Literal["days", "weeks", "months", "years"] = Field(
        "days", description="The unit of `horizon` or `exposure`, and of the endpoint's times and rates."
    )

    @property
    def is_censored(self) -> bool:
        """Whether values beyond an assay's limit count as others."""
        return self.lower_limit is not None or self.upper_limit is not None

    adjust_for: list[Name] = Field(
        [],
        max_length=limits.COVARIATES,
        description="The covariates, or `site`, for which comparisons of two arms are adjusted.",
    )
    visits: Annotated[list[Name], Field(min_length=2, max_length=limits.VISITS)] | None = Field(
        None,
        description="The visits after baseline at which a normal or lognormal endpoint is measured, in their "
        "order. It is then analysed by a mixed model for repeated measures.",
    )
    primary_visit: Name | None = Field(
        None, description="The visit that claims are about. Default: the last."
    )

    @property
    def lower_is_better(self) -> bool:
        return self.better == "lower"

    @property
    def primary(self) -> str | None:
        return self.primary_visit or (self.visits[-1] if self.visits else None)

    @property
    def heading(self) -> str:
        """What its own value is called beside those of its other visits."""
        return self.heading_at(self.primary) if self.primary else self.name

    def heading_at(self, visit: str) -> str:
        return f"{self.name}_{visit}"


class Visit(Endpoint):
    """One visit of an endpoint, as an endpoint of its own. No one writes these: see `visits.py`."""

    endpoint: str
    visit: str
    direction: str  # its endpoint's `better`. Its own is "neither", since no goal compares arms on it

    @property
    def lower_is_better(self) -> bool:
        return self.direction == "lower"

    @classmethod
    def of(cls, endpoint: Endpoint, visit: str) -> "Visit":
        alike = {
            field: getattr(endpoint, field) for field in ("type", "sd", "lower_limit", "upper_limit", "range")
        }
        own: dict[str, Any] = {
            "name": endpoint.heading_at(visit),
            "better": "neither",
            "direction": endpoint.better,
        }
        return cls.model_construct(**alike, **own, endpoint=endpoint.name, visit=visit)


def _declared(endpoints: list[Endpoint]) -> list[Endpoint]:
    return [endpoint for endpoint in endpoints if not isinstance(endpoint, Visit)]


_AS_DECLARED = WrapSerializer(lambda endpoints, write: write(_declared(endpoints)))


class Constraint(Stored):
    endpoint: Name | None = Field(None, description="The endpoint that is limited. Give this or `weights`.")
    weights: dict[Name, Number] | None = Field(
        None,
        min_length=1,
        max_length=limits.ENDPOINTS,
        description="The weight of each endpoint in a weighted sum that is limited.",
    )
    at_least: Number | None = Field(
        None, description="A lower limit on the arm's true mean, geometric mean or rate."
    )
    at_most: Number | None = Field(None, description="An upper limit. Give this or `at_least`.")
    tolerance: Annotated[Number, Field(ge=0)] | None = Field(
        None,
        description="How far beyond the limit a selected arm may truly be. It is a ratio for a lognormal "
        "endpoint.",
    )
    versus: Literal["control"] | None = Field(
        None,
        description="Puts the limit on the difference from the control arm, or on the ratio for a "
        "lognormal endpoint or a count.",
    )
    scale: Literal["ratio"] | None = Field(
        None, description="Puts a limit on a rate `versus` the control on the risk ratio, not the difference."
    )
    from_level: Level | None = Field(
        None, description="For an ordinal endpoint, puts the limit on the share at this level or higher."
    )

    @property
    def is_on_event(self) -> bool:
        return self.endpoint is not None and (self.scale is not None or self.from_level is not None)

    @property
    def measure_weights(self) -> dict[str, float] | None:
        """The endpoints that it reads, if what it limits is a measure of its own."""
        return {str(self.endpoint): 1.0} if self.is_on_event else self.weights

    @property
    def limit(self) -> float:
        limit = self.at_most if self.at_least is None else self.at_least
        assert limit is not None, "checks refuse a constraint without a limit"
        return limit

    @property
    def limit_field(self) -> str:
        return "at_most" if self.at_least is None else "at_least"

    @property
    def side(self) -> int:
        """+1 if the quantity must lie above its limit, −1 if below."""
        return -1 if self.at_least is None else 1


class ChooseBy(Stored):
    """What goal `choose` ranks arms by: one endpoint with its own margin, or a utility."""

    endpoint: Name | None = None
    weights: dict[Name, Number] | None = Field(
        None,
        min_length=1,
        max_length=limits.ENDPOINTS,
        description="The weight of each endpoint in a utility. A higher utility is better.",
    )
    margin: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="The largest difference in utility that is too small to matter."
    )
    prefer: Literal["best", "first"] = Field(
        "best",
        description="If several arms qualify, take the one with the best estimate, or the first in `arms`.",
    )


class CandidateShape(Stored):
    """A dose-response model, with a guess at each parameter that fixes its shape."""

    model: ModelName
    ed50: Number | None = Field(None, description="Of an Emax shape: the dose that gives half its effect.")
    hill: Number | None = Field(None, description="Of a sigmoid Emax shape: its steepness.")
    peak: Number | None = Field(None, description="Of a quadratic shape: the dose with the best response.")
    delta: Number | None = Field(None, description="Of an exponential shape, which is exp(dose / delta).")


class DoseResponse(Stored):
    """What goal `dose-response` tests and models, by MCP-Mod."""

    endpoint: Name
    target: Number | None = Field(
        None,
        description="The benefit over the control whose dose is sought. Like a margin it is positive, and "
        "is a ratio for a lognormal endpoint.",
    )
    shapes: list[CandidateShape] | None = Field(
        None,
        min_length=1,
        max_length=limits.SHAPES,
        description="The candidate shapes. Default: one of each model that there are enough doses for.",
    )


class SafetyRule(Stored):
    SPELT_OUT = ("min_participants",)

    endpoint: Name
    at_most: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="The highest tolerable event rate. Give this or `at_least`."
    )
    at_least: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="The lowest tolerable response rate, to close an arm for lack of response."
    )
    probability: float = Field(
        gt=0,
        lt=1,
        description="The arm is closed when the posterior probability that its rate is beyond the limit "
        "exceeds this.",
    )
    min_participants: Headcount = Field(
        1, description="The number of values that an arm must have before the rule applies."
    )

    @property
    def limit(self) -> float:
        limit = self.at_most or self.at_least
        assert limit is not None, "checks refuse a rule without a limit"
        return limit

    @property
    def beyond(self) -> str:
        """The side of the limit on which an arm closes."""
        return "above" if self.at_least is None else "below"


class Calibration(Stored):
    """What a calibration study found. Copy it from the study's report."""

    study: Name
    design: Name = Field(description="The fingerprint of the design that was studied.")
    threshold: Annotated[Number, Field(gt=0)]
    scenarios: list[Id] = Field(min_length=1, max_length=1_000)
    runs: Headcount
    false_claim_bound: float = Field(
        ge=0,
        le=1,
        description="The upper 95% bound on the type I error rate in the worst scenario, on fresh seeds.",
    )
    rules_version: int = Field(
        1,
        ge=1,
        description="The version of the rules that the study ran under. A new trial needs the latest.",
    )


class TrialDefinition(Stored):
    SPELT_OUT = (
        *("constraints", "safety_rules", "control_share", "equal_share", "goal", "algorithm"),
        *("delta", "max_open_cohorts", "allocation", "blinded"),
    )
    _rules_version: int | None = None
    _locked: "TrialDefinition | None" = None
    _added: dict[str, int] = PrivateAttr(default_factory=dict)
    _joined: dict[str, int] = PrivateAttr(default_factory=dict)

    name: Name
    arms: list[Arm] = Field(min_length=2, max_length=limits.ARMS)
    # Those that were declared, and then each of their visits but the primary ones.
    endpoints: Annotated[list[Endpoint], Field(min_length=1, max_length=limits.ENDPOINTS), _AS_DECLARED]
    # 0 stands for "not given" until the defaults are spelt out.
    max_participants: Headcount = Field(
        default_factory=int,
        description="The maximum total sample size. It is required, except under `staged`.",
    )
    max_arms: Annotated[int, Field(ge=2, le=limits.ARMS)] | None = Field(
        None,
        description="The most arms that the trial may have, including those added later.",
    )
    constraints: list[Constraint] = Field(
        [], max_length=limits.CONSTRAINTS, description="The criteria that a selected arm must meet."
    )
    safety_rules: list[SafetyRule] = Field(
        [],
        max_length=limits.CONSTRAINTS,
        description="Bayesian stopping rules that close an arm for harm or for lack of response.",
    )
    control_share: float = Field(
        0.0,
        ge=0,
        lt=1,
        description="The minimum fraction of each cohort after the first that goes to the control arm. "
        "Under simple randomisation, it is each participant's chance.",
    )
    equal_share: float = Field(
        0.0,
        ge=0,
        le=1,
        description="The fraction of each cohort that is divided equally among the open arms.",
    )
    correlation: list[Annotated[list[Number], Field(max_length=limits.ENDPOINTS)]] | None = Field(
        None,
        max_length=limits.ENDPOINTS,
        description="The endpoints' correlation matrix, for `psips` and as the default in simulations.",
    )
    goal: GoalName = Field("pareto", description="What the trial sets out to show, and so when it stops.")
    shortlist_size: Annotated[int, Field(ge=1, le=limits.ARMS)] | None = Field(
        None, description="The number of arms to select, under the goals `shortlist` and `screen`."
    )
    choose_by: ChooseBy | None = None
    dose_response: DoseResponse | None = None
    algorithm: Name = Field(
        "weakest-link", description="The allocation algorithm. `GET /algorithms` lists them."
    )
    stopping: RuleName | None = Field(
        None,
        description="The stopping rule. `staged` is a group sequential design. Default: `concurrent`, if "
        "the algorithm and the trial's size allow it.",
    )
    looks: list[Headcount] | None = Field(
        None,
        min_length=1,
        max_length=limits.LOOKS,
        description="Under `staged`, the cumulative sample size per arm at each analysis.",
    )
    keep: list[Annotated[int, Field(ge=1, le=limits.ARMS)]] | None = Field(
        None,
        min_length=1,
        max_length=limits.LOOKS,
        description="Under `staged`, for each look but the last, the most candidates that go on after it. "
        "The others end `not-selected`.",
    )
    spending: Spending | None = Field(
        None,
        description="Under `staged`, the alpha-spending function: a power of the information time (default "
        "2, or 1.75 with `keep`), one of Lan and DeMets's functions, or the cumulative share by each look.",
    )
    futility: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None,
        description="Under `staged`, an arm is closed if its predictive probability of being shown "
        "acceptable falls below this, unless it could still be the best.",
    )
    multiplicity: ProcedureName | None = Field(
        None,
        description="Under `staged` with the goal `screen`, the multiple testing procedure. Default: "
        "`dunnett` if the design allows it and has one look or `keep`, and otherwise `holm`.",
    )
    dose_order: bool = Field(
        False,
        description="True if the arms are listed by increasing dose. A safety rule that closes one dose "
        "then closes the higher ones too.",
    )
    calibration: Calibration | None = None
    delta: float = Field(
        0.05,
        ge=1e-12,
        lt=1,
        description="δ, the familywise type I error rate over all arms, endpoints and looks.",
    )
    cohort_size: Headcount | None = Field(
        None,
        description="The number of participants between looks. Default: two per arm, and at least 10. Under "
        "`concurrent` with simple randomisation, it is also at least a 25th of `max_participants`.",
    )
    burn_in_per_arm: Headcount | None = Field(
        None, description="The number per arm in the first cohort, which is allocated equally. Default: 2."
    )
    max_open_cohorts: Headcount = Field(
        1,
        description="How many cohorts may be awaiting outcomes at once. Under `staged` the default is every "
        "stage, unless the design has `keep`. Otherwise it is 1, or enough for `planned_per_week` and the "
        "endpoints' `delay`.",
    )
    allocation: Literal["adaptive", "external"] = Field(
        "adaptive", description="`adaptive` if psitrial randomises, and `external` if another system does."
    )
    blinded: bool = Field(
        False, description="If true, sites are given a code for each participant instead of the arm."
    )
    covariates: list[Covariate] = Field(
        [], max_length=limits.COVARIATES, description="The baseline variables."
    )
    strata: list[Name] = Field(
        [],
        max_length=limits.COVARIATES,
        description="The stratification factors. Each is `site`, or a covariate that has levels.",
    )
    randomisation: Literal["simple", "blocks", "minimisation"] | None = Field(
        None,
        description="The randomisation method; `minimisation` needs `staged`. Default: `blocks` if the trial "
        "is blinded or externally randomised, and otherwise `simple`.",
    )
    stops: Literal["automatic", "advised"] = Field(
        "automatic",
        description="With `advised`, a look only recommends stopping or closing an arm, and a person "
        "decides.",
    )
    min_participants: Headcount | None = Field(
        None, description="The number who must be analysed before the trial may stop for meeting its goal."
    )
    id_pattern: (
        Annotated[str, Field(min_length=1, max_length=limits.NAME_LENGTH), AfterValidator(checked_pattern)]
        | None
    ) = Field(None, description="A regular expression that the whole of each new id must match.")
    ids: Literal["exact", "loose"] = Field(
        "exact", description="With `loose`, letter case, spacing and leading zeros in an id are ignored."
    )
    population: Population = Field(
        "as-randomised",
        description="Who the claims are about. `per-protocol` leaves out those with a major protocol "
        "deviation.",
    )
    subgroups: list[Name] = Field(
        [],
        max_length=limits.COVARIATES,
        description="The factors of the final report's forest plot. Each is `site`, or a covariate that has "
        "levels.",
    )
    withdrawal_reasons: list[Name] | None = Field(
        None,
        min_length=1,
        max_length=limits.WITHDRAWAL_REASONS,
        description="The categories that a withdrawal may have, in place of the usual seven.",
    )
    criteria: list[Name] = Field(
        [],
        max_length=limits.CRITERIA,
        description="Statements that must be confirmed of each participant before they are allocated, such "
        "as consent and eligibility.",
    )
    approval: Literal["required"] | None = Field(
        None, description="A second person must sign the design before anyone is allocated."
    )
    rehearsal: bool = Field(
        False,
        description="True for a trial that is only for training. It is fixed when the trial is created.",
    )
    planned_per_week: Annotated[Number, Field(ge=0.001)] | None = Field(
        None,
        description="The planned number of participants per week. The open report compares recruitment with "
        "it.",
    )

    def model_post_init(self, context: Any, /) -> None:
        declared = self.declared_endpoints
        others = [Visit.of(e, visit) for e in declared for visit in e.visits or () if visit != e.primary]
        self.__dict__["endpoints"] = [*declared, *others]

    @property
    def declared_endpoints(self) -> list[Endpoint]:
        return _declared(self.endpoints)

    @property
    def arm_names(self) -> list[str]:
        return [arm.name for arm in self.arms]

    @property
    def endpoint_names(self) -> list[str]:
        return [endpoint.name for endpoint in self.endpoints]

    @property
    def adjusted_for(self) -> list[str]:
        """The covariates that the analysis uses."""
        return list(dict.fromkeys(name for endpoint in self.endpoints for name in endpoint.adjust_for))

    @property
    def baseline(self) -> list[Covariate]:
        """The covariates, and then `site` if it is used without being one of them."""
        if SITE in (*self.strata, *self.adjusted_for) and all(c.name != SITE for c in self.covariates):
            return [*self.covariates, ANY_SITE]
        return self.covariates

    @property
    def factors(self) -> list[Covariate]:
        """The `strata`, in their order."""
        covariates = {covariate.name: covariate for covariate in self.baseline}
        return [covariates[name] for name in self.strata]

    @property
    def baseline_names(self) -> list[str]:
        return [covariate.name for covariate in self.baseline]

    @property
    def sums(self) -> list[dict[str, float]]:
        """The weights of each measure after the endpoints: the constraints', then the utility's."""
        weights = [constraint.measure_weights for constraint in self.constraints]
        return list(filter(None, [*weights, self.choose_by.weights if self.choose_by else None]))

    @property
    def rules_version(self) -> int:
        """The one that it is run under: as given to `under`, or else the latest."""
        return self._rules_version or latest_rules().version

    @property
    def locked(self) -> "TrialDefinition":
        """As it was before any amendment."""
        return self._locked or self

    @property
    def added(self) -> dict[str, int]:
        """The arms that amendments added, each with the look after which that was."""
        return self._added

    @property
    def joined(self) -> dict[str, int]:
        """The same arms, each with the cohorts that had begun by then."""
        return self._joined

    def amending(self, before: "TrialDefinition", added: list[str], after_look: int, cohorts: int) -> Self:
        """The same definition, as an amendment of another. Its copies keep that."""
        copy = self.model_copy()
        copy._locked, copy._added = before.locked, before.added | dict.fromkeys(added, after_look)
        copy._joined = before.joined | dict.fromkeys(added, cohorts)
        return copy

    def under(self, rules_version: int | None) -> Self:
        """The same definition, run under one version of the rules. Its copies keep that."""
        copy = self.model_copy()
        copy._rules_version = rules_version
        return copy

    def plain(self) -> dict[str, Any]:
        """Without what would be refused if it were sent back."""
        idle = ["algorithm", "control_share", "equal_share"] if self.stopping == "staged" else []
        idle += [] if self.max_participants else ["max_participants"]
        document = super().plain() | {"endpoints": [endpoint.plain() for endpoint in self.declared_endpoints]}
        return {field: value for field, value in document.items() if field not in idle}
