"""Scaling the counts of a stage that was cut short up to its planned size, for the exact tests.

An exact test then keeps its planned region, however few were enrolled and whatever the last look showed.
"""

import numpy as np
from scipy.special import bdtrc

from psitrial.methods.staged.data import Counts

# How near to 0 or 1 a rate under the null hypothesis is taken.
_EDGE = 1e-6


def at_planned_size(
    first: Counts, second: Counts, theta: float, unenrolled: tuple[int, int]
) -> tuple[Counts, Counts]:
    """For the alternative hypothesis p₁ − p₂ > θ. Each arm's last stage keeps its binomial p-value."""
    (n_before, x_before), (n, x) = first[-2:]
    (m_before, y_before), (m, y) = second[-2:]
    if n == n_before or (m and m == m_before):
        return first[:-1], second[:-1]
    # The pooled rates that differ by θ (Dunnett and Gent 1977).
    rate = float(np.clip((x + y - n * theta) / (n + m), max(-theta, 0), min(1 - theta, 1))) if m else 0.0
    events = _added(x - x_before, n - n_before, unenrolled[0], rate + theta)
    non_events = _added((m - y) - (m_before - y_before), m - m_before, unenrolled[1], 1 - rate)
    return (
        (*first[:-1], (n + unenrolled[0], x + events)),
        (*second[:-1], (m + unenrolled[1], y + unenrolled[1] - non_events)),
    )


def _added(events: int, values: int, more: int, rate: float) -> int:
    """The most events that `more` values can add without lowering the count's binomial p-value."""
    rate = min(max(rate, _EDGE), 1 - _EDGE)
    tails = bdtrc(events + np.arange(more), values + more, rate)
    return int(np.count_nonzero(tails >= bdtrc(events - 1, values, rate))) if events else 0
