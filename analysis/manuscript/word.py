"""A report's manuscript as a Word document: text, tables and figure legends, all in named styles."""

from __future__ import annotations

import re
from collections.abc import Mapping
from io import BytesIO
from typing import TYPE_CHECKING

from docx.document import Document
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.table import _Cell

from analysis import text
from analysis.manuscript.styles import LEGEND, TABLE, TABLE_NOTE, TABLE_TEXT, TEXT_WIDTH, new_document

if TYPE_CHECKING:
    from analysis.blocks import Block, Section
    from analysis.report import Report

# What XML cannot hold.
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LINE = 125  # characters across the page
_LONGEST_UNBROKEN = 25  # rows


def manuscript(report: Report, previews: Mapping[str, BytesIO]) -> Document:
    """`previews` are the main figures' images, by label."""
    document, numbered = new_document(), report.numbered()
    document.add_heading(_clean(report.title), 0)
    document.add_paragraph(_clean(report.subtitle), "Subtitle")
    document.add_heading("Summary")
    document.add_paragraph(_prose(" ".join(report.answers)))
    sections = [section for section in report.sections if section.paper]
    document.add_heading("Methods")
    for section in (section for section in sections if section.part == "Methods"):
        document.add_heading(_clean(section.title), 2)
        _add_text(document, section)
    document.add_heading("Results")
    for section in (section for section in sections if section.part != "Methods"):
        _add_text(document, section)
    _add_limitations(document, report)
    _new_page(document, "Tables")
    for block in (block for block in numbered if block["kind"] == "table" and block["paper"]):
        _add_table(document, block)
    _new_page(document, "Figure legends")
    for block in sorted(report.packed_figures(), key=lambda block: not block["paper"]):
        if block["label"] in previews:
            document.add_picture(previews[block["label"]])
            document.paragraphs[-1].paragraph_format.keep_with_next = True
        _add_caption(document, block, LEGEND)
    for section in report.appendices:
        _new_page(document, section.title)
        for block in (block for block in section.walk() if block["kind"] == "table"):
            _add_table(document, block)
    return document


def _clean(words: object) -> str:
    return _CONTROLS.sub(" ", str(words))


def _prose(words: str) -> str:
    return _clean(text.BACKTICKED.sub(r"\1", words))


def _new_page(document: Document, heading: str) -> None:
    document.add_heading(heading).paragraph_format.page_break_before = True


def _add_text(document: Document, section: Section) -> None:
    """A list becomes one paragraph. Notes speak to the page's reader, and stay there."""
    for block in section.walk():
        if block["kind"] in ("paragraph", "bullets"):
            document.add_paragraph(_prose(block.get("text") or " ".join(block["entries"])))


def _add_limitations(document: Document, report: Report) -> None:
    if not report.warnings:
        return
    document.add_heading("Limitations")
    for warning in (warning for warning in report.warnings if warning in report.paper_warnings):
        document.add_paragraph(_prose(warning))
    if others := len(report.warnings) - len(report.paper_warnings):
        document.add_paragraph(
            f"[The first screen of report.html has {text.count(others, 'further limit')}. Only those that "
            "cannot name a patient or a slide are copied here.]"
        )


def _add_caption(document: Document, block: Block, style: str) -> None:
    paragraph = document.add_paragraph(style=style)
    paragraph.add_run(
        _clean(f"{block['label']}. {block['paper']}." if block["paper"] else f"{block['label']}."), "Strong"
    )
    paragraph.add_run(f" {_prose(block['caption'])}")


def _column_widths(block: Block) -> list[int]:
    """Each column gets the room of its longest cell. If that is too much, the widest ones wrap."""
    lengths = [
        max(map(len, [*header.split(), *map(str, cells)]), default=0) + 3
        for header, *cells in zip(block["headers"], *block["rows"], strict=True)
    ]
    caps = range(max(lengths), 0, -1)
    cap = next((cap for cap in caps if sum(min(cap, own) for own in lengths) <= _LINE), 1)
    lengths = [min(cap, own) for own in lengths]
    return [round(TEXT_WIDTH * own / sum(lengths)) for own in lengths]


def _add_table(document: Document, block: Block) -> None:
    if "label" in block:
        _add_caption(document, block, "Caption")
    rows, style = [block["headers"], *block["rows"]], document.styles[TABLE_TEXT].style_id
    table = document.add_table(0, len(block["headers"]), TABLE)
    table.autofit = False
    for column, width in zip(table.columns, _column_widths(block), strict=True):
        column.width = width
    for place, values in enumerate(rows, 1):
        row = table.add_row()
        properties = row._tr.get_or_add_trPr()
        properties.extend(map(OxmlElement, ["w:cantSplit", *["w:tblHeader"] * (place == 1)]))
        together = len(rows) <= _LONGEST_UNBROKEN and bool(place < len(rows) or block["note"])
        for cell, value, kind in zip(row.cells, values, block["styles"], strict=True):
            _fill(cell, _clean(value), style, right=kind == "number", keep_with_next=together)
    left_out = block["total"] > len(block["rows"])
    if note := text.sentences(block["note"], f"Further rows are in {block['file']}." * left_out):
        document.add_paragraph(_prose(note), TABLE_NOTE)


def _fill(cell: _Cell, words: str, style: str, *, right: bool, keep_with_next: bool) -> None:
    paragraph = cell.paragraphs[0]
    paragraph._p.style = style  # by id: the public setter searches all styles for each cell
    paragraph.add_run(words)
    if right:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    if keep_with_next:
        paragraph.paragraph_format.keep_with_next = True
