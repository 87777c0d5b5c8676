"""Mixture e-values that compare two arms only within the cohorts that had both (docs/concurrent.md).

A cohort's common level cancels, so a drift that all arms share does no harm, and an arm may join late.
"""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import log_ndtr

from psitrial import limits
from psitrial.engine.claims.betting import rate_tests, settle_bets
from psitrial.engine.claims.bounded import BoundedEvidence
from psitrial.engine.claims.bounds import ESTIMATED, INFORMATION, ONE_SIDED, VARIANCE, Bounds, pair_number
from psitrial.engine.claims.evidence import Claim, Figures
from psitrial.engine.claims.paired import fold, is_eased
from psitrial.engine.compiled import Floats
from psitrial.engine.families.base import Description
from psitrial.engine.families.estimates import Contrast, Effect
from psitrial.engine.parts import Design, Look, Memory, Rule
from psitrial.engine.problem import NOBODY
from psitrial.engine.sampling.cohort_strata import has_blocks
from psitrial.engine.standardising import compared_measures
from psitrial.engine.tally import Rows, Tally
from psitrial.errors import Message
from psitrial.methods.anytime.stopping.eligible import (
    as_steered,
    as_tested,
    count_sets,
    follow_sets,
    has_mixed_arm,
    standardised_at,
)
from psitrial.methods.anytime.stopping.mixture import mixture_threshold
from psitrial.methods.anytime.stopping.predictions import (
    adjusted_endpoints,
    adjusted_sd,
    adjusted_values,
    learn,
)

_LOG_2 = math.log(2)
# Of an arm's own mean in `ConcurrentEvidence.means`: enough to fix a common level, and no more.
_ANCHOR = 1e-6


@lru_cache(maxsize=64)
def _levels(design: Design) -> Bounds:
    """The thresholds, before any data.

    The one-sided e-value is the two-sided one times 2Φ(z). The kernels hold the two-sided one against a
    threshold that is lower by the least that log 2Φ(z) can be for a claim that passes.
    """
    level = mixture_threshold(design)
    lowest = level + float(design.problem.surcharge.min())
    credit = _LOG_2 + float(log_ndtr(math.sqrt(2 * max(lowest - _LOG_2, 0.0))))
    # Where every status is promised, a claim that could be false in both directions gets half of its δ.
    ease = _LOG_2 if design.goal.simultaneous else 0.0
    return Bounds(ONE_SIDED, level + ease - credit, level + ease - credit, ease, credit=credit)


def _bounds(design: Design, participants: int) -> Bounds:
    return _levels(design)


def _at_look(design: Design, look: Look) -> Bounds:
    """With the look's sums and bets by pair of arms."""
    bounds, problem = _levels(design), design.problem
    paired = _by_pair(design, look.memory.get("paired"), len(problem.sd), 2)
    if not (design.rulebook.bets_on_rates and len(tests := rate_tests(problem))):
        return bounds._replace(paired=paired)
    bets = _by_pair(design, look.memory.get("bets"), 2, len(tests), 2)
    return bounds._replace(paired=paired, tests=tests, bets=bets)


def _with_adjusted_variance(design: Design, look: Look, bounds: Bounds) -> Bounds:
    if not (endpoints := adjusted_endpoints(design)):
        return bounds
    sd, (later, earlier) = adjusted_sd(design, look), np.tril_indices(design.arms, -1)
    paired = np.zeros((*bounds.paired.shape[:2], VARIANCE + 1))
    paired[..., :VARIANCE] = bounds.paired
    paired[:, endpoints, VARIANCE] = np.maximum(sd[later], sd[earlier]) ** 2
    return bounds._replace(paired=paired)


def _block_sums(design: Design, cohort: Rows, values: Floats) -> list[Tally]:
    """Arms are compared within each block. Unless the cohort is split, it is one block."""
    nobody, blocks, sums = Look.start(design).tally, cohort.blocks(), slice(design.endpoints, None)
    found = [nobody.adding(design, cohort.arm[rows], values[rows]) for rows in blocks]
    if adjusted_endpoints(design) and len(design.problem.weights):
        # A weighted sum's σ is that of the values themselves, which a bad prediction could exceed.
        for own, rows in zip(found, blocks, strict=True):
            if len(arms := cohort.arm[rows]):
                own.total[:, sums] = nobody.adding(design, arms, cohort.values[rows]).total[:, sums]
    return found


def _by_pair(design: Design, known: Floats | None, *shape: int) -> Floats:
    """The pairs of an arm that was added come last, and their sums start at zero."""
    pairs = design.arms * (design.arms - 1) // 2
    if known is not None and len(known) == pairs:
        return known
    sums = np.zeros((pairs, *shape))
    if known is not None:
        sums[: len(known)] = known
    return sums


class ConcurrentEvidence(BoundedEvidence):
    def __init__(self, design: Design, look: Look) -> None:
        bounds = _with_adjusted_variance(design, look, _at_look(design, look))
        self._standardised = found = standardised_at(design, look.memory)
        self._tested = as_tested(look.tally, found) if found else look.tally
        super().__init__(design.problem, bounds, self._tested, look.contender, look.infeasible)
        self.tally, self.is_e_value, self._adjusted = look.tally, True, adjusted_endpoints(design)

    def describe(self, arm: int, measure: int) -> Description:
        plain, found = super().describe(arm, measure), self._standardised
        if not (found and found.applies[arm, measure]):
            return plain
        family, sd = self.problem.families[measure], float(self.sd[arm, measure])
        return found.described(arm, measure, plain.n, lambda own: family.describe(own.n, own.total, sd))

    def examine(self, claim: Claim) -> Figures:
        """The confidence bound uses the two-sided threshold, but is never weaker than a shown claim."""
        figures, (arm, other, measure, side, target) = super().examine(claim), claim
        n, prior = self._information(arm, other, measure), self.problem.rho / (1 if other == NOBODY else 2)
        if n == 0:
            return figures._replace(bound=-side * math.inf, evidence=0.0)
        evidence, bounds = figures.evidence, self.claims.bounds
        if not self.claims.estimates["is_rate"][arm, measure]:
            z = math.sqrt(max(2 * evidence + math.log1p(n / prior), 0.0))
            evidence = (
                evidence + _LOG_2 + float(log_ndtr(math.copysign(z, side * (figures.observed - target))))
            )
        slack = is_eased(self.problem.question, other, measure, side, target)
        shown = self.strength(claim) > 1
        return figures._replace(
            bound=target if shown and side * (target - figures.bound) > 0 else figures.bound,
            evidence=evidence,
            threshold=figures.threshold + bounds.credit - (bounds.ease if slack else 0.0),
        )

    def proven_bound(self, claim: Claim) -> float | None:
        return super().proven_bound(claim) if self._information(*claim[:3]) else None

    def contrast(self, arm: int, other: int, measure: int) -> Contrast | None:
        """Stratified by cohort, since the two arms' own means may come from different periods."""
        if not (information := self._information(arm, other, measure)):
            return None
        lead = self.examine(Claim(arm, other, measure, 1.0, 0.0)).observed
        sd = float(self.sd[[arm, other], measure].max())
        if self.is_adjusted(arm, other, measure):
            sd = math.sqrt(self.claims.bounds.paired[pair_number(arm, other), measure, VARIANCE])
        return Effect(lead, sd / math.sqrt(information), math.inf).contrast()

    def is_adjusted(self, arm: int, other: int, measure: int) -> bool:
        return other != NOBODY and measure in self._adjusted

    def _information(self, arm: int, other: int, measure: int) -> float:
        if other == NOBODY:
            return float(self._tested.observed[arm, measure])
        return float(self.claims.bounds.paired[pair_number(arm, other), measure, INFORMATION])

    @cached_property
    def means(self) -> Floats:
        """The arm means that best fit the within-cohort differences, so that drift favours no arm."""
        tally, paired = self.tally, self.claims.bounds.paired
        means, (later, earlier) = tally.means, np.tril_indices(len(tally.enrolled), -1)
        for measure, family in enumerate(self.problem.families):
            weights, leads = np.zeros((2, len(means), len(means)))
            weights[later, earlier] = paired[:, measure, INFORMATION]
            leads[later, earlier] = paired[:, measure, INFORMATION] * paired[:, measure, ESTIMATED]
            weights, leads = weights + weights.T, (leads - leads.T).sum(axis=1)
            anchor = _ANCHOR * np.maximum(tally.observed[:, measure], 1)
            laplacian = np.diag(weights.sum(axis=1)) - weights
            misfit = leads - laplacian @ means[:, measure]
            means[:, measure] += np.linalg.solve(laplacian + np.diag(anchor), misfit)
            means[:, measure] = means[:, measure].clip(*family.span)
        return self._standardised.in_guesses(self.problem, means) if self._standardised else means

    @property
    def totals(self) -> Floats:
        return self.means * self.tally.observed


def size_objection(cohort_size: int, arms: int, measures: int) -> tuple[str, str] | None:
    if cohort_size < 2:
        return "cohort_size", Message(
            "{'concurrent'} compares arms within a cohort; use about two for each arm"
        )
    if arms * (arms - 1) // 2 * measures > limits.PAIRED_SUMS:
        most = f"at most {limits.PAIRED_SUMS:,} sums, one for each pair of arms and endpoint"
        return "stopping", Message(
            "{'concurrent'} keeps {most}; use fewer of either, or {'mixture'}", most=most
        )
    return None


def _objection(design: Design) -> tuple[str, str] | None:
    return size_objection(design.cohort_size, design.most_arms, len(design.problem.sd))


class _Concurrent(Rule):
    def remember(self, design: Design, look: Look, cohort: Rows) -> Memory:
        sets = count_sets(design, look, cohort)
        # Where a cohort was cut short, or an arm closed, the counts may have depended on the values.
        if look.last and look.tally.participants < design.max_participants:
            return {**look.memory, **sets} if sets else look.memory
        values = adjusted_values(design, look.memory, cohort)
        blocks, compared = _block_sums(design, cohort, values), ~look.closed
        if design.external:
            # Another system may have begun to use an added arm anywhere within its first cohort.
            compared &= ~design.late | (look.tally.enrolled > np.bincount(cohort.arm, minlength=design.arms))
        bounds, memory = _at_look(design, look), {**learn(design, look.memory, cohort, values), **sets}
        if len(bounds.tests):
            memory["bets"] = bounds.bets.copy()
            earlier = (
                look.tally.observed - sum(own.observed for own in blocks),
                look.tally.total - sum(own.total for own in blocks),
            )
            bounds, problem = bounds._replace(bets=memory["bets"]), design.problem
            for own in blocks:
                settle_bets(
                    bounds, problem.rho, problem.control, earlier, (own.observed, own.total), compared
                )
        memory["paired"] = bounds.paired.copy()
        for own in blocks:
            fold(memory["paired"], own.observed, own.total, compared)
        return memory

    def steering_bounds(self, design: Design, look: Look, backlog: Rows) -> Bounds:
        """The differences in all that has arrived, with the information of all that is expected."""
        bounds = _at_look(design, look)
        if len(backlog.arm):
            paired, expected = bounds.paired.copy(), bounds.paired.copy()
            ends = (np.flatnonzero(np.diff(backlog.cohort)) + 1).tolist()
            for cohort in map(backlog.between, [0, *ends], [*ends, None]):
                arrived = (
                    cohort.values if cohort.pending.all() else adjusted_values(design, look.memory, cohort)
                )
                for sums, values in ((paired, arrived), (expected, np.where(cohort.pending, 0.0, arrived))):
                    for own in _block_sums(design, cohort, values):
                        fold(sums, own.observed, own.total, ~look.closed)
            paired[..., INFORMATION] = expected[..., INFORMATION]
            bounds = bounds._replace(paired=paired)
        return _with_adjusted_variance(design, look, bounds)

    def steering_sums(
        self, design: Design, look: Look, arrived: Tally, expected: Floats
    ) -> tuple[Tally, Floats]:
        found = standardised_at(design, look.memory)
        return as_steered(look, found, arrived, expected) if found else (arrived, expected)

    def with_follow_up(self, design: Design, memory: Memory, later: Rows) -> Memory:
        return follow_sets(design, memory, later)

    def at_look(self, design: Design, look: Look) -> Rule:
        is_rough = self.certifies and has_mixed_arm(design, look.memory)
        return replace(self, guarantee="large-sample") if is_rough else self

    def for_design(self, design: Design) -> Rule:
        """With the guarantee and the assumptions that this design has."""
        problem = design.problem
        is_stratified = bool(design.covariates and design.covariates.strata)
        in_strata = ", but for its balancing of the strata" if is_stratified else ""
        said = [
            "Any drift, with time or with the mix of sites, leaves the differences between arms as they are.",
            "Within one cohort means move little: half the square of their range must fit in the declared "
            "variance beside that of the values, and a rate does not move. Between cohorts they may "
            "move freely.",
            "Within one cohort, the chance of a missing value or of voiding does not change with time.",
            "An arm that was reopened had not been closed because of values that no look had yet used.",
        ]
        if has_blocks(design):
            said.append(
                "The differences between arms are the same in every stratum. A large stratum's participants "
                "are compared only with each other."
            )
        if design.external:
            said.append(
                f"Within each run of {design.cohort_size:,} participants the other system gave the arms in a "
                f"random order{in_strata}, and without regard to those participants' values."
            )
        if not problem.versus.all():
            is_standardised = design.rulebook.bars_arms
            whose = "at the times when it was given" if is_standardised else "over its own participants"
            said.append(
                f"A limit that is not versus the control is about an arm's mean {whose}, which a drift moves."
                + (
                    ""
                    if design.goal.simultaneous
                    else " No drift carries an arm across such a limit or its tolerance."
                )
            )
        paired = set(compared_measures(problem))
        # Another system's blocks are not known, so its strata cannot take a cohort's place in the proof.
        is_rough = paired.intersection(adjusted_endpoints(design)) or (is_stratified and design.external)
        is_rough = is_rough or (design.restricted and not problem.versus.all())
        return replace(
            self, assumptions=tuple(said), guarantee="large-sample" if is_rough else self.guarantee
        )


CONCURRENT_RULE = _Concurrent(
    name="concurrent",
    guarantee="proven",
    source="one-sided mixture e-values within cohorts, with a union bound (docs/concurrent.md)",
    weigh=ConcurrentEvidence,
    bounds=_bounds,
    within_cohorts=True,
    allows_barred_arms=True,
    objection=_objection,
    heaviest_prior=200.0,
    amendable=("max_participants", "add_arms"),
)
