"""A figure, drawn one at a time, as SVG for a page or as PNG for the PDF. Lengths are in points."""

from __future__ import annotations

import io
import math
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from markupsafe import Markup

from psitrial.reports.marks import INK, MUTED, RULE, Mark

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANEL = 320  # the width at which a plot's text is still its own size on a phone
FONT = 9.5
LETTER = 0.6 * FONT  # a letter's width, on the generous side
_TURN = threading.RLock()  # Matplotlib's fonts and settings are shared between threads
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "psitrial",
    "font.size": FONT,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": INK,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": RULE,
    "grid.linewidth": 0.4,
    **{f"{axis}tick.{part}": value for axis in "xy" for part, value in (("color", MUTED), ("major.size", 0))},
}


@dataclass(frozen=True)
class Plot:
    description: str
    width: float
    height: float
    draw: Callable[[Figure], None]

    def svg(self) -> Markup:
        """To go inside a page. Styles become attributes, so that the CSP need allow no inline style."""
        root = ElementTree.fromstring(self._saved(format="svg"))
        for parent in list(root.iter()):
            parent.tag = parent.tag.rpartition("}")[2]
            parent[:] = [child for child in parent if not child.tag.endswith(("}style", "}metadata"))]
            styles = (
                part.partition(":") for part in parent.attrib.pop("style", "").split(";") if part.strip()
            )
            attributes = {name.rpartition("}")[2]: value for name, value in parent.attrib.items()}
            parent.attrib = attributes | {name.strip(): value.strip() for name, _, value in styles}
            if parent.tag == "g":
                parent.attrib.pop("id", None)
        root.attrib |= {"class": "plot", "role": "img", "aria-label": self.description}
        return Markup(ElementTree.tostring(root, "unicode"))

    def png(self) -> bytes:
        return self._saved(format="png", dpi=220, pil_kwargs={"compress_level": 1})

    def _saved(self, **options: Any) -> bytes:
        from matplotlib.figure import Figure

        with styled():
            figure, file = Figure((self.width / 72, self.height / 72)), io.BytesIO()
            self.draw(figure)
            figure.savefig(file, **options)
        return file.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    from matplotlib import rc_context

    with _TURN, rc_context(_SETTINGS), warnings.catch_warnings():
        # The browser draws the text, with fonts that Matplotlib may lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def panel(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Placed by hand, since a layout engine would draw everything twice."""
    across, down = (72 * pixels / figure.dpi for pixels in figure.bbox.size)
    axes = figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))
    axes.set_title("", y=1)  # a title with no place is measured against every tick
    axes.xaxis.set_label_coords(0.5, -20 / height)
    axes.yaxis.set_label_coords(-(min(left, 54) - 12) / width, 0.5)
    return axes


def scatter(axes: Axes, x: Sequence[float], y: Sequence[float], mark: Mark) -> None:
    axes.plot(
        x,
        y,
        linestyle="",
        marker=mark.marker,
        markersize={"optimal": 12, "acceptable": 11, "covered": 5.5}.get(mark.status, 7),
        markeredgewidth=0.5 if mark.filled else 1.3,
        markeredgecolor=mark.colour,
        markerfacecolor=mark.colour if mark.filled else "white",
        zorder=5 if mark.status == "optimal" else 4,
    )


def round_values(
    low: float, high: float, most: int, *, log: bool = False, whole: bool = False
) -> list[float]:
    """Where to put ticks."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    locator: Any = MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole)
    if log and high > 8 * low:
        per_decade = most / math.log10(high / low)
        subs = (1, 2, 5) if per_decade > 2.6 else (1, 3) if per_decade > 1.8 else (1,)
        locator = LogLocator(subs=subs, numticks=most + 2)
    return [float(value) for value in locator.tick_values(low, high) if low <= value <= high]


def short(text: str, letters: int) -> str:
    """A user's text, cut in the middle if it is long, since names often differ only at one end."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= letters else f"{text[: letters // 2]}…{text[-(letters - 1) // 2 + 1 :]}"


def shortened(names: Sequence[str], letters: int) -> list[str]:
    """Each `short`, and no two alike: those that would be keep where they differ, or get a number."""
    labels = [short(name, letters) for name in names]
    for label in {label for label in labels if labels.count(label) > 1}:
        alike = [place for place, other in enumerate(labels) if other == label]
        columns = zip(*(names[place] for place in alike), strict=False)
        same = sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))
        start = max(same - letters // 3, 0)
        for place in alike:
            labels[place] = short(f"…{names[place][start:]}" if start else names[place], letters)
    if len(set(labels)) < len(labels):
        return [f"{place}. {short(name, letters - 3)}" for place, name in enumerate(names, start=1)]
    return labels


@cache
def warm_up() -> None:
    def draw(figure: Figure) -> None:
        panel(figure, 20, 20, 50, 50).set_xlabel("x")

    Plot("", 99, 99, draw).svg()
