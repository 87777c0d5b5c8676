"""Dunnett's closed test, combined over the stages by the inverse normal method (docs/multiplicity.md).

Each set of candidates has the hypothesis that none of them meets the constraint. A stage tests it by
Dunnett's p-value among those of the set that are still there. An arm's claim is shown once every set that
holds it has crossed the boundary for δ, at that look or an earlier one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.compiled import Bools, Floats
from psitrial.methods.staged.boundaries import z_boundaries
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.dunnett import LOWEST_SCORE, intersection_scores
from psitrial.methods.staged.guards import guarded_effects
from psitrial.methods.staged.inverse_normal import InverseNormalTest, StageEffect, repeated_bound
from psitrial.methods.staged.joint_stage import JointStage, joint_stage
from psitrial.methods.staged.sequential import Levels, LookStatistic, SequentialTest


@dataclass(eq=False)
class ClosedTest(SequentialTest):
    """One arm's part of it. Its statistic is the least among its sets that have not yet crossed."""

    unadjusted: SequentialTest
    side: float  # the claim's own
    stages: Sequence[JointStage]  # those that test this arm
    # Its effects, adjusted for every arm in each stage. These show less, but hold at every target.
    single_step: Sequence[StageEffect]
    combined: Floats  # [step, set], for the sets that hold this arm

    @property
    def own(self) -> SequentialTest:
        return self.unadjusted

    def steps(self, levels: Levels) -> list[LookStatistic]:
        steps, standing = [], np.ones(self.combined.shape[1], np.bool_)
        for look, scores, boundary in zip(self.looks, self.combined, self._boundaries(levels), strict=True):
            least = float(scores[standing].min() if standing.any() else scores.min())
            standing &= scores < boundary
            steps.append(LookStatistic(look, least, boundary, not standing.any()))
        return steps

    def excess(self, levels: Levels) -> float:
        return float((self.combined.T - self._boundaries(levels)).max(axis=1).min())

    def statistics(self) -> Sequence[float]:
        return self.unadjusted.statistics()

    def find_bound(self, levels: Levels) -> float | None:
        return repeated_bound(self.single_step, self.side, self._boundaries(levels))

    def _boundaries(self, levels: Levels) -> tuple[float, ...]:
        information = tuple([stage.information for stage in self.stages])
        return z_boundaries(self.plan, information, self.spending_looks, levels)


def closed_tests(data: StageData, own: Mapping[Claim, SequentialTest]) -> dict[Claim, SequentialTest]:
    """From each candidate's own test of the one constraint, which is against the control."""
    stages, arms = joint_stages(data, own), [claim.arm for claim in own]
    sets, (*_, side, target) = _all_sets(len(arms)), next(iter(own))
    combined, total, before = np.empty((len(stages), len(sets))), np.zeros(len(sets)), 0.0
    for step, stage in enumerate(stages):
        total += math.sqrt(stage.information - before) * _set_scores(stage, arms, side, target)
        combined[step], before = total / math.sqrt(stage.information), stage.information
    tests: dict[Claim, SequentialTest] = {}
    for place, (claim, test) in enumerate(own.items()):
        its = [stage for stage in stages if claim.arm in stage.effects]
        looks, scores = tuple([stage.span.last for stage in its]), combined[: len(its), sets[:, place]]
        single_step = [stage.single_step(claim.arm) for stage in its]
        tests[claim] = ClosedTest(data.plan, looks, data.ended_within, test, side, its, single_step, scores)
    return tests


def joint_stages(data: StageData, own: Mapping[Claim, SequentialTest]) -> list[JointStage]:
    """The arms must share their stages. One that cannot test every open arm is merged with the next."""
    effects = {claim.arm: test.effects for claim, test in own.items() if isinstance(test, InverseNormalTest)}
    _, control, measure, *_ = next(iter(own))
    last = data.stages if data.cut_short else len(data.plan.looks)
    stages = []
    for stage in range(1, data.stages + 1):
        ending = {arm: each for arm, its in effects.items() for each in its if each.span.last == stage}
        if not ending:
            continue
        if stage == last or all(arm in ending for arm in effects if data.tested[arm] >= stage):
            stages.append(joint_stage(data, measure, ending))
        else:
            data = data.merging(stage)
            effects = {arm: guarded_effects(data, arm, control, measure) for arm in effects}
    return stages


def _set_scores(stage: JointStage, arms: Sequence[int], side: float, target: float) -> Floats:
    """By set. A set is tested on those of its arms that were in the stage."""
    sets = _all_sets(len(arms))[:, [arms.index(arm) for arm in stage.arms]]
    scores = [stage.effects[arm].z_score(side, target) for arm in stage.effects]
    if len(stage.arms) == 1:
        return np.where(sets[:, 0], scores[0], LOWEST_SCORE)
    scores += [LOWEST_SCORE] * (len(stage.arms) - len(scores))
    return intersection_scores(np.array(scores), stage.loadings, stage.freedom, sets)


@cache
def _all_sets(arms: int) -> Bools:
    """[set, arm]: every set but the empty one."""
    return np.asarray(np.arange(1, 2**arms)[:, None] >> np.arange(arms) & 1, np.bool_)
