"""Which of many coming moments a safety rule could act at, so that a simulated trial can pass the others by.

It closes no arm. The trial stops at the moment that it gives, and applies the rules as a live one does.
"""

from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.parts import Design
from psitrial.engine.safety import may_trip
from psitrial.engine.windows import Followed, Window, weighted_by_time

# Moments times participants that are held in memory at once.
_MOST_CELLS = 200_000


class Timeline(NamedTuple):
    """By participant: what a safety rule will see of them, and when."""

    arm: Ints
    start: Floats
    stays: Floats
    recorded: Floats  # [participant, endpoint]
    heard: Floats  # when each of those arrives

    def among(self, rows: slice | Bools) -> "Timeline":
        return Timeline._make(column[rows] for column in self)

    def at(self, now: float | Floats) -> Followed:
        """Given several moments, each array has one row for each."""
        elapsed = np.subtract.outer(now, self.start)
        pending = np.less.outer(now, self.heard)
        recorded = np.where(pending, np.nan, self.recorded)
        return Followed(self.arm, recorded, pending, np.minimum(elapsed, self.stays), self.stays <= elapsed)


def quiet_moments(
    design: Design, windows: tuple[Window, ...], watched: Bools, timeline: Timeline, moments: Floats
) -> int:
    """How many of the first `moments` surely trip no rule. The last is never counted."""
    quiet = min(len(moments) - 1, _MOST_CELLS // len(timeline.arm))
    by_endpoint = {window.endpoint: window for window in windows}
    for arm in np.flatnonzero(watched).tolist():
        own = timeline.among(timeline.arm == arm)
        # After the first moment, it takes a new value to close an arm.
        places = np.unique(moments.searchsorted(np.append(own.heard, 0)))
        places = places[places < quiet]
        for rule in design.safety:
            one = [rule.endpoint]
            followed = own._replace(recorded=own.recorded[:, one], heard=own.heard[:, one]).at(
                moments[places]
            )
            if window := by_endpoint.get(rule.endpoint):
                weights, values = weighted_by_time(window._replace(endpoint=0), followed)
            else:
                values = followed.recorded[..., 0]
                weights = 1.0 - np.isnan(values)
            trips = may_trip(rule, weights.sum(axis=1), np.nansum(weights * values, axis=1))
            quiet = int(places[trips].min(initial=quiet))
    return quiet
