"""The baseline values of a trial in memory, and its stratified allocation."""

from collections.abc import Callable
from itertools import repeat

import numpy as np

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.parts import UNASSIGNED, Design, Look
from psitrial.engine.sampling.strata import assign

# [participant, covariate] from some place in the queue on, given their arms. Levels do not depend on those.
Baselines = Callable[[int, Ints], Floats]


class Entrants:
    """By slot. Slots that are planned again are written over."""

    def __init__(self, design: Design, seed: bytes, source: Baselines) -> None:
        assert design.covariates is not None
        self._design, self._seed, self._source, self._columns = design, seed, source, design.covariates.strata
        self._arm, self.stage = np.empty((2, design.max_participants), np.int64)
        self.baseline = np.empty((design.max_participants, len(design.covariates.is_category)))

    def admit(self, look: Look, first: int, planned: Ints, stage: int) -> Ints:
        """The arms of the slots from `first` on: as `planned`, or assigned by stratum where none is."""
        arms, slots = planned, slice(first, first + len(planned))
        if planned[0] == UNASSIGNED:
            earlier = zip(self.strata(first).tolist(), self._arm[:first].tolist(), repeat(1))
            strata = self._source(first, np.zeros_like(planned))[:, self._columns]
            arms = assign(self._design, look, self._seed, earlier, strata, first)
        self._arm[slots], self.stage[slots], self.baseline[slots] = arms, stage, self._source(first, arms)
        return arms

    def strata(self, participants: int) -> Floats:
        """[participant, factor] of the first so many."""
        return self.baseline[:participants, self._columns]
