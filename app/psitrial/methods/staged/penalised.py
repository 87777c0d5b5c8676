"""A penalised maximum likelihood estimate, which reduces the selection bias of a claim that is shown.

Given that the claim is shown, the likelihood is the ordinary one over the power. The penalised one divides
by the power to the λ, with a λ that leaves every shown claim's estimate on its own side (docs/adjusted.md).
The idea is that of Marschner, Schou and Martin (2022). This form of the penalty is our own.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.special import log_ndtr, ndtri

from psitrial.engine.compiled import Floats
from psitrial.engine.each import Each, arithmetic_for
from psitrial.methods.staged.boundaries import planned_z, power
from psitrial.methods.staged.schedule import Stages
from psitrial.methods.staged.sequential import Levels

# A drift is the mean of the last look's z. The power is worked out at a few, whose probit is nearly linear.
_DEGREE, _FINE = 8, 1_001
# So far past the last boundary the power is all but 1.
_REACH = 4.0


def shrinkage_factor(plan: Stages, levels: Levels, look: int, z: Each) -> Each:
    """The factor, from 0 to 1, by which the estimate is shrunk towards the claim's target."""
    do = arithmetic_for(z)
    if do.every(z <= 0):
        return 1.0
    observed, penalty = _penalties(plan, levels, look)
    return do.where(
        z > 0, do.greater(1 - do.number(np.interp(z, observed, penalty, right=0.0)) / z, 0.0), 1.0
    )


@lru_cache(maxsize=1_024)
def _penalties(plan: Stages, levels: Levels, look: int) -> tuple[Floats, Floats]:
    """A grid of a look's z, and how much is taken off each."""
    drifts, slopes = _log_power_slopes(plan, levels)
    root = math.sqrt(plan.looks[look - 1] / plan.looks[-1])
    # On this look's scale, the estimate m solves z = m + λ × the slope of the log power at m.
    means, slopes = drifts * root, slopes / root
    penalty = min(planned_z(plan, levels)[look - 1] / slopes[0], 1.0) * slopes
    return np.maximum.accumulate(means + penalty), penalty


@lru_cache(maxsize=1_024)
def _log_power_slopes(plan: Stages, levels: Levels) -> tuple[Floats, Floats]:
    boundaries = planned_z(plan, levels)
    times = [size / plan.looks[-1] for size in plan.looks]
    surest = min(boundary / math.sqrt(time) for boundary, time in zip(boundaries, times, strict=True))
    drifts = np.linspace(0, surest + _REACH, _FINE)
    probit = Chebyshev.interpolate(
        lambda knots: ndtri([power(times, boundaries, drift) for drift in knots]), _DEGREE, (0, drifts[-1])
    )
    at = probit(drifts)
    return drifts, probit.deriv()(drifts) * np.exp(-at * at / 2 - log_ndtr(at)) / math.sqrt(2 * math.pi)
