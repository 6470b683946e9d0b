"""Writing a report's manuscript pack: each figure as PDF and TIFF, and the Word file."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from PIL import Image

from analysis.manuscript.word import manuscript
from analysis.style import PRINT_DPI, render
from cohorts.files import atomic

if TYPE_CHECKING:
    from analysis.report import Report


def write_pack(report: Report, folder: Path) -> None:
    """`folder` is the report's."""
    previews = {}
    for block in report.packed_figures():
        pdf, tiff = (folder / file.target for file in block["pack_files"])
        with atomic(pdf) as partial:
            partial.write_bytes(render(block["figure"], "pdf"))
        image = _pixels(block["figure"])
        with atomic(tiff) as partial:
            image.save(partial, compression="tiff_lzw", dpi=(PRINT_DPI, PRINT_DPI))
        if block["paper"]:
            previews[block["label"]] = preview = io.BytesIO()
            image.reduce(2).save(preview, "PNG", compress_level=3, dpi=(PRINT_DPI / 2, PRINT_DPI / 2))
    with atomic(folder / report.WORD_FILE) as partial:
        manuscript(report, previews).save(str(partial))


def _pixels(figure: Figure) -> Image.Image:
    """Journals want no alpha channel."""
    rgba, width = render(figure, "rgba"), int(figure.get_figwidth() * PRINT_DPI)
    return Image.frombuffer("RGBA", (width, len(rgba) // (4 * width)), rgba).convert("RGB")
