"""Each arm's whole distribution: Kaplan–Meier curves, and the shares of an ordinal endpoint's levels."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from psitrial.certificates.documents.result import Curve
from psitrial.definition.phrases import number
from psitrial.reports.marks import INK, MUTED
from psitrial.reports.plots.canvas import FONT, LETTER, PANEL, Plot, panel, round_values, short, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's, darkened, each with its own dashes.
STYLES = (
    ("#0072b2", "-"),
    ("#c84f00", (0, (4, 1.5))),
    ("#008a65", (0, (1, 1))),
    ("#a8558a", (0, (5, 1, 1, 1))),
    ("#8a6d00", (0, (7, 2))),
)
MOST_CURVES = len(STYLES)
_TOP, _HEIGHT, _AXIS, _LINE, _BAR = 24, 140, 36, FONT + 4, 34


def curves(name: str, arms: Mapping[str, Curve], control: str | None, horizon: float, unit: str) -> Plot:
    """Of the control and up to `MOST_CURVES` others, with the numbers at risk beneath."""
    left, width = 104, PANEL - 104 - 16
    height, ticks = _TOP + _HEIGHT + _AXIS + _LINE * (len(arms) + 1) + 4, round_values(0, horizon, 4)

    def draw(figure: Figure) -> None:
        axes, styles = panel(figure, left, _TOP, width, _HEIGHT), iter(STYLES)
        figure.text(4 / PANEL, 1 - 10 / height, short(name, 44), va="center", weight="bold")
        figure.text(4 / PANEL, 1 - (_TOP + _HEIGHT + _AXIS + 4) / height, "At risk", va="center", color=MUTED)
        labels = shortened(list(arms), 12)
        for row, (arm, curve) in enumerate(arms.items(), start=1):
            colour, dashes = (INK, "-") if arm == control else next(styles)
            line = {"color": colour, "linestyle": dashes, "linewidth": 1.3}
            time, free = np.array(curve.time), np.array(curve.event_free)
            axes.plot([0, *time], [1, *free], drawstyle="steps-post", **line)  # type: ignore[arg-type]
            lost = (-np.diff(curve.at_risk, append=0) > curve.events) & (time < horizon)
            axes.plot(
                time[lost][:200], free[lost][:200], "|", color=colour, markersize=4, markeredgewidth=0.7
            )
            y = 1 - (_TOP + _HEIGHT + _AXIS + 4 + _LINE * row) / height
            axes.plot([4 / PANEL, 19 / PANEL], [y, y], transform=figure.transFigure, clip_on=False, **line)  # type: ignore[arg-type]
            figure.text(22 / PANEL, y, labels[row - 1], va="center")
            for tick in ticks:
                at_risk = [*curve.at_risk, 0][bisect_left(curve.time, tick)]
                figure.text(
                    (left + width * tick / horizon) / PANEL, y, f"{at_risk:,}", va="center", ha="center"
                )
        axes.set(xlim=(0, horizon), ylim=(0, 1.03), xlabel=f"{unit.capitalize()} since enrolment")
        axes.set_xticks(ticks, [number(tick, 6) for tick in ticks])
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
        axes.set_ylabel("Without the event")
        axes.grid(True)

    ends = "; ".join(f"{arm} ends at {curve.event_free[-1]:.0%}" for arm, curve in arms.items())
    return Plot(f"The share without the event of {name}, over time: {ends}.", PANEL, height, draw)


def shares(name: str, arms: Mapping[str, Sequence[int]], levels: Sequence[str]) -> Plot:
    """A bar for each arm, darker at higher levels."""
    labels = shortened(levels, 22)
    column = LETTER * max(map(len, labels)) + 22
    across = int((PANEL - 8) // column)
    bars = _BAR * len(arms)
    height = _TOP + bars + 8 + _LINE * -(-len(levels) // across)

    def draw(figure: Figure) -> None:
        from matplotlib import colormaps

        axes, tones = panel(figure, 4, _TOP, PANEL - 8, bars), np.linspace(0.12, 0.98, len(levels))
        colours = colormaps["Blues"](tones)
        figure.text(4 / PANEL, 1 - 10 / height, short(name, 44), va="center", weight="bold")
        for row, (label, counts) in enumerate(zip(shortened(list(arms), 38), arms.values(), strict=True)):
            parts = np.array(counts) / sum(counts)
            starts = parts.cumsum() - parts
            axes.text(0, row + 0.2, f"{label} ({sum(counts):,})", va="center")
            axes.barh(row + 0.66, parts, 0.5, starts, color=colours, edgecolor="white", linewidth=0.8)
            for start, part, tone in zip(starts, parts, tones, strict=True):
                if part > 0.085:
                    ink = "white" if tone > 0.66 else "black"
                    axes.text(
                        start + part / 2, row + 0.68, f"{part:.0%}", ha="center", va="center", color=ink
                    )
        axes.set(xlim=(0, 1), ylim=(len(arms), 0))
        axes.set_axis_off()
        for place, (label, colour) in enumerate(zip(labels, colours, strict=True)):
            x, y = (
                (9 + column * (place % across)) / PANEL,
                1 - (_TOP + bars + 10 + _LINE * (place // across)) / height,
            )
            axes.plot(x, y, "s", color=colour, markersize=8, transform=figure.transFigure, clip_on=False)
            figure.text(x + 8 / PANEL, y, label, va="center")

    told = "; ".join(f"{arm} {', '.join(map(str, counts))}" for arm, counts in arms.items())
    return Plot(f"Participants at each level of {name} ({', '.join(levels)}): {told}.", PANEL, height, draw)
