"""Adjusted p-values, repeated confidence intervals and corrected estimates, under planned looks."""

import math
from collections.abc import Callable
from functools import partial

from psitrial.engine.claims.evidence import Claim, meets
from psitrial.engine.claims.inference import Corrected, Inference, on_the_side_of, pairs_in_question
from psitrial.engine.each import arithmetic_for
from psitrial.engine.families.estimates import Contrast
from psitrial.engine.slow import kept_for_caller
from psitrial.methods.staged.claim_tests import ClaimTests
from psitrial.methods.staged.closed_test import ClosedTest
from psitrial.methods.staged.conditional import conditionally_unbiased
from psitrial.methods.staged.counts import exact_p_value
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.exact import ExactTest, exact_test
from psitrial.methods.staged.inverse_normal import inverse_normal_test
from psitrial.methods.staged.multiplicity import procedure_of
from psitrial.methods.staged.penalised import shrinkage_factor
from psitrial.methods.staged.sequential import SequentialTest, error_spent

# Of a difference: at least 0 just when the latest look rules it out, on one side.
_Excess = Callable[[float], float]

_LOWEST_LEVEL, _HIGHEST_LEVEL = 1e-10, 0.999
# Every search halves the same range, so claims share most of the boundaries that it needs.
_HALVINGS, _EXACT_HALVINGS = 9, 11
_EDGE = 1 - 1e-9


class StagedInference(Inference):
    def __init__(self, evidence: StagedEvidence) -> None:
        self._evidence, self._design = evidence, evidence.design
        self._tests: ClaimTests = evidence.tests
        self._screened: dict[Claim, float] = {}

    def tests(self, claim: Claim) -> bool:
        return claim in self._tests.planned and bool(self._tests.test(claim).looks)

    def p_value(self, claim: Claim) -> float:
        shown = self._evidence.strength(claim) > 1
        return on_the_side_of(self._least_delta(claim), self._design.delta, shown=shown)

    def interval(self, claim: Claim, ordinary: Contrast) -> tuple[float, float] | None:
        """The latest look's repeated confidence interval (Jennison and Turnbull 1989)."""
        return kept_for_caller(
            lambda: (self._tests, "interval", claim), partial(self._interval, claim, ordinary)
        )

    def covers(self, claim: Claim, ordinary: Contrast, truth: float) -> bool | None:
        """Whether the interval covers the truth. Testing the truth is much quicker than finding both ends."""
        low, high = self._excess(claim, 1.0), self._excess(claim, -1.0)
        return None if low is None or high is None else (low(truth) < 0) & (high(truth) < 0)

    def estimate(self, claim: Claim, ordinary: Contrast) -> Corrected:
        """The bias-adjusted estimate. An arm that was neither kept to the end nor shown is not adjusted."""
        if (unbiased := conditionally_unbiased(self._evidence, claim)) is not None:
            widest = self._design.problem.families[claim.measure].widest_difference
            return Corrected(min(max(unbiased, -widest), widest), "conditionally-unbiased")
        if arithmetic_for(strength := self._evidence.strength(claim)).every(strength <= 1):
            return Corrected(ordinary.estimate, "ordinary")
        step = self._evidence.steps(claim)[-1]
        kept = shrinkage_factor(
            self._tests.data.plan, self._evidence.levels(claim), step.look, step.statistic
        )
        return Corrected(claim.target + kept * (ordinary.estimate - claim.target), "penalised-likelihood")

    def _least_delta(self, claim: Claim) -> float:
        if self._design.problem.comparison.alone:
            self._screened = self._screened or self._sequentially_rejected()
            # An arm is screened only once a dose response is shown, where the goal asks for one.
            gate = self._tests.planned[claim].looser
            return max(self._screened[claim], self._delta_for(gate, frozenset()) if gate else 0.0)
        own, looser = self._delta_for(claim, frozenset()), self._tests.planned[claim].looser
        return max(own, self._least_delta(looser)) if looser else own

    def _sequentially_rejected(self) -> dict[Claim, float]:
        """As δ rises, arms are accepted one by one, and raise the others' levels (Maurer and Bretz 2013)."""
        problem, evidence = self._design.problem, self._evidence
        waiting = {
            arm: [meets(problem, arm, k) for k in range(len(problem.constrained))]
            for arm in range(self._design.arms)
            if arm != problem.control
        }
        # An arm that closed without being accepted keeps its share.
        may_pass = {arm for arm in waiting if evidence.contender[arm] or arm in evidence.accepted}
        least: dict[Claim, float] = {}
        accepted, reached = frozenset[int](), 0.0
        while True:
            for claim in (claim for claims in waiting.values() for claim in claims):
                least[claim] = min(least.get(claim, 1.0), max(self._delta_for(claim, accepted), reached))
            if accepted == may_pass:
                return least
            reached, arm = min(
                (max(least[claim] for claim in waiting[arm]), arm) for arm in may_pass - accepted
            )
            accepted |= {arm}
            del waiting[arm]

    def _delta_for(self, claim: Claim, accepted: frozenset[int]) -> float:
        """The smallest δ that shows the claim. It uses the fact that a claim's level is proportional to δ."""
        test = self._tests.test(claim)
        level = kept_for_caller(lambda: (self._tests, "level", claim), partial(sequential_p_value, test))
        return min(level * self._design.delta / self._tests.levels(accepted, claim)[0], 1.0)

    def _interval(self, claim: Claim, ordinary: Contrast) -> tuple[float, float] | None:
        family, ends = self._design.problem.families[claim.measure], []
        for side in (1.0, -1.0):
            if (excess := self._excess(claim, side)) is None:
                return None
            ends.append(_end(excess, side, ordinary, family.widest_difference))
        return (min(ends), max(ends)) if all(map(math.isfinite, ends)) else None

    def _excess(self, claim: Claim, side: float) -> _Excess | None:
        """The test that is inverted for one end of an interval. None if the latest look spends no error."""
        data, level = self._tests.data.of_arm(claim.arm), self._level(claim)
        method = self._tests.planned[claim].method
        test, claim = self._tests.test(claim), claim._replace(side=side)
        if method == "exact":
            return _exact_excess(exact_test(data, claim), level, data.short_stage)
        effects = test.single_step if isinstance(test, ClosedTest) else self._tests.effects(claim, method)
        steps = inverse_normal_test(data, claim, effects).steps((level,))
        if not steps or math.isinf(boundary := steps[-1].boundary):
            return None
        return lambda target: (
            inverse_normal_test(data, claim._replace(target=target), effects).statistics()[-1] - boundary
        )

    def _level(self, claim: Claim) -> float:
        """The level of one end of the interval. It is never above the claim's own level."""
        design, problem = self._design, self._design.problem
        if problem.comparison.alone:
            share = procedure_of(design).interval_share(design, claim.arm)
        else:
            share = 1 / pairs_in_question(design.candidates, versus_control=claim.other == problem.control)
        return min(design.delta * share, self._tests.planned[claim].levels[0])


def sequential_p_value(test: SequentialTest) -> float:
    """The sequential p-value (Liu and Anderson 2008): the least level at which some look crosses."""

    def excess(log_level: float) -> float:
        levels = (math.exp(log_level),)
        if isinstance(test, ExactTest):
            return 1.0 if any(step.crossed for step in test.steps(levels)) else -1.0
        return test.excess(levels)

    low, high = math.log(_LOWEST_LEVEL), math.log(_HIGHEST_LEVEL)
    if not test.looks or max(test.statistics()) <= 0 or excess(high) < 0:
        return 1.0
    if excess(low) >= 0:
        return _LOWEST_LEVEL
    for _ in range(_EXACT_HALVINGS if isinstance(test, ExactTest) else _HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if excess(middle) >= 0 else (middle, high)
    # A normal boundary is smooth in its level. One of counts moves in steps, so that is rounded up.
    back = 0.0 if isinstance(test, ExactTest) else excess(high) / (excess(high) - excess(low))
    return math.exp(high - back * (high - low))


def _exact_excess(test: ExactTest, level: float, short_stage: int | None) -> _Excess | None:
    """The exact test of the latest look's counts alone, at the level that is newly spent there.

    A short stage is left out, since its counts are carried over for the claim's own target only.
    """
    last = len(test.looks) - 1 - (short_stage in test.looks)
    spent = (0.0, *error_spent(test.plan, test.spending_looks, level))
    if last < 0 or (allowed := spent[last + 1] - spent[last]) <= 0:
        return None
    chance = partial(exact_p_value, test.sizes[last], test.events[last], test.theta)
    return lambda target: allowed - chance(min(max(test.side * target, -_EDGE), _EDGE))


def _end(excess: _Excess, side: float, ordinary: Contrast, widest: float) -> float:
    """The lower end of an interval if `side` is 1, and else the upper. No difference is beyond `widest`."""
    from scipy.optimize import brentq

    reach = ordinary.high - ordinary.low
    for _ in range(30):
        outer, inner = (
            min(max(ordinary.estimate + way * reach, -widest * _EDGE), widest * _EDGE)
            for way in (-side, side)
        )
        if excess(outer) >= 0 >= excess(inner):
            return float(brentq(excess, outer, inner, xtol=1e-11 * reach))
        if abs(outer - inner) >= 2 * widest * _EDGE:
            break
        reach *= 4
    return -side * widest
