"""Finding the lowest threshold whose false-claim rate is shown, by simulation, to be at most δ."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from app.design.definition import Calibration, TrialDefinition
from app.design.translate import translate
from app.engine.stopping.mixture import mixture_threshold
from app.simulations.report import CalibrationReport, ThresholdTried
from app.simulations.runs.bench import Bench
from app.simulations.scenarios.hard import hard_scenarios
from app.simulations.scenarios.population import population_of
from app.simulations.scenarios.scenario import Scenario
from app.simulations.studies.request import variant

_STEPS_PER_UNIT = 20
# Where the confirmation tries, above the search's threshold, in relative standard errors of a rate of δ.
_RUNGS = (4, 2, 0)


def calibrated(trial: TrialDefinition, calibration: Calibration) -> TrialDefinition:
    return variant(trial, "calibrated", stopping="calibrated", calibration=calibration)


def calibrate(
    bench: Bench, trial: TrialDefinition, given: Sequence[Scenario], study: str
) -> CalibrationReport:
    typical = np.mean([population_of(trial, scenario).true_means(0) for scenario in given], axis=(0, 1))
    hard, proven = hard_scenarios(trial, typical), mixture_threshold(translate(trial))
    scenarios = [*given, *hard]
    draft = Calibration(
        study=study,
        design=trial.fingerprint(),
        threshold=proven,
        scenarios=[scenario.name for scenario in scenarios],
        runs=bench.runs,
        false_claim_bound=1,
        rules_version=trial.rules_version,
    )
    search = _Tests(bench, trial, draft)
    scenarios.sort(key=lambda scenario: -search.pilot(proven / 3, scenario))
    lowest = _lowest_threshold(search, scenarios, 2 * proven)

    # The search stops on a lucky result, so a fresh test of its threshold alone would fail half the time.
    # Testing from above until the first failure keeps the 95%: to accept any bad threshold, the first bad
    # one in the sequence must pass. One of its scenarios is then truly above δ, and passes 5% of the time.
    confirmation, found = _Tests(bench, trial, draft), None
    for threshold in [] if lowest is None else _rungs(lowest, proven, trial.delta, bench.runs):
        if not all(confirmation.passes(threshold, s, f"confirmation {threshold}") for s in scenarios):
            break
        bound = max(tried.false_claim_bound for tried in confirmation.tried[-len(scenarios) :])
        found = draft.model_copy(update={"threshold": threshold, "false_claim_bound": bound})
    return CalibrationReport(
        calibration=found,
        proven_threshold=proven,
        hard_scenarios={scenario.name: scenario.means or {} for scenario in hard},
        search=search.tried,
        confirmation=confirmation.tried,
    )


class _Tests:
    def __init__(self, bench: Bench, trial: TrialDefinition, draft: Calibration) -> None:
        self._bench, self._trial, self._draft = bench, trial, draft
        self.tried: list[ThresholdTried] = []

    def pilot(self, threshold: float, scenario: Scenario) -> float:
        """A rough rate. With the hardest scenario first, the others seldom need a search of their own."""
        runs = math.ceil(self._bench.runs / 5)
        return self._bench.trial(self._at(threshold), scenario, "pilot", runs=runs).false_claim_rate

    def passes(self, threshold: float, scenario: Scenario, purpose: str = "search") -> bool:
        report = self._bench.trial(self._at(threshold), scenario, purpose)
        self.tried.append(
            ThresholdTried(
                threshold=threshold,
                scenario=scenario.name,
                false_claim_rate=report.false_claim_rate,
                false_claim_rate_error=report.false_claim_rate_error,
                false_claim_bound=report.false_claim_bound,
            )
        )
        return report.false_claim_bound <= self._trial.delta

    def _at(self, threshold: float) -> TrialDefinition:
        return calibrated(self._trial, self._draft.model_copy(update={"threshold": threshold}))


def _lowest_threshold(search: _Tests, scenarios: Sequence[Scenario], highest: float) -> float | None:
    grid = [step / _STEPS_PER_UNIT for step in range(1, math.ceil(highest * _STEPS_PER_UNIT) + 1)]
    place = 0
    for scenario in scenarios:
        if not search.passes(grid[place], scenario):
            place = bisect_left(grid, True, place + 1, key=lambda value: search.passes(value, scenario))
            if place == len(grid):
                return None
    return grid[place]


def _rungs(lowest: float, proven: float, delta: float, runs: int) -> list[float]:
    # A rate falls by about a factor of e for each unit of threshold.
    error = math.sqrt((1 - delta) / (delta * runs))
    return sorted({round(min(lowest + k * error, max(lowest, proven)), 2) for k in _RUNGS}, reverse=True)
