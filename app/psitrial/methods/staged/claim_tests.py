"""Which test each claim has at a look, and at which level."""

from psitrial.engine.claims.evidence import Claim
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.exact import exact_test
from psitrial.methods.staged.multiplicity import procedure_of
from psitrial.methods.staged.plan import method_for, planned_claims
from psitrial.methods.staged.sequential import Levels, SequentialTest
from psitrial.methods.staged.two_arm import two_arm_test


class ClaimTests:
    """Each test is built when it is first asked for. `accepted` are the arms that a screen has accepted."""

    def __init__(self, data: StageData) -> None:
        self.data, self.design, self.planned = data, data.design, planned_claims(data.design)
        self._procedure, self._is_screen = procedure_of(self.design), self.design.problem.comparison.alone
        self._tests: dict[Claim, SequentialTest] = {}

    def test(self, claim: Claim) -> SequentialTest:
        if (test := self._tests.get(claim)) is None:
            planned = self.planned.get(claim)
            method = planned.method if planned else method_for(self.design, *claim[:3])
            test = (
                exact_test(self.data, claim) if method == "exact" else two_arm_test(self.data, claim, method)
            )
            if planned and planned.purpose == "meets" and self._is_screen:
                test = self._procedure.test(self.data, claim, test)
            self._tests[claim] = test
        return test

    def levels(self, accepted: frozenset[int], claim: Claim) -> Levels:
        planned = self.planned[claim]
        if accepted and planned.purpose == "meets" and self._is_screen:
            return self._procedure.levels(self.design, claim.arm, accepted)
        return planned.levels

    def strength(self, accepted: frozenset[int], claim: Claim) -> float:
        """Above 1 just when the claim is shown. It is 0 for a claim that the design spends no error on."""
        if (planned := self.planned.get(claim)) is None:
            return 0.0
        strength = self.test(claim).strength(self.levels(accepted, claim))
        if planned.looser and strength > 1:
            return min(strength, self.strength(accepted, planned.looser))
        return strength
