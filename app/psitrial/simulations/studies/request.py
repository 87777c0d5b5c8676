"""What to simulate, and the checks that come before any work."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError

from psitrial import limits
from psitrial.definition.checks import check_version, checked
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import MOST_FAULTS, Headcount, Model, Name, faults_of, few_faults
from psitrial.definition.stored import Stored
from psitrial.definition.translate import method_of, translate
from psitrial.errors import Fault, Invalid, Message, TooLarge, quoted, unknown
from psitrial.simulations.runs.run import simulated_design
from psitrial.simulations.scenarios.hard import patterns
from psitrial.simulations.scenarios.offered import nothing_works
from psitrial.simulations.scenarios.scenario import Scenario, joining_faults, scenario_faults, with_own_names
from psitrial.simulations.studies.search import heats
from psitrial.simulations.studies.search.layouts import FEWEST_IN_A_STAGE, Layouts


class Sizing(Model):
    probability: float = Field(gt=0, lt=1, description="Of certifying, in every scenario.")
    up_to: Headcount | None = Field(None, description="The largest size to try. Default: four times the cap.")
    scenarios: list[Name] | None = Field(
        None, min_length=1, max_length=limits.SCENARIOS, description="Those to size for. Default: all."
    )

    def sizes(self, trial: TrialDefinition) -> range:
        """The sizes that end on a whole cohort; with planned looks, those that the last look can have."""
        design = simulated_design(trial)
        largest = self.up_to or min(4 * trial.max_participants, limits.PARTICIPANTS)
        return design.schedule.sample_sizes(design, largest)


class Search(Model):
    power: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="Find small designs that meet the goal this often. Default: find the most powerful."
    )
    budget: Headcount | None = Field(
        None, description="The largest size. Default: the design's or, with `power`, four times that."
    )
    scenarios: list[Name] | None = Field(
        None,
        min_length=1,
        max_length=limits.SCENARIOS,
        description="Those in which power counts. Default: all in which some arm works.",
    )

    def largest(self, trial: TrialDefinition) -> int:
        return self.budget or min((4 if self.power else 1) * trial.max_participants, limits.PARTICIPANTS)

    def for_power(self, trial: TrialDefinition, scenarios: Sequence[Scenario]) -> list[str]:
        named = (each for each in scenarios if not self.scenarios or each.name in self.scenarios)
        return [each.name for each in named if not nothing_works(trial, each)]


class SimulationRequest(Stored):
    trial: TrialDefinition
    scenarios: Annotated[
        list[Scenario], Field(min_length=1, max_length=limits.SCENARIOS), few_faults(limits.SCENARIOS)
    ]
    runs: int = Field(1_000, ge=1, le=limits.RUNS, description="For each design and scenario.")
    seed: int = Field(0, ge=0, lt=2**53)
    compare: list[TrialDefinition] = Field(
        [], max_length=limits.COMPARED_DESIGNS, description="More designs, with the same endpoints."
    )
    equal_allocation: bool | None = Field(
        None, description="Add `trial` under equal allocation as a benchmark. Default: if `compare` is given."
    )

    sizing: Sizing | None = Field(
        None, description="Find the smallest `max_participants`, or scale of `looks`, for `trial`."
    )
    search: Search | None = Field(
        None, description="Find better `looks`, `spending`, `futility`, ratios and `keep` for `trial`."
    )
    calibrate: bool = Field(False, description="Find a threshold for `stopping: calibrated`, for `trial`.")
    rules_version: int | None = Field(
        None, ge=1, description="To repeat an earlier study. Default: the latest."
    )

    @classmethod
    def stored(cls, text: str) -> Self:
        """As it was admitted. One that names no version is from before there were any others."""
        request = cls.restored(json.loads(text))
        return request.under(request.rules_version or 1)

    def under(self, rules_version: int | None) -> Self:
        """All its designs run under one version, which is spelt out."""
        version = rules_version or self.trial.rules_version
        trial, *compare = (design.under(version) for design in (self.trial, *self.compare))
        return self.model_copy(update={"trial": trial, "compare": compare, "rules_version": version})

    @property
    def arm_names(self) -> list[str]:
        return list(dict.fromkeys(arm for design in self.designs for arm in design.arm_names))

    @property
    def designs(self) -> list[TrialDefinition]:
        benchmark = bool(self.compare) if self.equal_allocation is None else self.equal_allocation
        return [self.trial, *self.compare, *([_with_equal_allocation(self.trial)] if benchmark else [])]


def parse_request(document: Any) -> SimulationRequest:
    """A checked request from parsed JSON."""
    try:
        return checked_request(SimulationRequest.model_validate(document))
    except ValidationError as error:
        raise Invalid(faults_of(error.errors())) from None


def checked_request(request: SimulationRequest) -> SimulationRequest:
    """The request with its designs' defaults spelt out. Raises Invalid or TooLarge."""
    request = request.under(request.rules_version)
    check_version(request.trial)
    trial = _checked_at("trial", request.trial)
    compare = [_checked_at(f"compare[{index}]", other) for index, other in enumerate(request.compare)]
    scenarios = [with_own_names(scenario, trial) for scenario in request.scenarios]
    request = request.model_copy(update={"trial": trial, "compare": compare, "scenarios": scenarios})
    if faults := [*islice(_faults(request), MOST_FAULTS), *_search_faults(request)]:
        raise Invalid(faults)
    if request.search and (faults := list(_design_search_faults(request, request.search))):
        raise Invalid(faults)
    _check_size(request)
    return request


def variant(definition: TrialDefinition, note: str, **changes: Any) -> TrialDefinition:
    name = f"{definition.name[: limits.NAME_LENGTH - len(note) - 3]} ({note})"
    return definition.model_copy(update={"name": name, **changes})


def _with_equal_allocation(trial: TrialDefinition) -> TrialDefinition:
    return variant(trial, "equal allocation", **method_of(trial).equally_allocated(trial, translate(trial)))


def _within(field: str, fault: Fault) -> Fault:
    return replace(fault, field=f"{field}.{fault.field}" if fault.field else field)


def _checked_at(field: str, definition: TrialDefinition) -> TrialDefinition:
    try:
        return checked(definition)
    except Invalid as error:
        raise Invalid([_within(field, fault) for fault in error.faults]) from None


def _faults(request: SimulationRequest) -> Iterator[Fault]:
    def measured(definition: TrialDefinition) -> list[tuple[object, ...]]:
        return [
            (e.name, e.type, e.lower_limit, e.upper_limit, *(getattr(e, f) for f in family_of(e).own_fields))
            for e in definition.endpoints
        ]

    names = [design.name for design in request.designs]
    for index, other in enumerate(request.compare):
        if measured(other) != measured(request.trial):
            message = "must have the names, types and lower limits of the first design's, in the same order"
            yield Fault(message, f"compare[{index}].endpoints")
        if names.count(other.name) > 1:
            yield Fault("another design has this name; give each its own", f"compare[{index}].name")

    alike = [other for other in request.compare if measured(other) == measured(request.trial)]
    for index, scenario in enumerate(request.scenarios):
        where = f"scenarios[{index}]"
        if any(scenario.name == earlier.name for earlier in request.scenarios[:index]):
            yield Fault(f"{quoted(scenario.name)} is there twice; give each its own name", f"{where}.name")
        yield from (
            _within(where, fault)
            for fault in scenario_faults(scenario, request.trial, request.arm_names, alike)
        )
        for design in request.designs:
            yield from (_within(where, fault) for fault in joining_faults(scenario, design))


def _search_faults(request: SimulationRequest) -> Iterator[Fault]:
    trial = request.trial
    if request.sizing:
        names = [scenario.name for scenario in request.scenarios]
        for name in request.sizing.scenarios or ():
            if name not in names:
                yield Fault(unknown("scenario", name, names), "sizing.scenarios")
        if request.calibrate or trial.calibration:
            yield Fault("a calibration holds for one size; size without it first, then calibrate", "sizing")
        elif translate(trial).rule.guarantee not in ("proven", "large-sample"):
            yield Fault(f"stopping {trial.stopping!r} never certifies; use a rule with a guarantee", "sizing")
        elif not (sizes := request.sizing.sizes(trial)):
            yield Fault(f"must be at least {sizes.start:,}, the first cohort", "sizing.up_to")
    if request.calibrate:
        fewest = math.ceil(math.log(0.05) / math.log1p(-trial.delta))
        if objection := method_of(trial).calibration_objection(translate(trial)):
            yield Fault(objection, "calibrate")
        elif request.runs < fewest:
            yield Fault(f"to show a rate below delta takes at least {fewest:,}; 50 / delta is better", "runs")


def _design_search_faults(request: SimulationRequest, search: Search) -> Iterator[Fault]:
    """Of a request that is otherwise sound."""
    trial, names = request.trial, [scenario.name for scenario in request.scenarios]
    if objection := method_of(trial).search_objection():
        yield Fault(objection, "search")
    elif request.sizing or len(request.designs) > 1:
        yield Fault("is a study of its own; size or compare designs in another", "search")
    elif strangers := [name for name in search.scenarios or () if name not in names]:
        yield Fault(unknown("scenario", strangers[0], names), "search.scenarios")
    elif not search.for_power(trial, request.scenarios):
        yield Fault("needs a scenario in which an arm works, or there is no power to gain", "search")
    else:
        layouts, largest = Layouts(trial), search.largest(trial)
        sizes = {largest, min(trial.max_participants, largest)} if search.power else {largest}
        if not any(layouts.design(layout, size) for size in sorted(sizes) for layout in layouts.first()):
            if any(layouts.allowed(layout, largest) for layout in layouts.first()):
                why = "exact tests of so many take too long; lower it, or search for the size"
            elif trial.min_participants:
                why = (
                    f"each arm needs {FEWEST_IN_A_STAGE}, and the trial {trial.min_participants:,}; raise it"
                )
            else:
                why = f"each arm needs {FEWEST_IN_A_STAGE}; raise it"
            yield Fault(f"no design of up to {largest:,} can be searched: {why}", "search.budget")


def workload(request: SimulationRequest) -> list[tuple[int, int, int]]:
    """The runs that the study is expected to take, as (runs, arms, max_participants)."""
    trial, scenarios = request.trial, len(request.scenarios)
    work = [(scenarios, len(design.arms), design.max_participants) for design in request.designs]
    if request.sizing:
        sizes = request.sizing.sizes(trial)
        searched = len(request.sizing.scenarios or request.scenarios) * len(sizes).bit_length()
        work.append((scenarios + searched, len(trial.arms), sizes[-1]))
    if search := request.search:
        hoped = len(search.for_power(trial, request.scenarios))
        passes = heats.passes(hoped, scenarios - hoped, sizes=search.power is not None)
        work.append((passes + heats.FINALISTS * scenarios, len(trial.arms), search.largest(trial)))
    if request.calibrate:
        # A search and up to three confirmations of each scenario, and a few bisections.
        passes = 4 * (scenarios + len(list(patterns(trial)))) + scenarios + 20
        # The correlations, and more runs for the worst scenarios.
        passes += passes // 2
        work.append((passes, len(trial.arms), trial.max_participants))
    return [(passes * request.runs, arms, cap) for passes, arms, cap in work]


def _check_size(request: SimulationRequest) -> None:
    work = [(runs * arms, cap) for runs, arms, cap in workload(request)]
    for what, size, limit in (
        ("runs × arms", sum(size for size, _ in work), limits.SIMULATED_ARMS),
        (
            Message("runs × arms × {max_participants}"),
            sum(size * cap for size, cap in work),
            limits.SIMULATED_WORK,
        ),
    ):
        if size > limit:
            raise TooLarge(
                Message(
                    "{what}, over the whole study, comes to {size:,} and may be {limit:,}; use at most "
                    "{runs:,} runs, or fewer scenarios",
                    code="study_too_large",
                    what=what,
                    size=size,
                    limit=limit,
                    runs=request.runs * limit // size,
                )
            )
