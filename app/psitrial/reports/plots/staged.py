"""One arm's statistics against their boundaries, look by look."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from psitrial.certificates.documents.tests import PlannedTest
from psitrial.reports.marks import INK, MUTED
from psitrial.reports.plots.canvas import FONT, LETTER, PANEL, Plot, panel, round_values, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's, darkened, each with its own shape.
_STYLES = (("#0072b2", "o"), ("#c84f00", "s"), ("#008a65", "D"), ("#a8558a", "^"))
_LEFT, _TOP, _HEIGHT, _AXIS, _LINE = 36, 22, 120, 40, FONT + 3
_LETTERS = int((PANEL - 28) / (0.9 * LETTER))
# A z beyond this is drawn at it, so that the boundaries stay apart.
FARTHEST = 6.0


def arm_against_boundaries(
    arm: str, tests: Sequence[PlannedTest], looks: Sequence[int], before: int = 0
) -> Plot:
    """Of its comparisons with other arms only the furthest from being shown is drawn.

    `before` is how many of the trial's looks came before the arm's first.
    """
    limits = sorted((test for test in tests if test.constraint is not None), key=_lead)
    comparisons = sorted((test for test in tests if test.constraint is None), key=_lead)[:1]
    drawn = sorted([*limits[: len(_STYLES) - len(comparisons)], *comparisons], key=tests.index)
    labels = [textwrap.wrap(short(_label(test), 2 * _LETTERS - 12), _LETTERS) for test in drawn]

    def draw(figure: Figure) -> None:
        axes = panel(figure, _LEFT, _TOP, PANEL - _LEFT - 8, _HEIGHT)
        heights, row = [0.0, 2.0], 0
        for place, (test, lines, (colour, marker)) in enumerate(zip(drawn, labels, _STYLES, strict=False)):
            aside = (place - (len(drawn) - 1) / 2) * 0.08 - before
            z = [max(min(step.z, FARTHEST), -FARTHEST) for step in test.steps]
            axes.plot([step.look + aside for step in test.steps], z, color=colour, linewidth=1.2)
            for step, height in zip(test.steps, z, strict=True):
                shown = test.shown_at is not None and step.look >= test.shown_at
                _mark(axes, step.look + aside, height, colour, marker, shown)
                if step.boundary is not None:
                    level = min(step.boundary, FARTHEST)
                    axes.plot(
                        [step.look + aside - 0.22, step.look + aside + 0.22], [level] * 2, "--", color=colour
                    )
                    heights.append(level)
            heights += z
            y = 1 - (_TOP + _HEIGHT + _AXIS + _LINE * row) / height_of
            _mark(axes, 10 / PANEL, y, colour, marker, test.shown_at is not None, figure.transFigure)
            for n, line in enumerate(lines):
                figure.text(20 / PANEL, y - n * _LINE / height_of, line, va="center")
            row += len(lines)
        low, high = min(heights) - 0.4, max(heights) + 0.4
        axes.set(
            xlim=(0.5, len(looks) + 0.5), ylim=(low, high), yticks=round_values(low, high, 5, whole=True)
        )
        step_of_ticks = 1 + len(looks) // 9
        axes.set_xticks(
            range(1, len(looks) + 1, step_of_ticks), [f"{size:,}" for size in looks[::step_of_ticks]]
        )
        axes.set(xlabel="Look, by participants an arm", ylabel="z")
        axes.axhline(0, color=MUTED, linewidth=0.5)
        figure.text(4 / PANEL, 1 - 10 / height_of, short(arm, 44), va="center", weight="bold", color=INK)

    height_of = _TOP + _HEIGHT + _AXIS + _LINE * sum(map(len, labels))
    return Plot(f"{arm}: {'; '.join(map(_label, drawn))}.", PANEL, height_of, draw)


def _mark(
    axes: Axes, x: float, y: float, colour: str, marker: str, filled: bool, transform: Any = None
) -> None:
    place = {"transform": transform, "clip_on": False} if transform else {}
    axes.plot(
        x, y, marker, color=colour, markerfacecolor=colour if filled else "white", markersize=5.5, **place
    )


def _label(test: PlannedTest) -> str:
    return f"{test.words}: {'shown' if test.shown_at else 'not shown'}"


def _lead(test: PlannedTest) -> float:
    last = test.steps[-1]
    return FARTHEST if test.shown_at else last.z - (last.boundary or FARTHEST)
