"""Every arm's sums in some stages, which are all that a test of means or of rates needs."""

import math

from psitrial.engine.compiled import Bools, Floats, Ints, kernel
from psitrial.engine.families.skewness import set_moments
from psitrial.engine.families.sums import central_sums


@kernel
def sum_by_arm(
    rows: tuple[Floats, Ints, Ints, Bools],
    first: int,
    last: int,
    tested: Ints,
    own: Floats,
    sums: Floats,
    moments: Floats,
) -> None:
    """Fill each arm's `sums` (its number of values, their total and their squares) and its `moments`.

    `rows` are the participants' values, arms and stages, and whether they count. `own` has room for them.
    An arm that is not `tested` in the last of the stages has no moments.
    """
    values, arms, stages, counted = rows
    for arm in range(len(sums)):
        n = 0
        for row in range(len(values)):
            if arms[row] == arm and first <= stages[row] <= last and counted[row]:
                own[n] = values[row]
                n += not math.isnan(values[row])
        sums[arm, 0] = n
        sums[arm, 1], sums[arm, 2], cubes = central_sums(own[:n])
        set_moments(moments, arm, n if tested[arm] >= last else 0, sums[arm, 2], cubes)
