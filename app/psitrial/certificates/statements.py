"""What a result means, in words."""

from collections.abc import Iterator

from psitrial.certificates.barring import whom_claims_are_about
from psitrial.certificates.decisions import stopping_terms
from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.result import Result
from psitrial.certificates.dose_response import trend_summary
from psitrial.certificates.guarantee import WITHIN_TOLERANCE, of_result, what_delta_covers
from psitrial.certificates.history import caution_of
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import counted, listed, percent
from psitrial.definition.translate import method_words
from psitrial.definition.wording import events_of, quantities, words_of
from psitrial.engine.goals.registry import GOALS
from psitrial.engine.parts import Design
from psitrial.engine.safety import Alarm


def summary(result: Result) -> str:
    """Where the trial stands, in one sentence."""
    after, selected = f"after {counted(result.participants, 'participant')}", listed(result.selected)
    if is_uncontested(result):
        return _uncontested(result, after)
    basis = {
        "proven": "Certified",
        "large-sample": "Shown by large-sample tests",
        "calibrated": "Recommended by a calibrated rule",
        "none": "Recommended without proof",
    }
    if result.dose_response and result.look:
        return trend_summary(result, basis[result.guarantee])
    if result.conclusion in ("certified", "recommended"):
        verb = "is" if len(result.selected) == 1 else "are"
        if not result.selected:
            return f"{basis[result.guarantee]} {after}: no remaining arm meets the constraints."
        return f"{basis[result.guarantee]} {after}: {selected} {verb} selected."
    if not result.look:
        return "No look has been taken yet."
    shown = {"proven": "shown", "large-sample": "shown, by large-sample tests,"}.get(
        result.status_guarantee, "taken, without proof,"
    )
    so_far = f"{selected or 'no arm'} {shown} to be {GOALS[result.goal].selects.name.lower()}"
    opening = "Inconclusive" if result.conclusion == "inconclusive" else "Ongoing"
    rest = f", and {counted(len(result.undecided), 'arm')} undecided" if result.undecided else ""
    return f"{opening} {after}: {so_far}{rest}."


def cautions(result: Result, account: Account) -> dict[str, str]:
    """For each arm that is put forward though it was closed. The summary and its reason both say so."""
    put_forward = (arm for arm in account.arms if arm.name in (*result.selected, *result.best_guess))
    return {arm.name: caution for arm in put_forward if (caution := caution_of(arm, result.look))}


def is_uncontested(result: Result) -> bool:
    """Whether an arm is optimal only because it had no rival: each other is the control, or was closed."""
    left = [arm.status for arm in result.arms if arm.status not in ("control", "withdrawn")]
    return left == ["optimal"] and bool(result.selected)


def _uncontested(result: Result, after: str) -> str:
    (arm,) = (arm for arm in result.arms if arm.status == "optimal")
    closed = any(other.status == "withdrawn" for other in result.arms)
    alone = "the only candidate left, since the others were closed" if closed else "the only candidate"
    if any(claim.kind == "meets" for claim in arm.claims):
        opening = {"ongoing": "Ongoing", "certified": "Certified"}.get(result.conclusion, "Ended")
        shown = "meets" if result.status_guarantee in ("proven", "large-sample") else "is taken to meet"
        return f"{opening} {after}: {arm.name} {shown} the constraints, and is {alone}."
    opening = "Ongoing" if result.conclusion == "ongoing" else "Ended"
    return f"{opening} {after}: {arm.name} is {alone}. It is not shown to be better than any arm."


def meaning(definition: TrialDefinition, design: Design, result: Result) -> list[str]:
    """The guarantee in plain words, then what it does not say."""
    return [
        *_guarantee(definition, design, result),
        *whom_claims_are_about(definition, result),
        *stopping_terms(definition),
        *_reservations(definition, design, result),
    ]


def _guarantee(definition: TrialDefinition, design: Design, result: Result) -> Iterator[str]:
    if result.guarantee == "none" != design.rule.guarantee:
        yield "The arms' sizes contradict the randomisation that was declared."
    yield of_result(result)
    if result.conclusion == "inconclusive":
        still = (
            "An undecided arm may still be the best" if result.undecided else "That shows no arm to be unfit"
        )
        if result.dose_response:
            still = "That does not show that the response is flat"
        yield f"The trial ended before its goal was met. {still}."
        if result.best_guess_margin is not None:
            merit = quantities(definition)[design.problem.compared[0]]
            yield (
                f"{result.best_guess[0]} is shown to meet the constraints, and to be less than "
                f"{merit.size(result.best_guess_margin)} below the best feasible candidate on {merit.name}, "
                "unless that one was withdrawn. That is wider than the margin that was planned."
            )
    elif result.guarantee != "none" and result.dose_response:
        yield f"If no such error was made, {design.goal.promise(words_of(definition, design))}."
    elif result.guarantee != "none":
        promise = design.goal.promise(words_of(definition, design))
        shown = promise if result.selected else "no remaining arm meets the constraints"
        yield f"If every status is true, {shown}."


def _reservations(definition: TrialDefinition, design: Design, result: Result) -> Iterator[str]:
    if result.selected and design.problem.tolerance.any():
        yield WITHIN_TOLERANCE
    if not design.goal.simultaneous:
        yield what_delta_covers(design)
    else:
        yield from method_words(definition).bounds_together(design)
    yield from method_words(definition).late_arms(definition)
    if design.rule.within_cohorts:
        yield (
            "Two arms are compared only within the cohorts that had both. So a difference need not be that "
            "of their own means, which may be of different times."
        )
    if result.selected and len(design.problem.compared) > 1 and not design.problem.comparison.alone:
        yield "An optimal arm may be far worse on some endpoints. Only a constraint excludes that."
    if result.dose_response and not definition.constraints:
        return
    is_compared = design.problem.versus.any()
    if is_compared:
        yield "The control is no candidate. An arm is compared with it only as the constraints say."
    apart = ("withdrawn",) if is_compared else ("withdrawn", "control")
    if outside := [arm.name for arm in result.arms if arm.status in apart]:
        yield f"Not candidates, and perhaps better than any selected arm: {listed(outside)}."
    yield "The best guess, the probabilities of being optimal and the descriptive intervals are not proven."


def alarm_text(definition: TrialDefinition, alarm: Alarm) -> str:
    rule, among = definition.safety_rules[alarm.rule], f"{alarm.participants:,.0f}"
    what = events_of(definition, rule.endpoint)
    seen = f"{what} in {alarm.events:,}" if what == rule.endpoint else f"{what} for {alarm.events:,}"
    if not alarm.participants.is_integer():
        among = f"{alarm.participants:,.1f}, counted by the time followed"
    return (
        f"{seen} of {among}, so its rate is {rule.beyond} "
        f"{percent(rule.limit)} with probability {alarm.probability:.3f}"
    )
