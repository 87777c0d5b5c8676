"""Strata where arms are compared within cohorts (docs/concurrent.md#strata).

A cohort is split into blocks. Each has chances that are fixed before the cohort opens, so its order is
random, and it takes the cohort's place in the proof. A stratum that is large enough is a block of its own,
with chances that make up for its earlier imbalance. The rest share one block, and keep their slots' arms.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from psitrial.engine.barring import available, cohort_weights
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.draws import generator
from psitrial.engine.parts import Design, Look, Memory
from psitrial.engine.sampling.simple import MOST_COHORTS
from psitrial.engine.sampling.strata import Entering, Stratum

# In a cohort's memory: each arm's chance of a slot. Absent if the slots must stand as they were drawn.
CHANCES = "chances"
# Two arms with m participants in a block lose about 1 / m of its information.
_LEAST_PER_ARM = 4
# The share of a deficit that one cohort makes up, and the most by which that may move a chance.
_MADE_UP, _MOST_TILT = 0.5, 0.5


def has_blocks(design: Design) -> bool:
    is_stratified = design.covariates is not None and bool(design.covariates.strata)
    return is_stratified and design.rule.within_cohorts and not design.external


def least_block(arms: int, max_participants: int, independent: bool) -> int:
    """The fewest that a stratum must expect in a cohort. A recruiter gains a little from each block."""
    return max(_LEAST_PER_ARM * arms, max_participants // MOST_COHORTS * independent)


def block_labels(strata: Floats, own: Bools) -> Ints:
    """For `Rows.block`: 0 for the common block, and otherwise a number that only that stratum has."""
    people = zip(strata.tolist(), own.tolist(), strict=True)
    return np.array([(hash(tuple(levels)) or 1) if is_own else 0 for levels, is_own in people], np.int64)


class CohortStrata:
    def __init__(self, design: Design, earlier: Iterable[tuple[Sequence[float], int, int]]) -> None:
        """`earlier` are all who were allocated before this cohort, as (stratum, arm, how many)."""
        self._design, self._participants = design, 0
        self._factors = len(design.covariates.strata) if design.covariates else 0
        self._counts: defaultdict[Stratum, Floats] = defaultdict(lambda: np.zeros(design.arms))
        # Over all levels, for each set of barred arms.
        self._totals: defaultdict[Stratum, Floats] = defaultdict(lambda: np.zeros(design.arms))
        for levels, arm, participants in earlier:
            self._counts[tuple(levels)][arm] += participants
            self._totals[tuple(levels[self._factors :])][arm] += participants
            self._participants += participants

    def own_block(self, strata: Iterable[Stratum]) -> Bools:
        """For each of the cohort's participants."""
        design = self._design
        least = least_block(design.first_arms, design.max_participants, design.schedule.independent)
        return np.array([self._expected(tuple(stratum)) >= least for stratum in strata], np.bool_)

    def arms(self, look: Look, memory: Memory, seed: bytes, entering: Entering) -> Ints:
        """Those with a block of their own, or with a barred arm, have a draw in place of their slot's."""
        design, arms, strata = self._design, entering.slots.copy(), entering.strata
        is_tilted = self.own_block(strata) & (CHANCES in memory)
        rng = generator(seed, "stratified slots", 0)
        rng.bit_generator.advance(entering.first)  # type: ignore[attr-defined]
        draws, ends = rng.random(len(arms)), dict[Stratum, Floats]()
        for place in np.flatnonzero(is_tilted | (entering.barred != 0)).tolist():
            if (stratum := strata[place]) not in ends:
                chances = self._chances(memory, int(entering.barred[place]))
                chances = self._tilted(stratum, chances) if is_tilted[place] else chances
                ends[stratum] = (chances * ~look.closed).cumsum()
            arms[place] = ends[stratum].searchsorted(draws[place] * ends[stratum][-1], side="right")
        assert (arms < design.arms).all(), "whoever has no arm left is not given a slot"
        return arms

    def _chances(self, memory: Memory, barred: int) -> Floats:
        design = self._design
        if barred:
            weights = cohort_weights(design, memory) * available(barred, design.arms)
            return np.asarray(weights / weights.sum())
        # An arm that was added since the cohort opened has no chance in it.
        return np.pad(memory[CHANCES], (0, design.arms - len(memory[CHANCES])))

    def _expected(self, stratum: Stratum) -> float:
        """Its participants in a cohort, going by its share so far."""
        return float(self._design.cohort_size * self._counts[stratum].sum() / max(self._participants, 1))

    def _tilted(self, stratum: Stratum, chances: Floats) -> Floats:
        """Toward the fixed ratios if there are any, and otherwise toward the arms' shares of the trial."""
        design, enrolling = self._design, chances > 0
        ratios = None if design.late.any() else design.schedule.fixed_ratios(design)
        due, counts = (
            (self._totals[stratum[self._factors :]] if ratios is None else ratios) * enrolling,
            self._counts[stratum] * enrolling,
        )
        deficit = counts.sum() * due / max(due.sum(), 1) - counts
        most = _MOST_TILT * chances
        return np.asarray(chances + np.clip(_MADE_UP * deficit / self._expected(stratum), -most, most))
