"""The few scenarios that every design should be tried on: the null, and the least favourable ones."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.events import event_measures
from psitrial.definition.families.registry import family_of
from psitrial.definition.translate import problem_of, translate
from psitrial.definition.wording import quantities
from psitrial.errors import Invalid
from psitrial.simulations.scenarios.hard import Pattern, hard_scenarios
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.renaming import Renaming
from psitrial.simulations.scenarios.scenario import Scenario, scenario_faults

_NULL, _EDGE = "Null: ", "Least favourable: "
_MOST = 6
# They take these from the author's first scenario, so that durations can be compared.
_TIMING = ("delay", "event_delay", "recruitment_rate", "visits")
_OF_COUNTS = ("dispersion", "exposure")


class Offered(NamedTuple):
    scenario: Scenario
    is_null: bool


def is_offered(name: str) -> bool:
    """Such a scenario tests the guarantee. No one expects power in it."""
    return name.startswith((_NULL, _EDGE))


def is_least_favourable(name: str) -> bool:
    return name.startswith(_EDGE)


def nothing_works(definition: TrialDefinition, scenario: Scenario) -> bool:
    """Whether there is nothing for the trial to find, so that it has no power to speak of."""
    if is_offered(scenario.name):
        return True
    truth = population_of(definition, scenario).truth(translate(definition), definition.max_participants)
    if definition.dose_response:
        return truth.is_flat
    return not any(good for arm, good in zip(definition.arms, truth.good, strict=True) if not arm.control)


def content(scenario: Scenario, renaming: Renaming | None = None) -> object:
    """What it says, without its name or the last digits of its numbers. Equal for scenarios that agree."""

    def rounded(value: Any) -> object:
        if isinstance(value, dict):
            return {key: rounded(part) for key, part in value.items()}
        if isinstance(value, list):
            return [rounded(part) for part in value]
        return f"{round(value, 12) + 0.0:.9g}" if isinstance(value, int | float) else value

    document = scenario.model_dump(exclude={"name"}, warnings=False)
    return rounded(renaming.in_scenario(document) if renaming else document)


def with_offered_for(designs: Mapping[str, TrialDefinition], scenarios: Sequence[Scenario]) -> list[Scenario]:
    """With each design's own null and least favourable cases, if there are such. Designs go by a letter."""
    own, found = [each for each in scenarios if not is_offered(each.name)], list(scenarios)
    kinds = {each.name.startswith(_NULL) for each in scenarios if is_offered(each.name)}
    for letter, design in designs.items() if own and kinds else ():
        for scenario, is_null in offered_scenarios(design, own):
            if is_null in kinds and content(scenario) not in map(content, found):
                name = f"{scenario.name[: limits.NAME_LENGTH - 8]} (for {letter})"
                found.append(scenario.model_copy(update={"name": name}))
    return found[: limits.SCENARIOS]


def offered_scenarios(definition: TrialDefinition, own: Sequence[Scenario]) -> list[Offered]:
    """What a pattern leaves free stays near the first of `own`. None has the name of one of those."""
    typical = population_of(definition, own[0]).true_means(0).mean(axis=0)
    timing = {name: getattr(own[0], name) for name in (*_TIMING, *_OF_COUNTS)}
    controls = {arm.name for arm in definition.arms if arm.control} or set(definition.arm_names)
    shares = {
        e: {arm: by_arm[arm] for arm in controls & by_arm.keys()} for e, by_arm in own[0].shares.items()
    }
    kept = timing | {
        "shares": {endpoint: by_arm for endpoint, by_arm in shares.items() if by_arm},
        "apply_lower_limit": not any(endpoint.is_censored for endpoint in definition.endpoints),
    }
    names, found = {scenario.name for scenario in own}, []
    for pattern in _patterns(definition):
        name = pattern.name[: limits.NAME_LENGTH]
        if name not in names:
            with suppress(Invalid):  # no means can be so
                scenario = hard_scenarios(definition, typical, [pattern])[0]
                scenario = scenario.model_copy(update={"name": name, **kept})
                scenario = _with_shares_on_edge(definition, scenario, pattern)
                if not any(scenario_faults(scenario, definition, definition.arm_names)):
                    found.append(Offered(scenario, name.startswith(_NULL)))
                    names.add(name)
    return found[: min(_MOST, limits.SCENARIOS - len(own))]


def _with_shares_on_edge(definition: TrialDefinition, scenario: Scenario, pattern: Pattern) -> Scenario:
    """Where the pattern fixes the share that reaches a level, each candidate's levels are scaled to it."""
    problem, shares = problem_of(definition), {name: dict(each) for name, each in scenario.shares.items()}
    control = next((arm.name for arm in definition.arms if arm.control), None)
    for k, slack in pattern.slacks.items():
        constraint = definition.constraints[k]
        if constraint.from_level is None or not (by_arm := shares.get(str(constraint.endpoint))):
            continue
        family = family_of(event_measures(definition)[problem.constrained[k]].endpoint)
        reaches = np.linspace(0, 1, len(family.levels)) > family.coded(constraint.from_level) - 1e-9
        edge = float(problem.limit[k] + problem.side[k] * slack)
        for arm in (name for name in definition.arm_names if name != control):
            usual = np.maximum(by_arm[control or arm], 1e-12) / sum(by_arm[control or arm])
            now = usual @ reaches
            share = np.clip(now * np.exp(edge) if constraint.scale else edge + now * problem.versus[k], 0, 1)
            by_arm[arm] = (usual * np.where(reaches, share / now, (1 - share) / (usual @ ~reaches))).tolist()
    return scenario.model_copy(update={"shares": shares})


def _patterns(definition: TrialDefinition) -> Iterator[Pattern]:
    problem, measures = problem_of(definition), quantities(definition)
    candidates = sum(not arm.control for arm in definition.arms)
    level, ties = np.zeros(candidates), dict.fromkeys(range(len(problem.compared)), 0.0)
    edges = dict(enumerate((-problem.tolerance).tolist()))
    benefits = {k: edges[k] for k, c in enumerate(definition.constraints) if c.versus or c.side > 0}
    if definition.dose_response:
        yield Pattern(f"{_NULL}the response is flat", level, ties, {}, flat=True)
        benefits = {}
    else:
        yield Pattern(_NULL + ("no arm works" if benefits else "no arm differs"), level, ties, benefits)

    if candidates > 1 and problem.margin.any() and not problem.comparison.alone:
        leader = np.floor(np.linspace(0, 1, candidates))
        yield Pattern(f"{_EDGE}one arm is a margin ahead", leader, dict(enumerate(problem.margin)), {})
    for k, constraint in enumerate(definition.constraints):
        if list(benefits) != [k]:
            name, miss = measures[problem.constrained[k]].name, "low" if constraint.side > 0 else "high"
            yield Pattern(f"{_EDGE}{name} is just too {miss}", level, ties, {k: edges[k]})
