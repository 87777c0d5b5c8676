"""A trial definition: its fields and their ranges. Rules across fields are in `checks`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr

from psitrial import limits
from psitrial.definition.covariates import ANY_SITE, SITE, Covariate
from psitrial.definition.fields import Headcount, Name, Number
from psitrial.definition.ids import checked_pattern
from psitrial.definition.parts.arm import Arm
from psitrial.definition.parts.endpoint import AS_DECLARED, Endpoint, Visit, without_visits
from psitrial.definition.parts.goal import ChooseBy, DoseResponse, GoalName
from psitrial.definition.parts.requirements import Constraint, SafetyRule
from psitrial.definition.parts.stopping import Calibration, ProcedureName, RuleName, Spending
from psitrial.definition.stored import Stored
from psitrial.methods.registry import latest_rules

Population = Literal["as-randomised", "per-protocol"]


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
    endpoints: Annotated[list[Endpoint], Field(min_length=1, max_length=limits.ENDPOINTS), AS_DECLARED]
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
        return without_visits(self.endpoints)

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
