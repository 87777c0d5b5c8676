"""Exact group-sequential tests of counts: binomial for one arm, and unconditional for two.

Every claim is written as the alternative hypothesis p₁ − p₂ > θ. For a single arm, p₂ is 0. `counts` finds
the rejection regions.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.families.binary import score
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.counts import Sizes, Staircase, exact_bound, staircase
from psitrial.methods.staged.data import Counts, StageData
from psitrial.methods.staged.schedule import Stages
from psitrial.methods.staged.sequential import Levels, LookStatistic, SequentialTest, Targets, error_spent
from psitrial.methods.staged.short_stage import at_planned_size
from psitrial.methods.staged.standardised import standardised_counts


@dataclass(eq=False)
class ExactTest(SequentialTest):
    side: float  # the claim's own
    theta: float
    sizes: Sizes  # by step: the values behind p₁ and p₂
    events: tuple[tuple[int, int], ...]
    is_short: bool  # the last step's counts were carried over to their planned size

    def steps(self, levels: Levels) -> list[LookStatistic]:
        rows = zip(self.looks, self.sizes, self.events, self._regions(levels), strict=True)
        return [
            LookStatistic(
                look, _score(x, n, y, m, self.theta), _score(needed[y], n, y, m, self.theta), x >= needed[y]
            )
            for look, (n, m), (x, y), needed in rows
        ]

    def statistics(self) -> list[float]:
        return [
            _score(x, n, y, m, self.theta) for (n, m), (x, y) in zip(self.sizes, self.events, strict=True)
        ]

    def find_bound(self, levels: Levels) -> float | None:
        """The stagewise confidence bound. It exists once the claim is shown, or at the last planned look."""
        step = self.deciding_step(levels)
        if step is None or not (step.crossed or self._is_complete):
            return None
        k = self.looks.index(step.look)
        found = exact_bound(
            self.sizes[: k + 1], self._regions(levels)[:k], self.events[k], self.theta, levels[0]
        )
        return _theta(self.side, found, alone=not self.sizes[k][1])

    @property
    def _is_complete(self) -> bool:
        return self.spending_looks[-1] == len(self.plan.looks) and not self.is_short

    def _regions(self, levels: Levels) -> tuple[Staircase, ...]:
        return count_boundaries(self.plan, self.sizes, self.spending_looks, self.theta, levels)


def exact_test(data: StageData, claim: Claim) -> ExactTest:
    return exact_tests(data, *claim[:3], (claim[3:],))[0]


def exact_tests(data: StageData, arm: int, other: int, measure: int, targets: Targets) -> list[ExactTest]:
    """Of several claims about the same arms and measure."""
    theirs = unenrolled = None
    if other != NOBODY:
        data = data.among(arm, other)
        theirs = data.counts(other, measure)
    if data.short_stage and all(
        data.tested[each] == data.short_stage for each in (arm, other) if each != NOBODY
    ):
        unenrolled = data.unenrolled(arm), 0 if other == NOBODY else data.unenrolled(other)
    is_standardised = other == NOBODY and data.barred
    mine = standardised_counts(data, arm, measure) if is_standardised else data.counts(arm, measure)
    return tests_of_counts(data.plan, data.ended_within, targets, mine, theirs, unenrolled)


@lru_cache(maxsize=20_000)
def tests_of_counts(
    plan: Stages,
    ended_within: int | None,
    targets: Targets,
    mine: tuple[int, ...],
    theirs: tuple[int, ...] | None,
    unenrolled: tuple[int, int] | None,
) -> list[ExactTest]:
    """Cached, because the same counts recur across arms and across the runs of a simulation."""
    counts = _by_stage(mine), None if theirs is None else _by_stage(theirs)
    return [_of_counts(plan, ended_within, side, target, *counts, unenrolled) for side, target in targets]


def _by_stage(counts: tuple[int, ...]) -> Counts:
    return tuple(zip(counts[::2], counts[1::2], strict=True))


def _of_counts(
    plan: Stages,
    ended_within: int | None,
    side: float,
    target: float,
    mine: Counts,
    theirs: Counts | None,
    unenrolled: tuple[int, int] | None,
) -> ExactTest:
    if alone := theirs is None:
        first, second = tuple((n, x if side > 0 else n - x) for n, x in mine), ((0, 0),) * len(mine)
    else:
        first, second = (mine, theirs) if side > 0 else (theirs, mine)
    theta = _theta(side, target, alone)
    if unenrolled:
        first, second = at_planned_size(
            first, second, theta, unenrolled if alone or side > 0 else (unenrolled[1], unenrolled[0])
        )
    looks, sizes, events = [], list[tuple[int, int]](), []
    for look, ((n, x), (m, y)) in enumerate(zip(first, second, strict=False), start=1):
        if n and (m or alone) and (n, m) not in sizes:
            looks.append(look)
            sizes.append((n, m))
            events.append((x, y))
    return ExactTest(
        plan, tuple(looks), ended_within, side, theta, tuple(sizes), tuple(events), bool(unenrolled)
    )


@lru_cache(maxsize=20_000)
def count_boundaries(
    plan: Stages, sizes: Sizes, looks: tuple[int, ...], theta: float, levels: Levels
) -> tuple[Staircase, ...]:
    """Each look's rejection region: the intersection of those for the given significance levels."""
    by_level = [
        [staircase(sizes[:k], theta, spent[:k]) for k in range(1, len(sizes) + 1)]
        for spent in (error_spent(plan, looks, level) for level in levels)
    ]
    return tuple(tuple(map(max, zip(*regions, strict=True))) for regions in zip(*by_level, strict=True))


def planned_counts(plan: Stages, claim: Claim, levels: Levels) -> list[list[int | None]]:
    """[look, the other arm's events]: the least count that shows a claim, or the most if its side is −1."""
    mine, theirs = (0 if arm == NOBODY else int(plan.ratios[arm]) for arm in claim[:2])
    swapped, looks = claim.side < 0 and theirs > 0, tuple(range(1, len(plan.looks) + 1))
    sizes = tuple((n * theirs, n * mine) if swapped else (n * mine, n * theirs) for n in plan.looks)
    regions = count_boundaries(plan, sizes, looks, _theta(claim.side, claim.target, not theirs), levels)
    return [
        [most if (most := bisect_right(needed, y) - 1) >= 0 else None for y in range(n + 1)]
        if swapped
        else [None if x > n else x if claim.side > 0 else n - x for x in needed]
        for (n, _), needed in zip(sizes, regions, strict=True)
    ]


def _theta(side: float, target: float, alone: bool) -> float:
    """A claim's target as θ. Applied to θ, it gives the target back."""
    return target if side > 0 else 1 - target if alone else -target


def _score(x: int, n: int, y: int, m: int, theta: float) -> float:
    """Infinite for more events than there are values."""
    return score(x, n, y, m, theta) if x <= n else math.inf
