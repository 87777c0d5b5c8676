"""Every arm's sums in some stages, which are all that a test of means or of rates needs."""

import math

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints, kernel
from psitrial.engine.families.skewness import COLUMNS, set_moments
from psitrial.engine.families.sums import central_sums


def sums_by_arm(
    values: Floats, arms: Ints, stages: Ints, counted: Bools, span: tuple[int, int], tested: Ints
) -> tuple[Floats, Floats]:
    """By run and arm: its number of values, their total and their squares; and its moments.

    `values` and `arms` are [run, participant]. An arm that is not `tested` in the last stage of the `span`
    has no moments.
    """
    shape, rows = (len(values), len(tested)), (np.ascontiguousarray(values), arms, stages, counted)
    sums, moments = np.empty((*shape, 3)), np.zeros((*shape, len(COLUMNS)))
    _sum(rows, *span, tested, np.empty(len(stages)), sums, moments)
    return sums, moments


@kernel
def _sum(
    rows: tuple[Floats, Ints, Ints, Bools],
    first: int,
    last: int,
    tested: Ints,
    own: Floats,
    sums: Floats,
    moments: Floats,
) -> None:
    values, arms, stages, counted = rows
    start, stop = 0, len(stages)
    while start < stop and stages[start] < first:
        start += 1
    while start < stop and stages[stop - 1] > last:
        stop -= 1
    for run in range(len(values)):
        for arm in range(len(tested)):
            n = 0
            for row in range(start, stop):
                # No branch asks for the arm, since a processor cannot predict a random one.
                own[n] = values[run, row]
                n += (arms[run, row] == arm) & counted[row] & (not math.isnan(own[n]))
            sums[run, arm, 0] = n
            sums[run, arm, 1], sums[run, arm, 2], cubes = central_sums(own[:n])
            set_moments(moments[run], arm, n if tested[arm] >= last else 0, sums[run, arm, 2], cubes)
