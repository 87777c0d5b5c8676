"""Stratified randomisation: the big stick or permuted blocks in each combination of levels, or minimisation.

All draw an arm from the counts of those who are enrolled, and keep nothing else. So a retry, a voided
participant or a closed arm cannot put a list out of step with the trial.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from psitrial.engine.barring import available, offered_arms
from psitrial.engine.compiled import Bools, Floats, Ints, inlined, kernel, least, most
from psitrial.engine.draws import generator
from psitrial.engine.matrices import distinct_rows
from psitrial.engine.parts import UNASSIGNED, Design, Look, Memory
from psitrial.engine.sampling.blocks import block_ends
from psitrial.engine.sampling.simple import LIMIT_IN_SDS, tolerated

# A participant's level of each factor, and then their barred arms if they have any.
Stratum = tuple[float, ...]
# The share of minimisation's slots that ignore the balance.
RANDOM_ELEMENT = 0.3
# In participants. A tighter limit would make the first few of each small stratum easy to guess.
_LEAST_LIMIT = 3.0
_BIG_STICK, _BLOCKS, _MINIMISATION = range(3)


class Person(NamedTuple):
    """What is known of a participant before their arm is drawn."""

    stratum: Stratum
    arms: list[int]  # those that they may have


def stratum_of(levels: Sequence[float], barred: int) -> Stratum:
    """Arms are balanced among those who can have the same ones, so any two have the same odds for all."""
    return (*levels, float(barred)) if barred else tuple(levels)


def strata_among(levels: Floats, barred: Ints) -> tuple[list[Stratum], Ints, Ints]:
    """The strata of some participants, each one's place in that list, and each stratum's first."""
    places, firsts = distinct_rows(*levels.T, barred)
    return list(map(stratum_of, levels[firsts].tolist(), barred[firsts].tolist())), places, firsts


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


class Randomiser:
    _method: int

    def __init__(self, ratios: Ints, seed: bytes, first: int = 0) -> None:
        """It gives the trial's slots from number `first` on."""
        self._ratios, self._seed, self._rng = np.array(ratios), seed, generator(seed, "stratified slots", 0)
        self._rng.bit_generator.advance(first)  # type: ignore[attr-defined]
        self._counts: defaultdict[tuple[float, ...], list[int]] = defaultdict(lambda: [0] * len(ratios))

    def count(self, stratum: Stratum, arm: int, participants: int = 1) -> None:
        for group in self._groups(stratum):
            self._counts[group][arm] += participants

    def assign(self, kinds: Sequence[Person], people: Ints, slots: Ints) -> Ints:
        """The arms of those who take the next slots, each given by their place in `kinds`. They are counted.

        A slot that has an arm keeps it.
        """
        arms = slots.copy()
        groups, counts, _ = self._drawn(kinds, people, self._rng.random(len(people)), arms)
        self._counts.update(zip(groups, counts.tolist(), strict=True))
        return arms

    def weights(self, stratum: Stratum, arms: list[int]) -> list[float]:
        """In proportion to each arm's chance of the stratum's next slot."""
        found = self._drawn(
            [Person(stratum, arms)], np.zeros(1, np.int64), np.zeros(1), np.array([UNASSIGNED])
        )
        return list(found[2][arms].tolist())

    def _drawn(
        self, kinds: Sequence[Person], people: Ints, draws: Floats, arms: Ints
    ) -> tuple[list[tuple[float, ...]], Ints, Floats]:
        """Fills in `arms`. Gives the groups, their counts afterwards, and the last draw's weights."""
        places = dict[tuple[float, ...], int]()
        own = [
            [places.setdefault(group, len(places)) for group in self._groups(kind.stratum)] for kind in kinds
        ]
        # Under minimisation, those with barred arms are in one more group.
        widest, size = max(map(len, own)), len(self._ratios)
        groups = np.array([each + [len(places)] * (widest - len(each)) for each in own], np.int64)
        counts = np.array([*(self._counts[group] for group in places), [0] * size])
        may_have = np.array([[arm in kind.arms for arm in range(size)] for kind in kinds])
        blocks, weights = self._blocks(kinds, people), np.empty(size)
        _draw(self._method, self._ratios, (may_have, groups, counts), blocks, people, draws, weights, arms)
        return list(places), counts[:-1], weights

    def _groups(self, stratum: Stratum) -> Iterable[tuple[float, ...]]:
        """Those within which it keeps a balance."""
        return (stratum,)

    def _blocks(self, kinds: Sequence[Person], people: Ints) -> tuple[Ints, Ints]:
        """The rounds by the end of each block, one stratum after another, and where each stratum's begin."""
        return people[:0], people[:0]


class BigStick(Randomiser):
    """Soares and Wu's (1983): independent draws, until an arm of the stratum is at its limit."""

    _method = _BIG_STICK


class Blocks(Randomiser):
    """Each slot is drawn from what is left of its stratum's block.

    A closed arm's slots are passed over. A voided participant's slot goes back into the current block.
    """

    _method = _BLOCKS

    def _blocks(self, kinds: Sequence[Person], people: Ints) -> tuple[Ints, Ints]:
        ends, starts, one_round = [], [0], int(self._ratios.sum())
        for (stratum, _), coming in zip(kinds, np.bincount(people).tolist(), strict=True):
            # A block has at least one round, so these are enough.
            draws = generator(self._seed, f"blocks {stratum}", 0).random(max(self._counts[stratum]) + coming)
            ends.append(block_ends(draws, one_round))
            starts.append(starts[-1] + len(draws))
        return np.concatenate(ends), np.array(starts)


class Minimisation(Randomiser):
    """Pocock and Simon's, with the variance of count / ratio as each factor's imbalance.

    Weighted by the ratios, one more participant in an arm adds 2 (count + ½) / ratio to that variance, and
    a term that is the same for every arm.
    """

    _method = _MINIMISATION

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
    offered = offered_arms(design, look, memory, entering.cohort)
    strata, people, firsts = strata_among(entering.levels, entering.barred)
    left = (offered & available(entering.barred[firsts], design.arms)).tolist()
    kinds = [
        Person(each, list(compress(range(design.arms), arms)))
        for each, arms in zip(strata, left, strict=True)
    ]
    assert all(kind.arms for kind in kinds), "whoever has no arm left is not given a slot"
    has_stratum = np.array(list(map(bool, strata)))[people]
    return randomiser.assign(kinds, people, np.where(has_stratum, UNASSIGNED, entering.slots))


@kernel
def _draw(
    method: int,
    ratios: Ints,
    strata: tuple[Bools, Ints, Ints],
    blocks: tuple[Ints, Ints],
    people: Ints,
    draws: Floats,
    weights: Floats,
    arms: Ints,
) -> None:
    """`strata` has the arms and the groups of each kind of person, and then each group's counts.

    The last group stands for none, and stays empty.
    """
    may_have, groups, counts = strata
    for person in range(len(people)):
        kind = people[person]
        if arms[person] == UNASSIGNED:
            if method == _BIG_STICK:
                _within_limits(ratios, may_have[kind], counts[groups[kind, 0]], weights)
            elif method == _BLOCKS:
                _left_in_block(ratios, may_have[kind], counts[groups[kind, 0]], blocks, kind, weights)
            else:
                _minimising(ratios, may_have[kind], counts, groups[kind], weights)
            arms[person] = _picked(weights, draws[person])
        for place in range(groups.shape[1]):
            counts[groups[kind, place], arms[person]] += groups[kind, place] < len(counts) - 1


@inlined
def _within_limits(ratios: Ints, may_have: Bools, counts: Ints, weights: Floats) -> None:
    size, one_round, is_forced = 1, 0, False
    for arm in range(len(ratios)):
        size, one_round = size + may_have[arm] * counts[arm], one_round + may_have[arm] * ratios[arm]
    for arm in range(len(ratios)):
        weights[arm], share = 0.0, ratios[arm] / one_round
        if may_have[arm]:
            ahead, limit = (
                counts[arm] - size * share,
                most(tolerated(size, share, LIMIT_IN_SDS), _LEAST_LIMIT),
            )
            must = ahead < -limit
            if must and not is_forced:
                is_forced = True
                for earlier in range(arm):
                    weights[earlier] = 0.0
            weights[arm] = ratios[arm] * (must if is_forced else ahead + 1 <= limit)


@inlined
def _left_in_block(
    ratios: Ints, may_have: Bools, counts: Ints, blocks: tuple[Ints, Ints], kind: int, weights: Floats
) -> None:
    (ends, current), fewest, furthest = blocks, np.inf, 0.0
    for arm in range(len(ratios)):
        if may_have[arm]:
            rounds = counts[arm] / ratios[arm]
            fewest, furthest = least(fewest, rounds), most(furthest, rounds)
    # The first block that no arm has passed, and that some arm has not filled.
    while ends[current[kind]] < furthest or ends[current[kind]] <= fewest:
        current[kind] += 1
    for arm in range(len(ratios)):
        weights[arm] = may_have[arm] * (ends[current[kind]] * ratios[arm] - counts[arm])


@inlined
def _minimising(ratios: Ints, may_have: Bools, counts: Ints, groups: Ints, weights: Floats) -> None:
    lowest, of_best, of_all = np.inf, 0, 0
    for arm in range(len(ratios)):
        added = 0
        for place in range(len(groups)):
            added += 2 * counts[groups[place], arm] + (groups[place] < len(counts) - 1)
        weights[arm] = added / ratios[arm] if may_have[arm] else np.inf
        if weights[arm] < lowest:
            lowest, of_best = weights[arm], 0
        of_best, of_all = (
            of_best + ratios[arm] * (weights[arm] == lowest),
            of_all + ratios[arm] * may_have[arm],
        )
    steered, plain = (1 - RANDOM_ELEMENT) / of_best, RANDOM_ELEMENT / of_all
    for arm in range(len(ratios)):
        weights[arm] = (
            steered * (ratios[arm] * (weights[arm] == lowest)) + plain * ratios[arm] * may_have[arm]
        )


@inlined
def _picked(weights: Floats, draw: float) -> int:
    total, heaviest = 0.0, 0
    for arm in range(len(weights)):
        total += weights[arm]
        heaviest = arm if weights[arm] > weights[heaviest] else heaviest
    left = draw * total
    for arm in range(len(weights)):
        left -= weights[arm]
        if left < 0:
            return arm
    # Only rounding gets here.
    return heaviest
