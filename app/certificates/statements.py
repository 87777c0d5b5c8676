"""What a result means, what it assumes, and whether the data bear the assumptions out."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtrc

from app.certificates.data import decided_closures
from app.certificates.documents import ArmFlow, ClosureRecord, Result
from app.design.definition import TrialDefinition
from app.design.families.registry import family_of
from app.design.phrases import counted, listed, number, percent
from app.design.wording import words_of
from app.engine.parts import Design, Look
from app.engine.safety import Alarm

# The chance that data with the declared SD draw the warning, for each endpoint.
_SD_ALARM = 0.01
_MISSING_ALARM = 0.1


def summary(result: Result) -> str:
    """Where the trial stands, in one sentence."""
    after, selected = f"after {counted(result.participants, 'participant')}", listed(result.selected)
    if result.conclusion in ("certified", "recommended"):
        basis = {
            "proven": "Certified",
            "calibrated": "Recommended by a calibrated rule",
            "none": "Recommended without proof",
        }
        verb = "is" if len(result.selected) == 1 else "are"
        if not result.selected:
            return f"{basis[result.guarantee]} {after}: no remaining arm meets the constraints."
        return f"{basis[result.guarantee]} {after}: {selected} {verb} selected."
    if not result.look:
        return "No look has been taken yet."
    shown = "shown" if result.status_guarantee == "proven" else "taken, without proof,"
    so_far = f"{selected} {shown} to be optimal" if selected else f"no arm {shown} to be optimal"
    opening = "Inconclusive" if result.conclusion == "inconclusive" else "Ongoing"
    return f"{opening} {after}: {so_far}, and {counted(len(result.undecided), 'arm')} undecided."


def meaning(definition: TrialDefinition, design: Design, result: Result) -> list[str]:
    """The guarantee in plain words, then what it does not say."""
    return [*_guarantee(definition, design, result), *_cautions(definition, design, result)]


def _guarantee(definition: TrialDefinition, design: Design, result: Result) -> Iterator[str]:
    sure = f"with probability at least {percent(1 - result.delta, 12)}"
    if result.calibration is not None:
        study = result.calibration
        yield (
            f"This rule has no proof. In study {study.study} its rate of false statuses was at most "
            f"{percent(study.false_claim_bound)} (an upper 95% bound) in each of these scenarios: "
            f"{listed(study.scenarios, 12)}. Elsewhere it may be higher."
        )
    elif result.guarantee == "none":
        yield "This rule has no guarantee: its selection may be wrong, and no error rate is claimed for it."
    if result.status_guarantee == "proven":
        yield f"If the assumptions hold then, {sure}, every status here and at any earlier look is true."
    if result.conclusion == "inconclusive":
        yield "The trial ended before its goal was met. An undecided arm may still be the best."
    elif result.guarantee != "none":
        premise = "In that case" if result.guarantee == "proven" else "If every status is true"
        promise = design.goal.promise(words_of(definition, design))
        yield f"{premise}, {promise if result.selected else 'no remaining arm meets the constraints'}."


def _cautions(definition: TrialDefinition, design: Design, result: Result) -> Iterator[str]:
    if result.selected and design.problem.tolerance.any():
        yield "Selected arms meet the constraints within their tolerances, so one may lie just past a limit."
    if result.selected and len(design.problem.compared) > 1:
        yield "An optimal arm may be far worse on some endpoints. Only a constraint excludes that."
    if outside := [arm.name for arm in result.arms if arm.status in ("withdrawn", "control")]:
        yield f"Not candidates, and perhaps better than any selected arm: {listed(outside)}."
    yield "The best guess, the probabilities of being optimal and the descriptive intervals are not proven."


def assumptions(definition: TrialDefinition, design: Design) -> list[str]:
    lines = [
        "Participants are independent of each other.",
        "An arm's mean does not drift with time or with the mix of sites.",
        "Whether a value is missing, or a participant is voided, does not depend on the value.",
    ]
    if len(design.problem.weights):
        lines.append(
            "For a constraint over several endpoints, whether one is missing depends on none of them."
        )
    for endpoint in definition.endpoints:
        if endpoint.sd is not None:
            name = family_of(endpoint).analysed(endpoint.name)
            lines.append(
                f"{name} is Gaussian or sub-Gaussian, with SD at most {number(endpoint.sd, 6)} in every arm."
            )
        if endpoint.lower_limit is not None:
            limit = number(endpoint.lower_limit, 6)
            lines.append(f"Values of {endpoint.name} below {limit} count as half of it, in true means too.")
    return [*lines, *design.rule.assumptions]


def alarm_text(definition: TrialDefinition, alarm: Alarm) -> str:
    rule = definition.safety_rules[alarm.rule]
    return (
        f"{rule.endpoint} in {alarm.events:,} of {alarm.participants:,}, so its rate is above "
        f"{percent(rule.at_most)} with probability {alarm.probability:.3f}"
    )


def data_warnings(
    definition: TrialDefinition,
    look: Look,
    result: Result,
    flow: Sequence[ArmFlow],
    closures: Sequence[ClosureRecord],
    alarms: Sequence[Alarm],
) -> list[str]:
    """`alarms` are those of open arms, on all the data that has arrived."""
    warnings = [
        f"{result.arms[alarm.arm].name} is open, but trips a safety rule: {alarm_text(definition, alarm)}."
        for alarm in alarms
    ]
    if look.contender.sum() == 1 and not definition.constraints and result.selected:
        warnings.append(
            f"{result.selected[0]} is selected as the only open candidate. That shows nothing about it."
        )
    warnings += _sd_warnings(definition, look)
    for name in definition.endpoint_names:
        if gappy := [arm.arm for arm in flow if arm.missing[name] > _MISSING_ALARM * arm.analysed]:
            warnings.append(
                f"More than {percent(_MISSING_ALARM)} of {name} is missing in {listed(gappy)}. "
                "The result holds only if that is unrelated to the values."
            )
    # A correction can move the stop to before a closure that has since been made.
    closed = {closure.arm: closure.action == "closed" for closure in decided_closures(closures)}
    warnings += [
        f"{name} is selected, but was closed after the final look."
        for name in result.selected
        if closed.get(name)
    ]
    return warnings


def _sd_warnings(definition: TrialDefinition, look: Look) -> Iterator[str]:
    for measure, endpoint in enumerate(definition.endpoints):
        freedom, squares = np.maximum(look.tally.observed[:, measure] - 1, 0), look.tally.squares[:, measure]
        if endpoint.sd is None or not freedom.any():
            continue
        # Each arm alone, and all of them pooled.
        freedom, squares = np.append(freedom, freedom.sum()), np.append(squares, squares.sum())
        chance = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), squares / endpoint.sd**2), 1.0)
        worst = int(chance.argmin())
        if chance[worst] * len(chance) < _SD_ALARM:
            where = [*(f"in {name}" for name in definition.arm_names), "pooled over the arms"][worst]
            yield (
                f"The data contradict the declared SD of {endpoint.name} ({number(endpoint.sd, 6)}): it is "
                f"{number(float(np.sqrt(squares[worst] / freedom[worst])))} {where}. The analysis used "
                "the pooled SD if that was larger, but the guarantee rests on the declared one "
                "and may not hold."
            )
