"""Which claim a contrast is about, and the figures for it that allow for the design (docs/adjusted.md)."""

import math
from dataclasses import replace
from functools import cached_property

from psitrial.certificates.staged import staged_inference
from psitrial.engine.claims.evidence import Claim, Evidence, leads, meets
from psitrial.engine.claims.inference import Inference, on_the_side_of, pairs_in_question
from psitrial.engine.families.estimates import Contrast
from psitrial.engine.parts import Design, Look


def inference_of(design: Design, look: Look, evidence: Evidence) -> Inference:
    return staged_inference(evidence) or _AtAnyTime(design, look, evidence)


def claim_on(design: Design, arm: int, versus: int, measure: int) -> Claim | None:
    """The claim that the design has spent error on, if any, and so has a bound for."""
    problem, rule = design.problem, design.rule
    if rule.gives_statuses or rule.status_guarantee not in ("proven", "large-sample"):
        return None
    for k in range(len(problem.constrained)):
        if (problem.other[k], problem.constrained[k]) == (versus, measure):
            return meets(problem, arm, k)
    compared = problem.compared.tolist()
    is_counted = design.goal.simultaneous or problem.control != versus
    if measure not in compared or problem.comparison.alone or not is_counted:
        return None
    c = compared.index(measure)
    return leads(problem, arm, versus, c, problem.margin[c])


class _AtAnyTime(Inference):
    """Under a rule whose bounds hold at every look. It has no plan of looks, and so no corrected estimate."""

    def __init__(self, design: Design, look: Look, evidence: Evidence) -> None:
        self._design, self._look, self._evidence = design, look, evidence

    def tests(self, claim: Claim) -> bool:
        return self._evidence.proven_bound(claim) is not None

    def p_value(self, claim: Claim) -> float | None:
        """An e-value's threshold is in proportion to 1 / δ."""
        evidence, delta = self._evidence, self._design.delta
        if not evidence.is_e_value:
            return None
        now = evidence.examine(claim)
        # The claims that settled an arm stand, whatever has come since.
        settled = [
            finding
            for retirement in self._look.retired.values()
            for finding in retirement.findings
            if Claim(finding.arm, finding.other, finding.measure, finding.side, finding.target) == claim
        ]
        shown = bool(settled) or evidence.strength(claim) > 1
        shortfalls = [finding.threshold - finding.evidence for finding in settled]
        if shown or claim.side * (now.observed - claim.target) > 0:
            shortfalls.append(now.threshold - now.evidence)
        log_p = min(math.log(delta) + min(shortfalls, default=math.inf), 0.0)
        return on_the_side_of(math.exp(log_p), delta, shown=shown)

    def interval(self, claim: Claim, ordinary: Contrast) -> tuple[float, float] | None:
        low, high = self._joint.interval(claim.arm, claim.other, claim.measure)
        return (low, high) if math.isfinite(high - low) else None

    @cached_property
    def _joint(self) -> Evidence:
        """At a δ that leaves enough for every pair, where the goal counts fewer ways to err."""
        design = self._design
        has_control = design.most_candidates < design.most_arms
        pairs = pairs_in_question(design.most_candidates, versus_control=has_control)
        if (share := design.goal.ways_to_err(design) / pairs) >= 1:
            return self._evidence
        return design.rule.weigh(replace(design, delta=design.delta * share), self._look)
