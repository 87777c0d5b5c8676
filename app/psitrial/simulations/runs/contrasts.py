"""How near the truth a selected arm's contrasts with the control are, ordinary and adjusted."""

import numpy as np

from psitrial.certificates.comparisons import Compare, Compared, compare_at, over_periods
from psitrial.certificates.inference import claim_on, inference_of
from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.compiled import Floats
from psitrial.engine.parts import Design, Look
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.data import Span
from psitrial.methods.staged.many_runs import Runs, evidence_of_runs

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
    errors = no_errors(design)
    if wanted and look.met:
        evidence = design.rule.weigh(design, look)
        _fill(errors, design, look, evidence, compare_at(design, look, evidence), means)
    return errors


def contrast_errors_of_runs(design: Design, look: Look, runs: Runs, means: Floats) -> Floats:
    """The same by run, for runs that ended alike. `look` is the last of one of them."""
    errors, evidence = no_errors(design, len(runs.arm)), evidence_of_runs(design, look, runs)

    def compare(arm: int, other: int, measure: int) -> Compared | None:
        stages = [Span(stage, stage) for stage in range(1, evidence.data.tested[arm] + 1)]
        sums = [[own[:3] for own in evidence.data.samples((arm, other), measure, span)] for span in stages]
        (n, m), (ours, theirs), squares = np.transpose(sums, (2, 1, 0, 3))
        effect = over_periods(n, m, ours / n - theirs / m, squares.sum(axis=(0, 1)))
        return Compared(effect.contrast(), False, None) if effect else None

    _fill(np.moveaxis(errors, 0, -1), design, look, evidence, compare, means)
    return errors


def no_errors(design: Design, *runs: int) -> Floats:
    return np.full((*runs, design.arms, design.endpoints, 2, 2), np.nan)


def _fill(
    errors: Floats, design: Design, look: Look, evidence: Evidence, compare: Compare, means: Floats
) -> None:
    inference, control = inference_of(design, look, evidence), design.problem.control
    for arm in np.flatnonzero(look.selected).tolist():
        for endpoint in range(design.endpoints):
            claim = claim_on(design, arm, control, endpoint)
            if not (claim and inference.tests(claim) and (compared := compare(arm, control, endpoint))):
                continue
            found, truth = compared.contrast, float(means[arm, endpoint] - means[control, endpoint])
            errors[arm, endpoint, ORDINARY] = (
                found.estimate - truth,
                (found.low < truth) & (truth < found.high),
            )
            if corrected := inference.estimate(claim, found):
                errors[arm, endpoint, ADJUSTED, ERROR] = corrected.value - truth
            if (covers := inference.covers(claim, found, truth)) is not None:
                errors[arm, endpoint, ADJUSTED, COVERS] = covers
