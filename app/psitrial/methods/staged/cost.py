"""Refusing a design whose boundaries would take minutes, or gigabytes, to work out."""

from psitrial import limits
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.counts import MOST_LOOKED_BACK
from psitrial.methods.staged.plan import planned_claims
from psitrial.methods.staged.schedule import stages_of

# In cells of a two-arm table, each of which takes about a microsecond: what any region costs, and how many
# steps from one arm's count to its count at the next look cost as much as one cell.
_CELLS_FOR_A_REGION, _STEPS_IN_A_CELL = 500, 20
# The quadrature has about 1,100 pairs of nodes for each unit of a look's size over its smallest stage.
_CELLS_FOR_A_GRID = 45


def too_costly(design: Design) -> tuple[str, str] | None:
    plan = stages_of(design)
    if plan.looks[-1] > limits.SMALLEST_STAGE * min(plan.weights):
        least = -(-plan.looks[-1] // limits.SMALLEST_STAGE)
        return (
            "looks",
            f"each stage must add at least 1/{limits.SMALLEST_STAGE:,} of the last look, here {least:,}",
        )
    if (cells := boundary_cells(design)) > limits.BOUNDARY_CELLS:
        return "looks", (
            f"this design's boundaries would take {cells / limits.BOUNDARY_CELLS:,.1f} times the most work "
            "that is allowed, which is about a minute; use fewer looks, arms or binary endpoints"
        )
    return None


def boundary_cells(design: Design) -> float:
    """The work of all its looks, if values are missing so that no two arms can share an exact table."""
    plan, exact, normal_levels = stages_of(design), 0.0, set[float]()
    for claim, planned in planned_claims(design).items():
        if planned.method != "exact":
            normal_levels.update(planned.levels)
            continue
        mine, theirs = (0 if arm == NOBODY else int(plan.ratios[arm]) for arm in claim[:2])
        exact += len(planned.levels) * sum(_region_cells(n * mine, n * theirs) for n in plan.looks)
    # Each look integrates through those before it.
    grids = sum(n * (len(plan.looks) - k) for k, n in enumerate(plan.looks[:-1], start=1)) / min(plan.weights)
    return exact * design.most_candidates / design.candidates + len(normal_levels) * grids * _CELLS_FOR_A_GRID


def _region_cells(n: int, m: int) -> float:
    if not m and n > MOST_LOOKED_BACK:
        return _CELLS_FOR_A_REGION + n
    return _CELLS_FOR_A_REGION + n * m + (n * n + m * m) / _STEPS_IN_A_CELL
