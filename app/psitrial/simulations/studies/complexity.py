"""How hard a scenario is for any trial: its gaps, H, T*, best allocation and least mean size."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import Model
from psitrial.definition.translate import translate
from psitrial.engine.geometry.alternatives import Geometry
from psitrial.engine.geometry.complexity import Hardness, hardness
from psitrial.engine.goals.registry import GOALS
from psitrial.errors import Invalid, TooLarge
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.scenario import Scenario, for_arm, with_assumptions
from psitrial.simulations.scenarios.visits import whole_correlation
from psitrial.simulations.studies.request import SimulationRequest, checked_request


class ComplexityRequest(Model):
    trial: TrialDefinition
    scenario: Scenario


class ArmComplexity(BaseModel):
    name: str
    optimal: bool
    gap: float | None = Field(description="In SDs. Null if nothing about the arm is in doubt.")
    share: float | None = Field(description="Of the participants, in the allocation that attains T*.")


class Complexity(BaseModel):
    """For the exact question, without margins or tolerances. A tie makes the three figures null."""

    scenario: str
    problem: Literal["pareto", "constrained", "best-per-endpoint"]
    delta: float
    h: float | None = Field(description="The sum over arms of 1 / gap².")
    characteristic_time: float | None = Field(description="T*, at most 0.1% below its exact value.")
    lower_bound: float | None = Field(
        description="T* · log(1 / 2.4δ): on the mean size of any δ-correct trial that runs until it answers."
    )
    applies: bool = Field(description="Whether that also bounds this design in this scenario.")
    notes: list[str] = Field(description="Why it does not.")
    arms: list[ArmComplexity]


def complexity(request: ComplexityRequest) -> Complexity:
    """Raises Invalid or TooLarge."""
    trial = _checked_trial(request)
    scenario = with_assumptions(request.scenario, trial)
    found, notes = _hardness(trial, scenario), list(_reservations(trial, scenario))
    if math.isinf(found.characteristic_time):
        notes.append(
            "Arms tie, or one lies on a limit: no number of participants settles the exact question."
        )
    shares = [None] * len(trial.arms) if found.allocation is None else found.allocation.tolist()
    plain: Literal["pareto", "constrained"] = "constrained" if trial.constraints else "pareto"
    return Complexity(
        scenario=scenario.name,
        problem="best-per-endpoint" if GOALS[trial.goal].comparison.by_endpoint else plain,
        delta=trial.delta,
        h=_finite(found.h),
        characteristic_time=_finite(found.characteristic_time),
        lower_bound=_finite(found.lower_bound(trial.delta)),
        applies=not notes,
        notes=notes,
        arms=[
            ArmComplexity(name=name, optimal=optimal, gap=_finite(gap), share=share)
            for name, optimal, gap, share in zip(
                trial.arm_names, found.optimal.tolist(), found.gaps.tolist(), shares, strict=True
            )
        ],
    )


def lower_bound(trial: TrialDefinition, scenario: Scenario) -> float | None:
    """For a simulation's report: None where the bound does not apply or is too much work."""
    if any(_reservations(trial, scenario)):
        return None
    try:
        return _finite(_hardness(trial, scenario).lower_bound(trial.delta))
    except TooLarge:
        return None


def _checked_trial(request: ComplexityRequest) -> TrialDefinition:
    try:
        return checked_request(
            SimulationRequest(trial=request.trial, scenarios=[request.scenario], runs=1)
        ).trial
    except Invalid as error:
        raise Invalid(
            [
                replace(f, field=f.field and f.field.replace("scenarios[0]", "scenario", 1))
                for f in error.faults
            ]
        ) from None


def _sd_by_arm(trial: TrialDefinition, scenario: Scenario) -> list[list[float]]:
    return [
        [
            for_arm(scenario.sd.get(endpoint.name), arm, family_of(endpoint).planning_sd(endpoint))
            for endpoint in trial.endpoints
        ]
        for arm in trial.arm_names
    ]


def _hardness(trial: TrialDefinition, scenario: Scenario) -> Hardness:
    design, population = translate(trial), population_of(trial, scenario)
    correlation = design.correlation
    if scenario.correlation:
        correlation = whole_correlation(trial, scenario.correlation, scenario.visits)
        correlation *= np.outer(population.sign, population.sign)
    sd = np.max(_sd_by_arm(trial, scenario), axis=0)
    return hardness(design.problem, population.true_means(design.max_participants), sd, correlation)


def _reservations(trial: TrialDefinition, scenario: Scenario) -> Iterator[str]:
    design = translate(trial)
    problem = design.problem
    used = Geometry.of(problem, problem.sd[: design.endpoints], design.correlation).endpoints
    endpoints = [trial.endpoints[index] for index in used]
    if problem.margin.any() or problem.cover_margin.any() or problem.tolerance.any():
        yield "The design's margins or tolerances ask less than the exact question, so it may need far fewer."
    if design.goal.easier:
        yield design.goal.easier
    if design.algorithm.features:
        yield "A linear model lets arms learn from each other, so it may need fewer."
    if trial.safety_rules:
        yield "A safety rule may close arms, which leaves an easier question."
    yield from filter(None, dict.fromkeys(family_of(endpoint).unlike_gaussian for endpoint in endpoints))
    if np.ptp(_sd_by_arm(trial, scenario), axis=0)[used].any():
        yield "The SDs differ between arms, and the largest is used for all."
    censored = scenario.apply_lower_limit and any(endpoint.is_censored for endpoint in endpoints)
    if scenario.data is not None or scenario.degrees_of_freedom or scenario.drift or censored:
        yield "The scenario's values are not Gaussian with a fixed mean, and are treated as if they were."


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
