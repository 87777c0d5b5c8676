"""One claim's group-sequential test: its statistic and its boundary at each look."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from scipy.special import ndtri, stdtr

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.families.base import Effect
from psitrial.engine.families.binary import score
from psitrial.engine.problem import NOBODY
from psitrial.engine.stages import Stages
from psitrial.methods.staged.counts import Sizes, Staircase, exact_bound, staircase
from psitrial.methods.staged.data import Counts, StageData, by_stage
from psitrial.methods.staged.effects import stage_test
from psitrial.methods.staged.normal import normal_boundaries
from psitrial.methods.staged.plan import stages_of

# A z beyond this has a tail too small for a float.
_FARTHEST = 37.0
_SHOWN = math.nextafter(1.0, 2.0)

# A test's own level, and then those that it could be raised to. It crosses only where all of them do, so
# that a larger share of δ shows all that a smaller one would.
Levels = tuple[float, ...]


class Step(NamedTuple):
    look: int
    statistic: float  # a z, positive where the data favour the claim
    boundary: float  # infinite where nothing can be shown
    crossed: bool


class Path(ABC):
    """The data on one claim. It has a step at each look that brought enough new values."""

    def __init__(self, stages: Stages, claim: Claim, cut_short: int) -> None:
        """`cut_short` is the stage within which enrolment ended, or 0."""
        self.stages, self.claim, self._cut_short = stages, claim, cut_short
        self._strengths: dict[Levels, float] = {}

    @abstractmethod
    def steps(self, levels: Levels) -> list[Step]: ...

    @abstractmethod
    def bound(self, levels: Levels) -> float | None:
        """The furthest target that the same test rules out, if it gives one now."""

    @abstractmethod
    def latest(self) -> float | None:
        """The statistic at its last step."""

    def spending_at(self, stage: int) -> int:
        """The look whose error may be spent: all that is left, if enrolment ended within the stage."""
        return len(self.stages.looks) if stage == self._cut_short else stage

    def telling(self, levels: Levels) -> Step | None:
        """The step that showed the claim, or else the latest."""
        steps = self.steps(levels)
        return next((step for step in steps if step.crossed), steps[-1] if steps else None)

    def strength(self, levels: Levels) -> float:
        """That step's statistic over its boundary."""
        if (strength := self._strengths.get(levels)) is None:
            step = self.telling(levels)
            ratio = step.statistic / step.boundary if step else 0.0
            strength = self._strengths[levels] = (
                max(ratio, _SHOWN) if step and step.crossed else min(ratio, 1.0)
            )
        return strength


class CountPath(Path):
    """Exact. The claim is turned round where need be, to say that a first rate less a second is high."""

    def __init__(
        self, stages: Stages, side: float, target: float, cut_short: int, mine: Counts, theirs: Counts | None
    ) -> None:
        # Whose counts they are does not matter, so arms share their paths.
        claim = Claim(0, NOBODY if theirs is None else 1, 0, side, target)
        super().__init__(stages, claim, cut_short)
        if theirs is not None and claim.side < 0:
            mine, theirs = theirs, mine
        self._target = _turned(claim, claim.target)
        self._looks: list[int] = []
        self._counts: list[tuple[int, int]] = []
        sizes, last = [], (0, 0)
        for stage, ((n, x), (m, y)) in enumerate(
            zip(by_stage(mine), repeat((0, 0)) if theirs is None else by_stage(theirs), strict=False), start=1
        ):
            if n and (m or theirs is None) and (n, m) != last:
                last = (n, m)
                sizes.append(last)
                self._looks.append(stage)
                self._counts.append((n - x if theirs is None and claim.side < 0 else x, y))
        self._sizes = tuple(sizes)
        self._spending = tuple(map(self.spending_at, self._looks))

    def steps(self, levels: Levels) -> list[Step]:
        stairs = count_boundaries(self.stages, self._sizes, self._spending, self._target, levels)
        return [
            Step(look, *_against(x, n, y, m, self._target, needed[y]))
            for look, (n, m), (x, y), needed in zip(
                self._looks, self._sizes, self._counts, stairs, strict=True
            )
        ]

    def latest(self) -> float | None:
        if not self._looks:
            return None
        (n, m), (x, y) = self._sizes[-1], self._counts[-1]
        return float(score(x, n, y, m, self._target))

    def bound(self, levels: Levels) -> float | None:
        """At the look that showed the claim, or when all its error is spent."""
        crossed = [step.crossed for step in self.steps(levels)]
        if not crossed or not (any(crossed) or self._spending[-1] == len(self.stages.looks)):
            return None
        looks = crossed.index(True) + 1 if any(crossed) else len(crossed)
        stairs = count_boundaries(self.stages, self._sizes, self._spending, self._target, levels)
        found = exact_bound(
            self._sizes[:looks], stairs[: looks - 1], self._counts[looks - 1], self._target, levels[0]
        )
        return _turned(self.claim, found)


# Counts recur from run to run of a simulation.
count_path = lru_cache(maxsize=20_000)(CountPath)


class CombinedPath(Path):
    """Each stage's own test, combined as normal scores with weights that were fixed beforehand."""

    def __init__(self, data: StageData, claim: Claim) -> None:
        super().__init__(stages_of(data.design), claim, data.ended_within)
        arm, other, measure = claim[:3]
        test, arms = stage_test(data.design, claim), [arm] if other == NOBODY else [arm, other]
        self._looks: list[int] = []
        self.unadjusted: list[int] = []  # stages
        self._effects: list[Effect] = []
        self._sizes: tuple[float, ...] = ()
        size = 0.0
        for stage in range(1, min(data.tested[each] for each in arms) + 1):
            size += data.weight(stage, arms)
            # A stage with too few values joins the next.
            since = self._looks[-1] if self._looks else 0
            adjusted = data.adjusted(arm, other, measure, since, stage)
            effect = adjusted or test(*(data.sample(each, measure, since, stage) for each in arms))
            if effect is not None:
                if adjusted is None:
                    self.unadjusted.append(stage)
                self._looks.append(stage)
                self._effects.append(effect)
                self._sizes += (size,)

    def steps(self, levels: Levels) -> list[Step]:
        rows = zip(self._looks, self._combined(self.claim.target), self._boundaries(levels), strict=True)
        return [Step(look, z, boundary, z >= boundary) for look, z, boundary in rows]

    def latest(self) -> float | None:
        return self._combined(self.claim.target)[-1] if self._looks else None

    def bound(self, levels: Levels) -> float | None:
        from scipy.optimize import brentq

        boundaries, side = self._boundaries(levels), self.claim.side
        if not any(map(math.isfinite, boundaries)):
            return None
        centre, unit = self._effects[0].estimate, self._effects[0].error

        def lead(errors: float) -> float:
            scores = self._combined(centre + side * errors * unit)
            return max(z - boundary for z, boundary in zip(scores, boundaries, strict=True))

        reach = 4.0
        while lead(-reach) < 0 or lead(reach) > 0:
            reach *= 4
        return centre + side * unit * float(brentq(lead, -reach, reach, xtol=1e-10))

    def _combined(self, target: float) -> list[float]:
        combined, total, before = [], 0.0, 0.0
        for effect, size in zip(self._effects, self._sizes, strict=True):
            total += math.sqrt(size - before) * _normal_score(
                self.claim.side * effect.statistic(target), effect.freedom
            )
            combined.append(total / math.sqrt(size))
            before = size
        return combined

    def _boundaries(self, levels: Levels) -> tuple[float, ...]:
        return z_boundaries(self.stages, self._sizes, tuple(map(self.spending_at, self._looks)), levels)


@lru_cache(maxsize=20_000)
def count_boundaries(
    stages: Stages, sizes: Sizes, looks: tuple[int, ...], target: float, levels: Levels
) -> tuple[Staircase, ...]:
    budgets = [_budget(stages, looks, level) for level in levels]
    return tuple(
        tuple(map(max, zip(*(staircase(sizes[:k], target, spent[:k]) for spent in budgets), strict=True)))
        for k in range(1, len(sizes) + 1)
    )


@lru_cache(maxsize=4_096)
def z_boundaries(
    stages: Stages, sizes: tuple[float, ...], looks: tuple[int, ...], levels: Levels
) -> tuple[float, ...]:
    by_level = (normal_boundaries(sizes, _budget(stages, looks, level)) for level in levels)
    return tuple(map(max, zip(*by_level, strict=True)))


def planned_z(stages: Stages, levels: Levels) -> tuple[float, ...]:
    """By look, if every stage goes as planned."""
    return z_boundaries(stages, stages.looks, tuple(range(1, len(stages.looks) + 1)), levels)


def planned_counts(stages: Stages, claim: Claim, levels: Levels) -> list[list[int | None]]:
    """[look, the other arm's events]: the least count that shows a claim, or the most if its side is −1."""
    mine, theirs = (0 if arm == NOBODY else int(stages.ratios[arm]) for arm in claim[:2])
    swapped, looks = claim.side < 0 and theirs > 0, tuple(range(1, len(stages.looks) + 1))
    sizes = tuple(
        (size * theirs, size * mine) if swapped else (size * mine, size * theirs) for size in stages.looks
    )
    counts: list[list[int | None]] = []
    for (n, _), stairs in zip(
        sizes, count_boundaries(stages, sizes, looks, _turned(claim, claim.target), levels), strict=True
    ):
        if swapped:
            counts.append(
                [most if (most := bisect_right(stairs, y) - 1) >= 0 else None for y in range(n + 1)]
            )
        else:
            counts.append([None if x > n else x if claim.side > 0 else n - x for x in stairs])
    return counts


def _turned(claim: Claim, target: float) -> float:
    """Between a claim's own terms and those in which a first rate less a second is high, either way."""
    return target if claim.side > 0 else 1 - target if claim.other == NOBODY else -target


def _budget(stages: Stages, looks: tuple[int, ...], level: float) -> tuple[float, ...]:
    spent = stages.spent(level)
    return tuple(spent[look - 1] for look in looks)


@lru_cache(maxsize=100_000)
def _against(x: int, n: int, y: int, m: int, target: float, needed: int) -> tuple[float, float, bool]:
    """The score of the counts, that of the fewest events that would do, and whether there are that many."""
    boundary = float(score(needed, n, y, m, target)) if needed <= n else math.inf
    return float(score(x, n, y, m, target)), boundary, x >= needed


def _normal_score(t: float, freedom: float) -> float:
    z = abs(t) if freedom == math.inf else -float(ndtri(stdtr(freedom, -abs(t))))
    return math.copysign(min(z, _FARTHEST), t)
