"""When a test that was to be adjusted for covariates is not the exact ANCOVA that was planned."""

from typing import NamedTuple

import numpy as np

from psitrial.engine.parts import Design, Look
from psitrial.methods.staged.data import History
from psitrial.methods.staged.look import tests_of


class Fallback(NamedTuple):
    """A stage in which two arms were compared without adjustment, because the regression had no fit."""

    measure: int
    stage: int
    arm: int
    other: int


def fallbacks(design: Design, look: Look) -> list[Fallback]:
    tests, covariates = tests_of(design, look), design.covariates
    comparisons = {
        (claim.measure, *sorted(claim[:2])): claim
        for claim in tests.planned
        if covariates
        and covariates.adjustment(claim.measure, claim.other)
        and claim.measure not in design.visits
        and tests.planned[claim].purpose != "trend"
    }
    return sorted(
        Fallback(measure, design.schedule.stages_before(claim.arm) + span.last, arm, other)
        for (measure, arm, other), claim in comparisons.items()
        for span, *_ in tests.effects(claim, tests.planned[claim].method)
        if tests.data.of_arm(claim.arm).adjusted_effect(arm, other, measure, span) is None
    )


def has_lapsed(design: Design, look: Look) -> bool:
    """Whether the proof of ANCOVA fails: a stage was analysed unadjusted, or a covariate was imputed."""
    covariates, baseline = design.covariates, History.of(design, look.memory).baseline
    if covariates is None or baseline is None:
        return False
    used = sorted({column for adjustment in covariates.adjustments.values() for column in adjustment.columns})
    return bool(np.isnan(baseline[:, used]).any() or fallbacks(design, look))
