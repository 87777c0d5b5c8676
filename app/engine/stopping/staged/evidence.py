"""The evidence of a planned look. A claim that was shown stays shown."""

import math

import numpy as np

from app.engine.claims.evidence import Claim, Evidence, Figures, meets
from app.engine.claims.standing import BREAKS, MEETS
from app.engine.compiled import Floats
from app.engine.families.base import Contrast, Description, Sample
from app.engine.parts import Design, Look
from app.engine.problem import NOBODY
from app.engine.statuses import Status
from app.engine.stopping.staged.data import StageData
from app.engine.stopping.staged.paths import CombinedPath, CountPath, Levels, Path, Step
from app.engine.stopping.staged.plan import method_for, planned_claims, raised_level

_SHOWN = math.nextafter(1.0, 2.0)


class StagedEvidence(Evidence):
    lasts = True

    def __init__(self, design: Design, look: Look) -> None:
        self.design, self.data, self.planned = design, StageData(design, look), planned_claims(design)
        self._paths: dict[Claim, Path] = {}
        self._strengths: dict[Claim, float] = {}
        # The arms that have passed their share of δ on.
        self._passed = {arm for arm, why in look.retired.items() if why.status == Status.OPTIMAL}
        super().__init__(design.problem, self.data.tally, look.contender, look.infeasible)

    def tabulate(self) -> tuple[Floats, Floats]:
        pairs, limits = super().tabulate()
        while self.problem.comparison.alone and self._pass_shares_on(limits):
            self._strengths.clear()
            for arm in set(np.flatnonzero(self.contender).tolist()) - self._passed:
                limits[MEETS, arm] = [
                    self.strength(meets(self.problem, arm, k)) for k in range(limits.shape[2])
                ]
        return pairs, limits

    def strength(self, claim: Claim) -> float:
        """The statistic over its boundary, at the look that showed the claim or else the latest."""
        planned = self.planned.get(claim)
        if planned is None:
            return 0.0
        if claim not in self._strengths:
            step = self._telling(claim)
            ratio = step.statistic / step.boundary if step else 0.0
            strength = max(ratio, _SHOWN) if step and step.crossed else min(ratio, 1.0)
            if planned.looser and strength > 1:
                strength = min(strength, self.strength(planned.looser))
            self._strengths[claim] = strength
        return self._strengths[claim]

    def examine(self, claim: Claim) -> Figures:
        step, bound = self._telling(claim), self.proven_bound(claim)
        assert step is not None and bound is not None, "only a claim that is shown is spelt out"
        return Figures(self._observed(claim), bound, step.statistic, step.boundary, self.shown_at(claim) or 0)

    def shown_at(self, claim: Claim) -> int | None:
        """The first look whose data show the claim, at the level that it has now."""
        if self.strength(claim) <= 1:
            return None
        step, looser = self._telling(claim), self.planned[claim].looser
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
        if len(levels) == 1 or not self._passed:
            return levels
        reached = raised_level(self.design, claim.arm, self._passed) * (1 + 1e-9)
        return levels[sum(level <= reached for level in levels) - 1 :]

    def path(self, claim: Claim) -> Path:
        if claim not in self._paths:
            planned = self.planned.get(claim)
            method = planned.method if planned else method_for(self.design, *claim[:3])
            self._paths[claim] = (CountPath if method == "exact" else CombinedPath)(self.data, claim)
        return self._paths[claim]

    def sample(self, arm: int, measure: int) -> Sample:
        return self.data.sample(arm, measure)

    def contrast(self, arm: int, other: int, measure: int) -> Contrast | None:
        effect = self.data.adjusted(arm, other, measure)
        return effect.contrast() if effect else super().contrast(arm, other, measure)

    def is_adjusted(self, arm: int, other: int, measure: int) -> bool:
        return self.data.adjusted(arm, other, measure) is not None

    def describe(self, arm: int, measure: int) -> Description:
        return self.problem.families[measure].describe_sample(self.sample(arm, measure))

    @property
    def sd(self) -> Floats:
        """Pooled within arms, once there are values to pool. The declared one is for planning only."""
        freedom, squares = np.maximum(self.tally.observed - 1, 0).sum(axis=0), self.tally.squares.sum(axis=0)
        pooled = np.where(freedom > 0, np.sqrt(squares / np.maximum(freedom, 1)), self.problem.sd)
        return np.broadcast_to(pooled, self.tally.total.shape)

    def _telling(self, claim: Claim) -> Step | None:
        step = None
        for step in self.steps(claim):
            if step.crossed:
                break
        return step

    def _observed(self, claim: Claim) -> float:
        arm, other, measure = claim[:3]
        if effect := self.data.adjusted(arm, other, measure):
            return effect.estimate
        return float(self.means[arm, measure] - (0 if other == NOBODY else self.means[other, measure]))

    def _pass_shares_on(self, limits: Floats) -> bool:
        """Whether another arm is now shown acceptable."""
        rows = zip(self.contender.tolist(), limits[BREAKS].tolist(), limits[MEETS].tolist(), strict=True)
        passed = {
            arm for arm, (is_open, broken, met) in enumerate(rows) if is_open and max(broken) <= 1 < min(met)
        }
        more = not passed <= self._passed
        self._passed |= passed
        return more
