"""The baseline values of a trial in memory, and its stratified allocation."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.parts import UNASSIGNED, Design, Look, Memory
from psitrial.engine.sampling.cohort_strata import CohortStrata, block_labels, has_blocks
from psitrial.engine.sampling.strata import Stratum, assign
from psitrial.engine.tally import Rows

# [participant, covariate] from some place in the queue on, given their arms. Levels do not depend on those.
Baselines = Callable[[int, Ints], Floats]


class Entrants:
    """By slot. Slots that are planned again are written over."""

    def __init__(self, design: Design, seed: bytes, source: Baselines) -> None:
        assert design.covariates is not None
        self.design, self._seed, self._source, self._columns = design, seed, source, design.covariates.strata
        # A slot's arm as its cohort was drawn, and as it was given.
        self.planned, self._arm, self.stage = np.empty((3, design.max_participants), np.int64)
        self.baseline = np.empty((design.max_participants, len(design.covariates.is_category)))
        self._block = np.empty(design.max_participants, np.int64) if has_blocks(design) else None

    def admit(self, look: Look, memory: Memory, first: int, planned: Ints, stage: int) -> Ints:
        """The arms of the slots from `first` on: as `planned`, unless they are given by stratum."""
        arms, slots = planned, slice(first, first + len(planned))
        if planned[0] == UNASSIGNED or self._block is not None:
            strata = self._source(first, np.zeros_like(planned))[:, self._columns]
            if self._block is None:
                since = int(self.stage[:first].searchsorted(self.design.schedule.balanced_from(stage)))
                arms = assign(
                    self.design, look, self._seed, self._counted(first, since), strata, first, stage
                )
            else:
                earlier = CohortStrata(
                    self.design, self._counted(int(self.stage[:first].searchsorted(stage)))
                )
                arms = earlier.arms(look, memory, planned, strata, self._seed, first)
                self._block[slots] = block_labels(strata, earlier.own_block(strata))
        self.planned[slots], self._arm[slots], self.stage[slots] = planned, arms, stage
        self.baseline[slots] = self._source(first, arms)
        return arms

    def described(self, rows: Rows, first: int) -> Rows:
        """The rows of the slots from `first` on, with their baseline values and blocks."""
        slots = slice(first, first + len(rows.arm))
        return rows._replace(
            baseline=self.baseline[slots], block=None if self._block is None else self._block[slots]
        )

    def _counted(self, participants: int, since: int = 0) -> list[tuple[Stratum, int, int]]:
        people = zip(
            map(tuple, self.strata(participants)[since:].tolist()),
            self._arm[since:participants].tolist(),
            strict=True,
        )
        return [(levels, arm, count) for (levels, arm), count in Counter(people).items()]

    def strata(self, participants: int) -> Floats:
        """[participant, factor] of the first so many."""
        return self.baseline[:participants, self._columns]
