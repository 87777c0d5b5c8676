"""The claims that a result shows, each held against all the data and against its missing values."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

from psitrial.certificates.documents.result import Claim
from psitrial.definition.definition import Population
from psitrial.definition.wording import Quantity, claim_text
from psitrial.engine.claims import evidence
from psitrial.engine.problem import NOBODY
from psitrial.records.final.analyses import Fitted
from psitrial.records.final.documents import Agreement, ClaimCheck
from psitrial.records.final.finished import Finished
from psitrial.records.final.tipping import gaps_of, missing_in, tipping_shift


def claim_checks(
    trial: Finished, concluded: Fitted, all_data: Mapping[Population, Fitted]
) -> list[ClaimCheck]:
    names, measures, checks = trial.definition.arm_names, [each.name for each in trial.measures], []
    for claim in _shown(trial):
        arm, measure = names.index(claim.arm), measures.index(claim.endpoint)
        versus, is_above = names.index(claim.versus) if claim.versus else NOBODY, claim.direction == "above"
        compared = _compared_in(trial, concluded, arm, versus)
        arms = [missing_in(trial, compared, arm, measure, downwards=is_above)]
        if claim.versus:
            arms.append(missing_in(trial, compared, versus, measure, downwards=not is_above))
        quantity = trial.measures[measure]
        shift_of = partial(tipping_shift, slack=_slack(claim, quantity, is_planned=bool(trial.result.tests)))
        gaps, joint_shift = gaps_of(trial, [[each] for each in arms], measure, shift_of)
        scale = quantity.scale
        target = scale.sign * scale.size(claim.value) if claim.versus else scale.level(claim.value)
        tested = evidence.Claim(arm, versus, measure, scale.sign if is_above else -scale.sign, target)
        checks.append(
            ClaimCheck(
                words=f"{claim.arm}: {claim_text(tested, quantity, claim.versus or '')}",
                endpoint=claim.endpoint,
                on_all_data={name: _agreement(claim, tested, fitted) for name, fitted in all_data.items()},
                gaps=gaps,
                joint_shift=joint_shift,
            )
        )
    return checks


def _compared_in(trial: Finished, concluded: Fitted, arm: int, versus: int) -> Fitted:
    """Of those on whom a claim rests: who were enrolled while both arms were, and could have had either."""
    design = trial.design
    if versus == NOBODY or not (concluded.compares_only_some or design.rule.kept_rows(design, trial.look)):
        return concluded
    pair = {trial.definition.arm_names[each] for each in (arm, versus)}
    eligible = [p for p in concluded.people if pair.isdisjoint(p.barred)]
    cohorts = [[p.cohort for p in eligible if p.arm == each] or [0] for each in (arm, versus)]
    first, last = max(map(min, cohorts)), min(map(max, cohorts))
    people = [p for p in eligible if first <= p.cohort <= last]
    return (
        Fitted(trial, people, concluded.population) if 0 < len(people) < len(concluded.people) else concluded
    )


def _shown(trial: Finished) -> Iterator[Claim]:
    """Those of the selected arms first. An arm that is merely dropped has reasons, and no claims."""
    result, seen = trial.result, set()
    for arm in sorted(result.arms, key=lambda arm: arm.name not in result.selected):
        for claim in [*([] if arm.status == "not-selected" else arm.claims), *arm.meets]:
            if (key := (claim.arm, claim.versus, claim.endpoint, claim.direction, claim.value)) not in seen:
                seen.add(key)
                yield claim


def _slack(claim: Claim, quantity: Quantity, *, is_planned: bool) -> float:
    """How far the estimate could move before the claim is no longer shown."""
    figures = claim.estimate, claim.bound, claim.value
    # A rate can be 0.
    estimate, bound, limit = (math.log(max(x, 1e-300)) for x in figures) if quantity.scale.log else figures
    # An exact bound is more cautious than its test, and Holm's procedure moves none past its limit.
    is_loose = quantity.family.has_events or abs(bound - limit) <= 1e-9 * abs(estimate - limit)
    if not (is_planned and is_loose and claim.statistic):
        return abs(bound - limit)
    return abs(estimate - limit) * max(1 - claim.threshold / claim.statistic, 0)


def _agreement(claim: Claim, tested: evidence.Claim, fitted: Fitted) -> Agreement | None:
    if tested.other == NOBODY:
        own = fitted.estimate(tested.arm, tested.measure)
        estimate, ends = own.mean, (own.low, own.high)
    elif found := fitted.contrast(*tested[:3]):
        estimate, ends = found.estimate, (found.low, found.high)
    else:
        return None

    def agrees(value: float | None) -> bool:
        return value is not None and (
            value > claim.value if claim.direction == "above" else value < claim.value
        )

    if estimate is None:
        return None
    return "interval" if all(map(agrees, ends)) else "estimate" if agrees(estimate) else "neither"
