"""The outcome of a planned look, as goals and certificates read it."""

import math
from copy import copy
from functools import cached_property

import numpy as np

from psitrial.engine.claims.evidence import Claim, Evidence, Figures
from psitrial.engine.claims.standing import ACCEPTABLE, SETTLED, UNBEATEN
from psitrial.engine.compiled import Floats
from psitrial.engine.each import Each
from psitrial.engine.families.base import Description, Sample
from psitrial.engine.families.estimated import estimated_of
from psitrial.engine.families.estimates import Contrast, Effect
from psitrial.engine.parts import Look
from psitrial.engine.problem import NOBODY
from psitrial.engine.standardising import Standardised
from psitrial.engine.statuses import Status
from psitrial.engine.visits import with_mixed_means
from psitrial.methods.staged.claim_tests import ClaimTests
from psitrial.methods.staged.plan import trend_claim
from psitrial.methods.staged.sequential import Levels, LookStatistic
from psitrial.methods.staged.standardised import standardised


class StagedEvidence(Evidence):
    lasts = True

    def __init__(
        self, tests: ClaimTests, accepted: frozenset[int], tables: tuple[Floats, Floats], look: Look
    ) -> None:
        """`look.weigh` has run the tests, and found the `accepted` arms and the `tables` of strengths."""
        self.design, self.data, self.planned = tests.design, tests.data, tests.planned
        self.tests, self.accepted, self._tables = tests, accepted, tables
        super().__init__(self.design.problem, self.data.tally, look.contender, look.infeasible)
        self.expects_arms = self.design.schedule.expects_arms(look.cohorts)
        if self.design.dose_response:
            self._weigh_trend()

    def _weigh_trend(self) -> None:
        self.trend_strength = self.strength(trend_claim(self.design))
        if not len(self.problem.constrained):
            # No dose has a claim of its own, so each is as near to a status as the trend is.
            self.status[self.status == Status.OPTIMAL.value] = Status.UNDECIDED
            for row in (SETTLED, ACCEPTABLE, UNBEATEN):
                self.standing[row, self.contender] = self.trend_strength

    def tabulate(self) -> tuple[Floats, Floats]:
        return self._tables

    def strength(self, claim: Claim) -> Each:
        return self.tests.strength(self.accepted, claim)

    def examine(self, claim: Claim) -> Figures:
        step, bound = self.tests.test(claim).deciding_step(self.levels(claim)), self.proven_bound(claim)
        assert step is not None and bound is not None, "only a claim that is shown is spelt out"
        return Figures(self._observed(claim), bound, step.statistic, step.boundary, self.shown_at(claim) or 0)

    def shown_at(self, claim: Claim) -> int | None:
        """The trial's first look whose data show the claim, at the level that it has now."""
        if self.strength(claim) <= 1:
            return None
        step, looser = self.tests.test(claim).deciding_step(self.levels(claim)), self.planned[claim].looser
        own = self.design.schedule.stages_before(claim.arm) + step.look if step else 0
        return max(own, (looser and self.shown_at(looser)) or 0)

    def proven_bound(self, claim: Claim) -> float | None:
        """The confidence bound at the claim's own level. Holm's procedure improves it only to the target."""
        if claim not in self.planned:
            return None
        bound = self.tests.test(claim).bound(self.planned[claim].levels)
        if self.strength(claim) > 1 and (bound is None or claim.side * (bound - claim.target) < 0):
            return claim.target
        return bound

    def statistic(self, arm: int, other: int, measure: int) -> float | None:
        statistics = self.tests.test(Claim(arm, other, measure, 1.0, 0.0)).statistics()
        return statistics[-1] if statistics else None

    def steps(self, claim: Claim) -> list[LookStatistic]:
        """By the arm's own looks, from 1."""
        return self.tests.test(claim).steps(self.levels(claim))

    def levels(self, claim: Claim) -> Levels:
        return self.tests.levels(self.accepted, claim)

    def sample(self, arm: int, measure: int) -> Sample:
        return self.data.sample(arm, measure)

    def among(self, arm: int, other: int) -> "StagedEvidence":
        """To describe those who could have had either arm."""
        if (data := self.data.among(arm, other)) is self.data:
            return self
        own = copy(self)
        own.data, own.tally = data, data.tally
        vars(own).pop("_estimates", None)
        return own

    def contrast(self, arm: int, other: int, measure: int) -> Contrast | None:
        if (own := self.among(arm, other)) is not self:
            return own.contrast(arm, other, measure)
        effect = self._mixed_effect(arm, other, measure) or self.data.adjusted_effect(arm, other, measure)
        return effect.contrast() if effect else super().contrast(arm, other, measure)

    def is_adjusted(self, arm: int, other: int, measure: int) -> bool:
        return self.data.adjusted_effect(arm, other, measure) is not None

    def describe(self, arm: int, measure: int) -> Description:
        if family := estimated_of(self.problem.families).get(measure):
            return family.describe_against(self.sample(arm, measure), self._control(measure))
        if effect := self._mixed_effect(arm, NOBODY, measure):
            return Description(self.sample(arm, measure).n, *effect.contrast()[:3])
        sample, describe = self.sample(arm, measure), self.problem.families[measure].describe_sample
        if (found := self._standardised) and found.applies[arm, measure]:
            return found.described(arm, measure, sample.n, describe)
        return describe(sample)

    @property
    def _standardised(self) -> Standardised | None:
        return standardised(self.data) if self.data.barred and not self.problem.versus.all() else None

    @property
    def means(self) -> Floats:
        means, found = self._compared_means(), self._standardised
        return found.in_guesses(self.problem, means) if found else means

    def _compared_means(self) -> Floats:
        """Where arms are barred, each is the control's plus their difference, which case mix cannot move."""
        means, control = self._own_means(), self.problem.control
        if not self.data.barred or control == NOBODY:
            return means
        means = means.copy()
        for arm in range(len(means)):
            own = self.among(arm, control)
            theirs, has_both = own._own_means(), own.tally.observed[[arm, control]].all(axis=0)
            means[arm] = np.where(has_both, means[control] + theirs[arm] - theirs[control], means[arm])
        spans = np.array([family.span for family in self.problem.families])
        return means.clip(spans[:, 0], spans[:, 1])

    def _own_means(self) -> Floats:
        means = self._estimates[0] if estimated_of(self.problem.families) else self.tally.means
        if not self.design.visits:
            return means
        arm, _, values, counted, *_ = self.data.history
        return with_mixed_means(self.design, means, arm[counted], values[counted])

    @property
    def totals(self) -> Floats:
        own = [*estimated_of(self.problem.families), *self.design.visits]
        totals = self.tally.total.copy()
        if self.data.barred:
            own = list(range(len(self.problem.families)))
        totals[:, own] = (self.means * self.tally.observed)[:, own]
        return totals

    @property
    def sd(self) -> Floats:
        return self._estimates[1] if estimated_of(self.problem.families) else self._pooled_sd()

    @cached_property
    def _estimates(self) -> tuple[Floats, Floats]:
        """Means and SDs. For an estimate that is not an average, the SD is implied by its standard error."""
        means, sd = self.tally.means, self._pooled_sd().copy()
        for measure, family in estimated_of(self.problem.families).items():
            for arm in np.flatnonzero(self.tally.observed[:, measure]).tolist():
                sample = self.sample(arm, measure)
                found = family.estimate(sample, self._control(measure))
                means[arm, measure], sd[arm, measure] = found.estimate, found.error * math.sqrt(sample.n)
        return means, sd

    def _mixed_effect(self, arm: int, other: int, measure: int) -> Effect | None:
        """Over all stages. None unless the measure is a visit, and its model has a fit with these arms."""
        fit = (
            self.data.mixed_fit(measure, adjusted=other != NOBODY) if measure in self.design.visits else None
        )
        return fit.effect(*(each for each in (arm, other) if each != NOBODY)) if fit else None

    def _control(self, measure: int) -> Sample | None:
        return None if self.problem.control == NOBODY else self.sample(self.problem.control, measure)

    def _pooled_sd(self) -> Floats:
        """Pooled within arms, once there are values to pool. The declared one is for planning only."""
        freedom, squares = np.maximum(self.tally.observed - 1, 0).sum(axis=0), self.tally.squares.sum(axis=0)
        pooled = np.where(freedom > 0, np.sqrt(squares / np.maximum(freedom, 1)), self.problem.sd)
        return np.broadcast_to(pooled, self.tally.total.shape)

    def _observed(self, claim: Claim) -> float:
        arm, other, measure = claim[:3]
        if other == NOBODY and (found := self._standardised) and found.applies[arm, measure]:
            return found.means.item(arm, measure)
        own = self.among(arm, other)
        if effect := own._mixed_effect(arm, other, measure) or own.data.adjusted_effect(arm, other, measure):
            return effect.estimate
        means = own._own_means()
        return float(means[arm, measure] - (0 if other == NOBODY else means[other, measure]))
