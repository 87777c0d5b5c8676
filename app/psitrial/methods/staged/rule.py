"""Stopping rule `staged`: a few planned looks, at which each claim spends part of its error."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from psitrial.engine.claims.evidence import Evidence, meets
from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.parts import Design, Look, Memory, Retirement, Rule
from psitrial.engine.problem import Problem
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Rows, Tally
from psitrial.methods.anytime.stopping.mixture import mixture_bounds
from psitrial.methods.staged.adjusted import has_lapsed
from psitrial.methods.staged.boundaries import planned_z
from psitrial.methods.staged.cost import too_costly
from psitrial.methods.staged.data import History, StageData, follow, remember
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.look import weigh
from psitrial.methods.staged.plan import planned_claims, unproven_measures
from psitrial.methods.staged.schedule import stages_of


def chance_of_passing(evidence: StagedEvidence, arm: int) -> float:
    """The predictive probability that an arm is shown acceptable by the last look.

    It takes a flat prior and a normal approximation (Spiegelhalter, Freedman and Blackburn 1986), and treats
    the constraints as independent.
    """
    stages, chance = stages_of(evidence.design), 1.0
    for k in range(len(evidence.problem.constrained)):
        claim = meets(evidence.problem, arm, k)
        if evidence.strength(claim) <= 1 and (steps := evidence.steps(claim)):
            time = stages.looks[steps[-1].look - 1] / stages.looks[-1]
            needed = planned_z(stages, evidence.levels(claim))[-1]
            chance *= float(ndtr((steps[-1].statistic - needed * math.sqrt(time)) / math.sqrt(1 - time)))
    return chance


class _Staged(Rule):
    def for_design(self, design: Design) -> Rule:
        methods = {planned.method for planned in planned_claims(design).values()}
        return replace(
            self,
            guarantee="large-sample" if unproven_measures(design) else "proven",
            # An exact test counts on its stages' sizes, which may therefore not answer to the data.
            amendable=() if "exact" in methods else ("looks",),
        )

    def at_look(self, design: Design, look: Look) -> Rule:
        """A stage with too few values to adjust forces a large-sample test on a design that planned none."""
        lapsed = self.certifies and design.covariates and has_lapsed(design, look)
        return replace(self, guarantee="large-sample") if lapsed else self

    def remember(self, design: Design, look: Look, cohort: Rows) -> Memory:
        return remember(design, look, cohort)

    def with_follow_up(self, design: Design, memory: Memory, later: Rows) -> Memory:
        return follow(design, memory, later)

    def analysed(self, design: Design, look: Look) -> Tally:
        return StageData(design, look).tally

    def kept_rows(self, design: Design, look: Look) -> tuple[Rows, Bools]:
        kept = History.of(design, look.memory)
        none_pending = np.zeros(kept.values.shape, np.bool_)
        return Rows(kept.arm, kept.stage, kept.values, none_pending, kept.baseline), kept.counted

    def exposed_to_drift(self, problem: Problem) -> Ints:
        """Within a stage, the open arms enrol side by side."""
        return np.zeros(0, np.int64)

    def retire(self, design: Design, look: Look, evidence: Evidence) -> Mapping[int, Retirement]:
        """Dominated arms, and those with too little hope. Neither adds any error."""
        assert isinstance(evidence, StagedEvidence)
        futility, retired = stages_of(design).futility, {}
        for arm, status in enumerate(look.status.tolist()):
            if arm in look.retired:
                continue
            if status == Status.DOMINATED:
                retired[arm] = Retirement(look.number, Status.UNDECIDED)
            elif (
                futility
                and status == Status.UNDECIDED
                and (chance := chance_of_passing(evidence, arm)) < futility
            ):
                retired[arm] = Retirement(look.number, Status.WITHDRAWN, chance=chance)
        return retired


STAGED_RULE = _Staged(
    name="staged",
    guarantee="proven",
    source="group-sequential tests with error spending (docs/staged.md)",
    weigh=weigh,
    bounds=mixture_bounds,
    algorithms=("permuted blocks",),
    objection=too_costly,
)
