"""An endpoint's window: the time for which a participant is followed for its event."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.time_to_event import TimeToEvent
from psitrial.engine.tally import Tally


class Window(NamedTuple):
    """Values are on the engine's scale."""

    endpoint: int
    length: float
    no_event: float
    if_left: float  # what a look counts for someone who left within it; NaN for missing
    clock: TimeToEvent | None = None  # where a value says when, and the window is its horizon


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
    endpoint, length, no_event, _, clock = window
    values, pending = followed.recorded[..., endpoint], followed.pending[..., endpoint]
    share = (followed.time / length).clip(0, 1)
    if clock is None:
        had_event = values == 1 - no_event
        unfinished = (pending | (followed.left & (share < 1))) & ~had_event
        weights = np.where(unfinished, share, ~np.isnan(values))
    else:
        had_event, passed = clock.progress(values)
        weights = np.where(had_event, 1, np.where(pending, share, np.fmax(passed, 0)))
    return weights, np.where(had_event, 1 - no_event, no_event)
