"""The conditionally unbiased estimate of an arm that was kept to the last look (docs/keep.md).

The last stage's own difference from the control is unbiased, since no selection saw it. Its expectation given
the pooled difference, and given that the arm went on at each look, is unbiased too and varies less. That is
the estimator of Cohen and Sackrowitz (1989) and Bowden and Glimm (2008). Here it is applied to differences
that share a control, and the expectation is found by numerical integration.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr, logsumexp

from psitrial.engine.claims.evidence import Claim, meets
from psitrial.engine.compiled import Bools, Floats
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.futility import predictive_score
from psitrial.methods.staged.inverse_normal import StageEffect
from psitrial.methods.staged.multiplicity import procedure_of

# A look's grid reaches so many SDs past what is likely, and has so many points to an SD.
_REACH, _FINE = 6.0, 50
_MOST_POINTS = 1_500


def conditionally_unbiased(evidence: StagedEvidence, claim: Claim) -> float | None:
    """None unless the design selects, and the arm has a stage of its own at the last look."""
    stages = evidence.tests.effects(claim, evidence.planned[claim].method)
    plan = evidence.data.plan
    if not plan.keep or len(stages) < 2 or not plan.is_last(stages[-1].span.last):
        return None
    information = _information(evidence, claim, stages)
    estimates = np.array([stage.effect.estimate for stage in stages])
    pooled, so_far = float(information @ estimates / information.sum()), information.cumsum()
    # The running score about the pooled estimate. Given that estimate it is a Brownian bridge back to 0.
    path = (information * (estimates - pooled)).cumsum()

    points, log_weights = np.zeros(1), np.zeros(1)
    for k, stage in enumerate(stages[:-1]):
        spread = math.sqrt(so_far[k] * (1 - so_far[k] / so_far[-1]))
        moves = _moves(float(path[k]), spread)
        goes_on = _goes_on(evidence, claim, stage.span.last, claim.side * moves / math.sqrt(so_far[k]))
        # If a person kept the arm against the rule, nothing is known of what other data would have done.
        reached = path[k] + (moves[goes_on] if goes_on[moves == 0].all() else np.zeros(1))
        steps = log_weights - (reached[:, None] - points) ** 2 / (2 * information[k])
        points, log_weights = reached, logsumexp(steps, axis=1)
    log_weights = log_weights - points**2 / (2 * information[-1])
    return pooled - float(
        np.average(points, weights=np.exp(log_weights - log_weights.max())) / information[-1]
    )


def _information(evidence: StagedEvidence, claim: Claim, stages: Sequence[StageEffect]) -> Floats:
    """Each stage's inverse variance, with one SD for all, so that no weight depends on its stage's values."""
    sizes = np.array(
        [[evidence.data.sample(arm, claim.measure, stage.span).n for arm in claim[:2]] for stage in stages]
    )
    shares, errors = (1 / sizes).sum(axis=1), np.array([stage.effect.error for stage in stages])
    return np.asarray(1 / (shares * np.average(errors**2 / shares, weights=sizes.sum(axis=1))))


def _moves(observed: float, spread: float) -> Floats:
    """An even grid of departures from the `observed` score. One of them is 0."""
    low, high = min(-observed, 0) - _REACH * spread, max(-observed, 0) + _REACH * spread
    step = max(spread / _FINE, (high - low) / _MOST_POINTS)
    return step * np.arange(math.floor(low / step), math.ceil(high / step) + 1, dtype=np.float64)


def _goes_on(evidence: StagedEvidence, claim: Claim, look: int, shifts: Floats) -> Bools:
    """Whether the arm would have gone on after a look, had the claim's z been shifted by so much.

    A rival's z moves with it by their correlation, which comes of the control that they share.
    """
    plan, control = evidence.data.plan, claim.other
    log_chance, is_shown = _prospects(evidence, claim, claim.arm, look, shifts)
    goes_on = ~is_shown & (log_chance >= (math.log(plan.futility) if plan.futility else -math.inf))
    if (most := plan.keeps(look)) is None:
        return np.asarray(goes_on)
    loading, ahead = np.sqrt(plan.ratios / (plan.ratios + plan.ratios[control])), np.zeros(len(shifts))
    for rival, tested in enumerate(evidence.data.tested):
        if rival not in claim[:2] and (tested >= look or rival in evidence.accepted):
            theirs, _ = _prospects(evidence, claim, rival, look, shifts * loading[claim.arm] * loading[rival])
            ahead += theirs >= log_chance if rival < claim.arm else theirs > log_chance
    return np.asarray(goes_on & (ahead < most))


def _prospects(
    evidence: StagedEvidence, moved: Claim, arm: int, look: int, shifts: Floats
) -> tuple[Floats, Bools]:
    """An arm's log predictive probability at a look, and whether that look would have accepted it."""
    log_chance, is_shown = np.zeros(len(shifts)), np.ones(len(shifts), np.bool_)
    for k in range(len(evidence.problem.constrained)):
        claim = meets(evidence.problem, arm, k)
        levels, test = evidence.planned[claim].levels, evidence.tests.test(claim)
        steps = [step for step in test.steps(levels) if step.look <= look]
        if not steps:
            log_chance, is_shown = log_chance + math.log(0.5), np.zeros_like(is_shown)
        elif not any(step.crossed for step in steps if step.look < look):
            # Another limit on the same difference moves too.
            sign = claim.side * moved.side * (claim[1:3] == moved[1:3])
            crossed = steps[-1].statistic + sign * shifts >= steps[-1].boundary
            # As in the ranking itself, an arm is judged by its own z.
            z = test.own.statistics()[max(bisect_right(test.own.looks, look) - 1, 0)] + sign * shifts
            own_levels = procedure_of(evidence.design).own_levels(evidence.design, levels)
            score = predictive_score(evidence.data.plan, own_levels, steps[-1].look, z)
            log_chance, is_shown = log_chance + np.where(crossed, 0.0, log_ndtr(score)), is_shown & crossed
    return log_chance, is_shown
