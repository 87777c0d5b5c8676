"""The test of each claim at a look, and its significance level."""

from collections.abc import Sequence

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.each import Each
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.exact import exact_tests
from psitrial.methods.staged.guards import guarded_effects
from psitrial.methods.staged.inverse_normal import StageEffect, inverse_normal_test
from psitrial.methods.staged.kinds import KindOfTest, method_for
from psitrial.methods.staged.multiplicity import procedure_of
from psitrial.methods.staged.plan import Alike, alike_claims, placed_claims, planned_claims, screened_claims
from psitrial.methods.staged.sequential import Levels, SequentialTest
from psitrial.methods.staged.standardised import standardised_effects
from psitrial.methods.staged.trend import trend_of
from psitrial.methods.staged.version_2 import unguarded_effects


class ClaimTests:
    """They are built when the first is asked for. `accepted` are the arms that a screen has accepted."""

    def __init__(self, data: StageData) -> None:
        self.data, self.design, self.planned = data, data.design, planned_claims(data.design)
        self._procedure, self._is_screen = procedure_of(self.design), self.design.problem.comparison.alone
        self._placed = placed_claims(self.design)
        self._tests: list[SequentialTest] = []  # by place
        self._unplanned: dict[Claim, SequentialTest] = {}
        self._effects: dict[tuple[int, int, int], list[StageEffect]] = {}

    def test(self, claim: Claim) -> SequentialTest:
        if placed := self._placed.get(claim):
            return (self._tests or self._build())[placed[0]]
        if claim not in self._unplanned:
            alone = Alike([claim], (claim[3:],), method_for(self.design, *claim[:3]))
            (self._unplanned[claim],) = self._own(alone)
        return self._unplanned[claim]

    def _build(self) -> list[SequentialTest]:
        design = self.design
        tests: list[SequentialTest] = [trend_of(self.data).test()] if design.dose_response else []
        for alike in alike_claims(design):
            tests += self._own(alike)
        if not self._procedure.keeps_own_tests and (screened := screened_claims(design)):
            own = {claim: tests[place] for claim, place in screened.items()}
            for claim, test in self._procedure.tests(self.data, own).items():
                tests[screened[claim]] = test
        self._tests = tests
        return tests

    def _own(self, alike: Alike) -> Sequence[SequentialTest]:
        claims, targets, method = alike
        arm, other, measure, _, _ = claims[0]
        data = self.data.of_arm(arm)
        if method == "exact":
            return exact_tests(data, arm, other, measure, targets)
        effects = self.effects(claims[0], method)
        return [inverse_normal_test(data, claim, effects) for claim in claims]

    def effects(self, claim: Claim, method: KindOfTest) -> list[StageEffect]:
        """The effect in each stage. Claims about the same arms and measure share these."""
        if (comparison := claim[:3]) not in self._effects:
            own, known = self.data.of_arm(claim.arm), self.data.known_effects
            if self.design.rulebook.guards_stages:
                effects = known[comparison] = guarded_effects(own, *comparison, known.get(comparison, ()))
            else:
                effects = unguarded_effects(self.data, *comparison, method)
            if claim.other == NOBODY and own.barred:
                effects = standardised_effects(own, claim.arm, claim.measure, effects)
            self._effects[comparison] = effects
        return self._effects[comparison]

    def levels(self, accepted: frozenset[int], claim: Claim) -> Levels:
        planned = self.planned[claim]
        if accepted and planned.purpose == "meets" and self._is_screen:
            return self._procedure.levels(self.design, claim.arm, accepted)
        return planned.levels

    def strength(self, accepted: frozenset[int], claim: Claim) -> Each:
        """Above 1 just when the claim is shown. It is 0 for a claim that the design spends no error on."""
        if (placed := self._placed.get(claim)) is None:
            return 0.0
        place, planned = placed
        test = (self._tests or self._build())[place]
        may_rise = accepted and planned.purpose == "meets"
        strength = test.strength(self.levels(accepted, claim) if may_rise else planned.levels)
        if planned.looser and strength > 1:
            return min(strength, self.strength(accepted, planned.looser))
        return strength
