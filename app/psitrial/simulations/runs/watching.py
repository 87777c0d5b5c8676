"""Which of many coming moments a safety rule could act at, so that a simulated trial can pass the others by.

It closes no arm. The trial stops at the moment that it gives, and applies the rules as a live one does.
"""

from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.parts import Design
from psitrial.engine.safety import may_trip
from psitrial.engine.windows import NO_WINDOW, Followed, Window, sums_ahead

# Moments times participants that are looked at in one go. A rule may trip at the first.
_MOST_CELLS = 200_000


class Timeline(NamedTuple):
    """By participant: what a safety rule will see of them, and when."""

    arm: Ints
    start: Floats
    stays: Floats
    recorded: Floats  # [participant, endpoint]
    heard: Floats  # when each of those arrives

    def among(self, rows: slice) -> "Timeline":
        return Timeline._make(column[rows] for column in self)

    def at(self, now: float) -> Followed:
        elapsed, pending = now - self.start, now < self.heard
        recorded = np.where(pending, np.nan, self.recorded)
        return Followed(self.arm, recorded, pending, np.minimum(elapsed, self.stays), self.stays <= elapsed)


def quiet_moments(
    design: Design, windows: tuple[Window, ...], watched: Bools, timeline: Timeline, moments: Floats
) -> int:
    """How many of the first `moments` surely trip no rule."""
    quiet = min(len(moments), _MOST_CELLS // len(timeline.arm))
    # After the first moment, it takes a new value to close an arm.
    has_news = np.zeros((len(moments) + 1, design.arms), np.bool_)
    has_news[0] = has_news[moments.searchsorted(timeline.heard), timeline.arm[:, None]] = True
    places, arms = np.array((has_news[:quiet] & watched).nonzero())
    by_endpoint, order = {window.endpoint: window for window in windows}, timeline.arm.argsort(kind="stable")
    ends = timeline.arm[order].searchsorted(np.arange(design.arms + 1))
    for rule in design.safety:
        recorded, heard = timeline.recorded[:, rule.endpoint], timeline.heard[:, rule.endpoint]
        people = np.array([timeline.start, timeline.stays, recorded, heard]).take(order, 1)
        window, sums = by_endpoint.get(rule.endpoint), np.zeros((2, len(places)))
        sums_ahead(window.scales if window else NO_WINDOW, people, ends, arms, moments[places], sums)
        quiet = int(places[may_trip(rule, *sums)].min(initial=quiet))
    return quiet
