"""Evidence over the looks, and allocation over the cohorts. Each arm has a lane, so twenty do not tangle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from app.engine.compiled import Floats
from app.trials.history import History
from app.web.marks import INK, MUTED, RULE
from app.web.plots.canvas import LETTER, Plot, panel, round_values, short
from app.web.presenting import ArmRow, Standing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ARMS = 24
_WIDTH, _RIGHT, _BELOW = 400, 46, 38
_FULL = 0.8  # of a lane


def evidence_plot(standing: Standing, history: History) -> Plot | None:
    """None if there is no look, or the rule gives verdicts without a measure of evidence."""
    rows = standing.rows[:MOST_ARMS]
    strengths = np.array([[look.strengths[row.number - 1] for look in history.looks] for row in rows], float)
    if not (strengths > 0).any():
        return None
    numbers = np.array([0, *(look.number for look in history.looks)])
    # Rounded down, so that an arm just short of its threshold never reads as 100%.
    ends = [
        "–" if np.isnan(s) else "passed" if s > 1 else f"{int(100 * max(s, 0))}%" for s in strengths[:, -1]
    ]

    def paint(axes: Axes, edges: Floats) -> None:
        heights = np.clip(np.nan_to_num(strengths), 0, 1)
        _bars(axes, rows, edges, heights, 0.35)
        _bars(axes, rows, edges, heights * (strengths > 1), 1)
        thresholds = np.arange(len(rows)) + 1 - _FULL
        axes.hlines(thresholds, edges[0], edges[-1], color=INK, linewidth=0.5, linestyle=(0, (3, 3)))

    return _lanes("Each arm's evidence against its threshold, by look.", "Look", rows, numbers, ends, paint)


def allocation_plot(standing: Standing, history: History) -> Plot | None:
    if not history.cohorts:
        return None
    totals = history.allocated.sum(axis=0)
    largest = np.argsort(-totals, kind="stable")[:MOST_ARMS]
    rows = [row for row in standing.rows if row.number - 1 in largest]
    arms = [row.number - 1 for row in rows]
    numbers = np.minimum(np.arange(len(history.allocated) + 1) * history.cohorts_per_group, history.cohorts)
    counts = history.allocated.T[arms] / np.diff(numbers)

    def paint(axes: Axes, edges: Floats) -> None:
        _bars(axes, rows, edges, counts / counts.max(), 0.75)

    ends = [f"{total:,}" for total in totals[arms]]
    return _lanes("Each arm's participants by cohort, and its total.", "Cohort", rows, numbers, ends, paint)


def _lanes(
    description: str,
    unit: str,
    rows: list[ArmRow],
    numbers: Floats,
    ends: Sequence[str],
    paint: Callable[[Axes, Floats], None],
) -> Plot:
    """`numbers` are 0, and then the last look or cohort of each bar."""
    names, edges = [f"{short(row.arm.name, 22)} {row.mark.glyph}" for row in rows], numbers + 0.5
    height, left = max(len(rows) * 16, 130), max(map(len, names)) * LETTER + 12

    def draw(figure: Figure) -> None:
        axes = panel(figure, left, 4, _WIDTH - left - _RIGHT, height)
        axes.set(xlim=(edges[0], edges[-1]), ylim=(len(rows), 0), xlabel=unit, yticks=[])
        axes.set_xticks(round_values(edges[0], edges[-1], 6, whole=True) if numbers[-1] > 1 else [1])
        axes.spines["left"].set_visible(False)
        axes.hlines(range(1, len(rows)), edges[0], edges[-1], color=RULE, linewidth=0.4)
        paint(axes, edges)
        beside = {"transform": axes.get_yaxis_transform(), "va": "center_baseline"}
        for lane, (name, end) in enumerate(zip(names, ends, strict=True)):
            axes.text(-0.02, lane + 1 - _FULL / 2, name, beside, ha="right")
            axes.text(1.03, lane + 1 - _FULL / 2, end, beside, color=MUTED)

    return Plot(description, _WIDTH, height + _BELOW, draw)


def _bars(axes: Axes, rows: list[ArmRow], edges: Floats, heights: Floats, alpha: float) -> None:
    """One outline for each colour, since Matplotlib's time goes by the number of shapes."""
    outlines = np.arange(1, len(rows) + 1)[:, None] - _FULL * np.pad(
        np.repeat(heights, 2, axis=1), [(0, 0), (1, 1)]
    )
    across = np.repeat(edges, 2)
    for colour in dict.fromkeys(row.mark.colour for row in rows):
        lanes = outlines[[row.mark.colour == colour for row in rows]]
        # Each lane returns to its start, so the joins between lanes enclose nothing.
        x, y = np.tile(np.append(across, across[0]), len(lanes)), np.hstack([lanes, lanes[:, :1]]).ravel()
        axes.fill(x, y, color=colour, linewidth=0, alpha=alpha)
