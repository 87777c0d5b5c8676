"""Safety rules. They act on all the data that has arrived, and prove nothing."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.special import betaincc

from psitrial.engine.compiled import Bools, Floats
from psitrial.engine.looks import Closure
from psitrial.engine.parts import Design, Look, SafetyLimit
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Tally


class Alarm(NamedTuple):
    arm: int
    rule: int
    events: int
    participants: float  # with a window, by the time followed
    probability: float


class Watch(NamedTuple):
    """What one safety rule sees, by arm."""

    events: Floats
    n: Floats
    probability: Floats  # the posterior (uniform prior) that the rate is too high


def watch(rule: SafetyLimit, arrived: Tally) -> Watch:
    n, total = arrived.observed[:, rule.endpoint], arrived.total[:, rule.endpoint]
    events = n - total if rule.counts_non_events else total
    return Watch(events, n, _too_high(rule, events, n))


def alarms(design: Design, arrived: Tally, watched: Bools) -> list[Alarm]:
    """The first rule that each watched arm trips."""
    found: dict[int, Alarm] = {}
    for index, rule in enumerate(design.safety):
        events, n, probability = watch(rule, arrived)
        tripped = watched & (n >= rule.min_participants) & (probability > rule.probability)
        for arm in np.flatnonzero(tripped).tolist():
            found.setdefault(
                arm, Alarm(arm, index, round(events[arm]), float(n[arm]), float(probability[arm]))
            )
    return [found[arm] for arm in sorted(found)]


def events_to_close(rule: SafetyLimit, events: int, n: float, most: int) -> int | None:
    """How many of the next values would trip the rule, if each were an event. None if `most` would not."""
    counts = range(max(math.ceil(rule.min_participants - n), 1), most + 1)
    place = bisect_left(
        counts, True, key=lambda more: bool(_too_high(rule, events + more, n + more) > rule.probability)
    )
    return counts[place] if place < len(counts) else None


def _too_high(rule: SafetyLimit, events: Floats | float, n: Floats | float) -> Floats:
    return betaincc(1 + events, 1 + n - events, rule.at_most)  # type: ignore[no-any-return]


def watched_arms(design: Design, look: Look) -> Bools:
    """Where doses are in order, harm in one that is out of the running still tells against those above it."""
    return ~look.withdrawn & (look.status != Status.CONTROL.value) if design.dose_order else look.at_stake


def doses_above(design: Design, look: Look, tripped: list[Alarm]) -> list[int]:
    """The arms that close with the lowest of these, and trip no rule themselves."""
    if not (design.dose_order and tripped):
        return []
    closing = [alarm.arm for alarm in tripped]
    higher = np.flatnonzero(watched_arms(design, look)).tolist()
    return [arm for arm in higher if arm > closing[0] and arm not in closing]


def safety_closures(design: Design, look: Look, arrived: Tally, watched: Bools) -> list[Closure]:
    tripped = alarms(design, arrived, watched)
    arms = [alarm.arm for alarm in tripped] + doses_above(design, look, tripped)
    return [Closure(arm, True, look.number) for arm in arms]
