"""What a search compares designs on. The race and the report measure them alike."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import translate
from psitrial.engine.compiled import Records
from psitrial.engine.statuses import Status
from psitrial.simulations.report import Average, Chance, Performance
from psitrial.simulations.runs.summary import rate_error
from psitrial.simulations.scenarios.offered import is_least_favourable
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.scenario import Scenario


class Case(NamedTuple):
    """A scenario, and what it counts for. Every one counts for false claims."""

    scenario: Scenario
    for_power: bool
    for_size: bool  # a least favourable case only tests the guarantee, and no one expects it
    is_timed: bool
    good_arms: list[int]  # under `screen`, the candidates that there are to find


def cases_of(trial: TrialDefinition, scenarios: Sequence[Scenario], for_power: Sequence[str]) -> list[Case]:
    design, cases = translate(trial), []
    for scenario in scenarios:
        population, is_hoped = population_of(trial, scenario), scenario.name in for_power
        good = population.truth(design, design.max_participants).good
        screens = is_hoped and design.problem.comparison.alone and bool(trial.constraints)
        good_arms = [a for a, arm in enumerate(trial.arms) if screens and good[a] and not arm.control]
        is_expected = is_hoped or not is_least_favourable(scenario.name)
        cases.append(Case(scenario, is_hoped, is_expected, population.delayed, good_arms))
    return cases


class Sums:
    """Of one design's runs in one scenario."""

    def __init__(self, case: Case) -> None:
        self.case, self.runs = case, 0
        self._totals: Counter[str] = Counter()
        self._squares: Counter[str] = Counter()

    def add(self, records: Records) -> None:
        self.runs += len(records)
        columns = {name: records[name] for name in ("met", "right", "false_claim_ever", "duration")}
        columns["size"] = records["enrolled"].sum(axis=1)
        columns["all"] = (records["status"][:, self.case.good_arms] == Status.ACCEPTABLE.value).all(axis=1)
        for name, column in columns.items():
            self._totals[name] += column.sum().item()
            self._squares[name] += np.square(column.astype(np.float64)).sum().item()

    def chance(self, name: str) -> Chance:
        rate = self._totals[name] / self.runs
        return Chance(rate=rate, rate_error=rate_error(rate, self.runs), scenario=self.case.scenario.name)

    def average(self, name: str) -> Average:
        mean = self._totals[name] / self.runs
        variance = max(self._squares[name] - self.runs * mean * mean, 0) / max(self.runs - 1, 1)
        return Average(mean=mean, mean_error=math.sqrt(variance / self.runs))


def performance(design: TrialDefinition, sums: Sequence[Sums]) -> Performance:
    def rate(chance: Chance) -> float:
        return chance.rate

    hoped, expected = [s for s in sums if s.case.for_power], [s for s in sums if s.case.for_size]
    durations = [s.average("duration") for s in expected if s.case.is_timed]
    # With one good arm, finding all is the power again.
    finding_all = (s.chance("all") for s in hoped if len(s.case.good_arms) > 1)
    return Performance(
        power=min((s.chance("met") for s in hoped), key=rate),
        right=min((s.chance("right") for s in hoped), key=rate),
        finds_all=min(finding_all, key=rate, default=None),
        false_claim=max((s.chance("false_claim_ever") for s in sums), key=rate),
        expected_size=_mean([s.average("size") for s in expected]),
        max_participants=design.max_participants,
        duration=_mean(durations) if durations else None,
    )


def _mean(averages: Sequence[Average]) -> Average:
    """Each scenario has seeds of its own, so their errors are independent."""
    return Average(
        mean=sum(each.mean for each in averages) / len(averages),
        mean_error=math.hypot(*(each.mean_error for each in averages)) / len(averages),
    )
