"""The look of the manuscript: an A4 page in black on white, and the styles that an author can change."""

from datetime import UTC, datetime

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Mm, Pt, RGBColor

TEXT_WIDTH = Mm(175)  # that of the widest figure
TABLE, TABLE_TEXT, TABLE_NOTE, LEGEND = "Journal Table", "Table Text", "Table Note", "Figure Legend"

# Size, then the space before and after, in points; and whether it is bold.
_PARAGRAPHS = {
    "Normal": (11, 0, 8, None),
    "Title": (16, 0, 6, True),
    "Subtitle": (11, 0, 12, False),
    "Heading 1": (13, 16, 6, True),
    "Heading 2": (11, 10, 4, True),
    "Caption": (10, 16, 4, False),
    LEGEND: (10, 4, 16, False),
    TABLE_TEXT: (8.5, 1, 1, None),
    TABLE_NOTE: (8.5, 4, 4, False),
}
_RULE = 'w:val="single" w:sz="6" w:color="000000"'
# Rules above, below and under a bold header, as journals set tables.
_TABLE_STYLE = f"""
<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="JournalTable">
  <w:name w:val="{TABLE}"/><w:basedOn w:val="TableNormal"/>
  <w:tblPr>
    <w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/></w:tblBorders>
    <w:tblCellMar><w:left w:w="60" w:type="dxa"/><w:right w:w="60" w:type="dxa"/></w:tblCellMar>
  </w:tblPr>
  <w:tblStylePr w:type="firstRow">
    <w:rPr><w:b/></w:rPr>
    <w:tcPr><w:tcBorders><w:bottom {_RULE}/></w:tcBorders><w:vAlign w:val="bottom"/></w:tcPr>
  </w:tblStylePr>
</w:style>"""


def new_document() -> Document:
    document = docx.Document()
    about, page, styles = document.core_properties, document.sections[0], document.styles
    about.author = about.comments = ""
    about.created = about.modified = datetime.now(UTC)
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = Mm((210 - TEXT_WIDTH.mm) / 2)
    page.top_margin = page.bottom_margin = Mm(20)
    for name in (LEGEND, TABLE_TEXT, TABLE_NOTE):
        styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
    for name, (size, before, after, bold) in _PARAGRAPHS.items():
        style = styles[name]
        style.element._remove_rPr()  # with the theme's fonts and colours
        style.font.name, style.font.size, style.font.bold = "Times New Roman", Pt(size), bold
        style.font.color.rgb = RGBColor(0, 0, 0)
        style.paragraph_format.space_before, style.paragraph_format.space_after = Pt(before), Pt(after)
    styles[TABLE_TEXT].paragraph_format.line_spacing = 1
    styles["Caption"].paragraph_format.keep_with_next = True
    styles.element.append(parse_xml(_TABLE_STYLE))
    return document
