"""A forest plot: one effect, in everyone and in each subgroup."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from psitrial.definition.phrases import number
from psitrial.definition.wording import Quantity
from psitrial.records.final.documents import Forest, SubgroupEffect
from psitrial.reports.marks import INK, MUTED
from psitrial.reports.plots.canvas import FONT, PANEL, Plot, panel, round_values, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEFT, _TOP, _ROW, _AXIS, _BLUE = 112, 22, FONT + 5, 36, "#0072b2"


def forest_plot(forest: Forest, quantity: Quantity, span: tuple[float, float]) -> Plot:
    """An interval that runs past the `span` ends in an arrow."""
    rows: list[tuple[str, SubgroupEffect | None]] = [("Everyone", forest.overall)]
    for factor in forest.factors:
        rows += [(factor.name, None), *((each.level, each) for each in factor.levels)]
    height, (low, high), is_log = _TOP + _ROW * len(rows) + _AXIS, span, quantity.scale.log
    title = (
        f"{short(forest.arm, 20)} against {short(forest.versus, 16)}"
        if forest.versus
        else short(forest.arm, 44)
    )

    def draw(figure: Figure) -> None:
        axes = panel(figure, _LEFT, _TOP, PANEL - _LEFT - 14, _ROW * len(rows))
        figure.text(4 / PANEL, 1 - 10 / height, title, va="center", weight="bold")
        axes.set(xscale="log" if is_log else "linear", xlim=span, ylim=(len(rows) - 0.5, -0.5), yticks=[])
        axes.spines["left"].set_visible(False)
        if forest.versus:
            axes.axvline(float(is_log), color=INK, linewidth=0.8)
        if forest.overall.estimate is not None:
            axes.axvline(forest.overall.estimate, color=MUTED, linewidth=0.8, linestyle=":")
        for place, (label, effect) in enumerate(rows):
            y = 1 - (_TOP + _ROW * (place + 0.5)) / height
            x = 12 if place and effect else 4
            figure.text(x / PANEL, y, short(label, 16), va="center", color=INK if effect else MUTED)
            if effect is None or effect.estimate is None:
                continue
            if effect.low is not None and effect.high is not None:
                axes.plot(
                    [max(effect.low, low), min(effect.high, high)], [place] * 2, color=_BLUE, linewidth=1.2
                )
                for is_past, end, arrow in ((effect.low < low, low, "<"), (effect.high > high, high, ">")):
                    axes.plot(
                        [end] * is_past, [place] * is_past, arrow, color=_BLUE, markersize=4, clip_on=False
                    )
            size = 2.5 + 4 * math.sqrt(effect.n / max(forest.overall.n, 1))
            axes.plot(effect.estimate, place, "s" if place else "D", color=_BLUE, markersize=size)
        ticks, percent = round_values(low, high, 4, log=is_log), 100 if quantity.is_rate and not is_log else 1
        axes.set_xticks(ticks, [number(round(percent * tick, 12)).replace("-", "−") for tick in ticks])
        axes.minorticks_off()
        axes.set_xlabel(_axis(forest, quantity))

    return Plot(f"Forest plot of {quantity.label}: {title}. The table has its figures.", PANEL, height, draw)


def _axis(forest: Forest, quantity: Quantity) -> str:
    if quantity.scale.log:
        return "Ratio" if forest.versus else quantity.average.capitalize()
    unit = ("points" if forest.versus else "%") if quantity.is_rate else quantity.family.unit
    return ", ".join(filter(None, ("Difference" if forest.versus else quantity.average.capitalize(), unit)))


def shared_span(forests: list[Forest], quantity: Quantity) -> tuple[float, float]:
    """One axis for an endpoint's plots. It has every estimate, and stops short of the widest intervals."""
    is_log = quantity.scale.log
    effects = [each for f in forests for each in (f.overall, *(e for g in f.factors for e in g.levels))]

    def placed(values: list[float | None]) -> list[float]:
        return [math.log(x) if is_log else x for x in values if x is not None and (x > 1e-9 or not is_log)]

    core = placed(
        [each.estimate for each in effects] + [x for f in forests for x in (f.overall.low, f.overall.high)]
    )
    core += [0.0] if forests[0].versus or not core else []
    ends, reach = (
        core + placed([x for each in effects for x in (each.low, each.high)]),
        max(core) - min(core) or 1.0,
    )
    low, high = (
        max(min(ends), min(core) - reach) - 0.04 * reach,
        min(max(ends), max(core) + reach) + 0.04 * reach,
    )
    return (math.exp(low), math.exp(high)) if is_log else (low, high)
