"""One simulated trial, by the steps that the live service takes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import translate
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.entrants import Entrants
from psitrial.engine.looks import Ending
from psitrial.engine.parts import Design, Look
from psitrial.engine.safety import watched_arms
from psitrial.engine.sampling.uniform import BLOCKS
from psitrial.engine.tally import Rows, Tally
from psitrial.simulations.runs.delayed import DelayedTrial
from psitrial.simulations.runs.simulated import Onlooker, SimulatedTrial
from psitrial.simulations.scenarios.recruits import Recruits


class Run(NamedTuple):
    look: Look  # the final one
    arms: Ints  # of everyone enrolled, in order; with delays, more than were analysed
    duration: float
    paused: float  # the time for which someone could have been enrolled, had there been a slot
    entrants: Entrants | None  # where the design uses baseline values
    design: Design  # as it ended, with the stages at which its late arms began


def simulated_design(definition: TrialDefinition, late: Collection[int] = ()) -> Design:
    design = translate(definition)
    if late:
        design = replace(design, late=np.isin(np.arange(design.arms), list(late)))
    for arm in late:
        design = design.schedule.with_late_arm(design, arm, None)
    if definition.allocation == "adaptive":
        return design
    # Someone else randomises, equally and with no burn-in. They wait for outcomes only to learn a selection.
    open_cohorts = 1 if design.schedule.selects else design.max_participants
    return replace(design, algorithm=BLOCKS, max_open_cohorts=open_cohorts)


def run_trial(design: Design, recruits: Recruits, seed: bytes, see: Onlooker = lambda looks: None) -> Run:
    return next(run_trials(design, [(recruits, seed, see)]))[1]


def run_trials(
    design: Design, starts: Sequence[tuple[Recruits, bytes, Onlooker]]
) -> Iterator[tuple[int, Run]]:
    """Trials of one population, which share nothing else. Each is given, with its place, as soon as it ends.

    All take each step before any takes the next, because a processor is faster at code that it has just run.
    """
    population = starts[0][0].population
    if population.delayed or population.early_end:
        for place, start in enumerate(starts):
            delayed = DelayedTrial(design, *start)
            arms, duration, paused = delayed.run()
            yield place, Run(delayed.look, arms, duration, paused, delayed.entrants, delayed.design)
        return
    going = {place: _PromptTrial(design, *start) for place, start in enumerate(starts)}
    while going:
        cohorts = [trial.next_cohort() for trial in going.values()]
        outcomes = list(map(_PromptTrial.enrol, going.values(), cohorts))
        for (place, trial), arms, values in zip(list(going.items()), cohorts, outcomes, strict=True):
            trial.take_cohort(arms, values)
            if trial.look.finished:
                yield place, going.pop(place).as_run()


class _PromptTrial(SimulatedTrial):
    """Each cohort's values arrive together."""

    def __init__(self, design: Design, recruits: Recruits, seed: bytes, see: Onlooker) -> None:
        super().__init__(design, recruits, seed, see)
        self.cohorts, self.enrolled = [design.no_rows.arm], 0
        self.reported = self.look.tally  # for safety rules, which see no imputed value

    def enrol(self, arms: Ints) -> Floats:
        """The values of a cohort's participants."""
        if not len(arms):
            return self.design.no_rows.values
        first, self.enrolled = self.enrolled, self.enrolled + len(arms)
        self.cohorts.append(arms)
        return self.recruiting.outcomes(self, first, arms, self.look.cohorts + 1)

    def as_run(self) -> Run:
        arms = np.concatenate(self.cohorts)
        return Run(self.look, arms, len(arms) / self.population.rate, 0.0, self.entrants, self.design)

    def take_stock(self, backlog: Rows, whole_cohorts: int, ending: Ending = "open") -> None:
        if self.design.safety:
            self.reported = self.reported.adding(self.design, backlog.arm, backlog.values)
        if self.population.has_gaps:
            backlog = backlog._replace(values=self.population.counted(backlog.values))
        if self.population.exclusion is not None:
            first = self.look.tally.participants
            backlog = backlog._replace(values=self.recruits.in_population(first, backlog.arm, backlog.values))
        super().take_stock(backlog, whole_cohorts, ending)
        self.see(self.looks)

    def watched_data(self, backlog: Rows) -> tuple[Tally, Bools]:
        return self.reported, watched_arms(self.design, self.look)
