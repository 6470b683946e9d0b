"""The view on the screen as a picture for a paper, with its scale bar and legend."""

import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from PIL import Image

from cohorts.errors import InputError
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.reports.maps.canvas import Backdrop
from cscc_tf.reports.maps.heatmaps import Line, Mark, category_map, heatmap, marked
from cscc_tf.slides.reader import Slide
from cscc_tf.viewer.overlays import Drawing

PIXELS, DPI = 2100, 300  # seven inches, the width of a page


def draw_figure(
    slide: Slide, box: Sequence[float], drawings: Sequence[Drawing], overlay: str, opacity: float
) -> bytes:
    """A PNG of the level-0 `box`, with the `drawings`' marks and lines, and their `overlay`, if any."""
    start, end = np.clip(np.reshape(box, (2, 2)), 0, slide.dimensions)
    if not (end - start >= 1).all():
        raise InputError("None of the slide is in view.")
    scale = PIXELS / (end - start).max()
    width, height = np.maximum(1, ((end - start) * scale).round().astype(int)).tolist()
    pixels, _ = slide.overview((start[0], start[1], end[0], end[1]), (width, height))
    under = Backdrop(Image.fromarray(pixels), (start[0], start[1]), scale, slide.mpp)
    size = max((drawing.size for drawing in drawings), default=1)

    def in_view(xy: np.ndarray) -> np.ndarray:
        return ((xy + size > start) & (xy < end)).all(axis=1)

    marks: list[Mark | Line] = [replace(m, xy=m.xy[in_view(m.xy)]) for each in drawings for m in each.marks]
    field = shapely.box(*start, *end)
    marks += [line for each in drawings for line in each.lines if field.intersects(line.shape.boundary)]
    shown = next((own for each in drawings for own in each.overlays if own.key == overlay and opacity), None)
    options = ReportOptions(opacity=opacity or ReportOptions().opacity)
    if shown is None:
        image = marked(under, size, options=options, marks=marks)
    elif shown.labels is not None:
        kept = in_view(shown.xy)
        tiles = under, shown.xy[kept], size, shown.labels[kept], shown.colours
        image = category_map(*tiles, title=shown.title, options=options, marks=marks)
    else:
        assert shown.values is not None
        kept = in_view(shown.xy)
        scores = under, shown.xy[kept], size, shown.values[kept]
        image = heatmap(*scores, title=shown.title, options=options, cutoff=shown.cutoff, marks=marks)
    image.save(file := io.BytesIO(), "PNG", dpi=(DPI, DPI), compress_level=3)
    return file.getvalue()
