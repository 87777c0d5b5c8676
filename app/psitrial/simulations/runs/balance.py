"""How well a stratified run is balanced, and how often its next arm could be guessed."""

from collections.abc import Callable

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.engine.compiled import Bools, Floats
from psitrial.engine.matrices import distinct_rows
from psitrial.engine.parts import Design, Look
from psitrial.engine.sampling.guessing import groups_seen, guessed_share
from psitrial.simulations.report import Average, LevelReport, StrataReport
from psitrial.simulations.runs.run import Run
from psitrial.simulations.scenarios.population import Population

_GUESSED, _OVERALL, _WORST, _LEVELS = range(4)


class Balance:
    """A run's figures are one row: those named above, then each level's participants and imbalance."""

    def __init__(self, definition: TrialDefinition, design: Design, population: Population) -> None:
        ratios = design.schedule.fixed_ratios(design)
        assert design.covariates is not None
        self._ratios = np.ones(design.arms, np.int64) if ratios is None else ratios
        self._adapts, self._covariates = ratios is None, design.covariates
        self._within_cohorts = design.rule.within_cohorts
        self._levels = [
            (place, factor, level)
            for place, (factor, column) in enumerate(
                zip(definition.factors, design.covariates.strata, strict=True)
            )
            for level in population.levels[column]
        ]
        self._places = [place for place, _, _ in self._levels]
        self._codes = np.array([factor.coded(level) for _, factor, level in self._levels])

    def of(self, run: Run) -> Floats:
        assert run.entrants is not None
        levels, stages = run.entrants.strata(len(run.arms)), run.entrants.stage[: len(run.arms)]
        if self._within_cohorts:
            # An open arm may get no one in a cohort, so the cohorts do not tell which arms enrol.
            stages = np.zeros_like(stages)
        stratum, firsts = distinct_rows(*levels.T)
        # An arm that closed early is meant to be behind.
        to_the_end = np.bincount(run.arms[stages == stages[-1]]).nonzero()[0]
        if self._within_cohorts and (is_open := ~_closed_early(run.look)[to_the_end]).any():
            to_the_end = to_the_end[is_open]
        # An adaptive trial's strata are meant to have the arms in the ratios that it came to.
        arms = len(self._ratios)
        counts = np.bincount(stratum * arms + run.arms, minlength=len(firsts) * arms).reshape(-1, arms)
        sizes = counts.sum(axis=0)[to_the_end]
        shares = counts[:, to_the_end] / (sizes / sizes.mean() if self._adapts else self._ratios[to_the_end])
        at_level = (levels[firsts][:, self._places] == self._codes).T
        seen = groups_seen(levels, self._covariates.minimised)
        figures = np.empty(_LEVELS + 2 * len(at_level))
        figures[_GUESSED] = guessed_share(run.arms, stages, self._ratios, seen)
        figures[_OVERALL], figures[_WORST] = np.ptp(shares.sum(axis=0)), np.ptp(shares, axis=1).max()
        figures[_LEVELS::2] = at_level @ counts.sum(axis=1)
        figures[_LEVELS + 1 :: 2] = np.ptp(at_level @ shares, axis=1)
        return figures

    def report(self, average: Callable[[int], Average]) -> StrataReport:
        guessed = average(_GUESSED)
        return StrataReport(
            guessed_rate=guessed.mean,
            guessed_rate_error=guessed.mean_error,
            chance_rate=float(self._ratios.max() / self._ratios.sum()),
            imbalance=average(_OVERALL),
            worst_stratum=average(_WORST),
            levels=[
                LevelReport(
                    factor=factor.name,
                    level=level,
                    participants=average(_LEVELS + 2 * index),
                    imbalance=average(_LEVELS + 2 * index + 1),
                )
                for index, (_, factor, level) in enumerate(self._levels)
            ],
        )


def _closed_early(look: Look) -> Bools:
    """An arm that only the final look closed enrolled to the end."""
    closed = look.withdrawn.copy()
    for closures in (look.breaches, look.retired):
        closed[[arm for arm, closure in closures.items() if closure.look < look.number]] = True
    return closed
