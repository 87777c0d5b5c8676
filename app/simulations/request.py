"""What to simulate, and the checks that come before any work."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field, ValidationError

from app import limits
from app.design.checks import checked
from app.design.definition import TrialDefinition
from app.design.fields import Model, faults_of
from app.engine.algorithms.registry import ALGORITHMS
from app.errors import Fault, Invalid, TooLarge, quoted
from app.simulations.scenario import Scenario, scenario_faults


class SimulationRequest(Model):
    trial: TrialDefinition
    scenarios: list[Scenario] = Field(min_length=1, max_length=limits.SCENARIOS)
    runs: int = Field(1_000, ge=1, le=limits.RUNS, description="For each design and scenario.")
    seed: int = Field(0, ge=0, lt=2**53)
    compare: list[TrialDefinition] = Field(
        [], max_length=limits.COMPARED_DESIGNS, description="More designs, with the same endpoints."
    )
    equal_allocation: bool | None = Field(
        None, description="Add `trial` under equal allocation as a benchmark. Default: if `compare` is given."
    )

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
    trial = _checked_at("trial", request.trial)
    compare = [_checked_at(f"compare[{index}]", other) for index, other in enumerate(request.compare)]
    request = request.model_copy(update={"trial": trial, "compare": compare})
    if faults := list(_faults(request)):
        raise Invalid(faults)
    _check_size(request)
    return request


def variant(definition: TrialDefinition, note: str, **changes: Any) -> TrialDefinition:
    name = f"{definition.name[: limits.NAME_LENGTH - len(note) - 3]} ({note})"
    return definition.model_copy(update={"name": name, **changes})


def _with_equal_allocation(trial: TrialDefinition) -> TrialDefinition:
    # A calibrated threshold, like an algorithm's own rule, holds only for the sampling that it was made for.
    stopping = str(trial.stopping)
    same_rule = ALGORITHMS["uniform"].rules.get(stopping) is ALGORITHMS[trial.algorithm].rules[stopping]
    stopping = stopping if same_rule and not trial.calibration else "mixture"
    return variant(trial, "equal allocation", algorithm="uniform", stopping=stopping, calibration=None)


def _within(field: str, fault: Fault) -> Fault:
    return replace(fault, field=f"{field}.{fault.field}" if fault.field else field)


def _checked_at(field: str, definition: TrialDefinition) -> TrialDefinition:
    try:
        return checked(definition)
    except Invalid as error:
        raise Invalid([_within(field, fault) for fault in error.faults]) from None


def _faults(request: SimulationRequest) -> Iterator[Fault]:
    def measured(definition: TrialDefinition) -> list[tuple[str, str, float | None]]:
        return [(endpoint.name, endpoint.type, endpoint.lower_limit) for endpoint in definition.endpoints]

    names = [design.name for design in request.designs]
    for index, other in enumerate(request.compare):
        if measured(other) != measured(request.trial):
            message = "must have the names, types and lower limits of the first design's, in the same order"
            yield Fault(message, f"compare[{index}].endpoints")
        if names.count(other.name) > 1:
            yield Fault("another design has this name; give each its own", f"compare[{index}].name")

    arms = list(dict.fromkeys(arm for design in request.designs for arm in design.arm_names))
    for index, scenario in enumerate(request.scenarios):
        where = f"scenarios[{index}]"
        if any(scenario.name == earlier.name for earlier in request.scenarios[:index]):
            yield Fault(f"{quoted(scenario.name)} is there twice; give each its own name", f"{where}.name")
        yield from (_within(where, fault) for fault in scenario_faults(scenario, request.trial, arms))


def workload(request: SimulationRequest) -> list[tuple[TrialDefinition, int]]:
    """Each design, with the number of runs that it is expected to take."""
    return [(design, request.runs * len(request.scenarios)) for design in request.designs]


def _check_size(request: SimulationRequest) -> None:
    work = [(runs * len(design.arms), design.max_participants) for design, runs in workload(request)]
    for what, size, limit in (
        ("runs × arms", sum(size for size, _ in work), limits.SIMULATED_ARMS),
        ("runs × arms × max_participants", sum(size * cap for size, cap in work), limits.SIMULATED_WORK),
    ):
        if size > limit:
            raise TooLarge(
                f"{what}, over all designs and scenarios, comes to {size:,} and may be {limit:,}; "
                f"use at most {request.runs * limit // size:,} runs, or fewer scenarios"
            )
