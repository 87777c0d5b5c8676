"""The parts that a PDF is made of. All text goes through `text`, so none is ever read as markup."""

import io
import threading
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any
from xml.sax.saxutils import escape

from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import CondPageBreak, Flowable, Image, Paragraph, SimpleDocTemplate, Table

from psitrial.reports.marks import INK, MUTED, RULE
from psitrial.reports.plots.canvas import Plot
from psitrial.text import harmless

RED = "#a33f00"
_MARGIN = 50
WIDTH = A4[0] - 2 * _MARGIN - 12  # a frame pads itself
_PLAIN, _BOLD = "DejaVuSans", "DejaVuSans-Bold"
_TURN = threading.Lock()  # documents share the fonts' open files


def _style(size: float, font: str = _PLAIN, colour: str = INK, **more: Any) -> ParagraphStyle:
    return ParagraphStyle(
        "", fontName=font, fontSize=size, leading=1.4 * size, textColor=HexColor(colour), **more
    )


TITLE = _style(17, _BOLD, spaceAfter=10)
HEADING = _style(11.5, _BOLD, spaceBefore=16, spaceAfter=5)
LEAD = _style(12, _BOLD, spaceAfter=4)
BODY = _style(9, spaceAfter=4)
BULLET = _style(9, spaceAfter=3, leftIndent=12, bulletText="•", bulletFontName=_PLAIN)
BOLD = _style(9, _BOLD, spaceAfter=4)
ALERT = _style(9, _BOLD, RED, spaceAfter=4)
NOTE = _style(7.5, colour=MUTED, spaceAfter=4)
CELL, STRONG, FAINT = _style(7.5), _style(7.5, _BOLD), _style(7, colour=MUTED)
WITHIN = _style(7.5, leftIndent=10)
FIGURE, FAINT_FIGURE = _style(7.5, alignment=2), _style(7, colour=MUTED, alignment=2)


@cache
def _letters() -> frozenset[int]:
    """Load the fonts, which come with Matplotlib, and say which characters they have."""
    folder = files("matplotlib") / "mpl-data" / "fonts" / "ttf"
    fonts: list[Any] = [TTFont(name, str(folder / f"{name}.ttf")) for name in (_PLAIN, _BOLD)]
    for font in fonts:
        pdfmetrics.registerFont(font)
    return frozenset(fonts[0].face.charToGlyph) & frozenset(fonts[1].face.charToGlyph)


def text(words: str, style: ParagraphStyle = BODY, colour: str | None = None) -> Paragraph:
    known = _letters()
    # An empty box for each letter that the font lacks would make two names look alike.
    safe = escape(
        "".join(c if ord(c) in known or c.isspace() else f"[U+{ord(c):04X}]" for c in harmless(words))
    )
    return Paragraph(f'<font color="{colour}">{safe}</font>' if colour else safe, style)


def heading(title: str, first: Flowable | None = None) -> list[Flowable]:
    """Never last on a page. ReportLab's `keepWithNext` would move a whole long table."""
    room = first.height + 45 if isinstance(first, _Pictures) else 110
    return [CondPageBreak(room), text(title, HEADING)]


def table(rows: Sequence[list[Any]], shares: Sequence[float], *, headed: bool = True) -> Table:
    style: list[Any] = [
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("LINEBELOW", (0, 0), (-1, -1), 0.4, RULE),
        ("LEFTPADDING", (0, 0), (0, -1), 0),
        ("RIGHTPADDING", (0, 0), (-1, -1), 3),
    ]
    widths = [WIDTH * share / sum(shares) for share in shares]
    return Table(rows, widths, style=style, repeatRows=int(headed), splitInRow=1, spaceAfter=6)


def box(content: Sequence[Flowable], edge: str, fill: str, *, dashed: bool) -> Table:
    style: list[Any] = [
        ("BOX", (0, 0), (-1, -1), 1.2, edge, None, (4, 3) if dashed else None),
        ("BACKGROUND", (0, 0), (-1, -1), fill),
        *((f"{side}PADDING", (0, 0), (-1, -1), 10) for side in ("LEFT", "RIGHT", "TOP", "BOTTOM")),
    ]
    return Table([[list(content)]], [WIDTH], style=style, splitInRow=1, spaceAfter=6)


class _Pictures(Table):
    """A row of them, which cannot be split."""

    def __init__(self, plots: Sequence[Plot], width: float) -> None:
        sizes = [(plot, min(width / plot.width, 600 / plot.height)) for plot in plots]
        images = [Image(io.BytesIO(plot.png()), plot.width * s, plot.height * s) for plot, s in sizes]
        super().__init__([images], [width] * len(images), style=[("ALIGN", (0, 0), (-1, -1), "CENTER")])
        self.height = max(image.drawHeight for image in images)


def pictures(plots: Sequence[Plot]) -> list[Flowable]:
    width = WIDTH / 2 if len(plots) > 1 else min(plots[0].width, WIDTH)
    return [_Pictures(plots[first : first + 2], width) for first in range(0, len(plots), 2)]


def document(title: str, footer: str, story: list[Flowable], mark: str) -> bytes:
    """`mark` heads every page, if there is one."""

    def finish(canvas: Canvas, _: object) -> None:
        canvas.setFont(_PLAIN, 7)
        canvas.setFillColor(MUTED)
        canvas.drawString(_MARGIN + 6, 28, footer)
        canvas.drawRightString(_MARGIN + 6 + WIDTH, 28, f"Page {canvas.getPageNumber()}")
        if mark:
            canvas.setFont(_BOLD, 9)
            canvas.setFillColor(RED)
            canvas.drawCentredString(A4[0] / 2, A4[1] - 34, mark)

    file = io.BytesIO()
    margins: dict[str, Any] = {f"{side}Margin": _MARGIN for side in ("left", "right", "top", "bottom")}
    # Invariant: the same certificate always gives the same bytes.
    layout = SimpleDocTemplate(file, pagesize=A4, title=title, author="psitrial", invariant=True, **margins)
    with _TURN:
        layout.build(story, finish, finish)
    return file.getvalue()
