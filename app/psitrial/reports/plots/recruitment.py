"""Enrolment over time, against its plan."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from psitrial.engine.compiled import Floats
from psitrial.reports.marks import MUTED
from psitrial.reports.plots.canvas import PANEL, Plot, panel, round_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEIGHT, _MOST_STEPS, _BLUE = 190, 300, "#0072b2"


def recruitment_plot(weeks: Floats, now: float, most: int, per_week: float | None) -> Plot:
    """`weeks` are from the first enrolment to each one, and `now` to the cut-off."""
    kept = np.unique(np.linspace(0, len(weeks) - 1, _MOST_STEPS).astype(int))
    right = max(now, 1.0) * 1.04
    planned = min(per_week * right, most) if per_week else 0
    top = max(len(weeks), planned, 4) * 1.08

    def draw(figure: Figure) -> None:
        axes = panel(figure, 54, 20, PANEL - 66, _HEIGHT - 60)
        axes.plot(
            [0, *weeks[kept], now],
            [0, *(kept + 1), len(weeks)],
            drawstyle="steps-post",
            color=_BLUE,
            label="Enrolled",
        )
        axes.plot([now], [len(weeks)], "o", color=_BLUE, markersize=4, clip_on=False)
        if per_week:
            axes.plot(
                [0, planned / per_week, right],
                [0, planned, planned],
                "--",
                color=MUTED,
                linewidth=1,
                label="Planned",
            )
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
        axes.set(
            xlim=(-0.02 * right, right),
            ylim=(0, top),
            xlabel="Weeks since the first participant",
            ylabel="Participants",
        )
        ticks = round_values(0, top, 5, whole=True)
        axes.set_yticks(ticks, [f"{tick:,.0f}" for tick in ticks])
        axes.set_xticks(round_values(0, right, 6, whole=True))
        axes.grid(True)

    return Plot("The number enrolled over time. The figures beside it give the same.", PANEL, _HEIGHT, draw)
