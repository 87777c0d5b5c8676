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

_ROUNDING = 1e-7


class Alarm(NamedTuple):
    arm: int
    rule: int
    events: int  # as reported: the harms, or else the responses
    participants: float  # with a window, by the time followed
    probability: float


class Watch(NamedTuple):
    """What one safety rule sees, by arm."""

    events: Floats
    n: Floats
    probability: Floats  # the posterior (uniform prior) that the rate is too high


def watch(rule: SafetyLimit, arrived: Tally) -> Watch:
    n = arrived.observed[:, rule.endpoint]
    events = _events(rule, n, arrived.total[:, rule.endpoint])
    return Watch(events, n, _too_high(rule, events, n))


def _events(rule: SafetyLimit, n: Floats, total: Floats) -> Floats:
    return n - total if rule.counts_non_events else total


def may_trip(rule: SafetyLimit, n: Floats, total: Floats) -> Bools:
    """Wherever `alarms` finds that these sums trip the rule, however they were rounded."""
    events, trips = _events(rule, n, total), n + _ROUNDING >= rule.min_participants
    # The posterior's tail is slow to work out, and Cantelli's inequality rules out most without it.
    mean = (1 + events) / (2 + n)
    variance, gap = mean * (1 - mean) / (3 + n), np.maximum(rule.at_most - mean, 0)
    trips &= variance / (variance + gap * gap) + _ROUNDING > rule.probability
    trips[trips] = _too_high(rule, events[trips], n[trips]) + _ROUNDING > rule.probability
    return trips


def _trips(rule: SafetyLimit, n: Floats, probability: Floats) -> Bools:
    return (n >= rule.min_participants) & (probability > rule.probability)


def alarms(design: Design, arrived: Tally, watched: Bools) -> list[Alarm]:
    """The first rule that each watched arm trips. Harm comes first, since it may close higher doses."""
    found: dict[int, Alarm] = {}
    for index, rule in sorted(enumerate(design.safety), key=lambda each: not each[1].is_harm):
        events, n, probability = watch(rule, arrived)
        tripped = watched & _trips(rule, n, probability)
        for arm in np.flatnonzero(tripped).tolist():
            seen = as_events(rule, events[arm], n[arm])
            found.setdefault(arm, Alarm(arm, index, seen, float(n[arm]), float(probability[arm])))
    return [found[arm] for arm in sorted(found)]


def as_events(rule: SafetyLimit, counted: float, n: float) -> int:
    """The endpoint's own events, from what the rule counts."""
    return round(counted if rule.is_harm else n - counted)


def events_to_close(rule: SafetyLimit, events: float, n: float, most: int) -> int | None:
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


def lowest_harmful(design: Design, tripped: list[Alarm]) -> int | None:
    """A lack of response at one dose says nothing against a higher one."""
    return next((alarm.arm for alarm in tripped if design.safety[alarm.rule].is_harm), None)


def doses_above(design: Design, look: Look, tripped: list[Alarm]) -> list[int]:
    """The arms that close with the lowest harmful one of these, and trip no rule themselves."""
    if not design.dose_order or (lowest := lowest_harmful(design, tripped)) is None:
        return []
    closing = [alarm.arm for alarm in tripped]
    higher = np.flatnonzero(watched_arms(design, look)).tolist()
    return [arm for arm in higher if arm > lowest and arm not in closing]


def safety_closures(design: Design, look: Look, arrived: Tally, watched: Bools) -> list[Closure]:
    tripped = alarms(design, arrived, watched)
    arms = [alarm.arm for alarm in tripped] + doses_above(design, look, tripped)
    return [Closure(arm, True, look.number) for arm in arms]
