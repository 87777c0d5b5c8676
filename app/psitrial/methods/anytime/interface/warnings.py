"""What a rule that is valid at any time can show at a design's size."""

import math
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.wording import constraint_text, quantities
from psitrial.engine.claims.betting import limit_log_e_value, rate_tests
from psitrial.engine.claims.bounded import BoundedEvidence
from psitrial.engine.claims.bounds import INFORMATION, MIXTURE, Bounds
from psitrial.engine.families.binary import log_e_value
from psitrial.engine.parts import Design, Look
from psitrial.engine.problem import NOBODY
from psitrial.engine.sampling.simple import MOST_COHORTS
from psitrial.engine.sampling.uniform import UNIFORM
from psitrial.engine.tally import Tally
from psitrial.errors import Message
from psitrial.methods.anytime.interface.baseline import baseline_warnings


def anytime_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    problem = design.problem
    yield from _reach(definition, design)
    yield from _concurrent_cautions(design)
    yield from baseline_warnings(definition, design)
    yield from _drift_caution(design)
    yield from _guessing_cautions(definition, design)
    if (problem.tolerance == 0).any():
        yield Message(
            "A {constraint} has no tolerance, so an arm that lies on its limit may never be settled."
        )
    if problem.control != NOBODY and not (problem.versus.any() or design.control_share):
        yield Message(
            "The control has no share and no {constraint} versus it, so it may get no one after the burn-in."
        )


def _reach(definition: TrialDefinition, design: Design) -> Iterator[str]:
    """The least that an equal share of the cap could show."""
    problem, measures = design.problem, quantities(definition)
    n = max(int(np.minimum(design.arm_caps, design.max_participants // design.arms).max()), 1)
    evidence = _level_arms(design, n)
    bounds = evidence.claims.bounds
    is_exact = bounds.shape == MIXTURE or (design.rule.within_cohorts and design.rulebook.bets_on_rates)

    def reach(other: int, measure: int) -> str:
        quantity = measures[measure]
        size = quantity.size(quantity.scale.user_difference(_radius(evidence, other, measure)))
        return f"{size} (near 50%)" if quantity.is_rate else size

    at_cap = f"With {n:,} per arm (the cap, shared equally),"
    for measure in () if problem.comparison.alone else problem.compared.tolist():
        name = measures[measure].name
        yield f"{at_cap} the smallest difference in {name} that can be shown is about {reach(1, measure)}."
    for constraint, measure in zip(definition.constraints, problem.constrained.tolist(), strict=True):
        if problem.is_rate[measure] and not constraint.versus and is_exact:
            when = _events_to_break(design, bounds, measure, n, constraint.limit, constraint.side)
        else:
            size = reach(1 if constraint.versus else NOBODY, measure)
            when = f"is shown broken only when it is missed by about {size}"
        yield Message(
            "{at_cap} the {constraint} “{constraint_text}” {when}.",
            at_cap=at_cap,
            constraint_text=constraint_text(constraint, measures[measure]),
            when=when,
        )


def unprovable(design: Design) -> list[int]:
    """The measures whose margin or tolerance could not be proven even with the whole cap."""
    # Planned looks are no remedy for a trial that may add arms.
    is_platform = design.most_arms > design.first_arms
    if design.rule.name not in ("mixture", "concurrent") or design.rulebook.version == 1 or is_platform:
        return []
    problem, found = design.problem, []
    alone, pair = (_level_arms(design, max(design.max_participants // arms, 1)) for arms in (1, 2))
    margins = [(int(m), size) for m, size in zip(problem.compared, problem.margin, strict=True) if size]
    # A margin on any one endpoint can settle a tie.
    if not problem.comparison.alone and all(size < _radius(pair, 1, measure) for measure, size in margins):
        found += [measure for measure, _ in margins]
    for measure, versus, size in zip(
        problem.constrained.tolist(), problem.versus, problem.tolerance, strict=True
    ):
        if 0 < size < (_radius(pair, 1, measure) if versus else _radius(alone, NOBODY, measure)):
            found.append(measure)
    return list(dict.fromkeys(found))


def _level_arms(design: Design, n: int) -> BoundedEvidence:
    """Of arms with n values each and the same means, with rates at a half."""
    empty, start = Tally.empty(design), Look.start(design)
    observed, middle = empty.observed + n, [family.middle for family in design.problem.families]
    level = Tally(empty.enrolled + n, observed, observed * middle, empty.squares)
    bounds = design.rule.bounds(design, n * design.arms)
    if design.rule.within_cohorts:
        paired = np.zeros((design.arms * (design.arms - 1) // 2, len(middle), 2))
        paired[..., INFORMATION] = n / 2
        bounds = bounds._replace(paired=paired)
    return BoundedEvidence(design.problem, bounds, level, start.contender, start.infeasible)


def _radius(evidence: BoundedEvidence, other: int, measure: int) -> float:
    low, high = evidence.interval(0, other, measure)
    return (high - low) / 2


def _events_to_break(design: Design, bounds: Bounds, measure: int, n: int, limit: float, side: int) -> str:
    problem = design.problem

    def evidence(events: int) -> float:
        if bounds.shape == MIXTURE:
            return log_e_value(events, n, limit, problem.rho)
        tests = rate_tests(problem).view(np.recarray)
        return limit_log_e_value(tests, problem.rho, measure, events, n, -side, limit)

    counts = range(int(n * limit) + 1, n + 1) if side < 0 else range(int(n * limit), -1, -1)
    first = bisect_left(
        counts, True, key=lambda events: evidence(events) > bounds.limit_threshold + bounds.credit
    )
    if first == len(counts):
        return "can never be shown broken"
    return f"is shown broken only at {counts[first]:,} or {'more' if side < 0 else 'fewer'} in {n:,}"


def _concurrent_cautions(design: Design) -> Iterator[str]:
    if not design.rule.within_cohorts:
        return
    problem = design.problem
    if design.cohort_size < design.most_arms:
        yield (
            f"Arms are compared only within a cohort, and one of {design.cohort_size:,} cannot hold all "
            f"{design.most_arms:,}. Larger cohorts need fewer participants."
        )
    if not design.rulebook.bets_on_rates and problem.is_rate[[*problem.compared, *problem.constrained]].any():
        yield Message(
            "Under {'concurrent'} a rate is taken to vary as at 50%, so a rare event needs more participants."
        )
    if not problem.versus.all():
        yield (
            "A drift can carry an arm across a limit on its own mean. A limit versus the control is not "
            "affected by a drift that all arms share."
        )


def _guessing_cautions(definition: TrialDefinition, design: Design) -> Iterator[str]:
    if definition.blinded or design.external or not design.rulebook.simple_when_open:
        return
    harm = "A recruiter who guesses the next arm from the earlier ones, and picks patients by it, can"
    if not design.schedule.independent:
        remedy = (
            Message("set {`randomisation`} to 'simple'") if design.algorithm.burn_in else "use 'weakest-link'"
        )
        yield Message(
            "The trial is not blinded, and each cohort's number in each arm is planned. {harm} make its "
            "error many times δ. Keep the earlier arms from whoever recruits, blind the trial, or {remedy}.",
            harm=harm,
            remedy=remedy,
        )
    elif design.rule.within_cohorts and design.max_participants > MOST_COHORTS * design.cohort_size:
        yield Message(
            "The trial is not blinded, and may have more than {most} cohorts. {harm} gain a little in each, "
            "and so raise its error above δ. Blind the trial, or set {`cohort_size`} to {size:,} or more.",
            most=MOST_COHORTS,
            harm=harm,
            size=math.ceil(design.max_participants / MOST_COHORTS),
        )


def _drift_caution(design: Design) -> Iterator[str]:
    """Under equal allocation the arms enrol side by side, so a drift reaches them alike."""
    if design.rule.within_cohorts or (design.algorithm is UNIFORM and not design.external):
        return
    yield Message(
        "Stopping {name!r} assumes that outcomes do not drift while the trial runs. If they do, a "
        "status may be false far more often than δ. A new trial can avoid that with stopping "
        "{'concurrent'}.",
        name=design.rule.name,
    )
