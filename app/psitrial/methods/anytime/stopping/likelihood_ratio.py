"""The generalised likelihood ratio (Kone 2025, equation 5.2): the cost of the nearest alternative.

Departure: the proven threshold does not assume independent endpoints.
"""

import math
from functools import lru_cache, partial

import numpy as np

from psitrial.engine.geometry.alternatives import Geometry
from psitrial.engine.parts import Design, Interim, Memory, Verdict
from psitrial.errors import Message
from psitrial.methods.anytime.stopping.joint import (
    excess_variance,
    final_verdict,
    is_clear,
    observed_answer,
    region,
)
from psitrial.methods.anytime.stopping.mixture import observing


@lru_cache(maxsize=16)
def independent_geometry(design: Design) -> Geometry:
    return Geometry.of(design.problem, design.problem.sd[: design.endpoints], np.eye(design.endpoints))


def _observe(
    design: Design, interim: Interim, memory: Memory, *, proven: bool
) -> tuple[Verdict | None, Memory]:
    geometry = independent_geometry(design)
    answer = observed_answer(geometry, interim)
    if answer is None:
        return None, memory
    n = interim.tally.observed[:, geometry.endpoints]
    if proven:
        weights, threshold = region(design, n, design.delta)
        weights /= excess_variance(design, interim.tally, geometry.endpoints)
    else:
        weights = np.maximum(n.min(axis=1), 1)
        threshold = math.log(math.log(max(interim.tally.participants, 3)) / design.delta)
    return final_verdict(answer, interim) if is_clear(answer, weights, threshold) else None, memory


def _no_tolerance(design: Design) -> tuple[str, str] | None:
    if design.problem.tolerance.any():
        return "stopping", Message(
            "the likelihood-ratio stop allows no {`tolerance`}; remove it, or use {'mixture'}"
        )
    return None


LIKELIHOOD_RATIO_RULES = (
    observing(
        "published",
        "proven",
        "Kone 2025, equation (5.2), with the threshold proven in docs/algorithms.md",
        observe=partial(_observe, proven=True),
        algorithms=("game-cpsi",),
        objection=_no_tolerance,
    ),
    observing(
        "published-heuristic",
        "none",
        "Kone 2025, equation (5.2), with the threshold of section 6.5: log(log t / δ)",
        observe=partial(_observe, proven=False),
        algorithms=("game-cpsi",),
        objection=_no_tolerance,
    ),
)
