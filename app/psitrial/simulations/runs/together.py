"""Many runs of a screen at once. Those that a look treats alike share the look that one of them takes.

Each run has its own randomisation and its own participants, so it ends exactly as it would have alone.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from psitrial.engine.cohorts import cohort_planner
from psitrial.engine.compiled import Ints
from psitrial.engine.course import Course
from psitrial.engine.looks import with_cohort
from psitrial.engine.parts import Design, Look
from psitrial.engine.tally import Rows, Tally
from psitrial.methods.staged.many_runs import Runs, alike_runs, tests_many_runs
from psitrial.simulations.scenarios.population import Population
from psitrial.simulations.scenarios.recruits import Recruits

# Fewer runs than this are quicker to test one by one.
_FEW = 4


class Alike(NamedTuple):
    """Runs whose looks have all come to the same conclusions."""

    places: Ints  # among all the runs
    looks: list[Look]  # the start, and those so far. The last has the data of the first of these runs


def can_run_together(design: Design, population: Population) -> bool:
    depends_on_time = population.delayed or population.early_end or population.drifts
    picks = population.bars or population.exclusion is not None or population.preference is not None
    return not (depends_on_time or picks) and tests_many_runs(design)


class Together:
    def __init__(self, design: Design, queues: Sequence[Recruits], seeds: Sequence[bytes]) -> None:
        self._design, self._queues, self._seeds = design, queues, seeds
        size = len(seeds), design.max_participants
        self._arm, self._values = np.empty(size, np.int64), np.empty((*size, design.endpoints))
        self._tallies = [Tally.empty(design).for_runs(len(seeds))]  # by stage, from 0

    def run(self) -> Iterator[Alike]:
        """Each set is given as soon as it ends."""
        going = [Alike(np.arange(len(self._seeds)), [Look.start(self._design)])]
        while going:
            self._tallies.append(Tally.empty(self._design).for_runs(len(self._seeds)))
            later: dict[Hashable, Alike] = {}
            for alike in (after for before in going for after in self._next_stage(before)):
                if alike.looks[-1].finished:
                    yield alike
                elif same := later.get(key := _conclusions(alike.looks)):
                    later[key] = same._replace(places=np.concatenate([same.places, alike.places]))
                else:
                    later[key] = alike
            going = list(later.values())

    def data_of(self, places: Ints, look: Look) -> Runs:
        """Up to a look that these runs share."""
        size, tallies = look.tally.participants, self._tallies[1 : look.cohorts + 1]
        return Runs(self._arm[:, :size], self._values[:, :size], tallies).among(places)

    def arms_and_tally(self, places: Ints, look: Look) -> tuple[Ints, Tally]:
        """The first run's arms, and each run's sums."""
        return self._arm[places[0], : look.tally.participants], self._tallies[look.cohorts].of_runs(places)

    def _next_stage(self, alike: Alike) -> Iterator[Alike]:
        design, (places, looks) = self._design, alike
        stage = self._enrol(places, looks[-1])
        kinds = [np.arange(len(places))] if stage.start == stage.stop else np.arange(len(places))[:, None]
        if stage.start < stage.stop and len(places) >= _FEW:
            rows = self._rows(places[0], stage, looks[-1].cohorts + 1)
            look = with_cohort(design, looks[-1], rows, looks[-1].number + 1)
            kinds = list(alike_runs(design, look, self.data_of(places, look)))
        for some in kinds:
            first = int(places[some[0]])
            course = Course(design, self._seeds[first])
            course.look = looks[-1] if first == places[0] else self._as_of_run(first, looks)
            course.take_cohort(self._arm[first, stage], self._values[first, stage])
            yield Alike(places[some], looks + course.looks)

    def _enrol(self, places: Ints, look: Look) -> slice:
        """The next stage of each run. It gives their places in the queue, which are the same in all."""
        design, first, cohort = self._design, look.tally.participants, look.cohorts + 1
        plan = cohort_planner(design, look, design.no_rows, {}, cohort, may_bar=False)
        arms = np.array([plan(self._seeds[place])[0] for place in places.tolist()])
        stage = slice(first, first + arms.shape[1])
        if arms.size:
            queues = [self._queues[place] for place in places.tolist()]
            values = queues[0].population.counted(Recruits.outcomes_of_many(queues, first, arms))
            self._arm[places, stage], self._values[places, stage] = arms, values
            tally = self._tallies[cohort - 1].of_runs(places).adding_to_runs(design, arms, values)
            for sums, own in zip(self._tallies[cohort], tally, strict=True):
                sums[places] = own
        return stage

    def _rows(self, place: int, stage: slice, cohort: int) -> Rows:
        return Rows.arrived(self._arm[place, stage], cohort, self._values[place, stage])

    def _as_of_run(self, place: int, looks: list[Look]) -> Look:
        """The last of the looks, with one run's own data."""
        own = looks[0]
        for look in looks[1:]:
            rows = self._rows(place, slice(own.tally.participants, look.tally.participants), look.cohorts)
            data = with_cohort(self._design, own, rows, look.number)
            own = look.but(tally=data.tally, memory=data.memory)
        return own


def _conclusions(looks: list[Look]) -> Hashable:
    """All that later looks read of these, and all that a run is judged by, apart from the data."""
    return tuple(
        (
            look.status.tobytes() + look.infeasible.tobytes() + look.contender.tobytes(),
            frozenset((arm, why.status) for arm, why in look.retired.items()),
            look.still_kept,
        )
        for look in looks[1:]
    )
