"""Whether values drift with the order of enrolment, where the stopping rule assumes that they do not."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.wording import quantities
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.parts import Design
from psitrial.engine.tally import Rows

# About the most often that data with no drift draw the warning, over all endpoints.
_ALARM = 0.01
# A steady trend is tried, and a step after each of these shares of the participants.
_STEPS = np.arange(1, 10) / 10


class Drift(NamedTuple):
    z: float
    change: float  # from the first participants to the last, on the engine's scale


def drift_warnings(definition: TrialDefinition, design: Design, analysed: Rows) -> Iterator[str]:
    exposed = exposed_endpoints(design)
    for endpoint in exposed:
        drift = clearest_drift(analysed.arm, analysed.values[:, endpoint])
        if abs(drift.z) > -ndtri(_ALARM / (2 * len(exposed) * (len(_STEPS) + 1))):
            quantity = quantities(definition)[endpoint]
            change = quantity.difference(quantity.scale.user_difference(drift.change), 2)
            seen = f"Within arms, {quantity.name} is about {change} late in the trial than early."
            if design.rule.within_cohorts:
                yield (
                    f"{seen} Comparisons of arms are proof against that. But a limit on it is shown only of "
                    "each arm's own participants, at the times when they enrolled."
                )
            else:
                yield (
                    f"{seen} This rule assumes no drift, so it may favour arms that were given early or "
                    "late, and its error rate may not hold. Stopping 'concurrent' is proof against drift."
                )


def exposed_endpoints(design: Design) -> list[int]:
    """Those in which a drift would bear on a claim."""
    problem, measures = design.problem, design.rule.exposed_to_drift(design.problem)
    parts = np.concatenate([np.eye(design.endpoints), problem.weights])
    return np.flatnonzero(parts[measures].any(axis=0)).tolist()


def clearest_drift(arms: Ints, values: Floats) -> Drift:
    """Of the trend and the steps, the furthest from what shuffling each arm's values would give."""
    known = ~np.isnan(values)
    time, arms, values = (np.flatnonzero(known) + 0.5) / max(len(known), 1), arms[known], values[known]
    sizes = np.maximum(np.bincount(arms), 1)

    def within_arms(column: Floats) -> Floats:
        return np.asarray(column - (np.bincount(arms, column) / sizes)[arms])

    residuals, found = within_arms(values), Drift(0.0, 0.0)
    variances = np.bincount(arms, residuals**2) / np.maximum(sizes - 1, 1)
    # An arm of equal values leaves only rounding.
    variances[variances <= 1e-24 * np.bincount(arms, values**2) / sizes] = 0
    for shape in (time, *(1.0 * (time > step) for step in _STEPS)):
        centred = within_arms(shape)
        score, spread = float(centred @ residuals), float(centred**2 @ variances[arms])
        if spread > 0 and abs(z := score / spread**0.5) > abs(found.z):
            found = Drift(z, score / float(centred @ centred))
    return found
