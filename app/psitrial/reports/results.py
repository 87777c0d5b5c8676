"""The blocks that show a result: its verdict, the plot of the arms, and their table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from reportlab.platypus import Flowable

from psitrial.reports import paper
from psitrial.reports.blocks import Block, Section
from psitrial.reports.paper import CELL, FAINT, FAINT_FIGURE, FIGURE, NOTE, STRONG, table, text
from psitrial.reports.plots.pareto import Pareto
from psitrial.reports.presenting import Standing

_ESTIMATES_ACROSS = 4


@dataclass(frozen=True)
class Verdict:
    template: ClassVar[str] = "blocks/verdict.html"
    standing: Standing
    more: Sequence[Block] = ()

    def on_paper(self) -> Iterator[Flowable]:
        standing = self.standing
        content: list[Flowable] = [text(standing.headline, paper.LEAD)]
        if standing.result.look:
            content.append(text(standing.basis))
        if standing.guess:
            content.append(text(f"Best guess, not proven: {standing.guess}."))
        content += [flowable for block in self.more for flowable in block.on_paper()]
        if standing.tone == "proven":
            yield paper.box(content, "#0072b2", "#eaf3fa", dashed=False)
        else:
            yield paper.box(content, "#b87800", "#fffaf0", dashed=True)


@dataclass(frozen=True)
class Comparison:
    template: ClassVar[str] = "blocks/comparison.html"
    standing: Standing
    pareto: Pareto
    data: str  # which data it shows, if not all
    version: int | None

    def on_paper(self) -> Iterator[Flowable]:
        standing, pareto = self.standing, self.pareto
        notes = [" ".join(f"{mark.glyph}\xa0{mark.label}: {mark.meaning}." for mark in standing.marks)]
        if not pareto.names_arms:
            notes.append("; ".join(f"{row.number}\xa0=\xa0{row.arm.name}" for row in pareto.labelled) + ".")
        notes.append(f"{self.data} {pareto.caption} {standing.intervals}")
        yield from paper.pictures(pareto.plots())
        yield from (text(note, NOTE) for note in notes)


def comparison(
    standing: Standing, endpoints: Sequence[int] = (), data: str = "", version: int | None = None
) -> Section | None:
    pareto = Pareto(standing, endpoints)
    return (
        None
        if pareto.is_empty
        else Section("The arms compared", [Comparison(standing, pareto, data, version)])
    )


@dataclass(frozen=True)
class Arms:
    template: ClassVar[str] = "blocks/arms.html"
    standing: Standing

    def on_paper(self) -> Iterator[Flowable]:
        standing = self.standing
        reasons = [
            [
                text(str(row.number), FAINT),
                text(row.arm.name, STRONG),
                [
                    text(f"{row.mark.glyph} {row.mark.label}", CELL, row.mark.colour),
                    text(row.note, FAINT, paper.RED if row.caution else None),
                ],
                text(row.reason, CELL),
            ]
            for row in standing.rows
        ]
        head = [text(name, FAINT) for name in ("No.", "Arm", "Status", "Reason")]
        yield table([head, *reasons], (0.4, 2.0, 1.55, 6.25))
        yield text(standing.brackets, NOTE)

        yield from paper.heading("Estimates")
        for first in range(0, len(standing.columns), _ESTIMATES_ACROSS):
            part = slice(first, first + _ESTIMATES_ACROSS)
            names = [text(f"{m.label} ({m.average})", FAINT_FIGURE) for m in standing.columns[part]]
            rows = [
                [
                    text(str(row.number), FAINT),
                    text(row.arm.name, CELL),
                    *(
                        [
                            text(cell.mean, FIGURE),
                            text(cell.interval, FAINT_FIGURE),
                            text(f"n = {cell.n:,}", FAINT_FIGURE),
                        ]
                        for cell in row.cells[part]
                    ),
                ]
                for row in standing.rows
            ]
            shares = (0.4, 2.3, *[7.5 / len(names)] * len(names))
            yield table([[text("No.", FAINT), text("Arm", FAINT), *names], *rows], shares)
        yield text(
            f"n is the number of analysed participants who have that value. {standing.intervals}", NOTE
        )
