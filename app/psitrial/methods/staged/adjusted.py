"""Where adjustment and strata change a claim's test, or what can be said for it."""

from typing import NamedTuple

import numpy as np

from psitrial.engine.parts import Design, Look
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.paths import CombinedPath
from psitrial.methods.staged.plan import planned_claims


class Fallback(NamedTuple):
    """A stage in which two arms were compared unadjusted, for want of a fit."""

    measure: int
    stage: int
    arm: int
    other: int


def fallbacks(design: Design, look: Look) -> list[Fallback]:
    data, covariates = StageData(design, look), design.covariates
    comparisons = {
        (claim.measure, *sorted(claim[:2])): claim
        for claim in planned_claims(design)
        if covariates and covariates.adjustment(claim.measure, claim.other)
    }
    return sorted(
        Fallback(measure, stage, arm, other)
        for (measure, arm, other), claim in comparisons.items()
        for stage in CombinedPath(data, claim).unadjusted
    )


def has_lapsed(design: Design, look: Look) -> bool:
    """Whether a test so far is not the ANCOVA that is proven: it fell back, or a value was filled in."""
    covariates = design.covariates
    if covariates is None or "baseline" not in look.memory:
        return False
    used = sorted({column for adjustment in covariates.adjustments.values() for column in adjustment.columns})
    return bool(np.isnan(look.memory["baseline"][:, used]).any() or fallbacks(design, look))
