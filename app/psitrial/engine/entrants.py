"""The baseline values and barred arms of a trial in memory, and the allocation that depends on them."""

from collections.abc import Callable

import numpy as np

from psitrial.engine.barring import offered_arms
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.parts import Design, Look, Memory
from psitrial.engine.sampling.cohort_strata import CohortStrata, block_labels, has_blocks
from psitrial.engine.sampling.strata import Entering, Stratum, assign, strata_among
from psitrial.engine.tally import Rows

# [participant, covariate] from some place in the queue on, given their arms. Levels do not depend on those.
Baselines = Callable[[int, Ints], Floats]
# The barred arms of so many from some place in the queue on, who can be randomised among the arms on offer.
Barring = Callable[[int, int, Bools], Ints]


class Entrants:
    """By slot. Slots that are planned again are written over."""

    def __init__(
        self, design: Design, seed: bytes, source: Baselines | None, barring: Barring | None
    ) -> None:
        covariates, size = design.covariates, design.max_participants
        self.design, self._seed, self._barring = design, seed, barring
        self._source, self._columns = (source, covariates.strata) if covariates else (None, [])
        # A slot's arm as its cohort was drawn, and as it was given.
        self.planned, self._arm, self.stage = np.empty((3, size), np.int64)
        self.baseline = np.empty((size, len(covariates.is_category) if covariates else 0))
        self.barred = np.zeros(size, np.int64)
        self._block = np.empty(size, np.int64) if has_blocks(design) else None

    def admit(self, look: Look, memory: Memory, first: int, planned: Ints, stage: int) -> Ints:
        """The arms of the slots from `first` on: as `planned`, unless they depend on whose they are."""
        design, slots = self.design, slice(first, first + len(planned))
        if self._barring:
            self.barred[slots] = self._barring(first, len(planned), offered_arms(design, look, memory, stage))
        if self._source and self._columns:
            self.baseline[slots] = self._source(first, np.zeros_like(planned))
        entering = Entering(first, stage, planned, self.baseline[slots, self._columns], self.barred[slots])
        if entering.keep_their_slots:
            arms = planned
        elif design.rule.within_cohorts:
            before = 0 if self._block is None else int(self.stage[:first].searchsorted(stage))
            earlier = CohortStrata(design, self._counted(before))
            arms = earlier.arms(look, memory, self._seed, entering)
            if self._block is not None:
                self._block[slots] = block_labels(entering.levels, earlier.own_block(entering.strata))
        else:
            since = int(self.stage[:first].searchsorted(design.schedule.balanced_from(stage)))
            arms = assign(design, look, memory, self._seed, self._counted(first, since), entering)
        self.planned[slots], self._arm[slots], self.stage[slots] = planned, arms, stage
        if self._source and len(self._columns) < self.baseline.shape[1]:
            self.baseline[slots] = self._source(first, arms)
        return arms

    def described(self, rows: Rows, first: int) -> Rows:
        """The rows of the slots from `first` on, with their baseline values, blocks and barred arms."""
        slots = slice(first, first + len(rows.arm))
        return rows._replace(
            baseline=self.baseline[slots] if self._source else None,
            block=None if self._block is None else self._block[slots],
            barred=self.barred[slots] if self._barring else None,
        )

    def _counted(self, participants: int, since: int = 0) -> list[tuple[Stratum, int, int]]:
        if since == participants:
            return []
        rows, arms = slice(since, participants), self.design.arms
        strata, places, _ = strata_among(self.strata(participants)[rows], self.barred[rows])
        counts = np.bincount(places * arms + self._arm[rows]).tolist()
        return [(strata[cell // arms], cell % arms, count) for cell, count in enumerate(counts) if count]

    def strata(self, participants: int) -> Floats:
        """[participant, factor] of the first so many."""
        return self.baseline[:participants].take(self._columns, 1)
