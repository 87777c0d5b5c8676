"""What a statistician should know about a definition before anyone enrols."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from app.design.definition import TrialDefinition
from app.design.wording import constraint_text, listed, quantities
from app.engine.bounds import MIXTURE, estimate
from app.engine.evidence.binary import log_e_value
from app.engine.findings import confidence_interval
from app.engine.problem import NOBODY, Design
from app.engine.tally import Tally

_WIDEST_LOG_SD = 5


def design_warnings(definition: TrialDefinition, design: Design) -> list[str]:
    return [*_reach(definition, design), *_cautions(definition, design)]


def _reach(definition: TrialDefinition, design: Design) -> Iterator[str]:
    """The least that an equal share of the cap could show."""
    problem, measures = design.problem, quantities(definition)
    n = max(int(np.minimum(design.arm_caps, design.max_participants // design.arms).max()), 1)
    # Arms that are level, with rates at a half.
    empty, bounds = Tally.empty(design), design.rule.bounds(design, n * design.arms)
    observed = empty.observed + n
    level = Tally(empty.enrolled + n, observed, observed * problem.binary / 2, empty.squares)
    estimates = estimate(problem, bounds, level, observed)

    def reach(other: int, measure: int) -> str:
        low, high = confidence_interval(problem, bounds, estimates, 0, other, measure)
        quantity = measures[measure]
        return (
            quantity.size(quantity.scale.user_difference((high - low) / 2)) + " (near 50%)" * quantity.is_rate
        )

    at_cap = f"With {n:,} per arm (the cap, shared equally),"
    for measure in problem.compared.tolist():
        name = measures[measure].name
        yield f"{at_cap} the smallest difference in {name} that can be shown is about {reach(1, measure)}."
    for constraint, measure in zip(definition.constraints, problem.constrained.tolist(), strict=True):
        if measures[measure].is_rate and not constraint.versus and bounds.shape == MIXTURE:
            when = _events_to_break(n, constraint.limit, constraint.side, problem.rho, bounds.limit_threshold)
        else:
            size = reach(1 if constraint.versus else NOBODY, measure)
            when = f"is shown broken only when it is missed by about {size}"
        yield f"{at_cap} the constraint “{constraint_text(constraint, measures[measure])}” {when}."


def _events_to_break(n: int, limit: float, side: int, rho: float, threshold: float) -> str:
    counts = range(int(n * limit) + 1, n + 1) if side < 0 else range(int(n * limit), -1, -1)
    first = bisect_left(counts, True, key=lambda events: log_e_value(events, n, limit, rho) > threshold)
    if first == len(counts):
        return "can never be shown broken"
    return f"is shown broken only at {counts[first]:,} or {'more' if side < 0 else 'fewer'} in {n:,}"


def _cautions(definition: TrialDefinition, design: Design) -> Iterator[str]:
    problem = design.problem
    exact = [definition.endpoint_names[m] for m in problem.compared[problem.margin == 0].tolist()]
    if exact:
        yield f"There is no margin on {listed(exact)}, so arms that tie there may never be settled."
    if (problem.tolerance == 0).any():
        yield "A constraint has no tolerance, so an arm that lies on its limit may never be settled."
    if wide := [
        e.name for e in definition.endpoints if e.type == "lognormal" and (e.sd or 0) > _WIDEST_LOG_SD
    ]:
        yield f"The sd of {listed(wide)} is very large for a natural log. Is it on the raw scale?"
    if design.arms == 2 and problem.control != NOBODY and not definition.constraints:
        yield "The only candidate will be selected at once. To test it, add a constraint versus the control."
    if design.rule.guarantee == "none":
        yield "This stopping rule has no guarantee. It recommends, and may be wrong more often than δ."
    if design.rule.guarantee == "calibrated":
        yield "The error rate of a calibrated rule was checked by simulation, on its study's scenarios only."
    harms = {e.name for e in definition.endpoints if e.type == "binary" and e.better != "higher"}
    limited = {c.endpoint for c in definition.constraints if c.at_most is not None}
    if unguarded := sorted(harms & limited - {rule.endpoint for rule in definition.safety_rules}):
        yield f"A constraint closes an arm only on proof. For harm on {listed(unguarded)}, add a safety rule."
    if any(arm.control for arm in definition.arms) and not (problem.versus.any() or design.control_share):
        yield "The control has no share and no constraint versus it, so it may get no one after the burn-in."
