"""The harms in each arm, among everyone who enrolled. A look sees whole cohorts only, and so lags."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from psitrial.certificates.conduct import Conduct
from psitrial.certificates.documents import Harm
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.windows import windows_of
from psitrial.engine.parts import Design, Look, SafetyLimit
from psitrial.engine.safety import events_to_close, watch
from psitrial.engine.tally import Rows
from psitrial.engine.windows import as_reported, by_time_followed


def needs_follow_up_times(definition: TrialDefinition, design: Design) -> bool:
    timed = {window.endpoint for window in windows_of(definition)}
    return any(limit.endpoint in timed for limit, _ in _limits(definition, design.safety))


def harms_of(
    definition: TrialDefinition, design: Design, look: Look, later: Rows, conduct: Conduct
) -> list[Harm]:
    """Without `conduct.followed`, a harm that has a window or a horizon is left out."""
    arrived = as_reported(look.tally.adding(design, later.arm, later.values), conduct.imputed)
    windows, followed = windows_of(definition), conduct.followed
    timed, reported = {window.endpoint for window in windows}, arrived.observed.copy()
    if followed is not None:
        arrived = by_time_followed(arrived, windows, followed)
        for endpoint in timed:
            has_value = ~np.isnan(followed.recorded[:, endpoint])
            reported[:, endpoint] = np.bincount(followed.arm[has_value], minlength=design.arms)
    harms, at_stake, closed = [], look.at_stake, look.closed & ~look.at_stake
    for limit, is_rule in _limits(definition, design.safety):
        if limit.endpoint in timed and followed is None:
            continue
        found, has_limit = watch(limit, arrived), limit.at_most < 1
        endpoint_name = definition.endpoint_names[limit.endpoint]
        observing = Counter(p.arm for p in conduct.awaited if endpoint_name in p.names)
        for arm, name in enumerate(definition.arm_names):
            events, n = round(found.events[arm]), float(found.n[arm])
            can_close = is_rule and at_stake[arm] and not look.finished
            harms.append(
                Harm(
                    arm=name,
                    endpoint=endpoint_name,
                    events=events,
                    n=int(reported[arm, limit.endpoint]),
                    effective_n=n if limit.endpoint in timed else None,
                    under_observation=observing[arm],
                    at_most=limit.at_most if has_limit else None,
                    probability=float(found.probability[arm]) if has_limit else None,
                    closes_above=limit.probability if is_rule and arm != design.problem.control else None,
                    events_to_close=events_to_close(limit, events, n, design.max_participants)
                    if can_close
                    else None,
                    closed=bool(closed[arm]),
                )
            )
    return harms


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
        if is_harm and all(rule.endpoint != index for rule in rules):
            at_most = min((c.limit for c in own if not c.versus), default=1.0)
            yield SafetyLimit(index, endpoint.better == "lower", at_most, 1.0, 1), False
