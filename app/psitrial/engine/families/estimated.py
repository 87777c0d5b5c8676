"""Types of endpoint whose estimate is not an average, and so cannot be computed from running sums."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.base import Description, Family, Sample
from psitrial.engine.families.estimates import Contrast, Effect
from psitrial.engine.families.normal import Z_95, Normal

# Fits of more values than this are not kept.
_KEPT_VALUES = 2_000
_T = TypeVar("_T")


class Weighted(NamedTuple):
    """One arm of a population that is resampled."""

    values: Floats
    weights: Floats


class Model(Protocol):
    """How a scenario's means become values."""

    def draw(self, noise: Floats, means: Floats, arms: Ints) -> Floats: ...

    def true_means(self, means: Floats, weights: Floats) -> Floats:
        """By arm, where each kind of participant has its weight, and its `means` [kind, arm]."""


class Estimated(Normal):
    """The estimate is normal in large samples. A `Tally` only counts these values: its sums mean nothing."""

    gaussian = False
    # Two arms' contrast from one fit with a term for each period, where it has such a fit. It takes their
    # values, whether each is of the first arm, and each one's period.
    contrast_over_periods: Callable[[Floats, Bools, Ints], Contrast | None] | None = None

    @abstractmethod
    def estimate(self, sample: Sample, control: Sample | None) -> Effect:
        """Of an arm with at least one value. Its error is 0 if the values give none."""

    @abstractmethod
    def contrast_of_alike(self, first: Sample, second: Sample) -> Contrast | None:
        """A contrast of 0, if all participants are alike, so that there is no standard error."""

    @abstractmethod
    def true_means(self, arms: Sequence[Weighted], control: int) -> Floats: ...

    @abstractmethod
    def model(self, shares: Sequence[Sequence[float] | None], control: int) -> Model:
        """`shares` are those of the levels, by arm, where a scenario gives any."""

    def guard(self, effect: Effect, samples: Sequence[Sample]) -> Effect:
        """A second test of the stage, which the claim must also pass. By default it is the Wald test."""
        return Effect(*effect)

    def guards(self, effect: Effect, samples: Sequence[Sample]) -> tuple[Effect, Effect]:
        """That for a claim above a target, and that for one below, where they differ."""
        guard = self.guard(effect, samples)
        return guard, guard

    def seen_for(self, values: Floats, shares: Floats) -> Floats:
        """What is left of simulated values, if their participants stay for only a share of the wait."""
        return np.full(len(values), np.nan)

    def event_rates(self, means: Floats, arms: Sequence[Weighted] | None) -> Floats:
        """What a safety rule watches, in truth: of the resampled arms, or else of the model's means."""
        return means

    def describe_against(self, sample: Sample, control: Sample | None) -> Description:
        found = self.estimate(sample, control)
        low, high = np.clip(found.contrast()[1:3], *self.span).tolist() if found.error else (np.nan, np.nan)
        return Description(sample.n, found.estimate, low, high)


def kept(fit: Callable[..., _T]) -> Callable[..., _T]:
    """Keeps a method's result by the arms' values, since every look asks again for the stages before it."""

    @lru_cache(maxsize=256)
    def of_bytes(family: Estimated, *by_arm: bytes) -> _T:
        return fit(family, *map(np.frombuffer, by_arm))

    @wraps(fit)
    def of_values(family: Estimated, *by_arm: Floats) -> _T:
        if sum(map(len, by_arm)) > _KEPT_VALUES:
            return fit(family, *by_arm)
        return of_bytes(family, *(np.asarray(values, np.float64).tobytes() for values in by_arm))

    return of_values


def most_unseen(n: int) -> float:
    """Wilson's upper 95% confidence limit for a proportion, given no cases among `n`."""
    return Z_95**2 / (n + Z_95**2)


@lru_cache(maxsize=32)
def estimated_of(families: tuple[Family, ...]) -> dict[int, Estimated]:
    """By measure. Most trials have none."""
    return {m: family for m, family in enumerate(families) if isinstance(family, Estimated)}


def values_of(sample: Sample) -> Floats:
    assert sample.values is not None, "only a rule that keeps the values is given such an endpoint"
    return sample.values
