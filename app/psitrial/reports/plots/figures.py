"""Plots as one Matplotlib figure, for a notebook or a script."""

import io
from collections.abc import Sequence
from typing import Any, cast

from matplotlib.figure import Figure

from psitrial.reports.plots.canvas import Plot, styled

_ACROSS = 3


class _Figure(Figure):
    """It needs no pyplot, so it opens no window and stays in no global list."""

    def draw(self, renderer: Any) -> None:
        # Ticks are made only now, and a name with a $ in it must not be read as a formula.
        with styled():
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def side_by_side(plots: Sequence[Plot]) -> Figure:
    width, height = max(plot.width for plot in plots), max(plot.height for plot in plots)
    columns, rows = min(len(plots), _ACROSS), -(-len(plots) // _ACROSS)
    with styled():
        figure = _Figure((columns * width / 72, rows * height / 72), dpi=110)
        for plot, cell in zip(plots, figure.subfigures(rows, columns, squeeze=False).flat, strict=False):
            plot.draw(cast(Figure, cell))
    return figure
