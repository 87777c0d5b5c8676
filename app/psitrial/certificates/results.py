"""A look as a result, in the users' names and units."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from psitrial.certificates.account import account_of
from psitrial.certificates.barring import barred_counts
from psitrial.certificates.comparisons import Compare, Comparisons, by_rule, compare_at
from psitrial.certificates.contrasts import contrasts_of
from psitrial.certificates.data import retirement_text
from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.certificate import LookRecord, Retired
from psitrial.certificates.documents.result import ArmResult, Claim, Estimate, Result, StatusName
from psitrial.certificates.dose_response import dose_response_result, without_p_values
from psitrial.certificates.explain import Explainer
from psitrial.certificates.imbalance import imbalance_text, voids_guarantee
from psitrial.certificates.staged import planned_tests, procedure_used
from psitrial.certificates.statements import cautions, summary
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.wording import Quantity, quantities
from psitrial.engine.claims.evidence import Evidence, Finding, meets
from psitrial.engine.claims.standing import MEETS
from psitrial.engine.compiled import Bools
from psitrial.engine.guesses import best_guess, probability_optimal
from psitrial.engine.looks import conclusion, review, rule_at
from psitrial.engine.parts import Design, Look, is_selected
from psitrial.engine.problem import NOBODY
from psitrial.engine.statuses import STATUS_NAMES, Status
from psitrial.engine.tally import Rows


def result_of(
    definition: TrialDefinition,
    design: Design,
    look: Look,
    account: Account | None = None,
    rows: Rows | None = None,
    *,
    pooled: bool = False,
) -> Result:
    """`rows` are the look's data, without which a rule that keeps only running sums has no contrasts.

    `pooled` gives the contrasts of format 1, which took in controls from after an arm had closed.
    """
    account = account or account_of(definition, design, look)
    status, evidence = review(design, look)
    names, measures = definition.arm_names, quantities(definition)
    explainer = Explainer(definition, design, evidence, status, account)
    compare = by_rule(evidence) if pooled else compare_at(design, look, evidence, rows)
    # A staged test uses the shared stages only, so the estimate beside its bound must too.
    shared = compare if design.rule.kept_rows(design, look) and not pooled else None
    probability = probability_optimal(design, evidence, look.at_stake).tolist()
    rule = rule_at(design, look)
    proven_claims = rule.status_guarantee == "proven" and not rule.gives_statuses
    is_void = voids_guarantee(design, account)
    simultaneous = proven_claims and design.goal.simultaneous and not (evidence.lasts or is_void)
    arms, barred = [], barred_counts(design, look, rows)
    for arm, name in enumerate(names):
        shown_at, findings = _grounds(design, look, evidence, arm, Status(status[arm]))
        claims = [
            _claim(_estimated(finding, shared), names, measures[finding.measure], evidence, shown_at)
            for finding in findings
        ]
        met = [
            _claim(_estimated(finding, shared), names, measures[finding.measure], evidence, shown_at)
            for finding in _limits_met(design, evidence, arm, findings)
        ]
        arms.append(
            ArmResult(
                name=name,
                status=cast(StatusName, STATUS_NAMES[status[arm]]),
                explanation=explainer.explain(arm, claims, met),
                meets=met,
                follow_up=account.arms[arm].after_closure,
                barred=barred[arm],
                claims=claims,
                participants=account.arms[arm].analysed,
                probability_optimal=None if math.isnan(probability[arm]) else probability[arm],
                estimates=estimates_of(definition, design, evidence, arm, shared, simultaneous=simultaneous),
            )
        )

    def named(chosen: Bools) -> list[str]:
        return [names[arm] for arm in np.flatnonzero(chosen)]

    guess = best_guess(design, look)
    margin = None if look.met else design.goal.proven_margin(evidence, guess)
    result = Result(
        conclusion=conclusion(design, look),
        summary="",
        guarantee=rule.guarantee,
        status_guarantee=rule.status_guarantee,
        calibration=definition.calibration,
        delta=design.delta,
        goal=definition.goal,
        look=look.number,
        participants=look.tally.participants,
        selected=named(look.selected if look.met else is_selected(status)),
        best_guess=named(guess),
        undecided=named(status == Status.UNDECIDED),
        arms=arms,
        best_guess_margin=margin and _as_size(measures[design.problem.compared[0]], margin),
        contrasts=contrasts_of(
            definition,
            design,
            look,
            evidence,
            compare,
            np.flatnonzero(guess).tolist(),
            None if pooled else Comparisons(design, look, rows),
        ),
        tests=planned_tests(definition, evidence),
        dose_response=dose_response_result(definition, design, look),
        multiplicity=procedure_used(evidence),
    )
    if is_void:
        _withdraw_guarantee(result)
    warned, why_void = cautions(result, account), [imbalance_text(account.imbalances)] if is_void else []
    result.summary = " ".join([summary(result), *why_void, *warned.values()])
    for each in arms:
        if each.name in warned:
            each.explanation = f"{warned[each.name]} {each.explanation}"
    return result


def _withdraw_guarantee(result: Result) -> None:
    result.guarantee = result.status_guarantee = "none"
    result.best_guess_margin = None
    result.dose_response = result.dose_response and without_p_values(result.dose_response)
    if result.conclusion == "certified":
        result.conclusion = "recommended"
    for contrast in result.contrasts:
        contrast.bound = contrast.bound_direction = contrast.words = contrast.adjusted_p_value = None
        contrast.adjusted_low = contrast.adjusted_high = contrast.adjusted_level = None
        contrast.adjusted_estimate = contrast.adjusted_estimate_method = None


def _grounds(
    design: Design, look: Look, evidence: Evidence, arm: int, status: Status
) -> tuple[int, Sequence[Finding]]:
    """The claims behind a status, with their look: that which closed the arm, if one did."""
    if breach := look.breaches.get(arm):
        return breach.look, [breach.finding or evidence.breach(arm)]
    if (retirement := look.retired.get(arm)) and retirement.findings and status != Status.WITHDRAWN:
        return retirement.look, retirement.findings
    return look.number, [] if design.rule.gives_statuses else design.goal.grounds(evidence, arm, status)


def _limits_met(design: Design, evidence: Evidence, arm: int, grounds: Sequence[Finding]) -> list[Finding]:
    """Those among the arm's grounds keep the figures of the look that settled it."""
    if design.rule.gives_statuses or arm == design.problem.control:
        return []
    known = {
        finding.constraint: finding for finding in grounds if (finding.kind, finding.arm) == ("meets", arm)
    }
    return [
        known.get(k) or evidence.finding("meets", meets(design.problem, arm, k), k)
        for k, strength in enumerate(evidence.limits[MEETS, arm].tolist())
        if strength > 1 or k in known
    ]


def _estimated(finding: Finding, shared: Compare | None) -> Finding:
    if shared and finding.other != NOBODY and (found := shared(finding.arm, finding.other, finding.measure)):
        return finding._replace(observed=found.contrast.estimate)
    return finding


def _as_size(quantity: Quantity, margin: float) -> float:
    return quantity.scale.user_difference(quantity.scale.sign * margin)


def _claim(finding: Finding, names: list[str], quantity: Quantity, evidence: Evidence, look: int) -> Claim:
    scale, alone = quantity.scale, finding.other == NOBODY
    in_units = scale.user_level if alone else scale.user_difference
    is_e_value = evidence.is_e_value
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
        look=finding.look or look,
    )


def estimates_of(
    definition: TrialDefinition,
    design: Design,
    evidence: Evidence,
    arm: int,
    shared: Compare | None,
    *,
    simultaneous: bool,
) -> dict[str, Estimate]:
    """Of the endpoints, and of each share of levels that a constraint limits."""
    shares = [measure for measure, event in design.problem.events.items() if not event.log]
    return {
        quantity.name: estimate_of(
            design, evidence, quantity, arm, measure, shared, simultaneous=simultaneous
        )
        for measure, quantity in enumerate(quantities(definition))
        if measure < design.endpoints or measure in shares
    }


def estimate_of(
    design: Design,
    evidence: Evidence,
    quantity: Quantity,
    arm: int,
    measure: int,
    shared: Compare | None,
    *,
    simultaneous: bool = False,
) -> Estimate:
    """If `simultaneous`, a constrained endpoint gets the interval that its claims give."""
    problem = design.problem
    if not evidence.tally.observed[arm, measure]:
        return Estimate(n=0, mean=None, low=None, high=None, interval="descriptive")
    n, mean, *ends = evidence.describe(arm, measure)
    family = problem.families[measure]
    is_compared = family.is_relative and problem.control not in (arm, NOBODY)
    if is_compared and shared and (found := shared(arm, problem.control, measure)):
        mean, *ends = (family.middle + figure for figure in found.contrast[:3])
    proven = simultaneous and bool(((problem.constrained == measure) & ~problem.versus).any())
    if proven:
        ends = np.clip(evidence.interval(arm, NOBODY, measure), *problem.families[measure].span).tolist()
    low, high = (None, None) if math.isnan(ends[0]) else sorted(map(quantity.scale.user_level, ends))
    return Estimate(
        n=n,
        mean=None if family.is_relative and problem.control == NOBODY else quantity.scale.user_level(mean),
        low=low,
        high=high,
        interval="simultaneous" if proven else "descriptive",
        **(
            {}
            if (values := evidence.sample(arm, measure).values) is None
            else quantity.family.details(values)
        ),
    )


def look_records(definition: TrialDefinition, looks: Sequence[Look]) -> list[LookRecord]:
    """One record a number: a last look with nothing new takes the place of the one before."""
    return list({look.number: look_record(definition, look) for look in looks}.values())


def look_record(definition: TrialDefinition, look: Look) -> LookRecord:
    arms = len(definition.arms) - sum(after >= look.number for after in definition.added.values())
    return LookRecord(
        number=look.number,
        participants=look.tally.participants,
        last=look.last,
        statuses=[cast(StatusName, STATUS_NAMES[status]) for status in look.status[:arms].tolist()],
        strengths=[
            round(value, 4) if math.isfinite(value) else None for value in look.strength[:arms].tolist()
        ],
        closed_as_infeasible=[
            definition.arms[arm].name
            for arm, breach in sorted(look.breaches.items())
            if breach.look == look.number
        ],
        retired=[
            Retired(arm=definition.arms[arm].name, reason=retirement_text(why))
            for arm, why in sorted(look.retired.items())
            if why.look == look.number
        ],
    )
