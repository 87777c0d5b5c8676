"""How near the truth the target dose is, in the runs that show a dose response."""

import math

import numpy as np

from psitrial.engine.compiled import Floats
from psitrial.engine.dose_response.curves import least_doses
from psitrial.engine.parts import Design, Look
from psitrial.methods.staged.dose_curves import curves_of
from psitrial.methods.staged.look import tests_of

# A run's figures. Each is NaN where the run has none.
FIGURES = FOUND, DOSE, RIGHT_STEP, COVERS = range(4)
# Of the bootstrap. A certificate has more, but the coverage over many runs is much the same.
_DRAWS = 256


def has_target(design: Design) -> bool:
    return design.dose_response is not None and design.dose_response.target is not None


def true_target_dose(design: Design, means: Floats) -> float:
    """A scenario's means are joined by straight lines. Infinite if no dose gains the target."""
    plan = design.dose_response
    assert plan is not None and plan.target is not None
    order = plan.doses.argsort()
    # A gain that is exactly the target reaches it, whatever the rounding.
    return float(
        least_doses(plan.doses[order], means[None, order, plan.measure], plan.target * (1 - 1e-9))[0]
    )


def target_dose_figures(design: Design, look: Look, means: Floats, *, wanted: bool) -> list[float]:
    """Against the true `means`, as a certificate would give them."""
    curves = curves_of(tests_of(design, look).data) if wanted and look.met else None
    if not (curves and curves.fits):
        return [math.nan] * len(FIGURES)
    ends = curves.target_interval(_DRAWS)
    assert design.dose_response is not None and ends is not None
    truth, dose = true_target_dose(design, means), curves.target_dose(curves.average)
    ours, true = np.sort(design.dose_response.doses).searchsorted([math.inf if dose is None else dose, truth])
    low, high = ends.tolist()
    return [dose is not None, math.nan if dose is None else dose, ours == true, low <= truth <= high]
