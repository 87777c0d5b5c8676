"""What a document is made of. A block has a template and a form on paper, so a page and its PDF agree.

def flow(filed: Filed) -> Section:
    return Section("Participant flow", [Table(["Arm", "Allocated"], rows), Text("In people.", "note")])
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar

from reportlab.platypus import Flowable

from psitrial.reports import paper
from psitrial.reports.paper import BULLET, CELL, FAINT, FAINT_FIGURE, FIGURE, STRONG, text
from psitrial.reports.plots.canvas import Plot

T = TypeVar("T")
_STYLES = {
    "plain": paper.BODY,
    "note": paper.NOTE,
    "alert": paper.ALERT,
    "strong": paper.BOLD,
    "title": paper.TITLE,
    "code": BULLET,
}
_ACROSS_A_PHONE = 4


class Block(Protocol):
    @property
    def template(self) -> str:
        """It is given the block as `it`."""

    def on_paper(self) -> Iterable[Flowable]: ...


@dataclass(frozen=True)
class Section:
    title: str  # without one, the blocks stand on the page with no card around them
    blocks: Sequence[Block]
    id: str = ""
    half: bool = False  # on a wide screen it may share a row

    def on_paper(self) -> Iterator[Flowable]:
        content = [flowable for block in self.blocks for flowable in block.on_paper()]
        if content and self.title:
            yield from paper.heading(self.title, content[0])
        yield from content


def sections(makers: Iterable[Callable[[T], Section | None]], source: T) -> list[Section]:
    """A maker gives None if it has nothing to say."""
    return [section for make in makers if (section := make(source))]


def pdf_of(title: str, footer: str, content: Iterable[Section], mark: str) -> bytes:
    return paper.document(
        title, footer, [flowable for section in content for flowable in section.on_paper()], mark
    )


@dataclass(frozen=True)
class Text:
    template: ClassVar[str] = "blocks/text.html"
    words: str
    tone: Literal["plain", "note", "alert", "strong", "title", "code"] = "plain"
    link: str = ""

    def on_paper(self) -> Iterator[Flowable]:
        yield text(self.words, _STYLES[self.tone])


@dataclass(frozen=True)
class Bullets:
    template: ClassVar[str] = "blocks/bullets.html"
    lines: Sequence[str]

    def on_paper(self) -> Iterator[Flowable]:
        return (text(line, BULLET) for line in self.lines)


@dataclass(frozen=True)
class Facts:
    template: ClassVar[str] = "blocks/facts.html"
    pairs: Sequence[tuple[str, str]]

    def on_paper(self) -> Iterator[Flowable]:
        rows = [[text(name, FAINT), text(value, CELL)] for name, value in self.pairs]
        yield paper.table(rows, (1, 4.4), headed=False)


class Entry(NamedTuple):
    """A table's cell that is more than a text."""

    words: str
    note: str = ""  # in small print below
    alarming: bool = False
    link: str = ""
    within: bool = False  # it names a row that is a part of the one above


@dataclass(frozen=True)
class Table:
    """The first column names the row. On a phone, each row of a table of many columns becomes a card."""

    template: ClassVar[str] = "blocks/table.html"
    head: Sequence[str]
    rows: Sequence[Sequence[str | Entry]]
    worded: Sequence[int] = (0,)  # the columns that hold words; the others hold figures
    totals: bool = False  # in the last row
    shares: Sequence[float] = ()  # on paper, the columns' widths. By default words get twice the room
    shown: int | None = None  # on a page, the rows after so many are folded away

    @property
    def entries(self) -> list[list[Entry]]:
        return [[Entry(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows]

    @property
    def stacks(self) -> bool:
        return len(self.head) > _ACROSS_A_PHONE

    def on_paper(self) -> Iterator[Flowable]:
        def cell(column: int, entry: Entry) -> list[Flowable]:
            main, faint = (CELL, FAINT) if column in self.worded else (FIGURE, FAINT_FIGURE)
            style = main if column else paper.WITHIN if entry.within else STRONG
            words = text(entry.words, style, paper.RED if entry.alarming else None)
            return [words, text(entry.note, faint)] if entry.note else [words]

        head = [text(name, FAINT if n in self.worded else FAINT_FIGURE) for n, name in enumerate(self.head)]
        rows = [[cell(column, entry) for column, entry in enumerate(row)] for row in self.entries]
        shares = self.shares or [2.2 if n in self.worded else 1.1 for n in range(len(head))]
        yield paper.table([head, *rows], shares)


class WordyTable(Table):
    @property
    def stacks(self) -> bool:
        """Three columns of words are too many for a phone."""
        return super().stacks or len(self.worded) > 2


@dataclass(frozen=True)
class Folded:
    """A page shows the blocks when asked. Paper has them all."""

    template: ClassVar[str] = "blocks/folded.html"
    summary: str
    blocks: Sequence[Block]

    def on_paper(self) -> Iterator[Flowable]:
        return (flowable for block in self.blocks for flowable in block.on_paper())


@dataclass(frozen=True)
class Picture:
    """Draw it `canvas.PANEL` wide, so that a phone can read it."""

    template: ClassVar[str] = "blocks/picture.html"
    plots: Sequence[Plot]
    caption: str

    def on_paper(self) -> Iterator[Flowable]:
        yield from paper.pictures(self.plots)
        yield text(self.caption, paper.NOTE)


class Part:
    """For a page alone: a template, which finds `data` as attributes of `it`."""

    def __init__(self, template: str, **data: Any) -> None:
        self.template = template
        vars(self).update(data)

    def on_paper(self) -> Iterable[Flowable]:
        return ()


def links(addresses: dict[str, str]) -> Part:
    """By their words."""
    return Part("blocks/links.html", addresses=addresses)


class PaperOnly(NamedTuple):
    block: Block
    template: str = ""

    def on_paper(self) -> Iterable[Flowable]:
        return self.block.on_paper()
