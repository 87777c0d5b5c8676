"""The evidence of a planned look. A claim that was shown stays shown."""

import math
from functools import cached_property

import numpy as np

from psitrial.engine.claims.evidence import Claim, Evidence, Figures, limit_claims
from psitrial.engine.claims.standing import BREAKS, MEETS
from psitrial.engine.compiled import Floats
from psitrial.engine.families.base import Contrast, Description, Sample
from psitrial.engine.families.estimated import estimated_of
from psitrial.engine.parts import Design, Look
from psitrial.engine.problem import NOBODY
from psitrial.engine.statuses import Status
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.paths import CombinedPath, Levels, Path, Step, count_path
from psitrial.methods.staged.plan import Method, method_for, planned_claims, raised_levels, stages_of


class StagedEvidence(Evidence):
    lasts = True

    def __init__(self, design: Design, look: Look) -> None:
        self.design, self.data, self.planned = design, StageData(design, look), planned_claims(design)
        self._paths: dict[Claim, Path] = {}
        self._stages = stages_of(design)
        # The arms that have passed their share of δ on.
        self._passed = frozenset(arm for arm, why in look.retired.items() if why.status == Status.OPTIMAL)
        super().__init__(design.problem, self.data.tally, look.contender, look.infeasible)

    def tabulate(self) -> tuple[Floats, Floats]:
        pairs, limits = super().tabulate()
        while self.problem.comparison.alone and self._pass_shares_on(limits):
            for arm, claims in enumerate(limit_claims(self.problem, len(self.contender))[MEETS]):
                if self.contender[arm] and arm not in self._passed:
                    limits[MEETS, arm] = list(map(self.strength, claims))
        return pairs, limits

    def strength(self, claim: Claim) -> float:
        planned = self.planned.get(claim)
        if planned is None:
            return 0.0
        levels = self.levels(claim) if self._passed else planned.levels
        strength = self._path(claim, planned.method).strength(levels)
        return min(strength, self.strength(planned.looser)) if planned.looser and strength > 1 else strength

    def examine(self, claim: Claim) -> Figures:
        step, bound = self.path(claim).telling(self.levels(claim)), self.proven_bound(claim)
        assert step is not None and bound is not None, "only a claim that is shown is spelt out"
        return Figures(self._observed(claim), bound, step.statistic, step.boundary, self.shown_at(claim) or 0)

    def shown_at(self, claim: Claim) -> int | None:
        """The first look whose data show the claim, at the level that it has now."""
        if self.strength(claim) <= 1:
            return None
        step, looser = self.path(claim).telling(self.levels(claim)), self.planned[claim].looser
        return max(step.look if step else 0, (looser and self.shown_at(looser)) or 0)

    def proven_bound(self, claim: Claim) -> float | None:
        """At the claim's own level. A share that was passed on shows the claim, and no more."""
        if claim not in self.planned:
            return None
        bound = self.path(claim).bound(self.planned[claim].levels)
        if self.strength(claim) > 1 and (bound is None or claim.side * (bound - claim.target) < 0):
            return claim.target
        return bound

    def statistic(self, arm: int, other: int, measure: int) -> float | None:
        return self.path(Claim(arm, other, measure, 1.0, 0.0)).latest()

    def steps(self, claim: Claim) -> list[Step]:
        return self.path(claim).steps(self.levels(claim))

    def levels(self, claim: Claim) -> Levels:
        """From the one that it has now."""
        levels = self.planned[claim].levels
        return levels if len(levels) == 1 else raised_levels(self.design, claim.arm, self._passed)

    def path(self, claim: Claim) -> Path:
        planned = self.planned.get(claim)
        return self._path(claim, planned.method if planned else method_for(self.design, *claim[:3]))

    def _path(self, claim: Claim, method: Method) -> Path:
        data = self.data
        if method == "exact":
            arm, other, measure, side, target = claim
            mine, theirs = data.counts(arm, measure), None if other == NOBODY else data.counts(other, measure)
            return count_path(self._stages, side, target, data.ended_within, mine, theirs)
        if claim not in self._paths:
            self._paths[claim] = CombinedPath(data, claim)
        return self._paths[claim]

    def sample(self, arm: int, measure: int) -> Sample:
        return self.data.sample(arm, measure)

    def contrast(self, arm: int, other: int, measure: int) -> Contrast | None:
        effect = self.data.adjusted(arm, other, measure)
        return effect.contrast() if effect else super().contrast(arm, other, measure)

    def is_adjusted(self, arm: int, other: int, measure: int) -> bool:
        return self.data.adjusted(arm, other, measure) is not None

    def describe(self, arm: int, measure: int) -> Description:
        if family := estimated_of(self.problem.families).get(measure):
            return family.describe_against(self.sample(arm, measure), self._control(measure))
        return self.problem.families[measure].describe_sample(self.sample(arm, measure))

    @property
    def means(self) -> Floats:
        return self._estimates[0] if estimated_of(self.problem.families) else self.tally.means

    @property
    def totals(self) -> Floats:
        own = list(estimated_of(self.problem.families))
        totals = self.tally.total.copy()
        totals[:, own] = (self.means * self.tally.observed)[:, own]
        return totals

    @property
    def sd(self) -> Floats:
        return self._estimates[1] if estimated_of(self.problem.families) else self._pooled_sd()

    @cached_property
    def _estimates(self) -> tuple[Floats, Floats]:
        """Means and SDs. Where a mean is no average, the SD is the one that would give it its error."""
        means, sd = self.tally.means, self._pooled_sd().copy()
        for measure, family in estimated_of(self.problem.families).items():
            for arm in np.flatnonzero(self.tally.observed[:, measure]).tolist():
                sample = self.sample(arm, measure)
                found = family.estimate(sample, self._control(measure))
                means[arm, measure], sd[arm, measure] = found.estimate, found.error * math.sqrt(sample.n)
        return means, sd

    def _control(self, measure: int) -> Sample | None:
        return None if self.problem.control == NOBODY else self.sample(self.problem.control, measure)

    def _pooled_sd(self) -> Floats:
        """Pooled within arms, once there are values to pool. The declared one is for planning only."""
        freedom, squares = np.maximum(self.tally.observed - 1, 0).sum(axis=0), self.tally.squares.sum(axis=0)
        pooled = np.where(freedom > 0, np.sqrt(squares / np.maximum(freedom, 1)), self.problem.sd)
        return np.broadcast_to(pooled, self.tally.total.shape)

    def _observed(self, claim: Claim) -> float:
        arm, other, measure = claim[:3]
        if effect := self.data.adjusted(arm, other, measure):
            return effect.estimate
        return float(self.means[arm, measure] - (0 if other == NOBODY else self.means[other, measure]))

    def _pass_shares_on(self, limits: Floats) -> bool:
        """Whether another arm is now shown acceptable."""
        planes = limits.tolist()
        if max(map(min, planes[MEETS])) <= 1:
            return False
        rows = zip(self.contender.tolist(), planes[BREAKS], planes[MEETS], strict=True)
        passed = {
            arm for arm, (is_open, broken, met) in enumerate(rows) if is_open and max(broken) <= 1 < min(met)
        }
        more = not passed <= self._passed
        self._passed |= passed
        return more
