"""Each arm against the control or, with no control, against each selected arm or the best guess."""

from collections.abc import Iterator, Sequence

from psitrial import limits
from psitrial.certificates.comparisons import Compare
from psitrial.certificates.documents import Contrast
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.wording import Quantity, quantities
from psitrial.engine.claims.evidence import Claim, Evidence, leads, meets
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY


def contrasts_of(
    definition: TrialDefinition,
    design: Design,
    evidence: Evidence,
    compare: Compare,
    put_forward: Sequence[int],
) -> list[Contrast]:
    problem, measures = design.problem, quantities(definition)
    # A utility is shown beside the endpoints, since it is what the arms are ranked by.
    shown = sorted({*range(design.endpoints), *problem.compared.tolist()})
    room = max(limits.CONTRASTS // (design.arms * len(shown)), 1)
    references = put_forward[:room] if problem.control == NOBODY else [problem.control]
    return [
        contrast
        for versus in references
        for arm in range(design.arms)
        if arm != versus
        for measure in shown
        for contrast in _contrast(
            design, evidence, compare, arm, versus, measure, measures[measure], definition
        )
    ]


def _contrast(
    design: Design,
    evidence: Evidence,
    compare: Compare,
    arm: int,
    versus: int,
    measure: int,
    quantity: Quantity,
    definition: TrialDefinition,
) -> Iterator[Contrast]:
    """None while either arm has too few values."""
    if (compared := compare(arm, versus, measure)) is None:
        return
    found, scale, (n, n_versus) = compared.contrast, quantity.scale, compared.sizes or (None, None)
    claim = _claim_on(design, arm, versus, measure)
    bound = evidence.proven_bound(claim) if claim else None
    low, high = sorted(map(scale.user_difference, (found.low, found.high)))
    yield Contrast(
        arm=definition.arms[arm].name,
        versus=definition.arms[versus].name,
        endpoint=quantity.name,
        estimate=scale.user_difference(found.estimate),
        low=low,
        high=high,
        p_value=found.p_value,
        z=evidence.statistic(arm, versus, measure),
        adjusted_for=definition.endpoints[measure].adjust_for if compared.adjusted else [],
        n=n,
        n_versus=n_versus,
        bound=None if bound is None else scale.user_difference(bound),
        bound_direction=None
        if bound is None or not claim
        else "above"
        if claim.side * scale.sign > 0
        else "below",
    )


def _claim_on(design: Design, arm: int, versus: int, measure: int) -> Claim | None:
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
