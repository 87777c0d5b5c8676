"""A scenario: the truth that a design is tried against, and how it departs from the assumptions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from psitrial import limits
from psitrial.definition.checks import correlation_faults
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import factors_of
from psitrial.definition.families.base import Parts, Timed
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import Headcount, Model, Name, Number, few_faults
from psitrial.definition.pace import per_day, planned_delays
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.translate import algorithm_of
from psitrial.definition.values import accepted
from psitrial.definition.visits import repeated
from psitrial.definition.windows import days_of
from psitrial.errors import Fault, Message, quoted, unknown
from psitrial.simulations.scenarios.barring import Exclusion, barring_faults, resampling_faults, with_sites
from psitrial.simulations.scenarios.baselines import resampled_faults
from psitrial.simulations.scenarios.conduct import EarlyEnd, Recruiter
from psitrial.simulations.scenarios.estimated import lacking_shares, share_faults
from psitrial.simulations.scenarios.influence import Influence, influence_faults, spelt_out
from psitrial.simulations.scenarios.visits import (
    Leaving,
    OverVisits,
    at_every_visit,
    evenly_spaced,
    over_visits_faults,
    own_names,
    under_headings,
    unknown_value,
    whole_correlation,
    with_ties,
)

Positive = Annotated[Number, Field(ge=1 / limits.MAGNITUDE)]
Dispersion = Annotated[float, Field(ge=0, le=1e3)]
Exposure = Annotated[float, Field(ge=0.01, le=limits.DAYS)]
Share = Annotated[float, Field(ge=0, le=1)]
Time = Annotated[float, Field(ge=0, le=1e6)]
_OR_BY_VISIT = BeforeValidator(under_headings, json_schema_input_type=dict[Name, Number | dict[Name, Number]])
_OF_FAMILIES = ("dispersion", "exposure")


class Drift(Model):
    change: dict[Name, Number | dict[Name, Number]] = Field(
        min_length=1, description="By endpoint, for all arms or by arm. A ratio for lognormal."
    )
    over: Headcount | None = Field(
        None, description="The participants over whom it builds up evenly. Default: `max_participants`."
    )
    at: Headcount | None = Field(None, description="Instead of `over`: a step, after so many participants.")


class Dropout(Model):
    """Participants leave at a steady rate, whatever their outcomes."""

    share: Leaving | dict[Name, Leaving] = Field(
        description="Who have left by `over`, in all arms or by arm."
    )
    over: Annotated[float, Field(ge=1e-6, le=1e6)] | None = Field(
        None, description="A time from enrolment. Default: the longest `delay`."
    )
    with_day: bool = Field(
        True,
        description="False if sites give the day of a withdrawal only when they are asked for it. Before "
        "version 3 of the rules they were not, and a pending time to an event became missing.",
    )


class DataRow(Model):
    arm: Name
    values: dict[Name, Number | Annotated[str, Field(max_length=limits.NAME_LENGTH)] | Timed | Parts | None]
    baseline: dict[Name, Number | Annotated[str, Field(max_length=limits.NAME_LENGTH)] | None] = Field(
        {}, max_length=limits.COVARIATES + 1, description="By covariate. An absent one is missing."
    )


class Scenario(Model):
    name: Name
    means: dict[Name, Annotated[dict[Name, Number], _OR_BY_VISIT]] | None = Field(
        None,
        description="By arm and endpoint: geometric means for lognormal, rates for binary and counts, "
        "restricted means for a time to an event, and for ordinal the chance of being higher than the "
        "control.",
    )
    shares: dict[Name, dict[Name, Annotated[list[Share], Field(max_length=limits.LEVELS)]]] = Field(
        {}, description="By ordinal endpoint and arm, in place of its mean: the share at each level."
    )
    data: (
        Annotated[list[DataRow], Field(max_length=limits.RESAMPLED_ROWS), few_faults(limits.RESAMPLED_ROWS)]
        | None
    ) = Field(None, description="Instead of `means`: participants to resample.")
    sd: dict[Name, Positive | dict[Name, Positive]] = Field(
        {}, description="By endpoint, for all arms or by arm. Default: the design's."
    )
    dispersion: dict[Name, Dispersion | dict[Name, Dispersion]] = Field(
        {}, description="By count, for all arms or by arm: k in the variance μ + k μ². It is 0 for Poisson."
    )
    exposure: dict[Name, Exposure | dict[Name, Exposure]] = Field(
        {}, description="By count, for all arms or by arm: the time at risk. Default: the design's."
    )
    correlation: list[Annotated[list[Number], Field(max_length=limits.ENDPOINTS)]] | None = Field(
        None,
        max_length=limits.ENDPOINTS,
        description="In the endpoints' order; of the underlying normal for binary. Default: the design's.",
    )
    degrees_of_freedom: Annotated[Number, Field(ge=2.1)] | None = Field(
        None, description="Heavy tails: Student's t, scaled to the same SD."
    )
    missing: dict[Name, Share | dict[Name, Share]] = Field(
        {}, description="The chance that a value is missing, by endpoint, for all arms or by arm."
    )
    drift: Drift | None = None
    added_arms: dict[Name, Headcount] = Field(
        {}, description="The design's arms that join late: after how many participants each does."
    )
    baseline: dict[Name, Influence] = Field(
        {}, max_length=limits.COVARIATES + 1, description="By covariate. Default: unrelated to the endpoints."
    )
    exclude_arms: dict[Name, Exclusion] = Field(
        {}, max_length=limits.BARRING_ARMS, description="By arm: the participants who cannot have it."
    )
    delay: dict[Name, Time] = Field({}, description="By endpoint: the time from enrolment to its value.")
    event_delay: dict[Name, Time] = Field(
        {}, description="By binary endpoint: the time to a 1, if that differs from `delay`."
    )
    dropout: Dropout | None = None
    deviations: Leaving | dict[Name, Leaving] | None = Field(
        None,
        description="The chance of a major protocol deviation, in all arms or by arm. It is unrelated to the "
        "outcomes, and matters only to a per-protocol design.",
    )
    visits: dict[Name, OverVisits] = Field(
        {},
        max_length=limits.ENDPOINTS,
        description="By endpoint that has visits: their correlation, and dropout.",
    )
    early_end: EarlyEnd | None = None
    recruiter: Recruiter | None = None
    recruitment_rate: Annotated[float, Field(ge=1e-3, le=1e3)] | None = Field(
        None,
        description="Participants per unit of time. Default: a day's share of `planned_per_week` if the "
        "design gives a `delay`, and otherwise 1.",
    )
    apply_lower_limit: bool = Field(True, description="False if `means` already allow for an assay's limits.")

    @model_validator(mode="after")
    def _with_shares(self) -> Self:
        """An arm with shares of its own is level with them."""
        if not self.shares or self.data is not None:
            return self
        means = {arm: dict(own) for arm, own in (self.means or {}).items()}
        for name, by_arm in self.shares.items():
            for arm in by_arm:
                means.setdefault(arm, {}).setdefault(name, 0.5)
        self.__dict__["means"] = means
        return self

    def settings(self, endpoint: str, arms: Sequence[str], field: str, default: float) -> list[float]:
        """By arm, from a field that is by endpoint."""
        return [for_arm(getattr(self, field).get(endpoint), arm, default) for arm in arms]


def for_arm(setting: float | Mapping[str, float] | None, arm: str, default: float) -> float:
    """One arm's value of a setting that is given for all arms or by arm."""
    if isinstance(setting, Mapping):
        return setting.get(arm, default)
    return default if setting is None else setting


def with_own_names(scenario: Scenario, trial: TrialDefinition) -> Scenario:
    """With each primary visit's mean and values under its endpoint's name."""
    if not repeated(trial):
        return scenario
    means = scenario.means and {arm: own_names(trial, own) for arm, own in scenario.means.items()}
    data = scenario.data and [
        row.model_copy(update={"values": own_names(trial, row.values)}) for row in scenario.data
    ]
    return scenario.model_copy(update={"means": means, "data": data})


def _at_planned_pace(scenario: Scenario, trial: TrialDefinition) -> Scenario:
    rate = scenario.recruitment_rate or per_day(trial)
    # Without a rate, a delay in days says nothing.
    delay = planned_delays(trial) if rate else {}
    return scenario.model_copy(update={"recruitment_rate": rate or 1.0, "delay": delay | scenario.delay})


def _with_visits(scenario: Scenario, trial: TrialDefinition) -> Scenario:
    """With every visit's own settings."""
    if not repeated(trial):
        return scenario
    scenario, drift = with_own_names(scenario, trial), scenario.drift
    baseline = {
        name: given.model_copy(
            update={
                "correlation": with_ties(trial, given.correlation, scenario.visits),
                "effects": at_every_visit(trial, given.effects),
            }
        )
        for name, given in scenario.baseline.items()
    }
    return scenario.model_copy(
        update={
            "means": scenario.means
            and {arm: at_every_visit(trial, own) for arm, own in scenario.means.items()},
            "sd": at_every_visit(trial, scenario.sd),
            "missing": at_every_visit(trial, scenario.missing),
            "delay": evenly_spaced(trial, scenario.delay),
            "drift": drift and drift.model_copy(update={"change": at_every_visit(trial, drift.change)}),
            "baseline": baseline,
            "exclude_arms": {
                arm: given.model_copy(update={"effects": at_every_visit(trial, given.effects)})
                for arm, given in scenario.exclude_arms.items()
            },
        }
    )


def delays_of(scenario: Scenario, trial: TrialDefinition) -> dict[str, float]:
    """By endpoint. Where there are any times, a window stands in for a delay that it leaves out."""
    has_horizon = any(family_of(endpoint).window(0) for endpoint in trial.endpoints)
    if not (scenario.delay or scenario.event_delay or scenario.dropout or has_horizon):
        return {}
    planned = {e.name: days_of(e) or family_of(e).planned_days for e in trial.endpoints}
    return {name: days for name, days in planned.items() if days} | scenario.delay


def scenario_faults(
    scenario: Scenario, trial: TrialDefinition, arms: Sequence[str], compared: Sequence[TrialDefinition] = ()
) -> Iterator[Fault]:
    """`arms` are those of every design that will be tried. Fields are relative to the scenario."""
    if (scenario.means is None) == (scenario.data is None):
        yield Fault(Message("give one of means and data", code="no_means"), "means")
        return
    if faults := list(over_visits_faults(scenario.visits, trial, arms)):
        yield from faults
        return
    scenario = _with_visits(_at_planned_pace(scenario, trial), trial)
    endpoints = {endpoint.name: endpoint for endpoint in trial.endpoints}
    if scenario.means is not None:
        faults = [
            *(
                [*share_faults(scenario.shares, endpoints, arms), *lacking_shares(scenario.shares, trial)]
                or _means_faults(scenario, trial, arms)
            ),
            *_setting_faults(scenario, endpoints, arms),
            *correlation_faults(scenario.correlation, len(trial.declared_endpoints), "correlation"),
        ]
    else:
        faults = list(_data_faults(scenario, trial, arms))
    yield from faults or _baseline_faults(scenario, [trial, *compared])

    yield from _dropout_faults(scenario, trial, arms)
    if scenario.drift and scenario.drift.over and scenario.drift.at:
        yield Fault(
            Message("give {`over`} for a steady drift or {`at`} for a step, and not both"), "drift.at"
        )
    if stray := next((arm for arm in scenario.added_arms if arm not in arms), None):
        yield Fault(unknown("arm", stray, arms), "added_arms")
    deviating = scenario.deviations if isinstance(scenario.deviations, dict) else {}
    if stray := next((arm for arm in deviating if arm not in arms), None):
        yield Fault(unknown("arm", stray, arms), "deviations")
    favoured = scenario.recruiter.favours if scenario.recruiter else []
    if stray := next((arm for arm in favoured if arm not in arms), None):
        yield Fault(unknown("arm", stray, arms), "recruiter.favours")
    settings: dict[str, Mapping[str, Any]] = {
        "sd": scenario.sd,
        **{field: getattr(scenario, field) for field in _OF_FAMILIES},
        "missing": scenario.missing,
        "delay": scenario.delay,
        "event_delay": scenario.event_delay,
        "drift.change": scenario.drift.change if scenario.drift else {},
    }
    for field, by_endpoint in settings.items():
        for name, setting in by_endpoint.items():
            if name not in endpoints:
                yield Fault(unknown_value(name, trial), field)
            elif field in _OF_FAMILIES and field not in family_of(endpoints[name]).scenario_fields:
                yield Fault(family_of(endpoints[name]).has_none, f"{field}.{name}")
            elif field == "sd" and not family_of(endpoints[name]).has_sd:
                yield Fault(family_of(endpoints[name]).has_none, f"sd.{name}")
            elif field == "event_delay" and not family_of(endpoints[name]).has_events:
                yield Fault(Message("only {a binary endpoint} has events; use delay"), f"event_delay.{name}")
            elif isinstance(setting, dict) and (stray := next((a for a in setting if a not in arms), None)):
                yield Fault(unknown("arm", stray, arms), f"{field}.{name}")


def joining_faults(scenario: Scenario, trial: TrialDefinition) -> Iterator[Fault]:
    """Why a design cannot begin without the scenario's added arms."""
    first, name = [arm for arm in trial.arms if arm.name not in scenario.added_arms], quoted(trial.name)
    if len(first) == len(trial.arms):
        return
    if not (algorithm_of(trial).burn_in or trial.max_arms):
        yield Fault(
            Message(
                "{name} plans its stages or rounds with every arm; give it {`max_arms`}, under "
                "{'staged'} or {'concurrent'}",
                name=name,
            ),
            "added_arms",
        )
    elif len(first) < 2 or any(arm.control and arm.name in scenario.added_arms for arm in trial.arms):
        yield Fault(f"{name} must begin with at least two arms, and with its control", "added_arms")


def _dropout_faults(scenario: Scenario, trial: TrialDefinition, arms: Sequence[str]) -> Iterator[Fault]:
    if scenario.dropout is None:
        return
    if not any(delays_of(scenario, trial).values()):
        yield Fault(
            "no one can leave before a value that comes at once; give a delay, or use missing", "dropout"
        )
    by_arm = scenario.dropout.share if isinstance(scenario.dropout.share, dict) else {}
    if stray := next((arm for arm in by_arm if arm not in arms), None):
        yield Fault(unknown("arm", stray, arms), "dropout.share")


def _baseline_faults(scenario: Scenario, designs: list[TrialDefinition]) -> Iterator[Fault]:
    """For a scenario that has no others. Each design may have covariates of its own, or none."""
    if scenario.means is None and (unfit := list(resampling_faults(designs))):
        yield from unfit
        return
    baseline = scenario.baseline
    for design in designs:
        baseline = with_sites(baseline, design)
    known = list(dict.fromkeys(c.name for design in designs for c in (*design.baseline, *factors_of(design))))
    if known and (stray := next((name for name in baseline if name not in known), None)):
        yield Fault(unknown("covariate", stray, known), "baseline")
        return
    for design in designs:
        if scenario.means is None:
            faults = resampled_faults(design, [(row.arm, row.baseline) for row in scenario.data or []])
        else:
            between = scenario.correlation or designs[0].correlation
            correlation = whole_correlation(designs[0], between, scenario.visits).tolist()
            faults = influence_faults(baseline, design, scenario.means, correlation)
        found = list(faults)
        if scenario.means is not None and not found:
            found = list(barring_faults(baseline, scenario.exclude_arms, design, scenario.means))
        if found:
            yield from found
            return
        baseline = spelt_out(baseline, designs[0])


def _means_faults(scenario: Scenario, trial: TrialDefinition, arms: Sequence[str]) -> Iterator[Fault]:
    endpoints = {endpoint.name: endpoint for endpoint in trial.endpoints}
    means, drift = scenario.means or {}, scenario.drift.change if scenario.drift else {}
    if stray := next((arm for arm in means if arm not in arms), None):
        yield Fault(unknown("arm", stray, arms), "means")
    for arm in arms:
        if arm not in means:
            yield Fault(f"lacks arm {quoted(arm)}; give its mean on every endpoint", "means")
            continue
        if stray := next((name for name in means[arm] if name not in endpoints), None):
            yield Fault(unknown_value(stray, trial), f"means.{arm}")
        for name, endpoint in endpoints.items():
            mean, where = means[arm].get(name), f"means.{arm}.{name}"
            if mean is None:
                yield Fault(f"lacks endpoint {quoted(name)}; give its mean", f"means.{arm}")
            elif family_of(endpoint).has_sd and not for_arm(scenario.sd.get(name), arm, endpoint.sd or 0):
                yield Fault(f"the design declares none, so give one for {quoted(arm)}", f"sd.{name}")
            elif objection := family_of(endpoint).mean_objection(mean):
                yield Fault(objection, where)
            elif not math.isnan(change := for_arm(drift.get(name), arm, math.nan)) and (
                objection := family_of(endpoint).drift_objection(mean, change, arm)
            ):
                yield Fault(objection, f"drift.change.{name}")


def _setting_faults(
    scenario: Scenario, endpoints: dict[str, Endpoint], arms: Sequence[str]
) -> Iterator[Fault]:
    for name, endpoint in endpoints.items():
        for field in (family := family_of(endpoint)).scenario_fields:
            given = (for_arm(getattr(scenario, field).get(name), arm, math.nan) for arm in arms)
            objections = {family.setting_objection(field, None if math.isnan(x) else x) for x in given}
            yield from (Fault(objection, f"{field}.{name}") for objection in sorted(filter(None, objections)))


def _data_faults(scenario: Scenario, trial: TrialDefinition, arms: Sequence[str]) -> Iterator[Fault]:
    endpoints = {endpoint.name: endpoint for endpoint in trial.endpoints}
    modelled = ("sd", "shares", "correlation", "degrees_of_freedom", "drift", "baseline", "recruiter")
    for field in (*modelled, "exclude_arms", *_OF_FAMILIES):
        if getattr(scenario, field):
            yield Fault("resampled data brings its own distribution; remove this, or give means", field)
    lacking = {arm: set(endpoints) for arm in arms}
    for index, row in enumerate(scenario.data or []):
        if row.arm not in lacking:
            yield Fault(unknown("arm", row.arm, arms), f"data[{index}].arm")
            return
        for name, value in row.values.items():
            if name not in endpoints:
                yield Fault(unknown_value(name, trial), f"data[{index}].values")
                return
            try:
                if accepted(endpoints[name], value) is not None:
                    lacking[row.arm].discard(name)
            except ValueError as error:
                yield Fault(str(error), f"data[{index}].values.{name}")
                return
    for arm, names in lacking.items():
        if names:
            yield Fault(f"arm {quoted(arm)} has no value of {quoted(min(names))} to resample", "data")


def with_assumptions(scenario: Scenario, trial: TrialDefinition) -> Scenario:
    """Fill in what the scenario leaves to the design, so that every compared design meets the same world."""
    scenario = _with_visits(_at_planned_pace(scenario, trial), trial)
    scenario = scenario.model_copy(update={"delay": delays_of(scenario, trial)})
    if scenario.means is None:
        return scenario
    sd = {
        endpoint.name: {
            arm: for_arm(scenario.sd.get(endpoint.name), arm, endpoint.sd or math.nan)
            for arm in scenario.means
        }
        for endpoint in trial.endpoints
        if endpoint.sd or endpoint.name in scenario.sd
    }
    drift = scenario.drift
    if drift and drift.over is None and drift.at is None:
        drift = drift.model_copy(update={"over": trial.max_participants})
    correlation = scenario.correlation or trial.correlation or _identity(len(trial.declared_endpoints))
    return scenario.model_copy(
        update={
            "sd": sd,
            "correlation": correlation,
            "drift": drift,
            "baseline": spelt_out(with_sites(scenario.baseline, trial), trial),
        }
    )


def _identity(size: int) -> list[list[float]]:
    return [[float(row == column) for column in range(size)] for row in range(size)]
