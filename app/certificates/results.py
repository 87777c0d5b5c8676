"""A look as a result, in the users' names and units."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy.special import betaincinv

from app.certificates.data import decided_closures
from app.certificates.documents import ArmResult, Claim, ClosureRecord, Estimate, LookRecord, Result, Status
from app.certificates.explain import Explainer
from app.certificates.statements import summary
from app.design.definition import TrialDefinition
from app.design.wording import Quantity, quantities
from app.engine.bounds import MIXTURE
from app.engine.compiled import Bools
from app.engine.findings import Case, Finding, confidence_interval
from app.engine.guesses import best_guess, probability_optimal
from app.engine.looks import Look, conclusion, review
from app.engine.problem import NOBODY, Design
from app.engine.statuses import OPTIMAL, STATUS_NAMES, UNDECIDED

_Z_95 = 1.959963984540054


def result_of(
    definition: TrialDefinition, design: Design, look: Look, closures: Sequence[ClosureRecord] = ()
) -> Result:
    status, case = review(design, look)
    names, measures = definition.arm_names, quantities(definition)
    applied = decided_closures(closures)[: look.closures]
    explainer = Explainer(definition, design, case, status, applied)
    probability = probability_optimal(design, look, case.sd).tolist()
    proven_claims = design.rule.status_guarantee == "proven" and not design.rule.gives_statuses
    arms = []
    for arm, name in enumerate(names):
        shown_at, findings = look.number, []
        if arm in look.breaches:
            shown_at, findings = look.breaches[arm].look, [look.breaches[arm].finding]
        elif not design.rule.gives_statuses:
            findings = case.grounds(arm, int(status[arm]))
        claims = [_claim(finding, names, measures[finding.measure], case, shown_at) for finding in findings]
        arms.append(
            ArmResult(
                name=name,
                status=cast(Status, STATUS_NAMES[status[arm]]),
                explanation=explainer.explain(arm, claims),
                claims=claims,
                participants=int(look.tally.enrolled[arm]),
                probability_optimal=None if math.isnan(probability[arm]) else probability[arm],
                estimates=estimates_of(definition, design, case, arm, simultaneous=proven_claims),
            )
        )

    def named(chosen: Bools) -> list[str]:
        return [names[arm] for arm in np.flatnonzero(chosen)]

    result = Result(
        conclusion=conclusion(design, look),
        summary="",
        guarantee=design.rule.guarantee,
        status_guarantee=design.rule.status_guarantee,
        calibration=definition.calibration,
        delta=design.delta,
        goal=definition.goal,
        look=look.number,
        participants=look.tally.participants,
        selected=named(look.selected if look.met else status == OPTIMAL),
        best_guess=named(best_guess(design, look)),
        undecided=named(status == UNDECIDED),
        arms=arms,
    )
    result.summary = summary(result)
    return result


def _claim(finding: Finding, names: list[str], quantity: Quantity, case: Case, look: int) -> Claim:
    scale, alone = quantity.scale, finding.other == NOBODY
    in_units = scale.user_level if alone else scale.user_difference
    is_e_value = case.claims.bounds.shape == MIXTURE
    return Claim(
        kind=finding.kind,
        endpoint=quantity.name,
        arm=names[finding.arm],
        versus=None if alone else names[finding.other],
        constraint=finding.constraint,
        direction="above" if finding.side * scale.sign > 0 else "below",
        # Twelve digits undo the rounding of the way to the engine's scale and back.
        value=float(f"{in_units(finding.target):.12g}"),
        estimate=in_units(finding.observed),
        bound=in_units(finding.bound),
        log_e_value=finding.evidence if is_e_value else None,
        statistic=None if is_e_value else finding.evidence,
        threshold=finding.threshold,
        look=look,
    )


def estimates_of(
    definition: TrialDefinition, design: Design, case: Case, arm: int, *, simultaneous: bool
) -> dict[str, Estimate]:
    """If `simultaneous`, a constrained endpoint gets the interval that its claims give."""
    problem, estimates = design.problem, {}
    for measure, quantity in enumerate(quantities(definition)[: design.endpoints]):
        cell = case.claims.estimates[arm, measure]
        n, total, mean = int(cell["n"]), float(cell["total"]), float(cell["mean"])
        if not n:
            estimates[quantity.name] = Estimate(n=0, mean=None, low=None, high=None, interval="descriptive")
            continue
        proven = simultaneous and bool(((problem.constrained == measure) & ~problem.versus).any())
        if proven:
            ends = list(
                confidence_interval(problem, case.claims.bounds, case.claims.estimates, arm, NOBODY, measure)
            )
        elif quantity.is_rate:  # Clopper and Pearson
            ends = [
                betaincinv(total, n - total + 1, 0.025) if total else 0.0,
                betaincinv(total + 1, n - total, 0.975) if total < n else 1.0,
            ]
        else:
            ends = [mean + side * _Z_95 * float(cell["sd"]) / math.sqrt(n) for side in (1.0, -1.0)]
        low, high = sorted(
            quantity.scale.user_level(min(max(end, 0), 1) if quantity.is_rate else end) for end in ends
        )
        estimates[quantity.name] = Estimate(
            n=n,
            mean=quantity.scale.user_level(mean),
            low=low,
            high=high,
            interval="simultaneous" if proven else "descriptive",
        )
    return estimates


def look_records(definition: TrialDefinition, looks: Sequence[Look]) -> list[LookRecord]:
    """One record a number: a last look with nothing new takes the place of the one before."""
    return list({look.number: look_record(definition, look) for look in looks}.values())


def look_record(definition: TrialDefinition, look: Look) -> LookRecord:
    return LookRecord(
        number=look.number,
        participants=look.tally.participants,
        last=look.last,
        statuses=[cast(Status, STATUS_NAMES[status]) for status in look.status.tolist()],
        strengths=[round(value, 4) if math.isfinite(value) else None for value in look.strength.tolist()],
        closed_as_infeasible=[
            definition.arms[arm].name
            for arm, breach in sorted(look.breaches.items())
            if breach.look == look.number
        ],
    )
