"""A CONSORT diagram for paper: everyone who was randomised, and then a column of boxes for each arm."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from psitrial.reports.marks import INK, MUTED
from psitrial.reports.plots.canvas import Plot, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ARMS_ACROSS = 4
_WIDTH, _TEXT, _LINE, _PAD, _GAP, _ARROW = 450, 7.2, 9.6, 4, 7, 13


class Line(NamedTuple):
    words: str
    n: int | None = None  # a heading has none
    within: bool = False  # it counts some of those in the line above


Box = Sequence[Line]


def consort_diagram(top: str, arms: Sequence[Sequence[Box]]) -> Plot:
    """Every arm has the same number of boxes."""
    width = min((_WIDTH - _GAP * (len(arms) - 1)) / len(arms), 170) - 0.5
    left = (_WIDTH - len(arms) * width - _GAP * (len(arms) - 1)) / 2
    letters = int((width - 2 * _PAD - 22) / (0.56 * _TEXT))
    wrapped = [[[part for line in box for part in _wrapped(line, letters)] for box in arm] for arm in arms]
    heights = [_LINE * max(map(len, row)) + 2 * _PAD for row in zip(*wrapped, strict=True)]
    head = _LINE + 2 * _PAD + 1
    height = head + _ARROW / 2 + sum(heights) + _ARROW * len(heights) + 1

    def draw(figure: Figure) -> None:
        from matplotlib.patches import Rectangle

        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(height, 0))
        axes.set_axis_off()

        def frame(x: float, y: float, across: float, down: float) -> None:
            axes.add_patch(Rectangle((x, y), across, down, fill=False, edgecolor=MUTED, linewidth=0.7))

        def line(x: Sequence[float], y: Sequence[float]) -> None:
            axes.plot(x, y, color=MUTED, linewidth=0.7)

        frame(_WIDTH / 2 - 120, 1, 240, head - 1)
        axes.text(_WIDTH / 2, head / 2 + 1, top, ha="center", va="center", size=_TEXT, weight="bold")
        middles, fork = [left + n * (width + _GAP) + width / 2 for n in range(len(arms))], head + _ARROW / 2
        line([_WIDTH / 2] * 2, [head, fork])
        line([middles[0], middles[-1]], [fork] * 2)
        for middle, boxes in zip(middles, wrapped, strict=True):
            x, y = middle - width / 2, fork
            for box, down in zip(boxes, heights, strict=True):
                line([middle] * 2, [y, y + _ARROW - 3])
                axes.plot(middle, y + _ARROW - 2.5, "v", color=MUTED, markersize=3.5)
                frame(x, y := y + _ARROW, width, down)
                for place, (words, count, within, is_heading) in enumerate(box):
                    at, colour = y + _PAD + _LINE * (place + 0.78), MUTED if within else INK
                    weight = "bold" if is_heading else "normal"
                    axes.text(x + _PAD + 6 * within, at, words, size=_TEXT, color=colour, weight=weight)
                    axes.text(x + width - _PAD, at, count, size=_TEXT, color=colour, ha="right")
                y += down

    return Plot(f"CONSORT diagram. {top}. The table below it has the same counts.", _WIDTH, height, draw)


def _wrapped(line: Line, letters: int) -> list[tuple[str, str, bool, bool]]:
    """Its rows of text. The count stands beside the last."""
    parts = textwrap.wrap(short(line.words, 60), letters)
    counts = [""] * (len(parts) - 1) + ["" if line.n is None else f"{line.n:,}"]
    return [(part, count, line.within, line.n is None) for part, count in zip(parts, counts, strict=True)]
