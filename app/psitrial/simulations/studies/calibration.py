"""Finding the lowest threshold whose false-claim rate is shown, by simulation, to be at most δ."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fingerprint import fingerprint
from psitrial.definition.parts.stopping import Calibration
from psitrial.definition.translate import translate
from psitrial.methods.anytime.stopping.mixture import mixture_threshold
from psitrial.simulations.report import CalibrationReport, ThresholdTried
from psitrial.simulations.runs.bench import Bench
from psitrial.simulations.runs.summary import rate_error, upper_bound
from psitrial.simulations.scenarios.hard import hard_correlations, hard_scenarios
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.scenario import Scenario
from psitrial.simulations.studies.request import variant

_STEPS_PER_UNIT = 20
# Scenarios with at least this share of the worst rate decide the threshold, and get so many times the runs.
_NEAR_WORST, _MORE_RUNS = 0.5, 4
# A rate so many of its standard errors below δ passes its test about nine times in ten.
_HEADROOM = 3.5


class _Rung(NamedTuple):
    threshold: float
    closer: frozenset[str]  # the scenarios that get more runs


def calibrated(trial: TrialDefinition, calibration: Calibration) -> TrialDefinition:
    return variant(trial, "calibrated", stopping="calibrated", calibration=calibration)


def calibrate(
    bench: Bench, trial: TrialDefinition, given: Sequence[Scenario], study: str
) -> CalibrationReport:
    typical = np.mean([population_of(trial, scenario).true_means(0) for scenario in given], axis=(0, 1))
    hard, proven = hard_scenarios(trial, typical), mixture_threshold(translate(trial))
    draft = Calibration(
        study=study,
        design=fingerprint(trial),
        threshold=proven,
        scenarios=[scenario.name for scenario in (*given, *hard)],
        runs=bench.runs,
        false_claim_bound=1,
        rules_version=trial.rules_version,
    )
    search, correlations = _Tests(bench, trial, draft), hard_correlations(trial)
    piloted = [(search.pilot(proven / 3, scenario), scenario) for scenario in given]
    piloted += [_at_worst_correlation(search, proven / 3, scenario, correlations) for scenario in hard]
    scenarios = [scenario for _, scenario in sorted(piloted, key=lambda pair: -pair[0])]
    lowest = _lowest_threshold(search, scenarios, 2 * proven)
    rungs, error = ([], None) if lowest is None else _refined(search, scenarios, lowest, proven)

    # The search stops on a lucky result, so a fresh test of its threshold alone would often fail.
    # Testing from above until the first failure keeps the 95%: to accept any bad threshold, the first bad
    # one in the sequence must pass. One of its scenarios is then truly above δ, and passes 5% of the time.
    confirmation, found = _Tests(bench, trial, draft), None
    for threshold, closer in rungs:
        purpose = f"confirmation {threshold}"
        if not all(confirmation.passes(threshold, s, purpose, closely=s.name in closer) for s in scenarios):
            break
        bound = max(tried.false_claim_bound for tried in confirmation.tried[-len(scenarios) :])
        found = draft.model_copy(update={"threshold": threshold, "false_claim_bound": bound})
    return CalibrationReport(
        calibration=found,
        proven_threshold=proven,
        hard_scenarios={scenario.name: scenario.means or {} for scenario in hard},
        hard_correlations={s.name: s.correlation for _, s in piloted[len(given) :] if s.correlation},
        threshold_error=error,
        search=search.tried,
        confirmation=confirmation.tried,
    )


class _Tests:
    def __init__(self, bench: Bench, trial: TrialDefinition, draft: Calibration) -> None:
        self._bench, self._trial, self._draft = bench, trial, draft
        self.delta, self.runs = trial.delta, bench.runs
        self.tried: list[ThresholdTried] = []

    def pilot(self, threshold: float, scenario: Scenario) -> float:
        """A rough rate. With the hardest scenario first, the others seldom need a search of their own."""
        return self._test(threshold, scenario, "pilot", math.ceil(self.runs / 5)).false_claim_rate

    def passes(
        self, threshold: float, scenario: Scenario, purpose: str = "search", *, closely: bool = False
    ) -> bool:
        self.tried.append(
            self._test(threshold, scenario, purpose, self.runs * (_MORE_RUNS if closely else 1))
        )
        return self.tried[-1].false_claim_bound <= self.delta

    def _test(self, threshold: float, scenario: Scenario, purpose: str, runs: int) -> ThresholdTried:
        definition = calibrated(self._trial, self._draft.model_copy(update={"threshold": threshold}))
        report = self._bench.trial(definition, scenario, purpose, runs=runs)
        rate = report.false_claim_ever_rate or 0.0
        return ThresholdTried(
            threshold=threshold,
            scenario=scenario.name,
            false_claim_rate=rate,
            false_claim_rate_error=rate_error(rate, runs),
            false_claim_bound=upper_bound(round(rate * runs), runs),
            runs=runs,
        )


def _at_worst_correlation(
    search: _Tests, threshold: float, scenario: Scenario, correlations: Sequence[list[list[float]]]
) -> tuple[float, Scenario]:
    """The design's own is among those tried. All meet the same noise, so that luck seldom decides."""
    variants = [scenario, *(scenario.model_copy(update={"correlation": matrix}) for matrix in correlations)]
    return max(((search.pilot(threshold, each), each) for each in variants), key=lambda pair: pair[0])


def _refined(
    search: _Tests, scenarios: Sequence[Scenario], lowest: float, proven: float
) -> tuple[list[_Rung], float | None]:
    """What to confirm, and its standard error. A bisection stops wherever luck takes it, so measure the
    worst scenarios there more closely, and move to where their rate should just pass."""
    nearest = sorted(search.tried, key=lambda tried: -abs(tried.threshold - lowest))
    rates = {t.scenario: t.false_claim_rate * math.exp(t.threshold - lowest) for t in nearest}
    near = [s for s in scenarios if rates[s.name] >= _NEAR_WORST * max(rates.values()) > 0]
    for scenario in near:
        search.passes(lowest, scenario, "refinement", closely=True)
    worst = max((tried.false_claim_rate for tried in search.tried[len(nearest) :]), default=0.0)

    step, runs = _relative_error(search.delta, search.runs), _MORE_RUNS * search.runs
    fine, best = _relative_error(search.delta, runs), lowest
    if worst:
        best += min(max(math.log(worst / search.delta) + _HEADROOM * fine, -1), 1)
    best, closer = max(best, 1 / _STEPS_PER_UNIT), frozenset(scenario.name for scenario in near)
    # The highest is far enough above to need no more runs.
    rungs = {
        round(min(best + above, max(best, proven)), 2): names
        for above, names in ((4 * step, frozenset[str]()), (2 * fine, closer), (0, closer))
    }
    error = math.hypot(_relative_error(worst, runs), fine) if worst else None
    return [_Rung(*rung) for rung in rungs.items()], error


def _relative_error(rate: float, runs: int) -> float:
    """It is also about the error of a threshold, since a rate falls by about a factor of e for each unit."""
    return math.sqrt((1 - rate) / (rate * runs))


def _lowest_threshold(search: _Tests, scenarios: Sequence[Scenario], highest: float) -> float | None:
    grid = [step / _STEPS_PER_UNIT for step in range(1, math.ceil(highest * _STEPS_PER_UNIT) + 1)]
    place = 0
    for scenario in scenarios:
        if not search.passes(grid[place], scenario):
            place = bisect_left(grid, True, place + 1, key=lambda value: search.passes(value, scenario))
            if place == len(grid):
                return None
    return grid[place]
