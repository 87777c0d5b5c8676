"""How near the truth a selected arm's contrasts with the control are, ordinary and adjusted."""

import math

import numpy as np

from psitrial.certificates.comparisons import compare_at
from psitrial.certificates.inference import claim_on, inference_of
from psitrial.engine.compiled import Floats
from psitrial.engine.parts import Design, Look
from psitrial.engine.problem import NOBODY

# Of errors[arm, endpoint, kind, figure].
ORDINARY, ADJUSTED = range(2)
ERROR, COVERS = range(2)


def is_sampled(run: int) -> bool:
    """Contrasts cost nearly as much as a small trial does, so not every run has them."""
    return run <= 200 or run % 5 == 0


def has_contrasts(design: Design) -> bool:
    """Under the other rules a contrast needs the participants' own values, which a run does not keep."""
    keeps_enough = design.rule.within_cohorts or design.rule.kept_rows(design, Look.start(design)) is not None
    return design.problem.control != NOBODY and keeps_enough


def contrast_errors(design: Design, look: Look, means: Floats, *, wanted: bool) -> Floats:
    """Against the true `means`, as a certificate would give them. NaN where there is no such figure."""
    errors, control = np.full((design.arms, design.endpoints, 2, 2), np.nan), design.problem.control
    if not (wanted and look.met):
        return errors
    evidence = design.rule.weigh(design, look)
    compare, inference = compare_at(design, look, evidence), inference_of(design, look, evidence)
    for arm in np.flatnonzero(look.selected).tolist():
        for endpoint in range(design.endpoints):
            claim = claim_on(design, arm, control, endpoint)
            if not (claim and inference.tests(claim) and (compared := compare(arm, control, endpoint))):
                continue
            found, truth = compared.contrast, float(means[arm, endpoint] - means[control, endpoint])
            corrected, covers = inference.estimate(claim, found), inference.covers(claim, found, truth)
            errors[arm, endpoint] = (
                (found.estimate - truth, found.low < truth < found.high),
                (corrected.value - truth if corrected else math.nan, math.nan if covers is None else covers),
            )
    return errors
