"""The averaged dose-response curve and its band, over the arms' estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING

from psitrial.certificates.documents.dose_response import DoseResponseResult
from psitrial.definition.phrases import number
from psitrial.definition.wording import Quantity
from psitrial.reports.marks import INK, MUTED
from psitrial.reports.plots.canvas import PANEL, Plot, panel, round_values, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEFT, _TOP, _HEIGHT, _BLUE, _ORANGE = 54, 8, 190, "#0072b2", "#c84f00"
# As a share of the axis: the least distance between two doses that both have a label.
_APART = 0.09


def dose_response_curve(found: DoseResponseResult, quantity: Quantity) -> Plot:
    doses = [arm.dose for arm in found.estimates]
    ends = [end for points in (found.curve, found.estimates) for p in points for end in (p.low, p.high)]
    low, high = min(ends), max(ends)
    width, labelled = doses[-1] - doses[0], doses[:1]
    for dose in doses[1:]:
        labelled += [dose] * (dose - labelled[-1] >= _APART * width)

    def draw(figure: Figure) -> None:
        axes, along = panel(figure, _LEFT, _TOP, PANEL - _LEFT - 12, _HEIGHT), [p.dose for p in found.curve]
        band = [p.low for p in found.curve], [p.high for p in found.curve]
        axes.fill_between(along, *band, color=_BLUE, alpha=0.15, linewidth=0)
        axes.plot(along, [point.mean for point in found.curve], color=_BLUE, linewidth=1.8)
        for arm in found.estimates:
            axes.plot([arm.dose] * 2, [arm.low, arm.high], ":", color=MUTED, linewidth=1.2)
        axes.plot(doses, [arm.mean for arm in found.estimates], "o", color=INK, markersize=5)
        if found.target_dose and found.target_dose.estimate is not None:
            axes.axvline(found.target_dose.estimate, linestyle="--", color=_ORANGE, linewidth=1.2)
        axes.set_yscale("log" if quantity.scale.log else "linear")
        axes.minorticks_off()
        ticks = round_values(low, high, 5, log=quantity.scale.log)
        axes.set_yticks(ticks, [quantity.level(round(tick, 12)) for tick in ticks])
        axes.set_xticks(labelled, [number(dose, 6) for dose in labelled])
        axes.set(xlim=(doses[0] - 0.04 * width, doses[-1] + 0.04 * width), xlabel="Dose")
        axes.set_ylabel(short(quantity.label, 30))
        axes.yaxis.grid(True)

    means = "; ".join(f"{quantity.level(arm.mean)} at {number(arm.dose, 6)}" for arm in found.estimates)
    return Plot(f"{quantity.label} against the dose: {means}.", PANEL, _TOP + _HEIGHT + 38, draw)
