"""An arm's mean among all who could have had it, by direct standardisation (docs/eligibility.md).

A participant's *set* is the arms that they could have had. An arm gets more of those whose set is small, so
its own participants are not a fair sample. Each set's values are weighted by that set's share instead.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from psitrial.engine.barring import available
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.base import Description, Sample
from psitrial.engine.parts import Design, Memory
from psitrial.engine.problem import Problem
from psitrial.engine.tally import Tally

# A set that should have so many of an arm's values, or has this share of the eligible, stands for itself.
_LARGE_COUNT, _LARGE_SHARE = 4, 0.2
# In SDs: how far out the value lies that a sample is taken to have missed.
_MISSED_AT = 2.0
_ROUNDS = 5


class SetSums(NamedTuple):
    """A `Tally` for each set. A look stores it by these names."""

    barred: Ints  # by set
    eligible: Floats  # [set, arm]: those who could have had the arm while it was given
    enrolled: Ints  # [set, arm]
    observed: Floats  # [set, arm, measure]
    total: Floats
    squares: Floats

    @classmethod
    def unbarred(cls, tally: Tally, eligible: Floats) -> Self:
        """Of participants who could all have every arm."""
        return cls._make([np.zeros(1, np.int64), *(sums[None] for sums in (eligible, *tally))])

    @classmethod
    def stored(cls, design: Design, memory: Memory) -> Self | None:
        if "sets barred" not in memory:
            return None
        barred, *by_arm = (memory[f"sets {name}"] for name in cls._fields)
        return cls(barred, *(_extended(sums, 1, design.arms) for sums in by_arm))

    def as_memory(self) -> Memory:
        return {f"sets {name}": sums for name, sums in self._asdict().items()}

    def adding(self, design: Design, arms: Ints, values: Floats, barred: Ints, on_offer: Bools) -> Self:
        """`on_offer` has the arms that were being given when each came, [participant, arm]."""
        places = {bits: place for place, bits in enumerate(self.barred.tolist())}
        sets = np.array([places.setdefault(bits, len(places)) for bits in barred.tolist()], np.int64)
        eligible, *before = (_extended(sums, 0, len(places)) for sums in self[1:])
        is_member = (sets == np.arange(len(places))[:, None]).astype(np.float64)
        eligible = eligible + is_member @ (on_offer & available(barred, design.arms))
        cells = Tally._make(sums.reshape(-1, *sums.shape[2:]) for sums in before)
        cells = cells.adding(design, sets * design.arms + arms, values)
        after = (sums.reshape(shaped.shape) for sums, shaped in zip(cells, before, strict=True))
        return type(self)._make([np.array(list(places), np.int64), eligible, *after])

    @property
    def is_mixed(self) -> Bools:
        """By arm: whether those who could have had it are of several sets."""
        return np.asarray(np.count_nonzero(self.eligible, axis=0) > 1)


class Standardised(NamedTuple):
    """By [arm, measure]. Each arm is worth a simple random sample of `n` of those who could have had it."""

    applies: Bools  # the measure has a limit on one arm, and the arm has values and several sets
    n: Floats  # whole, and 0 if a large share of the eligible have no value to stand for them
    means: Floats
    variances: Floats  # of one value
    weights: Floats  # [set, arm, measure]: each value's part in the mean

    @classmethod
    def of(cls, problem: Problem, sums: SetSums) -> Self:
        observed, eligible = sums.observed, sums.eligible[..., None]
        has_large_share = _ratio(eligible, eligible.sum(axis=0)) >= _LARGE_SHARE
        expected = observed.sum(axis=0) * _expected_shares(sums)[..., None]
        is_large = has_large_share | (expected >= _LARGE_COUNT)
        # A set that loses more values has fewer to stand for it, but one is enough to do so.
        expected = np.maximum(expected * _completeness(sums)[:, None], np.minimum(expected, 1))
        weights = _ratio(eligible, np.where(is_large, np.maximum(observed, 1), expected))
        weights = _ratio(weights, (weights * observed).sum(axis=0))

        means = (weights * sums.total).sum(axis=0).clip(*np.transpose([f.span for f in problem.families]))
        squares = sums.squares + observed * (_ratio(sums.total, observed) - means) ** 2
        variances = (weights * squares).sum(axis=0)
        # Where the heavy values vary most, Kish's size is too high. A sample may have missed such a value.
        missed = np.where(problem.is_rate, np.maximum(means, 1 - means) ** 2, _MISSED_AT**2 * variances)
        heaviest = weights.max(axis=0)
        n = np.minimum(
            _ratio(np.ones(means.shape), (weights**2 * observed).sum(axis=0)),
            _ratio(variances + heaviest * missed, (weights**2 * squares).sum(axis=0) + heaviest**2 * missed),
        )
        n = np.where((has_large_share & (observed == 0)).any(axis=0), 0.0, n.round())
        applies = sums.is_mixed[:, None] & limited_on_one_arm(problem) & observed.any(axis=0)
        return cls(applies, n, means, variances, weights)

    def sample(self, arm: int, measure: int) -> Sample:
        n, mean, variance = (each.item(arm, measure) for each in (self.n, self.means, self.variances))
        return Sample(int(n), n * mean, n * variance)

    def described(
        self, arm: int, measure: int, values: int, describe: Callable[[Sample], Description]
    ) -> Description:
        """Of an arm with so many `values`, given how an ordinary sample is described."""
        sample = self.sample(arm, measure)
        low, high = describe(sample)[2:] if sample.n else (np.nan, np.nan)
        return Description(values, self.means.item(arm, measure), low, high)

    def in_guesses(self, problem: Problem, means: Floats) -> Floats:
        """The `means` by which arms are ranked, with these where a measure compares no two arms."""
        applies = self.applies.copy()
        applies[:, compared_measures(problem)] = False
        return np.where(applies, self.means, means)


def limited_on_one_arm(problem: Problem) -> Bools:
    """By measure."""
    limited = np.zeros(len(problem.sd), np.bool_)
    limited[problem.constrained[~problem.versus]] = True
    return limited


def compared_measures(problem: Problem) -> list[int]:
    """Those on which some claim compares two arms."""
    compared = () if problem.comparison.alone else problem.compared.tolist()
    return [*problem.constrained[problem.versus].tolist(), *compared]


def _expected_shares(sums: SetSums) -> Floats:
    """[set, arm]: each set's share of an arm, if any two arms have the same odds in every set.

    The odds are fitted to the arms' sizes by maximum likelihood, with Zermelo's iteration.
    """
    could, enrolled = (sums.eligible > 0).astype(np.float64), sums.enrolled.sum(axis=0)
    odds = (enrolled > 0).astype(np.float64)
    for _ in range(_ROUNDS):
        exposure = _ratio(sums.eligible, (could @ odds)[:, None])
        odds = _ratio(enrolled, exposure.sum(axis=0))
    return _ratio(exposure, exposure.sum(axis=0))


def _completeness(sums: SetSums) -> Floats:
    """[set, measure]: its factor in the chance of having a value, which is that times one for the arm.

    Both are fitted by proportional scaling. A set of a few says little, so each is given one more value.
    """
    enrolled = sums.enrolled.astype(np.float64)
    of_sets, of_arms = sums.observed.sum(axis=1), sums.observed.sum(axis=0)
    found = np.ones(of_sets.shape)
    for _ in range(_ROUNDS if (of_arms < enrolled.sum(axis=0)[:, None]).any() else 0):
        found = (of_sets + 1) / (enrolled @ _ratio(of_arms, enrolled.T @ found) + 1)
    return found


def _ratio(above: Floats | Ints, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.asarray(above / np.where(below > 0, below, np.inf))


def _extended(sums: NDArray[Any], axis: int, size: int) -> NDArray[Any]:
    if sums.shape[axis] == size:
        return sums
    return np.pad(sums, [(0, size - length if each == axis else 0) for each, length in enumerate(sums.shape)])
