"""Each arm's mean at each visit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from psitrial.certificates.documents.result import Estimate
from psitrial.definition.phrases import number
from psitrial.definition.wording import Quantity
from psitrial.reports.marks import INK
from psitrial.reports.plots.canvas import FONT, LETTER, PANEL, Plot, panel, round_values, short, shortened
from psitrial.reports.plots.distributions import STYLES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LEFT, _TOP, _HEIGHT, _AXIS, _LINE = 58, 24, 160, 26, FONT + 4
_WIDTH = PANEL - _LEFT - 8


def means_by_visit(
    quantity: Quantity, visits: Sequence[str], arms: Mapping[str, Sequence[Estimate]], control: str | None
) -> Plot:
    """Of the control and up to `MOST_CURVES` others, side by side so that their intervals stand apart."""
    height = _TOP + _HEIGHT + _AXIS + _LINE * -(-len(arms) // 2) + 4
    letters = int(_WIDTH / len(visits) / LETTER)

    def draw(figure: Figure) -> None:
        axes, styles = panel(figure, _LEFT, _TOP, _WIDTH, _HEIGHT), iter(STYLES)
        figure.text(4 / PANEL, 1 - 10 / height, short(quantity.name, 44), va="center", weight="bold")
        labels = shortened(list(arms), 20)
        for row, (arm, estimates) in enumerate(arms.items()):
            colour, dashes = (INK, "-") if arm == control else next(styles)
            mean, low, high = np.array([(each.mean, each.low, each.high) for each in estimates], np.float64).T
            places = np.arange(len(visits)) + 0.09 * (row - (len(arms) - 1) / 2)
            x, y = 4 + PANEL / 2 * (row % 2), 1 - (_TOP + _HEIGHT + _AXIS + _LINE * (row // 2 + 0.5)) / height
            (line,) = axes.plot(places, mean, "o", color=colour, markersize=3.5, linewidth=1.3)
            (key,) = axes.plot([x / PANEL, (x + 18) / PANEL], [y, y], color=colour, linewidth=1.3)
            key.set(transform=figure.transFigure, clip_on=False, linestyle=dashes)
            line.set(linestyle=dashes)
            axes.vlines(places, low, high, color=colour, linewidth=0.8)
            figure.text((x + 22) / PANEL, y, labels[row], va="center")
        ends = [
            end for own in arms.values() for e in own for end in (e.mean, e.low, e.high) if end is not None
        ]
        _scale(axes, min(ends), max(ends), log=quantity.scale.log)
        axes.set(xlim=(-0.5, len(visits) - 0.5), ylabel=quantity.average.capitalize())
        if letters < 5 and max(map(len, visits)) > letters:
            axes.set_xticks(range(len(visits)), [str(place + 1) for place in range(len(visits))])
        else:
            axes.set_xticks(range(len(visits)), shortened(visits, letters))
        axes.grid(True, axis="y")

    told = "; ".join(
        f"{arm} {', '.join('none' if each.mean is None else number(each.mean) for each in estimates)}"
        for arm, estimates in arms.items()
    )
    return Plot(
        f"The {quantity.average} of {quantity.name} at {', '.join(visits)}: {told}.", PANEL, height, draw
    )


def _scale(axes: Axes, low: float, high: float, *, log: bool) -> None:
    room = 0.05 * (high - low) or 1.0
    low, high = (low / 1.05, high * 1.05) if log else (low - room, high + room)
    axes.set(yscale="log" if log else "linear", ylim=(low, high))
    ticks = round_values(low, high, 5, log=log)
    axes.set_yticks(ticks, [number(tick, 6) for tick in ticks])
    axes.minorticks_off()
