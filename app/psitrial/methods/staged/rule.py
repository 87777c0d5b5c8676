"""Stopping rule `staged`: a few planned looks, at which each claim spends part of its error."""

import math
from collections.abc import Mapping
from dataclasses import replace

from scipy.special import ndtr

from psitrial.engine.claims.evidence import Evidence, meets
from psitrial.engine.parts import Design, Look, Retirement, Rule
from psitrial.engine.statuses import Status
from psitrial.methods.anytime.stopping.mixture import mixture_bounds
from psitrial.methods.staged.adjusted import has_lapsed
from psitrial.methods.staged.boundaries import planned_z
from psitrial.methods.staged.cost import too_costly
from psitrial.methods.staged.data import follow, remember
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.look import weigh
from psitrial.methods.staged.plan import planned_claims, stages_of, unproven_measures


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


def _retire(design: Design, look: Look, evidence: Evidence) -> Mapping[int, Retirement]:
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


def _fitted(design: Design) -> Rule:
    methods = {planned.method for planned in planned_claims(design).values()}
    unproven = unproven_measures(design)
    return replace(
        STAGED_RULE,
        guarantee="large-sample" if unproven else "proven",
        lapsed=has_lapsed if design.covariates and not unproven else None,
        # An exact test counts on its stages' sizes, which may therefore not answer to the data.
        amendable=() if "exact" in methods else ("looks",),
    )


STAGED_RULE = Rule(
    name="staged",
    guarantee="proven",
    source="group-sequential tests with error spending (docs/staged.md)",
    weigh=weigh,
    bounds=mixture_bounds,
    remember=remember,
    retire=_retire,
    follow=follow,
    fitted=_fitted,
    algorithms=("permuted blocks",),
    objection=too_costly,
)
