"""Stopping once every alternative lies outside one confidence region for all the means together."""

import math

import numpy as np

from psitrial.engine.claims.bounds import sd_in_use
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.geometry.alternatives import Allowance, Answer, Geometry
from psitrial.engine.parts import Design, Interim, Verdict
from psitrial.engine.tally import Tally

# Least-distance programs for one look. A search that needs more does not stop the trial.
LOOK_PROGRAMS = 2_000


def observed_answer(geometry: Geometry, interim: Interim) -> Answer | None:
    """None until there is a contender, and every arm that matters has a value on every endpoint."""
    n = interim.tally.observed[geometry.involved(interim.contender)]
    if not interim.contender.any() or not n[:, geometry.endpoints].all():
        return None
    return Answer(geometry, geometry.scores(interim.tally.means), interim.contender)


def region(design: Design, n: Floats, delta: float) -> tuple[Floats, float]:
    """Weights by arm and a radius β, from counts [arm, endpoint].

    With probability 1 − δ, Σ weight · |error in SDs|² / 2 stays below β at every look, however the
    endpoints are correlated. The proof is in docs/algorithms.md.
    """
    rho, fewest = design.problem.rho, np.maximum(n.min(axis=1), 1)
    return fewest**2 / (fewest + rho), n.shape[1] * math.log(1 / delta) + float(np.log1p(n / rho).sum()) / 2


def excess_variance(design: Design, tally: Tally, endpoints: Ints) -> Floats:
    """By arm: the largest ratio of the variance in use to the declared one, and at least 1.

    Proven rules divide their weights by it. The proofs do not need that; it softens a wrong declaration.
    """
    return np.asarray((sd_in_use(design.problem, tally) / design.problem.sd)[:, endpoints].max(axis=1) ** 2)


def is_clear(answer: Answer, weights: Floats, threshold: float) -> bool:
    """Whether every alternative is shown to cost more than the threshold."""
    return next(answer.alternatives(weights, Allowance(LOOK_PROGRAMS), below=threshold), None) is None


def final_verdict(answer: Answer, interim: Interim) -> Verdict:
    return Verdict(answer.chosen, interim.contender & ~answer.chosen, final=True)
