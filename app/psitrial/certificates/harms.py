"""The harms in each arm, among everyone who enrolled. A look sees whole cohorts only, and so lags."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from psitrial.certificates.conduct import Conduct, Deviator
from psitrial.certificates.documents.account import Harm, Response
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.windows import windows_of
from psitrial.engine.parts import Design, Look, SafetyLimit
from psitrial.engine.safety import as_events, events_to_close, watch
from psitrial.engine.tally import Rows, Tally
from psitrial.engine.windows import as_reported, by_time_followed


def needs_follow_up_times(definition: TrialDefinition, design: Design) -> bool:
    timed = {window.endpoint for window in windows_of(definition)}
    return any(limit.endpoint in timed for limit, _ in _limits(definition, design.safety))


def with_excluded(design: Design, arrived: Tally, deviators: Sequence[Deviator]) -> Tally:
    """A harm counts whether or not its participant followed the protocol."""
    if not (excluded := [each for each in deviators if each.excluded]):
        return arrived
    arms, values = np.array([each.arm for each in excluded]), np.array([each.recorded for each in excluded])
    return arrived.adding(design, arms, values)._replace(enrolled=arrived.enrolled)


def harms_of(
    definition: TrialDefinition, design: Design, look: Look, later: Rows, conduct: Conduct
) -> tuple[list[Harm], list[Response]]:
    """Without `conduct.followed`, an endpoint that has a window or a horizon is left out."""
    arrived = as_reported(look.tally.adding(design, later.arm, later.values), conduct.imputed)
    arrived = with_excluded(design, arrived, conduct.deviators)
    windows, followed = windows_of(definition), conduct.followed
    timed, reported = {window.endpoint for window in windows}, arrived.observed.copy()
    if followed is not None:
        arrived = by_time_followed(arrived, windows, followed)
        for endpoint in timed:
            has_value = ~np.isnan(followed.recorded[:, endpoint])
            reported[:, endpoint] = np.bincount(followed.arm[has_value], minlength=design.arms)
    harms, responses, at_stake, closed = [], [], look.at_stake, look.closed & ~look.at_stake
    for limit, is_rule in _limits(definition, design.safety):
        if limit.endpoint in timed and followed is None:
            continue
        found, has_limit = watch(limit, arrived), limit.at_most < 1
        endpoint_name = definition.endpoint_names[limit.endpoint]
        observing = Counter(p.arm for p in conduct.awaited if endpoint_name in p.names)
        for arm, name in enumerate(definition.arm_names):
            counted, n, chance = (float(column[arm]) for column in found)
            can_close = is_rule and at_stake[arm] and not look.finished
            to_close = events_to_close(limit, counted, n, design.max_participants) if can_close else None
            shared: dict[str, Any] = {
                "arm": name,
                "endpoint": endpoint_name,
                "n": int(reported[arm, limit.endpoint]),
                "effective_n": n if limit.endpoint in timed else None,
                "under_observation": observing[arm],
                "probability": chance if has_limit else None,
                "closes_above": limit.probability if is_rule and arm != design.problem.control else None,
                "closed": bool(closed[arm]),
            }
            events = as_events(limit, counted, n)
            if limit.is_harm:
                at_most = limit.at_most if has_limit else None
                harms.append(Harm(**shared, events=events, at_most=at_most, events_to_close=to_close))
            else:
                least = round(1 - limit.at_most, 12)
                responses.append(
                    Response(**shared, responses=events, at_least=least, failures_to_close=to_close)
                )
    return harms, responses


def _limits(
    definition: TrialDefinition, rules: tuple[SafetyLimit, ...]
) -> Iterator[tuple[SafetyLimit, bool]]:
    """Each with whether it is a safety rule. A harm that has no limit at all is given one of 1."""
    yield from ((rule, True) for rule in rules)
    for index, endpoint in enumerate(definition.endpoints):
        own = [c for c in definition.constraints if c.endpoint == endpoint.name and c.at_most is not None]
        family = family_of(endpoint)
        own = own if family.has_events else []
        is_harm = own or (endpoint.better != "neither" and not family.harm_objection(endpoint))
        if is_harm and not any(rule.endpoint == index and rule.is_harm for rule in rules):
            at_most = min((c.limit for c in own if not c.versus), default=1.0)
            yield SafetyLimit(index, endpoint.better == "lower", at_most, 1.0, 1), False
