"""Read an outline file of any supported program."""

from pathlib import Path

from shapely.errors import GEOSException

from cscc_tf.slides.outlines.geojson import read_geojson
from cscc_tf.slides.outlines.markup import read_markup
from cscc_tf.slides.outlines.model import MAX_BYTES, OutlineError, Outlines

READERS = {
    **dict.fromkeys((".geojson", ".json"), read_geojson),
    **dict.fromkeys((".xml", ".ndpa", ".annotations"), read_markup),
}


def read_outlines(path: Path | str) -> Outlines:
    """The regions of a file with their classes, in the file's own frame (see `place_outlines`)."""
    path = Path(path)
    reader = READERS.get(path.suffix.casefold())
    if reader is None:
        raise OutlineError(
            f"{path} is not an outline file ({', '.join(READERS)}). "
            "In QuPath use File > Export objects as GeoJSON, without compression."
        )
    try:
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size, MAX_BYTES) + 1)
    except OSError as error:
        raise OutlineError(
            f"Cannot open the outline file {path}: {error.strerror}. "
            "Correct its path, or empty the `annotation` cell if the slide is not annotated."
        ) from None
    if len(content) > MAX_BYTES:
        raise OutlineError(
            f"{path} is over the limit of {MAX_BYTES // 2**20} MB. Export the annotations without detections."
        )
    try:
        drawing = reader(content)
    except (ValueError, GEOSException) as error:
        raise OutlineError(f"Cannot read {path}: {error}. Export the outlines again.") from None
    return Outlines(path, drawing.program, drawing.frame, tuple(drawing.regions), dict(drawing.ignored))
