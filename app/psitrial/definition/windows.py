"""Endpoints with a window, and how a participant who leaves, or has no value, is counted."""

import math
from collections.abc import Iterator, Mapping

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.phrases import listed, number
from psitrial.definition.scales import scale_of
from psitrial.definition.secondary import awaited_endpoints, in_claims, is_compared
from psitrial.engine.windows import Window
from psitrial.errors import Fault, Message
from psitrial.methods.registry import RULEBOOKS


def window_faults(definition: TrialDefinition) -> Iterator[Fault]:
    for index, endpoint in enumerate(definition.endpoints):
        where = f"endpoints[{index}]"
        if endpoint.one_visit and not family_of(endpoint).has_events:
            yield Fault(Message("applies only to {a binary endpoint}; remove it"), f"{where}.one_visit")
        elif endpoint.one_visit and endpoint.window is not None:
            message = Message(
                "with a {`window`}, an event is learnt of before its absence; remove one of the two"
            )
            yield Fault(message, f"{where}.one_visit")
        if endpoint.window is None:
            if endpoint.early_leavers != "missing":
                yield Fault(
                    Message("applies only with a {`window`}; give one, or remove it"),
                    f"{where}.early_leavers",
                )
        elif not family_of(endpoint).has_events:
            yield Fault(Message("only {a binary endpoint} has one; remove it"), f"{where}.window")
        elif not RULEBOOKS[definition.rules_version].has_windows:
            yield Fault(
                f"rules version {definition.rules_version} has none; use the latest", f"{where}.window"
            )


def window_cautions(definition: TrialDefinition) -> Iterator[str]:
    watched = {rule.endpoint for rule in definition.safety_rules}
    bare = [e.name for e in definition.endpoints if e.name in watched and not (days_of(e) or e.one_visit)]
    if bare and RULEBOOKS[definition.rules_version].has_windows:
        yield Message(
            "A safety rule sees only reported values of {bare}. If events are reported sooner than "
            "their absence, give the endpoint {a window}.",
            bare=listed(bare),
        )
    longest = max((days_of(endpoint) or 0 for endpoint in awaited_endpoints(definition)), default=0)
    if longest and definition.keep and definition.max_open_cohorts == 1:
        yield f"Enrolment will pause for about {number(longest)} days before each interim look."
    elif longest and definition.max_open_cohorts == 1 and definition.allocation == "adaptive":
        yield Message(
            "Enrolment will pause for about {longest} days after each cohort. To go on meanwhile, "
            "raise {max_open_cohorts}.",
            longest=number(longest),
        )


def windows_of(definition: TrialDefinition) -> tuple[Window, ...]:
    """With their lengths in days."""
    found = []
    for index, endpoint in enumerate(definition.endpoints):
        if endpoint.window is not None:
            level, if_left = scale_of(endpoint).level, _if_left(definition, endpoint)
            found.append(
                Window(index, endpoint.window, level(0), math.nan if if_left is None else level(if_left))
            )
        elif own := family_of(endpoint).window(index):
            found.append(own)
    return tuple(found)


def days_of(endpoint: Endpoint) -> float | None:
    """For which a participant is followed: its window, or its horizon."""
    own = family_of(endpoint).window(0)
    return own.length if own else endpoint.window


def left_within(definition: TrialDefinition, days: float) -> list[Endpoint]:
    """The endpoints whose window someone had not finished after so many days."""
    return [endpoint for endpoint in definition.endpoints if days < (endpoint.window or 0)]


def as_counted(
    definition: TrialDefinition, recorded: Mapping[str, Value], days: float, because_of_event: bool
) -> dict[str, Value]:
    """What a look takes for someone who left after so many days.

    To keep the events of those who leave, and lose the rest of them, would inflate the rate. But an event
    that is the reason for leaving must not vanish.
    """
    counted = dict(recorded)
    for endpoint in left_within(definition, days):
        stays = because_of_event and endpoint.early_leavers == "missing" and recorded.get(endpoint.name) == 1
        counted[endpoint.name] = 1.0 if stays else _if_left(definition, endpoint)
    return counted


def _if_left(definition: TrialDefinition, endpoint: Endpoint) -> float | None:
    return None if endpoint.early_leavers == "missing" else worse_outcome(definition, endpoint)


def if_missing(definition: TrialDefinition) -> dict[str, float]:
    """The endpoints whose missing values count as the worse outcome, each with that outcome."""
    if not RULEBOOKS[definition.rules_version].imputes_failures:
        return {}
    return {
        endpoint.name: worse_outcome(definition, endpoint)
        for endpoint in in_claims(definition)
        if family_of(endpoint).has_events and not endpoint.one_visit
    }


def must_be_censored(definition: TrialDefinition) -> list[str]:
    """The times to an event that cannot be missing: that would lose only people with no event so far."""
    if not RULEBOOKS[definition.rules_version].asks_time_at_risk:
        return []
    return [endpoint.name for endpoint in in_claims(definition) if family_of(endpoint).window(0)]


def worse_outcome(definition: TrialDefinition, endpoint: Endpoint) -> float:
    """0 or 1: that which tells against an arm in every claim, or else the one that `better` implies."""
    if RULEBOOKS[definition.rules_version].imputes_failures:
        wants_events = set(_wants_events(definition, endpoint))
        if len(wants_events) == 1:
            return float(not wants_events.pop())
    return float(endpoint.better != "higher")


def _wants_events(definition: TrialDefinition, endpoint: Endpoint) -> Iterator[bool]:
    """For each claim that reads the endpoint: whether an event helps the arm."""
    if is_compared(definition, endpoint):
        yield endpoint.better == "higher"
    for constraint in definition.constraints:
        if weight := (constraint.weights or {constraint.endpoint or "": 1}).get(endpoint.name):
            yield constraint.side * weight > 0
    if definition.choose_by and (weight := (definition.choose_by.weights or {}).get(endpoint.name)):
        yield weight > 0


def as_failure(definition: TrialDefinition, endpoint: Endpoint) -> str:
    """What someone counts as who is given the worse outcome."""
    return f"{'having' if worse_outcome(definition, endpoint) else 'not having'} had {endpoint.name}"
