"""A study's plots: power against size, how large a trial gets, and how soon it stops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from psitrial.definition.phrases import number, percent
from psitrial.reports.marks import INK, MUTED
from psitrial.reports.plots.canvas import FONT, PANEL, Plot, panel, round_values, shortened
from psitrial.simulations.report import Performance, ScenarioReport

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = ("#0072b2", "#b87800", "#008a65", "#a8558a", "#c84f00", "#66727f", INK)
_DASHES: tuple[Any, ...] = ("-", (0, (5, 2)), (0, (1, 1.5)), (0, (6, 2, 1, 2)))
_HEIGHT, _LEFT, _LINE = 150, 54, 15


def power(
    curves: Mapping[str, Sequence[tuple[int, float]]], wanted: float | None = None, found: int | None = None
) -> Plot:
    """`curves` are by scenario: sizes, and the chance of meeting the goal at each."""

    def draw(figure: Figure) -> None:
        axes = panel(figure, _LEFT, 8, PANEL - _LEFT - 14, _HEIGHT)
        lines = []
        for points, colour, marker in zip(curves.values(), cycle(_COLOURS), cycle("osD^v")):
            lines += axes.plot(
                *zip(*sorted(points), strict=True), color=colour, marker=marker, markersize=3.5
            )
        guide: dict[str, Any] = {"color": MUTED, "linewidth": 0.7, "linestyle": _DASHES[1]}
        if wanted:
            axes.axhline(wanted, **guide)
        if found:
            axes.axvline(found, **guide)
        _participants(
            axes, max(size for points in curves.values() for size, _ in points), "Most participants"
        )
        _chances(axes, "Power")
        place = (-(_LEFT - 8) / (PANEL - _LEFT - 14), -38 / _HEIGHT)
        names = [f" {name}" for name in shortened(list(curves), 44)]
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=place, frameon=False, borderaxespad=0)

    return Plot(
        "The chance of meeting the goal, by the trial's size.",
        PANEL,
        _HEIGHT + 54 + _LINE * len(curves),
        draw,
    )


def trade_offs(designs: Mapping[str, Performance], wanted: float | None) -> list[Plot]:
    """Power against each cost. The designs go by their letters, and the present one is first."""
    costs: dict[str, list[float]] = {
        "Expected size": [each.expected_size.mean for each in designs.values()],
        "Largest size": [each.max_participants for each in designs.values()],
        "Duration": [each.duration.mean for each in designs.values() if each.duration],
    }
    powers = [each.power for each in designs.values()]
    rates = [power.rate + side * power.rate_error for power in powers for side in (-1, 1)]
    rates += [wanted] if wanted else []
    low, high = max(min(rates) - 0.03, -0.01), min(max(rates) + 0.03, 1.02)

    def against(label: str, values: Sequence[float]) -> Plot:
        def draw(figure: Figure) -> None:
            width = PANEL - _LEFT - 14
            axes, room = panel(figure, _LEFT, 8, width, _HEIGHT), 0.06 * max(values) or 1
            left, right = min(values) - room, max(values) + room
            if wanted:
                axes.axhline(wanted, color=MUTED, linewidth=0.7, linestyle=_DASHES[1])
            # Designs that lie together share a label, since two would overlap.
            labels: dict[tuple[float, float], list[str]] = {}
            for place, (letter, value, power) in enumerate(zip(designs, values, powers, strict=True)):
                look: dict[str, Any] = {"color": _COLOURS[0]} if place else {"color": MUTED, "mfc": "white"}
                axes.errorbar(value, power.rate, power.rate_error, marker="o", ms=5, linewidth=1, **look)
                near = (
                    (x, y)
                    for x, y in labels
                    if abs(x - value) * width < _LINE * (right - left)
                    and abs(y - power.rate) * _HEIGHT < FONT * (high - low)
                )
                labels.setdefault(next(near, (value, power.rate)), []).append(letter)
            for point, letters in labels.items():
                axes.annotate(", ".join(letters), point, (5, 4), textcoords="offset points")
            across, up = round_values(left, right, 5), round_values(max(low, 0), min(high, 1), 5)
            axes.set(xlim=(left, right), ylim=(low, high), xlabel=label, ylabel="Power")
            axes.set_xticks(across, [number(tick, 6) for tick in across])
            axes.set_yticks(up, [percent(tick) for tick in up])
            axes.yaxis.grid(True)

        return Plot(f"Each design's power against its {label.lower()}.", PANEL, _HEIGHT + 46, draw)

    return [against(label, values) for label, values in costs.items() if values]


def answers(names: Sequence[str], results: Sequence[ScenarioReport]) -> Plot:
    """A numbered bar for each: how often its answer is right, and how often wrong."""
    height = max(2 * _LINE * len(names), _HEIGHT)

    def draw(figure: Figure) -> None:
        axes, lanes = panel(figure, 16, 8, PANEL - 44, height), range(len(names))
        right, wrong = [r.right_rate or 0 for r in results], [r.wrong_rate or 0 for r in results]
        axes.barh(lanes, right, 0.3, color=_COLOURS[0])
        axes.barh(lanes, wrong, 0.3, left=right, color=_COLOURS[4], hatch="///", edgecolor="white")
        for lane, name in enumerate(shortened(names, 44)):
            axes.text(0, lane - 0.2, f"{lane + 1}. {name}", va="bottom")
        axes.set(xlim=(0, 1), ylim=(len(names) - 0.4, -0.6), yticks=[])
        axes.set_xlabel("Right answers, and wrong ones (hatched)")
        axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
        axes.xaxis.grid(True)

    return Plot("The chance of a right and of a wrong answer.", PANEL, height + 46, draw)


def size_and_stopping(letters: Sequence[str], results: Sequence[ScenarioReport]) -> list[Plot]:
    height = max(_LINE * len(letters), _HEIGHT)

    def sizes(figure: Figure) -> None:
        axes = panel(figure, 24, 8, PANEL - 44, height)
        for lane, (result, colour) in enumerate(zip(results, cycle(_COLOURS))):
            size = result.participants
            axes.plot([size.p10, size.p90], [lane, lane], color=colour, linewidth=1.2)
            axes.plot([size.p25, size.p75], [lane, lane], color=colour, linewidth=10, solid_capstyle="butt")
            axes.plot([size.median], [lane], marker="o", markersize=6, color=colour, markerfacecolor="white")
        _participants(axes, max(1, *(result.participants.p90 for result in results)), "Participants")
        axes.set(ylim=(len(letters) - 0.4, -0.6))
        axes.set_yticks(range(len(letters)), letters, color=INK)
        axes.xaxis.grid(True)

    def stops(figure: Figure) -> None:
        axes = panel(figure, _LEFT, 8, PANEL - _LEFT - 50, height)
        last = max(result.looks[-1].look for result in results)
        for letter, result, colour, dashes in zip(letters, results, cycle(_COLOURS), cycle(_DASHES)):
            looks, rates = [look.look for look in result.looks], [look.stopped_rate for look in result.looks]
            axes.step(
                [0, *looks, last + 0.5], [0, *rates, 1], where="post", color=colour, ls=dashes, label=letter
            )
        axes.set(xlim=(0, last + 0.5), xlabel="Look")
        axes.set_xticks(round_values(0, last + 0.5, 6, whole=True))
        _chances(axes, "Has stopped")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0.2)

    return [
        Plot("The sample size of each design.", PANEL, height + 46, sizes),
        Plot("Each design's chance of having stopped by each look.", PANEL, height + 46, stops),
    ]


def _participants(axes: Axes, most: int, label: str) -> None:
    ticks = round_values(0, 1.06 * most, 5, whole=True)
    axes.set(xlim=(0, 1.06 * most), xlabel=label)
    axes.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])


def _chances(axes: Axes, label: str) -> None:
    axes.set(ylim=(-0.02, 1.03), ylabel=label)
    axes.set_yticks([0, 0.2, 0.4, 0.6, 0.8, 1], ["0%", "20%", "40%", "60%", "80%", "100%"])
    axes.yaxis.grid(True)
