"""A design's boundaries, before any data."""

from __future__ import annotations

from typing import TYPE_CHECKING

from psitrial.definition.boundaries import Boundaries
from psitrial.reports.plots.canvas import PANEL, Plot, panel, round_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEIGHT, _LEFT = 150, 54


def planned_boundaries(found: Boundaries) -> list[Plot]:
    selects = any(look.keep for look in found.looks)
    sizes = "Participants, at most" if selects else "Participants, if no arm has closed"

    def line(label: str, points: list[tuple[int, float]]) -> Plot:
        def draw(figure: Figure) -> None:
            axes = panel(figure, _LEFT, 8, PANEL - _LEFT - 14, _HEIGHT)
            axes.plot(*zip(*points, strict=True), color="#0072b2", marker="o", markersize=4)
            largest = 1.06 * found.looks[-1].participants
            axes.set(xlim=(0, largest), xlabel=sizes, ylabel=label)
            axes.set(
                xticks=round_values(0, largest, 5, whole=True), ylim=(0, 1.1 * max(y for _, y in points))
            )
            axes.yaxis.grid(True)

        return Plot(f"{label} at each look.", PANEL, _HEIGHT + 46, draw)

    spent = [(look.participants, 100 * look.spent) for look in found.looks]
    z = [(look.participants, look.z) for look in found.looks if look.z is not None]
    return [line("Error spent, %", spent), *([line("Boundary, z", z)] if z else [])]
