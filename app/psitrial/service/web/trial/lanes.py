"""Evidence over the looks, and allocation over the cohorts. Each arm has a lane, so twenty do not tangle.

A lane is a table's row with one outline in it, so a template draws it, in a fraction of Matplotlib's time.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Floats
from psitrial.reports.plots.canvas import round_values
from psitrial.reports.presenting import ArmRow, Standing
from psitrial.service.trials.reading.history import History

MOST_ARMS = 40


class Lane(NamedTuple):
    row: ArmRow
    outlines: dict[str, str]  # SVG paths in a box of 100 by 100, by CSS class
    end: str


class Lanes(NamedTuple):
    lanes: list[Lane]
    ticks: dict[int, float]  # a look or a cohort, and how far across it is, in percent


def evidence_lanes(standing: Standing, history: History, closed: Collection[str]) -> Lanes | None:
    """None if there is no look, or the rule gives verdicts without a measure of evidence."""
    rows = standing.rows[:MOST_ARMS]
    # An arm that was added has no evidence at the looks before that.
    by_look = [dict(enumerate(look.strengths, start=1)) for look in history.looks]
    strengths = np.array([[look.get(row.number, 0.0) for look in by_look] for row in rows], float)
    if not (strengths > 0).any():
        return None
    numbers, lanes = [look.number for look in history.looks], []
    for row, strength in zip(rows, strengths, strict=True):
        outlines = {
            "short": _bars(numbers, np.clip(np.nan_to_num(strength), 0, 1)),
            "past": _bars(numbers, 1.0 * (strength > 1)),
            "threshold": "M0 0H100",
        }
        lanes.append(
            Lane(row, outlines, "closed" if row.arm.name in closed else _progress(row, strength[-1]))
        )
    return Lanes(lanes, _ticks(numbers[-1]))


def allocation_lanes(standing: Standing, history: History) -> Lanes | None:
    if not history.cohorts:
        return None
    totals, step = history.allocated.sum(axis=0), history.cohorts_per_group
    largest = np.argsort(-totals, kind="stable")[:MOST_ARMS]
    numbers = [*range(step, history.cohorts, step), history.cohorts]
    counts = history.allocated.T / np.diff(numbers, prepend=0)
    lanes = [
        Lane(row, {"given": _bars(numbers, counts[arm] / counts.max())}, f"{totals[arm]:,}")
        for row in standing.rows
        if (arm := row.number - 1) in largest
    ]
    return Lanes(lanes, _ticks(history.cohorts))


def _progress(row: ArmRow, strength: float) -> str:
    """Of an open arm. Not a percentage, which would be read as a probability."""
    if row.arm.status == "control":
        return "control"
    if np.isnan(strength):
        return "open" if row.arm.status == "undecided" else "passed"
    return "passed" if strength > 1 else f"{np.clip(strength, 0, 0.99):.2f} ×"


def _bars(numbers: list[int], heights: Floats) -> str:
    """`numbers` are the last look or cohort of each bar, and `heights` are from 0 to 1."""
    bars = zip(numbers, heights.tolist(), strict=True)
    return (
        "M0 100" + "".join(f"V{100 - 100 * up:.0f}H{100 * n / numbers[-1]:.1f}" for n, up in bars) + "V100Z"
    )


def _ticks(last: int) -> dict[int, float]:
    numbers = round_values(0.5, last + 0.5, 6, whole=True) if last > 1 else [1]
    return {int(number): round(100 * (number - 0.5) / last, 1) for number in numbers}
