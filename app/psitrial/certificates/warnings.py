"""Where a trial's data or conduct cast doubt on its result.

To add a warning, put its function in `AT_EVERY_LOOK`, or in `AT_THE_END` if it reads every participant.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from psitrial.certificates.approvals import unapproved
from psitrial.certificates.barring import corrected_levels
from psitrial.certificates.baseline import adjustment_warnings, corrected_strata
from psitrial.certificates.case import Case, FinalCase
from psitrial.certificates.dose_response import dose_response_warnings
from psitrial.certificates.drift import drift_warnings
from psitrial.certificates.imbalance import imbalance_text, voids_guarantee
from psitrial.certificates.leavers import (
    events_before_leaving,
    missing_without_leaving,
    values_not_in,
    window_warnings,
)
from psitrial.certificates.order import order_warnings
from psitrial.certificates.population import late_exclusions, unlocking_text
from psitrial.certificates.restores import restore_text
from psitrial.certificates.statements import alarm_text, is_uncontested
from psitrial.definition.old_rules import old_rule_warnings
from psitrial.definition.parts.endpoint import Visit
from psitrial.definition.phrases import counted, listed, percent
from psitrial.definition.secondary import awaited_endpoints
from psitrial.definition.translate import method_words
from psitrial.engine.guesses import observed_means
from psitrial.engine.problem import NOBODY
from psitrial.text import REHEARSAL

_MISSING_ALARM = 0.1


def _safety_alarms(case: Case) -> Iterator[str]:
    for alarm in case.alarms:
        name = case.definition.arms[alarm.arm].name
        yield f"{name} is open, but trips a safety rule: {alarm_text(case.definition, alarm)}."


def _no_rival(case: Case) -> Iterator[str]:
    if is_uncontested(case.result) and not case.definition.constraints:
        name = case.result.selected[0]
        yield f"{name} is selected as the only open candidate. That shows nothing about it."


def _control_ignored(case: Case) -> Iterator[str]:
    problem, names = case.design.problem, case.definition.arm_names
    if problem.control == NOBODY or problem.versus.any() or not case.result.selected:
        return
    tally, control = case.look.tally, names[problem.control]
    means = observed_means(case.design, case.look)[:, problem.compared]
    seen = tally.observed[:, problem.compared].min(axis=1) > 0
    behind = (means < means[problem.control]).all(axis=1) & seen & seen[problem.control]
    worse = [name for name in case.result.selected if behind[names.index(name)]]
    yield (
        f"No constraint is versus the control, so a selected arm may be worse than {control}."
        + (f" {listed(worse)} did worse than it on every compared endpoint." if worse else "")
    )


def _drift(case: FinalCase) -> Iterator[str]:
    analysed = case.everyone.between(0, case.look.tally.participants)
    return drift_warnings(case.definition, case.design, analysed)


def _voided_with_outcomes(case: Case) -> Iterator[str]:
    arms = [
        case.definition.arms[leaver.arm].name
        for leaver in case.leavers
        if leaver.voided and any(value is not None for value in leaver.recorded.values())
    ]
    if arms:
        yield (
            f"An outcome is recorded for {counted(len(arms), 'voided participant')}, in "
            f"{listed(list(dict.fromkeys(arms)))}. The result holds only if no one was voided because of it."
        )


def _closed_since(case: Case) -> Iterator[str]:
    # A correction can move the stop to before a closure that has since been made.
    for arm in case.account.arms:
        later = [event.action for event in arm.history if event.cause != "look" and not event.in_result]
        if arm.name in case.result.selected and later[-1:] == ["closed"]:
            yield f"{arm.name} is selected, but was closed after the final look."


def _reopened_after_alarm(case: Case) -> Iterator[str]:
    # Elsewhere the proof holds at any size, or the arm gets exactly the share that it would have had.
    if not (case.design.rule.within_cohorts or case.definition.strata):
        return
    for arm in case.account.arms:
        for before, event in pairwise(
            event for event in arm.history if event.action in ("closed", "reopened")
        ):
            if event.action == "reopened" and before.cause == "safety-rule":
                yield (
                    f"{arm.name} was reopened after a safety rule had closed it. Its own values then had a "
                    "say in how many of them are compared, which the proof does not allow for."
                )


def _imbalance(case: Case) -> Iterator[str]:
    if case.account.imbalances:
        effect = "So the result has no guarantee"
        if not voids_guarantee(case.design, case.account):
            effect = "The result does not allow for that, so do not rely on its guarantee"
        yield f"{imbalance_text(case.account.imbalances)} {effect}."


def _much_missing(case: Case) -> Iterator[str]:
    for endpoint in (each for each in awaited_endpoints(case.definition) if not isinstance(each, Visit)):
        name, unless = endpoint.name, ", given those seen at other visits" if endpoint.visits else ""
        if arms := [
            arm.name for arm in case.account.arms if arm.missing[name] > _MISSING_ALARM * arm.analysed
        ]:
            yield (
                f"More than {percent(_MISSING_ALARM)} of {endpoint.heading} is missing in {listed(arms)}. "
                f"The result holds only if that is unrelated to the values{unless}."
            )


AT_EVERY_LOOK: list[Callable[[Case], Iterable[str]]] = [
    lambda case: [REHEARSAL] if case.definition.rehearsal else [],
    _imbalance,
    _safety_alarms,
    _no_rival,
    _control_ignored,
    lambda case: old_rule_warnings(case.definition, case.design),
    lambda case: method_words(case.definition).contradictions(case.definition, case.design, case.look),
    adjustment_warnings,
    lambda case: dose_response_warnings(case.definition, case.design, case.look, case.result),
    _much_missing,
    values_not_in,
    window_warnings,
    missing_without_leaving,
    events_before_leaving,
    _voided_with_outcomes,
    late_exclusions,
    lambda case: map(unlocking_text, case.account.unlockings),
    _closed_since,
    _reopened_after_alarm,
    lambda case: map(restore_text, case.restores),
]
AT_THE_END: list[Callable[[FinalCase], Iterable[str]]] = [
    corrected_strata,
    corrected_levels,
    order_warnings,
    _drift,
    lambda case: unapproved(case.account.approvals, case.amendments),
]


def look_warnings(case: Case) -> list[str]:
    return [line for lines in AT_EVERY_LOOK for line in lines(case)]


def final_warnings(case: FinalCase) -> list[str]:
    return [*look_warnings(case), *(line for lines in AT_THE_END for line in lines(case))]
