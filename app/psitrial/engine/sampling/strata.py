"""Stratified randomisation: permuted blocks within each combination of levels, or minimisation.

Both draw an arm from the counts of those who are enrolled, and keep nothing else. So a retry, a voided
participant or a closed arm cannot put a list out of step with the trial.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.draws import generator
from psitrial.engine.looks import open_ratios
from psitrial.engine.parts import Design, Look
from psitrial.engine.sampling.blocks import block_ends

# A participant's level of each factor.
Stratum = tuple[float, ...]
# The share of minimisation's slots that ignore the balance.
RANDOM_ELEMENT = 0.3
_BLOCKS_AT_FIRST = 32


class Randomiser(ABC):
    def __init__(self, ratios: Ints, seed: bytes) -> None:
        self._ratios: list[int] = ratios.tolist()
        self._seed = seed
        self._counts: defaultdict[tuple[float, ...], list[int]] = defaultdict(lambda: [0] * len(ratios))

    def count(self, stratum: Stratum, arm: int, participants: int = 1) -> None:
        for group in self._groups(stratum):
            self._counts[group][arm] += participants

    def allocate(self, strata: Floats, enrolling: list[int], first: int) -> Ints:
        """Arms for those who take the trial's slots from number `first` on. They are counted."""
        rng, arms = generator(self._seed, "stratified slots", 0), []
        rng.bit_generator.advance(first)  # type: ignore[attr-defined]
        for stratum, draw in zip(map(tuple, strata.tolist()), rng.random(len(strata)).tolist(), strict=True):
            weights = self.weights(stratum, enrolling)
            arms.append(enrolling[_drawn(weights, draw)])
            self.count(stratum, arms[-1])
        return np.array(arms, np.int64)

    @abstractmethod
    def weights(self, stratum: Stratum, enrolling: list[int]) -> list[float]:
        """In proportion to each enrolling arm's chance of the stratum's next slot."""

    @abstractmethod
    def _groups(self, stratum: Stratum) -> Iterable[tuple[float, ...]]:
        """Those within which it keeps a balance."""


class Blocks(Randomiser):
    """Each slot is drawn from what is left of its stratum's block.

    A closed arm's slots are passed over. A voided participant's slot goes back into the current block.
    """

    def __init__(self, ratios: Ints, seed: bytes) -> None:
        super().__init__(ratios, seed)
        self._ends: dict[Stratum, list[int]] = {}

    def weights(self, stratum: Stratum, enrolling: list[int]) -> list[float]:
        counts, ratios = self._counts[stratum], self._ratios
        rounds = [counts[arm] / ratios[arm] for arm in enrolling]
        # The first block that no arm has passed, and that some arm has not filled.
        end = self._end(stratum, max(*rounds, int(min(rounds)) + 1))
        return [end * ratios[arm] - counts[arm] for arm in enrolling]

    def _groups(self, stratum: Stratum) -> Iterable[Stratum]:
        return (stratum,)

    def _end(self, stratum: Stratum, rounds: float) -> int:
        ends = self._ends.get(stratum)
        if ends is None or ends[-1] < rounds:
            rng = generator(self._seed, f"blocks {stratum}", 0)
            draws = rng.random(max(2 * int(rounds), _BLOCKS_AT_FIRST))
            ends = self._ends[stratum] = block_ends(draws, sum(self._ratios)).tolist()
        return ends[bisect_left(ends, rounds)]


class Minimisation(Randomiser):
    """Pocock and Simon's, with the variance of count / ratio as each factor's imbalance.

    Weighted by the ratios, one more participant in an arm adds 2 (count + ½) / ratio to that variance, and
    a term that is the same for every arm.
    """

    def weights(self, stratum: Stratum, enrolling: list[int]) -> list[float]:
        alike, ratios = [self._counts[group] for group in self._groups(stratum)], self._ratios
        totals = [*map(sum, zip(*alike, strict=True))]
        added = [(2 * totals[arm] + len(alike)) / ratios[arm] for arm in enrolling]
        least = min(added)
        best = [ratios[arm] * (score == least) for arm, score in zip(enrolling, added, strict=True)]
        steered, plain = (1 - RANDOM_ELEMENT) / sum(best), RANDOM_ELEMENT / sum(ratios[a] for a in enrolling)
        return [steered * share + plain * ratios[arm] for arm, share in zip(enrolling, best, strict=True)]

    def _groups(self, stratum: Stratum) -> Iterable[tuple[float, ...]]:
        return enumerate(stratum)


def stratified_arms(
    design: Design,
    look: Look,
    seed: bytes,
    earlier: Iterable[tuple[Sequence[float], int, int]],
    strata: Floats,
    first: int,
) -> Ints:
    """Arms for participants with these `strata` [participant, factor], from the trial's slot `first` on.

    `earlier` are those who are enrolled, as (levels, arm, how many).
    """
    assert design.stages is not None and design.covariates is not None
    randomiser = (Minimisation if design.covariates.minimised else Blocks)(design.stages.ratios, seed)
    for levels, arm, participants in earlier:
        randomiser.count(tuple(levels), arm, participants)
    return randomiser.allocate(strata, np.flatnonzero(open_ratios(design, look)).tolist(), first)


def _drawn(weights: list[float], draw: float) -> int:
    left = draw * sum(weights)
    for place, weight in enumerate(weights):
        left -= weight
        if left < 0:
            return place
    # Only rounding gets here.
    return weights.index(max(weights))
