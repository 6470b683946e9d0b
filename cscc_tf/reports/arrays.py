"""The part of the report of `cscc check` that shows whose core is whose on each tissue microarray."""

from collections.abc import Mapping
from contextlib import suppress

import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from analysis.report import Report
from cscc_tf.intake.overlaps import cores_by_array
from cscc_tf.networks.survey import source_of
from cscc_tf.reports.maps.canvas import INK, Backdrop, backdrop
from cscc_tf.slides.descriptions import Core
from cscc_tf.slides.reader import SlideError, open_slide

_PIXELS, _RING = 1800, "#0070c0"


def add_arrays(report: Report, rows: pd.DataFrame) -> None:
    """A picture of each array, labelled with the patients that the table now gives its cores."""
    if not (arrays := cores_by_array(rows)):
        return
    section = report.section("Tissue microarrays", "Whose core is whose.", open=True)
    section.paragraph(
        "Compare each array with your map before you train: a core under the wrong patient gives a wrong "
        "result that no statistic reveals. Each ring has the core's position and its patient. Tissue "
        "without one is not used."
    )
    for array, cores in arrays.items():
        source = source_of({"path": array, "mpp": rows.mpp[next(iter(cores))]})
        with suppress(SlideError), open_slide(source) as slide:  # Its cores are among the problems.
            image = _labelled(backdrop(slide, None, _PIXELS), cores, rows.patient_id)
            patients = rows.patient_id[list(cores)].nunique()
            section.image(image, f"{array.name}: {len(cores):,} cores of {patients:,} patients")


def _labelled(under: Backdrop, cores: Mapping[int, Core], patients: pd.Series) -> Image.Image:
    draw = ImageDraw.Draw(image := under.image.copy())
    for row, core in cores.items():
        ((x, y),), radius = under.pixels([core.x, core.y]), core.radius * under.scale
        label = f"{core.name}\n{patients[row] or '?'}"
        size = min(radius / 2.5, 3.4 * radius / max(map(len, label.splitlines())))
        draw.circle((x, y), radius, outline=_RING, width=2)
        font = ImageFont.load_default(max(8, round(size)))
        draw.text((x, y), label, INK, font, "mm", align="center", stroke_width=2, stroke_fill="white")
    return image
