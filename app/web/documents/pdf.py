"""The certificate as a PDF, in the order of its page."""

from collections.abc import Iterator, Sequence

from reportlab.platypus import Flowable, KeepTogether

from app.design.definition import TrialDefinition
from app.trials.analysis import ServedCertificate
from app.web.display import paper, presenting
from app.web.display.paper import (
    BULLET,
    CELL,
    FAINT,
    FAINT_FIGURE,
    FIGURE,
    HEADING,
    NOTE,
    STRONG,
    table,
    text,
)
from app.web.display.plots.pareto import Pareto
from app.web.display.presenting import Facts, Standing

_ESTIMATES_ACROSS = 4


def certificate_pdf(definition: TrialDefinition, certificate: ServedCertificate) -> bytes:
    story = list(_story(Standing.of(definition, certificate.result), certificate))
    footer = f"Trial {certificate.trial}, certificate version {certificate.version}"
    return paper.document(f"Certificate: {definition.name}", footer, story)


def _story(standing: Standing, certificate: ServedCertificate) -> Iterator[Flowable]:
    yield text(f"Certificate, issued {presenting.moment(certificate.issued_at)}", NOTE)
    yield text(standing.definition.name, paper.TITLE)
    if certificate.superseded_by:
        yield text(
            f"Superseded by version {certificate.superseded_by}. Do not rely on this one.",
            paper.LEAD,
            "#a33f00",
        )
    yield _conclusion(standing, certificate)
    yield from _section("What this means", certificate.meaning)
    if not (pareto := Pareto(standing)).is_empty:
        yield from _comparison(standing, pareto)
    yield from _arms(standing)
    yield from _section("Assumptions", certificate.assumptions)
    yield from _section("Warnings", certificate.warnings or [presenting.NO_WARNINGS])

    yield from paper.heading("Participant flow")
    heading, *rows = presenting.flow_table(certificate)
    styled = [(heading, FAINT, FAINT_FIGURE), *((row, CELL, FIGURE) for row in rows)]
    yield table(
        [
            [text(row[0], words), *(text(n, figures) for n in row[1:-1]), text(row[-1], words)]
            for row, words, figures in styled
        ],
        (2.6, 1, 0.9, 1, 1.1, 1, 2.4),
    )
    yield from (text(line, BULLET) for line in presenting.closure_texts(certificate))
    yield from paper.heading("The design")
    yield _facts(presenting.design_facts(standing.definition))
    yield KeepTogether(
        [
            text("How to verify it", HEADING),
            text(presenting.VERIFY),
            text(
                f"Bundle: /trials/{certificate.trial}/certificate/bundle?version={certificate.version}",
                BULLET,
            ),
            text(f"Key: /signing-key?key_id={certificate.key_id}", BULLET),
            text(presenting.VERIFY_COMMAND, BULLET),
            _facts(presenting.record_facts(certificate)),
        ]
    )


def _conclusion(standing: Standing, certificate: ServedCertificate) -> Flowable:
    content = [text(standing.result.summary, paper.LEAD), text(standing.basis)]
    if standing.guess:
        content.append(text(f"Best guess, not proven: {standing.guess}."))
    if certificate.warnings:
        content.append(text(presenting.SEE_WARNINGS, STRONG))
    if standing.tone == "proven":
        return paper.box(content, "#0072b2", "#eaf3fa", dashed=False)
    return paper.box(content, "#b87800", "#fffaf0", dashed=True)


def _comparison(standing: Standing, pareto: Pareto) -> Iterator[Flowable]:
    notes = [" ".join(f"{mark.glyph}\xa0{mark.label}: {mark.meaning}." for mark in standing.marks)]
    if not pareto.names_arms:
        notes.append("; ".join(f"{row.number}\xa0=\xa0{row.arm.name}" for row in pareto.labelled) + ".")
    notes.append(f"{pareto.caption} {standing.intervals}")
    picture = paper.picture(pareto.plot(paper.WIDTH * 1.3, 2, 240))
    yield KeepTogether([text("The arms compared", HEADING), picture])
    yield from (text(note, NOTE) for note in notes)


def _section(title: str, lines: Sequence[str]) -> Iterator[Flowable]:
    yield from paper.heading(title)
    yield from (text(line, BULLET) for line in lines)


def _facts(facts: Facts) -> Flowable:
    return table([[text(name, FAINT), text(value, CELL)] for name, value in facts], (1, 4.4), headed=False)


def _arms(standing: Standing) -> Iterator[Flowable]:
    yield from paper.heading("Each arm's reason")
    reasons = [
        [
            text(str(row.number), FAINT),
            text(row.arm.name, STRONG),
            [text(f"{row.mark.glyph} {row.mark.label}", CELL, row.mark.colour), text(row.note, FAINT)],
            text(row.arm.explanation, CELL),
        ]
        for row in standing.rows
    ]
    yield table(
        [[text(name, FAINT) for name in ("No.", "Arm", "Status", "Reason")], *reasons], (0.4, 2.1, 1.3, 6.4)
    )
    yield text(presenting.BRACKETS, NOTE)

    yield from paper.heading("Estimates")
    for first in range(0, len(standing.measures), _ESTIMATES_ACROSS):
        part = slice(first, first + _ESTIMATES_ACROSS)
        names = [text(f"{m.name} ({m.average})", FAINT_FIGURE) for m in standing.measures[part]]
        rows = [
            [
                text(str(row.number), FAINT),
                text(row.arm.name, CELL),
                *([text(cell.mean, FIGURE), text(cell.interval, FAINT_FIGURE)] for cell in row.cells[part]),
            ]
            for row in standing.rows
        ]
        shares = (0.4, 2.3, *[7.5 / len(names)] * len(names))
        yield table([[text("No.", FAINT), text("Arm", FAINT), *names], *rows], shares)
    yield text(standing.intervals, NOTE)
