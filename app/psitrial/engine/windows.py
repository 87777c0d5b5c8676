"""An endpoint's window: the time for which a participant is followed for its event."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints, inner, kernel, least
from psitrial.engine.families.time_to_event import TimeToEvent, progress_of
from psitrial.engine.tally import Tally

# In place of `Window.scales`, where a value counts only once it has arrived.
NO_WINDOW = (0.0, 0.0, 0.0, 0.0)


class Window(NamedTuple):
    """Values are on the engine's scale."""

    endpoint: int
    length: float
    no_event: float
    if_left: float  # what a look counts for someone who left within it; NaN for missing
    clock: TimeToEvent | None = None  # where a value says when, and the window is its horizon

    @property
    def scales(self) -> tuple[float, float, float, float]:
        """As `weighted` takes them. With no clock, its sign is 0."""
        sign, horizon = (self.clock.sign, self.clock.horizon) if self.clock else (0, 1)
        return float(self.length), float(self.no_event), float(sign), float(horizon)


class Followed(NamedTuple):
    """Everyone enrolled, as a safety rule sees them."""

    arm: Ints
    recorded: Floats  # [participant, endpoint], whatever a look makes of it; NaN if there is no value
    pending: Bools
    time: Floats  # since enrolment, or from then until they left
    left: Bools


class Imputed(NamedTuple):
    """A missing value that the looks count as the worse outcome."""

    arm: int
    cohort: int
    endpoint: int
    value: float
    analysed: bool


def as_reported(arrived: Tally, imputed: Iterable[Imputed]) -> Tally:
    """For safety rules and tables of harm, which count no event that was not reported."""
    observed, total = arrived.observed.copy(), arrived.total.copy()
    for each in imputed:
        observed[each.arm, each.endpoint] -= 1
        total[each.arm, each.endpoint] -= each.value
    return arrived._replace(observed=observed, total=total)


def by_time_followed(arrived: Tally, windows: tuple[Window, ...], followed: Followed) -> Tally:
    """For safety rules: an event counts in full, and someone with none so far by the share of the window
    that they have been followed. This is the effective sample size of Lin and Yuan (2020)."""
    observed, total, arms = arrived.observed.copy(), arrived.total.copy(), len(arrived.enrolled)
    for window in windows:
        weights, values = weighted_by_time(window, followed)
        observed[:, window.endpoint] = np.bincount(followed.arm, weights, arms)
        total[:, window.endpoint] = np.bincount(followed.arm, weights * values, arms)
    return arrived._replace(observed=observed, total=total)


def weighted_by_time(window: Window, followed: Followed) -> tuple[Floats, Floats]:
    """Each participant's weight, and their value so far."""
    values, pending = followed.recorded[:, window.endpoint], followed.pending[:, window.endpoint]
    weights, so_far = weighted(window.scales, values, pending, followed.time, followed.left)
    return weights, so_far


@inner
def weighted(
    scales: tuple[float, float, float, float], value: Any, pending: Any, time: Any, left: Any
) -> tuple[Any, Any]:
    """`weighted_by_time` for one participant in a kernel, or for arrays of them."""
    length, no_event, sign, horizon = scales
    share = np.minimum(np.maximum(time / length, 0.0), 1.0)
    if sign:
        had_event, passed = progress_of(value, sign, horizon)
        is_unfinished, if_finished = pending, np.fmax(passed, 0.0)
    else:
        had_event = value == 1 - no_event
        is_unfinished, if_finished = pending | (left & (share < 1)), 1.0 - np.isnan(value)
    weight = had_event + ~had_event * (is_unfinished * share + ~is_unfinished * if_finished)
    return weight, had_event * (1 - no_event) + ~had_event * no_event


@kernel
def sums_ahead(
    scales: tuple[float, float, float, float],
    people: Floats,
    ends: Ints,
    arms: Ints,
    moments: Floats,
    sums: Floats,
) -> None:
    """For the simulator: the number and the total that a safety rule will see of each arm at its moment.

    The rows of `people` are when each starts, how long they stay, their value, and when that arrives. An
    arm's columns run from its place in `ends` to the next, in the order in which they start.
    """
    for place in range(len(moments)):
        now, n, total = moments[place], 0.0, 0.0
        for person in range(ends[arms[place]], ends[arms[place] + 1]):
            elapsed, stays, pending = now - people[0, person], people[1, person], now < people[3, person]
            if elapsed < 0:
                break
            value = np.nan if pending else people[2, person]
            if scales[0]:
                weight, value = weighted(scales, value, pending, least(elapsed, stays), stays <= elapsed)
                n, total = n + weight, total + weight * value
            elif not np.isnan(value):
                n, total = n + 1, total + value
        sums[0, place], sums[1, place] = n, total
