"""Sections as a Word document. It uses Word's own styles, so that it takes on those of a protocol."""

import io
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from psitrial.reports.blocks import (
    Block,
    Bullets,
    Entry,
    Facts,
    Folded,
    PaperOnly,
    Part,
    Picture,
    Section,
    Table,
    Text,
)
from psitrial.reports.results import Verdict
from psitrial.text import harmless

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_INK, _MUTED, _RED, _RULE = "1C2733", "586574", "A33F00", "C5CCD4"
_WIDTH_CM, _LETTER_CM = 16.0, 0.19
_KEPT_WHOLE = 12  # a table of up to so many rows does not break across pages
# Size in points, colour, and the space before and after. Those that Word lacks are added.
_STYLES = {
    "Normal": (10.5, _INK, 0, 7),
    "Title": (22, _INK, 0, 4),
    "Subtitle": (14, _MUTED, 0, 12),
    "Heading 1": (13, _INK, 18, 6),
    "Caption": (9.5, _INK, 10, 4),
    "List Bullet": (10.5, _INK, 0, 5),
    "Footer": (8, _MUTED, 0, 0),
    "Table Text": (9, _INK, 2, 2),
    "Note": (8.5, _MUTED, 4, 8),
    "Warning": (10.5, _RED, 0, 7),
}


def document(title: str, subtitle: str, sections: Iterable[Section], mark: str = "") -> bytes:
    """`mark` heads every page, and also the text, which may be pasted into another document."""
    writer = _Writer(title, subtitle)
    if mark:
        writer.file.sections[0].header.add_paragraph(mark, "Warning")
        writer.paragraph(mark, "Warning")
    for section in sections:
        if section.title:
            writer.paragraph(section.title, "Heading 1")
        for before, block in zip([None, *section.blocks], section.blocks, strict=False):
            writer.block(block, follows_table=isinstance(before, Table))
    file = io.BytesIO()
    writer.file.save(file)
    return file.getvalue()


def _text(words: str) -> str:
    return _NOT_XML.sub("\ufffd", harmless(words))


def _element(tag: str, **attributes: str) -> Any:
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})


class _Writer:
    def __init__(self, title: str, subtitle: str) -> None:
        import docx
        from docx.enum.style import WD_STYLE_TYPE
        from docx.shared import Cm, Pt, RGBColor

        self.file: Any = docx.Document()
        styles, page, about = self.file.styles, self.file.sections[0], self.file.core_properties
        page.page_width, page.page_height = Cm(21), Cm(29.7)
        page.left_margin = page.right_margin = Cm((21 - _WIDTH_CM) / 2)
        about.title, about.author, about.comments, about.language = title, "psitrial", "", "en-GB"
        about.created = about.modified = datetime.now(UTC)
        for name, (size, colour, before, after) in _STYLES.items():
            style = styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
            style.element.get_or_add_rPr().clear()
            style.font.name, style.font.size, style.font.color.rgb = (
                "Arial",
                Pt(size),
                RGBColor.from_string(colour),
            )
            style.font.bold = name in ("Title", "Heading 1", "Caption", "Warning")
            for setting in style.element.xpath("w:pPr/w:pBdr | w:pPr/w:contextualSpacing"):
                setting.getparent().remove(setting)
            layout = style.paragraph_format
            layout.space_before, layout.space_after, layout.line_spacing = Pt(before), Pt(after), 1.1
        self.paragraph(title, "Title")
        self.paragraph(subtitle, "Subtitle")
        footer = page.footer.paragraphs[0]
        footer.add_run(f"{_text(subtitle)}: {title.lower()}. Page ")
        footer._p.append(_element("fldSimple", instr="PAGE"))

    def paragraph(self, words: str, style: str) -> Any:
        return self.file.add_paragraph(_text(words), style)

    def block(self, block: Block, *, follows_table: bool) -> None:
        from docx.shared import Pt

        if isinstance(block, Text):
            style = {"note": "Note", "alert": "Warning", "strong": "Caption"}.get(block.tone, "Normal")
            layout = self.paragraph(block.words, style).paragraph_format
            layout.keep_with_next = style == "Caption" or None
            layout.space_before = Pt(10) if follows_table and style == "Normal" else None
        elif isinstance(block, Bullets):
            for place, line in enumerate(block.lines):
                layout = self.paragraph(line, "List Bullet").paragraph_format
                layout.space_before = Pt(10) if follows_table and not place else None
        elif isinstance(block, Facts):
            self._table([[Entry(name), Entry(value)] for name, value in block.pairs], (0, 1), headed=False)
        elif isinstance(block, Table):
            self._table([list(map(Entry, block.head)), *block.entries], block.worded, headed=True)
        elif isinstance(block, Picture):
            for plot in block.plots:
                holder = self.paragraph("", "Normal")
                holder.paragraph_format.keep_with_next, holder.paragraph_format.space_before = True, Pt(10)
                picture = holder.add_run().add_picture(io.BytesIO(plot.png()), Pt(plot.width))
                picture._inline.docPr.set("descr", plot.description)
            self.paragraph(block.caption, "Caption")
        elif isinstance(block, PaperOnly):
            self.block(block.block, follows_table=follows_table)
        elif isinstance(block, Folded):
            for part in block.blocks:
                self.block(part, follows_table=False)
        elif isinstance(block, Verdict):
            for part in (Text(block.standing.headline, "strong"), Text(block.standing.basis), *block.more):
                self.block(part, follows_table=False)
        elif not isinstance(block, Part):
            raise TypeError(f"{type(block).__name__} has no form in Word")

    def _table(self, rows: list[list[Entry]], worded: Sequence[int], *, headed: bool) -> None:
        from docx.enum.text import WD_ALIGN_PARAGRAPH
        from docx.shared import Cm, Pt, RGBColor

        # Word joins two tables that have nothing between them.
        if self.file.element.body.xpath("w:sectPr/preceding-sibling::*[1][self::w:tbl]"):
            self.paragraph("", "Note")

        table, widths = self.file.add_table(0, len(rows[0])), _widths(rows)
        table.autofit, borders = False, _element("tblBorders")
        borders.extend(
            _element(side, val="single", sz="4", color=_RULE) for side in ("top", "bottom", "insideH")
        )
        table._tbl.tblPr.insert_element_before(borders, "w:tblLayout", "w:tblLook")
        for column, width in zip(table.columns, widths, strict=True):
            column.width = Cm(width)
        style = self.file.styles["Table Text"].style_id
        for place, entries in enumerate(rows):
            row, is_head = table.add_row(), headed and not place
            row._tr.get_or_add_trPr().extend(
                [_element("cantSplit"), *([_element("tblHeader")] if is_head else [])]
            )
            for column, (cell, entry) in enumerate(zip(row.cells, entries, strict=True)):
                paragraph = cell.paragraphs[0]
                paragraph._p.style = style
                paragraph.alignment = None if column in worded else WD_ALIGN_PARAGRAPH.RIGHT
                paragraph.paragraph_format.keep_with_next = is_head or place + 1 < len(rows) <= _KEPT_WHOLE
                paragraph.paragraph_format.left_indent = Pt(10) if entry.within else None
                paragraph.add_run(_text(entry.words)).bold = is_head or None
                if entry.note:
                    font = paragraph.add_run(f"\n{_text(entry.note)}").font
                    font.size, font.color.rgb = Pt(8), RGBColor.from_string(_MUTED)


def _widths(rows: list[list[Entry]]) -> list[float]:
    """In centimetres. Each column has room for its longest word, and shares the rest by its longest line."""
    columns = [
        [line for entry in column for line in (entry.words, entry.note)] for column in zip(*rows, strict=True)
    ]
    least = [0.45 + _LETTER_CM * min(max(len(w) for line in c for w in line.split(" ")), 18) for c in columns]
    wishes = [
        max(0.45 + _LETTER_CM * min(max(map(len, c)), 70) - low, 0.3)
        for c, low in zip(columns, least, strict=True)
    ]
    spare = max(_WIDTH_CM - sum(least), 0)
    widths = [low + spare * wish / sum(wishes) for low, wish in zip(least, wishes, strict=True)]
    return [width * _WIDTH_CM / sum(widths) for width in widths]
