"""Warnings for a design that keeps an earlier version of the rules, and is exposed to one of its faults."""

from collections.abc import Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import listed, percent
from psitrial.definition.secondary import in_claims
from psitrial.definition.translate import method_of
from psitrial.definition.values import widening_of
from psitrial.engine.parts import Design


def old_rule_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    yield from method_of(definition).old_rule_warnings(definition, design)
    yield from _conduct_warnings(definition, design)
    yield from _follow_up_warnings(definition, design)
    if design.rulebook.version > 1:
        return
    opening = "This trial runs under version 1 of the rules"
    limited = [endpoint.name for endpoint in definition.endpoints if widening_of(endpoint)]
    if limited:
        yield (
            f"{opening}, which does not allow for the jump in {listed(limited)} at the assay's limit. "
            "If an arm's values lie near that limit, a status may be false more often than δ."
        )
    if definition.calibration is not None:
        correlation = " and did not search for the worst correlation" if design.endpoints > 1 else ""
        yield (
            f"{opening}, whose calibration counted only the last look{correlation}. "
            "A status may be false more often than its study found."
        )
    if design.control_share:
        yield (
            f"{opening}, which may give the control its share of {percent(design.control_share)} on top of "
            "an equal one. That costs participants, and does not weaken the result."
        )
    if definition.algorithm == "uniform" and not (definition.blinded or design.external):
        yield (
            f"{opening}, whose blocks end with each cohort. Someone who sees the arms can work out a "
            "cohort's last slot before choosing whom to enrol."
        )
    if definition.safety_rules:
        yield (
            f"{opening}, whose safety rules count only the values that have been reported. If events are "
            "reported first, they may close an arm whose rate is not too high."
        )


def _conduct_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    rules = design.rulebook
    opening = f"This trial runs under version {rules.version} of the rules"
    if definition.futility and not (rules.futile_arms_stay_rivals or design.problem.comparison.alone):
        yield (
            f"{opening}, under which futility may close the best arm. A far worse one can then be selected, "
            "more often than δ. Reopen an arm that is closed for futility while it could be the best."
        )
    if design.schedule.shrinks and not (rules.keeps_planned_weights or design.schedule.is_last(1)):
        yield (
            f"{opening}, under which an end within a stage spends all the error that is left. To end "
            "enrolment because an interim analysis looks good can double the error."
        )


def _follow_up_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    rules, claimed = design.rulebook, in_claims(definition)
    opening = f"This trial runs under version {rules.version} of the rules"
    bare = [e.name for e in claimed if family_of(e).has_events and not (e.window or e.one_visit)]
    if bare and not rules.imputes_failures:
        yield (
            f"{opening}, which leaves out a missing value of {listed(bare)}. If events are reported sooner "
            "than their absence, and people drop out, a status may be false more often than δ."
        )
    timed = [e.name for e in claimed if family_of(e).window(0)]
    if timed and not rules.asks_time_at_risk:
        yield (
            f"{opening}, under which a withdrawal with no day makes {listed(timed)} missing. That overstates "
            "the rate of events, so always give the last day without one."
        )
    unread = [e.name for e in definition.endpoints if e not in claimed]
    if unread and not rules.has_secondary:
        yield (
            f"{opening}, whose looks wait for {listed(unread)}, which no claim reads. Mark it missing where "
            "it is pending before you end the trial without waiting, or those participants are left out."
        )
