"""Endpoints with a window, and how a participant who leaves within one is counted."""

import math
from collections.abc import Iterator, Mapping

from psitrial.definition.definition import Endpoint, TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import listed, number
from psitrial.definition.scales import scale_of
from psitrial.engine.windows import Window
from psitrial.errors import Fault
from psitrial.methods.registry import RULEBOOKS


def window_faults(definition: TrialDefinition) -> Iterator[Fault]:
    for index, endpoint in enumerate(definition.endpoints):
        where = f"endpoints[{index}]"
        if endpoint.window is None:
            if endpoint.early_leavers != "missing":
                yield Fault("applies only with a `window`; give one, or remove it", f"{where}.early_leavers")
        elif not family_of(endpoint).has_events:
            yield Fault("only a binary endpoint has one; remove it", f"{where}.window")
        elif not RULEBOOKS[definition.rules_version].has_windows:
            yield Fault(
                f"rules version {definition.rules_version} has none; use the latest", f"{where}.window"
            )


def window_cautions(definition: TrialDefinition) -> Iterator[str]:
    watched = {rule.endpoint for rule in definition.safety_rules}
    bare = [e.name for e in definition.endpoints if e.name in watched and days_of(e) is None]
    if bare and RULEBOOKS[definition.rules_version].has_windows:
        yield (
            f"A safety rule sees only reported values of {listed(bare)}. If events are reported sooner than "
            "their absence, give the endpoint a window."
        )
    longest = max(days_of(endpoint) or 0 for endpoint in definition.endpoints)
    if longest and definition.max_open_cohorts == 1 and definition.allocation == "adaptive":
        yield (
            f"Enrolment will pause for about {number(longest)} days after each cohort. To go on meanwhile, "
            "raise max_open_cohorts."
        )


def windows_of(definition: TrialDefinition) -> tuple[Window, ...]:
    """With their lengths in days."""
    found = []
    for index, endpoint in enumerate(definition.endpoints):
        if endpoint.window is not None:
            level, if_left = scale_of(endpoint).level, _if_left(endpoint)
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
        counted[endpoint.name] = 1.0 if stays else _if_left(endpoint)
    return counted


def _if_left(endpoint: Endpoint) -> float | None:
    return None if endpoint.early_leavers == "missing" else float(endpoint.better != "higher")
