"""How large a simulated trial gets and how soon it stops, for each design."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from app.simulations.report import ScenarioReport
from app.web.display.marks import INK
from app.web.display.plots.canvas import LETTER, Plot, panel, round_values, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDTH, _SPLIT = 820, 450
_COLOURS = ("#0072b2", "#b87800", "#008a65", "#a8558a", "#c84f00", "#66727f", INK)
_DASHES: tuple[Any, ...] = ("-", (0, (5, 2)), (0, (1, 1.5)), (0, (6, 2, 1, 2)))


def size_and_stopping_plot(labels: Sequence[str], results: Sequence[ScenarioReport]) -> Plot:
    """Each of `labels` begins with its design's letter."""
    names = [short(label, 30) for label in labels]
    height, left = max(18 * len(names), 150), max(map(len, names)) * LETTER + 8

    def draw(figure: Figure) -> None:
        _sizes(panel(figure, left, 8, _SPLIT - left, height), names, results)
        _stops(
            panel(figure, _SPLIT + 76, 8, _WIDTH - _SPLIT - 130, height),
            [label[0] for label in labels],
            results,
        )

    description = "The sample size of each design, and its chance of having stopped by each look."
    return Plot(description, _WIDTH, height + 46, draw)


def _sizes(axes: Axes, names: list[str], results: Sequence[ScenarioReport]) -> None:
    for lane, (result, colour) in enumerate(zip(results, cycle(_COLOURS))):
        size = result.participants
        axes.plot([size.p10, size.p90], [lane, lane], color=colour, linewidth=1.2)
        axes.plot([size.p25, size.p75], [lane, lane], color=colour, linewidth=10, solid_capstyle="butt")
        axes.plot([size.median], [lane], marker="o", markersize=6, color=colour, markerfacecolor="white")
    most = 1.08 * max(1, *(result.participants.p90 for result in results))
    ticks = round_values(0, most, 5, whole=True)
    axes.set(xlim=(0, most), ylim=(len(names) - 0.4, -0.6), xlabel="Participants")
    axes.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    axes.set_yticks(range(len(names)), names, color=INK)
    axes.xaxis.grid(True)


def _stops(axes: Axes, letters: list[str], results: Sequence[ScenarioReport]) -> None:
    last = max((look.look for result in results for look in result.looks), default=1)
    for letter, result, colour, dashes in zip(letters, results, cycle(_COLOURS), cycle(_DASHES)):
        looks, rates = [look.look for look in result.looks], [look.stopped_rate for look in result.looks]
        axes.step(
            [0, *looks, last + 0.5],
            [0, *rates, 1],
            where="post",
            color=colour,
            linestyle=dashes,
            label=letter,
        )
    axes.set(xlim=(0, last + 0.5), ylim=(-0.02, 1.03), xlabel="Look", ylabel="Chance of having stopped")
    axes.set_xticks(round_values(0, last + 0.5, 6, whole=True))
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
    axes.yaxis.grid(True)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0.2)
