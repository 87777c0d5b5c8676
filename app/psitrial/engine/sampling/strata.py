"""Stratified randomisation: the big stick or permuted blocks in each combination of levels, or minimisation.

All draw an arm from the counts of those who are enrolled, and keep nothing else. So a retry, a voided
participant or a closed arm cannot put a list out of step with the trial.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from psitrial.engine.barring import available, offered_arms
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.draws import generator
from psitrial.engine.parts import UNASSIGNED, Design, Look, Memory
from psitrial.engine.sampling.blocks import block_ends
from psitrial.engine.sampling.simple import tolerated

# A participant's level of each factor, and then their barred arms if they have any.
Stratum = tuple[float, ...]
# The share of minimisation's slots that ignore the balance.
RANDOM_ELEMENT = 0.3
_BLOCKS_AT_FIRST = 32
# In participants. A tighter limit would make the first few of each small stratum easy to guess.
_LEAST_LIMIT = 3.0


class Person(NamedTuple):
    """What is known of a participant before their arm is drawn."""

    stratum: Stratum
    arms: list[int]  # those that they may have


def stratum_of(levels: Sequence[float], barred: int) -> Stratum:
    """Arms are balanced among those who can have the same ones, so any two have the same odds for all."""
    return (*levels, float(barred)) if barred else tuple(levels)


class Entering(NamedTuple):
    """Those who take the trial's slots from number `first` on."""

    first: int
    cohort: int
    slots: Ints  # as their cohort was drawn
    levels: Floats  # [participant, factor]
    barred: Ints

    @property
    def strata(self) -> list[Stratum]:
        return list(map(stratum_of, self.levels.tolist(), self.barred.tolist()))

    @property
    def keep_their_slots(self) -> bool:
        return not (self.levels.size or self.barred.any() or self.slots[0] == UNASSIGNED)


class Randomiser(ABC):
    def __init__(self, ratios: Ints, seed: bytes, first: int = 0) -> None:
        """It gives the trial's slots from number `first` on."""
        self._ratios: list[int] = ratios.tolist()
        self._seed, self._rng = seed, generator(seed, "stratified slots", 0)
        self._rng.bit_generator.advance(first)  # type: ignore[attr-defined]
        self._counts: defaultdict[tuple[float, ...], list[int]] = defaultdict(lambda: [0] * len(ratios))

    def count(self, stratum: Stratum, arm: int, participants: int = 1) -> None:
        for group in self._groups(stratum):
            self._counts[group][arm] += participants

    def assign(self, person: Person) -> int:
        """The arm of whoever takes the next slot. They are counted."""
        arm = person.arms[_drawn(self.weights(*person), self._rng.random())]
        self.count(person.stratum, arm)
        return arm

    @abstractmethod
    def weights(self, stratum: Stratum, arms: list[int]) -> list[float]:
        """In proportion to each arm's chance of the stratum's next slot."""

    @abstractmethod
    def _groups(self, stratum: Stratum) -> Iterable[tuple[float, ...]]:
        """Those within which it keeps a balance."""


class BigStick(Randomiser):
    """Soares and Wu's (1983): independent draws, until an arm of the stratum is at its limit."""

    def weights(self, stratum: Stratum, arms: list[int]) -> list[float]:
        ratios, counts = np.take(self._ratios, arms), np.take(self._counts[stratum], arms)
        shares, size = ratios / ratios.sum(), int(counts.sum()) + 1
        ahead, limit = counts - size * shares, np.maximum(tolerated(size, shares), _LEAST_LIMIT)
        must, may = ahead < -limit, ahead + 1 <= limit
        return list((ratios * (must if must.any() else may)).tolist())

    def _groups(self, stratum: Stratum) -> Iterable[Stratum]:
        return (stratum,)


class Blocks(Randomiser):
    """Each slot is drawn from what is left of its stratum's block.

    A closed arm's slots are passed over. A voided participant's slot goes back into the current block.
    """

    def __init__(self, ratios: Ints, seed: bytes, first: int = 0) -> None:
        super().__init__(ratios, seed, first)
        self._ends: dict[Stratum, list[int]] = {}

    def weights(self, stratum: Stratum, arms: list[int]) -> list[float]:
        counts, ratios = self._counts[stratum], self._ratios
        rounds = [counts[arm] / ratios[arm] for arm in arms]
        # The first block that no arm has passed, and that some arm has not filled.
        end = self._end(stratum, max(*rounds, int(min(rounds)) + 1))
        return [end * ratios[arm] - counts[arm] for arm in arms]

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

    def weights(self, stratum: Stratum, arms: list[int]) -> list[float]:
        alike, ratios = [self._counts[group] for group in self._groups(stratum)], self._ratios
        totals = [*map(sum, zip(*alike, strict=True))]
        added = [(2 * totals[arm] + len(alike)) / ratios[arm] for arm in arms]
        least = min(added)
        best = [ratios[arm] * (score == least) for arm, score in zip(arms, added, strict=True)]
        steered, plain = (1 - RANDOM_ELEMENT) / sum(best), RANDOM_ELEMENT / sum(ratios[a] for a in arms)
        return [steered * share + plain * ratios[arm] for arm, share in zip(arms, best, strict=True)]

    def _groups(self, stratum: Stratum) -> Iterable[tuple[float, ...]]:
        return enumerate(stratum)


_RANDOMISERS: dict[str, type[Randomiser]] = {
    "simple": BigStick,
    "blocks": Blocks,
    "minimisation": Minimisation,
}


def assign(
    design: Design,
    look: Look,
    memory: Memory,
    seed: bytes,
    earlier: Iterable[tuple[Sequence[float], int, int]],
    entering: Entering,
) -> Ints:
    """The arms of those `entering`. With no strata and no barred arm, they keep a slot's own arm.

    `earlier` are those enrolled since the schedule's `balanced_from`, as (stratum, arm, how many).
    """
    ratios = design.schedule.fixed_ratios(design)
    assert ratios is not None, "checks allow strata only with fixed ratios"
    if (since := design.schedule.balanced_from(entering.cohort)) > 1:
        # The counts start again, and must not meet the same blocks again.
        seed += f" from {since}".encode()
    randomiser = _RANDOMISERS[design.randomisation](ratios, seed, entering.first)
    for levels, arm, participants in earlier:
        randomiser.count(tuple(levels), arm, participants)
    offered, barred = offered_arms(design, look, memory, entering.cohort), entering.barred.tolist()
    left = {bits: np.flatnonzero(offered & available(bits, design.arms)).tolist() for bits in set(barred)}
    people = (
        Person(stratum, left[bits] if stratum or slot == UNASSIGNED else [slot])
        for stratum, bits, slot in zip(entering.strata, barred, entering.slots.tolist(), strict=True)
    )
    return np.array([randomiser.assign(person) for person in people], np.int64)


def _drawn(weights: list[float], draw: float) -> int:
    left = draw * sum(weights)
    for place, weight in enumerate(weights):
        left -= weight
        if left < 0:
            return place
    # Only rounding gets here.
    return weights.index(max(weights))
